"""Recording the running process."""
