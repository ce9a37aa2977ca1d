"""Reads /proc."""

import os
import time
from typing import NamedTuple

from devheap.errors import Error
from devheap.system import is_linux


class Stat(NamedTuple):
    parent: int
    started: int
    """In clock ticks since the boot."""


def read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()


def all_pids() -> list[int]:
    if not is_linux() or not os.path.isdir("/proc/self"):
        raise Error("cannot find processes without /proc; give the path of a recording instead")
    return sorted(int(name) for name in os.listdir("/proc") if name.isdecimal())


def status(pid: int) -> dict[str, str]:
    lines = read(pid, "status").decode(errors="replace").split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def stat(pid: int) -> Stat | None:
    """None once the process has ended."""
    try:
        fields = read(pid, "stat").rpartition(b")")[2].split()
    except OSError:
        return None
    return Stat(int(fields[1]), int(fields[19])) if fields and fields[0] not in b"ZX" else None


def start_date(pid: int) -> int:
    """In nanoseconds, rounded down to a clock tick."""
    if (found := stat(pid)) is None:
        raise ProcessLookupError
    boot = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return boot + found.started * 10**9 // os.sysconf("SC_CLK_TCK")
