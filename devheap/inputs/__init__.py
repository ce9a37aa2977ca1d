"""Turns what the user names (files, folders, pids and filters) into profiles, one at a time."""
