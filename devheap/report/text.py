"""Users' names and paths, made safe and short for a terminal."""

import os


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on spelled as an escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def location(file: str | None, line: int | None = None) -> str:
    """`file:line`, relative to the current folder if it lies there."""
    if not file:
        return ""
    try:
        here = os.path.join(os.getcwd(), "")
    except OSError:
        here = os.sep
    short = file.removeprefix(here) if here != os.sep else file
    return printable(f"{short}:{line}" if line else short)


def explanation(file: str | None) -> str:
    """What goes on in a file that has no source to show, where we know."""
    return "(importing modules)" if file and file.startswith("<frozen importlib") else ""
