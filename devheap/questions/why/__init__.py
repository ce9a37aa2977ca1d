"""What holds the memory in an object graph: dominators, groups and paths."""
