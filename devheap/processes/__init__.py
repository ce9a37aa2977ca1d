"""Finds the processes that devheap is recording, and reads them from outside."""
