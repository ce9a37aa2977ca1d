"""`devheap run`."""

from devheap.run.launcher.launch import launch
from devheap.run.options import parse_options, usage


def main(arguments: list[str]) -> int:
    parsed = parse_options(arguments)
    if parsed is None:
        print(usage())
        return 0
    return launch(*parsed)
