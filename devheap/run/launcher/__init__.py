"""Checks a run's options and outputs, then becomes the program."""
