"""Checks the libraries that the server finds: in an attached process they are the program's."""

import re

from devheap.errors import Error

_LOWEST = {"websockets": (15, 0), "pydantic": (2, 6)}


def check_requirements() -> None:
    for name, lowest in _LOWEST.items():
        version = __import__(name).__version__
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < lowest:
            raise Error(
                f"the live server needs {name} {lowest[0]}.{lowest[1]} or later, and this "
                f"process has {version}; upgrade it, or write a file, which needs no library"
            )
