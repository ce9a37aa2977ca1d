"""Does our own memory level off in a service that churns and keeps compiling new code?

    python -m benchmarks.soak [MINUTES]

The same seeded service runs with and without `devheap run`, in step, and we print the difference.
"""

import collections
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.support import ROOT

REPORTS = 10


def serve() -> None:
    """Handles a batch for each line of input, and answers with its RSS."""
    choose = random.Random(1)
    sessions: collections.deque[object] = collections.deque(maxlen=2000)

    def handle(number: int, size: int) -> object:
        source = f"def view_{number}(n): return [str(n), b'x' * n]\npage = view_{number}({size})"
        scope: dict[str, object] = {}
        exec(compile(source, f"<template {number}>", "exec"), scope)
        return scope.pop("page"), scope.clear()

    with ThreadPoolExecutor(3) as pool:
        for batch, _ in enumerate(sys.stdin):
            numbers = range(batch * 200, (batch + 1) * 200)
            sessions.extend(pool.map(handle, numbers, [choose.randrange(60_000) for _ in numbers]))
            print(Path("/proc/self/statm").read_text().split()[1], flush=True)


def resident_after_batch(service: "subprocess.Popen[str]") -> float:
    assert service.stdin and service.stdout
    print(file=service.stdin, flush=True)
    return int(service.stdout.readline()) * 4096 / 2**20


def main(minutes: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        output, program = Path(folder, "out.heapprofile"), ["-m", "benchmarks.soak", "serve"]
        pipe = subprocess.PIPE
        # With an arena for each thread, two plain services differ by more than we add.
        one_arena = os.environ | {"MALLOC_ARENA_MAX": "1"}
        services = [
            subprocess.Popen(
                [sys.executable, *command],
                cwd=ROOT,
                env=one_arena,
                stdin=pipe,
                stdout=pipe,
                text=True,
            )
            for command in (program, ["-m", "devheap", "run", "-q", "-o", str(output), *program])
        ]
        began, requests = time.monotonic(), 0
        for report in range(1, REPORTS + 1):
            most = 0.0
            while time.monotonic() - began < 60 * minutes * report / REPORTS:
                plain, ours = map(resident_after_batch, services)
                most, requests = max(most, ours - plain), requests + 200
                time.sleep(0.2)
            print(
                f"{minutes * report / REPORTS:4.1f} min, {requests:9,} new functions: at most "
                f"{most:.1f} MiB more RSS, file {output.stat().st_size / 2**20:.1f} MiB",
                flush=True,
            )
        for service in services:
            service.communicate()


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main(float(sys.argv[1]) if sys.argv[1:] else 20)
