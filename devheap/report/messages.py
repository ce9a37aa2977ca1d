"""What devheap says on standard error."""

import sys

from devheap.report.text import printable


def one_line(message: object) -> str:
    """What we say of `message`, whatever characters a file name put in it."""
    return f"devheap: {printable(str(message))}"


def report(message: object) -> None:
    print(one_line(message), file=sys.stderr, flush=True)
