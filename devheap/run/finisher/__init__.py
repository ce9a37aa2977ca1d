"""A process of its own that turns a recording into files and a summary."""
