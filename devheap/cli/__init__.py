"""The commands. Each parses its arguments, prints, and picks an exit status."""
