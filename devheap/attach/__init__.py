"""Visits a process that was started without us. Only `agent` runs inside that process."""
