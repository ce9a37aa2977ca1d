"""The longest that sampling stops a program, on heaps that make its tables large."""

import json
import mmap
import random
import sys
import time
from collections.abc import Callable, Iterable

from benchmarks.pairs import UNDER_RUN
from benchmarks.support import print_table, result_of

RUNS = 3


def longest_step(step: Callable[[int], object], numbers: Iterable[int]) -> float:
    longest, last = 0.0, time.thread_time()
    for number in numbers:
        step(number)
        now = time.thread_time()
        longest, last = max(longest, now - last), now
    return longest


def fragmented_heap(count: int = 2_000_000) -> float:
    blocks: list[bytes | None] = [None] * count
    holes = random.Random(1).sample(range(0, count, 2), count // 2)
    return max(
        longest_step(lambda n: blocks.__setitem__(n, bytes(600)), range(count)),
        longest_step(lambda n: blocks.__setitem__(n, None), holes),
        longest_step(lambda n: blocks.__setitem__(n, bytes(400)), holes),
    )


def many_mappings(count: int = 60_000) -> float:
    mappings: list[mmap.mmap | None] = [None] * count
    return max(
        longest_step(lambda n: mappings.__setitem__(n, mmap.mmap(-1, 1 << 16)), range(count)),
        longest_step(lambda n: mappings.__setitem__(n, None), range(count)),
    )


def ever_new_stacks(count: int = 150_000) -> float:
    def descend(bits: int, depth: int) -> bytes:
        if not depth:
            return bytes(100_000)
        if bits & 1:
            return descend(bits >> 1, depth - 1)
        return descend(bits >> 1, depth - 1)

    return longest_step(lambda n: descend(n, 24), range(count))


JOBS = {job.__name__: job for job in (fragmented_heap, many_mappings, ever_new_stacks)}


def main() -> None:
    def longest(*arguments: str) -> str:
        return ", ".join(f"{1000 * result_of(*arguments):.1f}" for _ in range(RUNS))

    commands = {name: ["-m", "benchmarks.stalls", name] for name in JOBS}
    rows = ([name, longest(*each), longest(*UNDER_RUN, *each)] for name, each in commands.items())
    print_table(["longest step, in ms of CPU time", "plain", "under run"], rows)


if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[1]]()))
