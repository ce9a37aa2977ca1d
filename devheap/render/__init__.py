"""Shows answers to people. Nothing is decided here."""
