"""What devheap says on standard error."""

import sys


def one_line(message: object) -> str:
    """What we say of `message`, whatever characters a file name put in it."""
    from devheap.render.escaping import printable  # Not sooner, since it would delay `run`.

    return f"devheap: {printable(str(message))}"


def report(message: object) -> None:
    print(one_line(message), file=sys.stderr, flush=True)
