"""devheap inside other tools. Each file imports its tool, and loads only when that asks for it."""
