"""The time and the memory that whole commands take."""

import subprocess
import sys
from typing import NamedTuple

# A child's peak memory starts from its parent's, so the parent must be small.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
began = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s ({self.cpu_seconds:5.2f} CPU) {self.mebibytes:5.0f} MiB"


def measured(command: list[str]) -> list[str]:
    return [sys.executable, "-S", "-c", _LAUNCHER, *command]


def best_of(runs: int, *commands: list[str]) -> list[Cost]:
    """Each command prints a `Cost`. Taking turns spreads a machine's slow spells over all."""
    rounds = [
        [map(float, subprocess.check_output(command).split()) for command in commands]
        for _ in range(runs)
    ]
    return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def devheap(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "devheap", *map(str, arguments)]


def ratios(one: Cost, other: Cost) -> str:
    seconds, cpu, memory = (a / b for a, b in zip(one, other, strict=True))
    return f"{seconds:.2f}x the time ({cpu:.2f}x CPU), {memory:.2f}x the memory"
