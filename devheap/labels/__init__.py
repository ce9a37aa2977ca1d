"""Labels say for whom memory was allocated, where a stack cannot.

This code runs as part of the program. A heap profile leaves its frames out.
"""
