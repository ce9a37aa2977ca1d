"""One thing that is wrong with a file."""

from typing import NamedTuple


class Fault(NamedTuple):
    path: str
    """A JSON path, such as `$.head.children[0].selfSize`."""
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"
