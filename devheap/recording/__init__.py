"""Decodes the tables that the C extension records into the model."""
