"""`devheap run`, which spans three processes.

1. The launcher reads the `options`, and `launch` replaces it with a plain `python`.
2. There, and in each Python child, `_boot/sitecustomize.py` starts a `session`.
3. As that process ends, the C extension starts `finish`, which writes the file and the summary.

The first two import as little as they can: it delays the program, and fills its heap.
"""


def main(arguments: list[str]) -> int:
    from devheap.cli.run.launch import launch
    from devheap.cli.run.options import parse_options, usage

    parsed = parse_options(arguments)
    if parsed is None:
        print(usage())
        return 0
    return launch(*parsed)
