"""The C extension, `core`, and its sources."""
