"""The C extension. Its parts are described in their headers."""
