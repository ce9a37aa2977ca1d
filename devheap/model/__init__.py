"""Profiles as plain data. Lines and columns count from 1; nothing here does I/O."""
