"""What devheap says on standard error."""

import sys


def one_line(message: object) -> str:
    """`message` with our prefix, and with any control characters escaped."""
    from devheap.render.escaping import printable  # Not sooner, since it would delay `run`.

    return f"devheap: {printable(str(message))}"


def report(*messages: object) -> None:
    for message in messages:
        print(one_line(message), file=sys.stderr, flush=True)
