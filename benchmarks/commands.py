"""The time and the memory that whole commands take."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s ({self.cpu_seconds:5.2f} CPU) {self.mebibytes:5.0f} MiB"


def measure(command: list[str]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu, usage.ru_maxrss / 1024)


def best_of(
    runs: int, *commands: list[str], measure: Callable[[list[str]], Cost] = measure
) -> list[Cost]:
    """Taking turns spreads a machine's slow spells over all."""
    rounds = [[measure(command) for command in commands] for _ in range(runs)]
    return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def devheap(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "devheap", *map(str, arguments)]


def ratios(one: Cost, other: Cost) -> str:
    seconds, cpu, memory = (a / b for a, b in zip(one, other, strict=True))
    return f"{seconds:.2f}x the time ({cpu:.2f}x CPU), {memory:.2f}x the memory"
