"""`devheap merge`: `convert`, but adding every file that is named, even dumps of one process."""

from devheap.cli import convert


def main(arguments: list[str]) -> int:
    return convert.main(arguments, "merge")
