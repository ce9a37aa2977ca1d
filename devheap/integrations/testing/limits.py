"""A test's limits, from its markers or else from the ini file."""

from __future__ import annotations

from typing import Any, NamedTuple

import pytest

from devheap.errors import UsageError
from devheap.units import parse_size

PEAK, LEAK = "heap_limit", "heap_leak_limit"
MARKERS = {
    PEAK: "fail if the test's peak memory is above this size, such as '20 MB'",
    LEAK: "fail if the test leaves more than this size behind once its fixtures are torn down",
}
INI_OPTIONS = {
    **{name: f"the {name} of each test that has no such marker" for name in MARKERS},
    "heap_warmup": "how often to run a test that has a heap limit before measuring it",
    "heap_threads": "whose memory counts against a heap limit: all (the default) or current",
}


class Limit(NamedTuple):
    name: str
    size: int
    warmup: int | None
    """None if the user has not chosen."""
    threads: str


def has_any(item: pytest.Item) -> bool:
    return any(item.get_closest_marker(name) or item.config.getini(name) for name in MARKERS)


def check_ini(config: pytest.Config) -> None:
    for name in MARKERS:
        _limit(name, [config.getini(name) or 0], {}, config)


def of_test(item: pytest.Item) -> list[Limit]:
    found = []
    for name in MARKERS:
        if marker := item.get_closest_marker(name):
            found.append(_limit(name, [*marker.args], {**marker.kwargs}, item.config))
        elif size := item.config.getini(name):
            found.append(_limit(name, [size], {}, item.config))
    return found


def _limit(name: str, sizes: list[Any], keywords: dict[str, Any], config: pytest.Config) -> Limit:
    warmup = keywords.pop("warmup", config.getini("heap_warmup") or None)
    threads = keywords.pop("threads", config.getini("heap_threads") or "all")
    if len(sizes) + len(keywords) != 1:
        given = ", ".join([*map(repr, sizes), *(f"{k}={v!r}" for k, v in keywords.items())])
        raise UsageError(
            f"{name} takes one size, such as '20 MB', then warmup= and threads=, but got ({given})"
        )
    if warmup is not None and not str(warmup).isdecimal():
        raise UsageError(f"{name}: warmup {warmup!r} is not a number of runs, such as 1")
    if threads not in ("all", "current"):
        raise UsageError(f"{name}: threads {threads!r} is neither 'all' nor 'current'")
    [size] = [*sizes, *keywords.values()]
    runs = None if warmup is None else int(warmup)
    return Limit(name, parse_size(size, name, smallest=0), runs, threads)
