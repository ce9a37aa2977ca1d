"""What the pytest plugin loads once a test has a limit, or under `--devheap`."""
