"""How fast devheap reads big profiles, beside each format's own tool, and how it scales.

    python benchmarks/converters.py [--scale 0.1] [--runs 3]

Needs `go`, `heaptrack` and `cc`; a row whose tool is missing is skipped. Times are the best of
the runs, and the two tools take turns.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Allocates and frees at random through 256 distinct stacks, in 64 sizes.
CHURN = r"""
#include <stdlib.h>
void *kept[4096];
volatile int sink;
__attribute__((noinline)) void descend(int depth, unsigned path) {
  int slot = path % 4096;
  if (!depth) { free(kept[slot]); kept[slot] = malloc(64 + rand() % 64); }
  else if (path & 1) { descend(depth - 1, path >> 1); sink = 1; }
  else { descend(depth - 1, path >> 1); sink = 2; }
}
int main(int argc, char **argv) {
  for (long i = atol(argv[1]) / 2; i; i--) descend(8, rand());
}
"""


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


def best_of(runs: int, *commands: list[str]) -> list[Cost]:
    rounds = [[measure(command) for command in commands] for _ in range(runs)]
    return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def devheap(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "devheap", *map(str, arguments)]


def make_folded(folder: Path, samples: int) -> Path:
    """Distinct stacks of 20 frames, drawn from 5,000 functions."""
    path = folder / f"{samples}.folded"
    if not path.exists():
        choose = random.Random(1)
        names = [f"package{i % 50}.function{i} (src/file{i % 500}.go:{i})" for i in range(1, 5001)]
        with path.open("w") as file:
            for _ in range(samples):
                print(";".join(choose.choices(names, k=20)), choose.randint(1, 2**20), file=file)
    return path


def converted(extension: str) -> Callable[[Path, int], Path]:
    # In a child: a child's peak memory starts from its parent's.
    def make(folder: Path, samples: int) -> Path:
        path = folder / f"{samples}{extension}"
        measure(devheap("convert", make_folded(folder, samples), "-o", path))
        return path

    return make


def make_heaptrack(folder: Path, events: int) -> Path:
    (folder / "churn.c").write_text(CHURN)
    record = ["heaptrack", "-o", f"churn-{events}", "./churn", str(events)]
    for command in (["cc", "-g", "-O1", "churn.c", "-o", "churn"], record):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return next(folder.glob(f"churn-{events}.*"))


CASES = [
    ("pprof", "samples", 200_000, converted(".pb.gz"), ["go", "tool", "pprof", "-top"]),
    ("heaptrack", "events", 5_000_000, make_heaptrack, ["heaptrack_print"]),
    ("folded", "samples", 200_000, make_folded, []),
    ("speedscope", "samples", 200_000, converted(".speedscope.json"), []),
    ("heapprofile", "samples", 50_000, converted(".heapprofile"), []),
]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies every input's size")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[case[0] for case in CASES])
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        for name, what, size, make, peer in CASES:
            if options.only and name not in options.only:
                continue
            if peer and not shutil.which(peer[0]):
                print(f"{name}: skipped, since {peer[0]} is missing")
                continue
            size = int(size * options.scale)
            big, small = (make(Path(folder), count) for count in (size, size // 10))
            commands = [devheap("top", big), devheap("top", small)]
            commands += [[*peer, str(big)]] if peer else []
            ours, tenth, *theirs = best_of(options.runs, *commands)
            print(f"{name}, {size:,} {what}\n  {'devheap top':20}{ours}")
            for cost in theirs:
                print(f"  {' '.join(peer):20}{cost}   ours is {ratios(ours, cost)}")
            print(f"  {'a tenth of it':20}{tenth}   all is {ratios(ours, tenth)}", flush=True)


def ratios(one: Cost, other: Cost) -> str:
    seconds, cpu, memory = (a / b for a, b in zip(one, other, strict=True))
    return f"{seconds:.2f}x the time ({cpu:.2f}x CPU), {memory:.2f}x the memory"


if __name__ == "__main__":
    main()
