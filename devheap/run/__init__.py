"""Running a program under the profiler, which spans three processes.

1. The `launcher` checks the options, and replaces itself with the program.
2. There, and in each Python child, `_boot/sitecustomize.py` starts the `agent`.
3. As that process ends, the C extension starts the `finisher`, which writes the files.

They share only `options` and `settings`. The first two import as little as they can, since that
delays the program and fills its heap.
"""
