"""Times a profiled process against a plain one, while the two share a single core.

A shared machine's speed wanders by tens of percent within a second. Two processes that the kernel
swaps every few milliseconds meet the same speed, so their CPU times compare to a fraction of that.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from statistics import mean, stdev

from benchmarks.support import ENVIRONMENT

UNDER_RUN = ["-m", "devheap", "run", "--quiet", "--no-children"]
Job = Callable[[], object]
Figures = dict[str, float]


def serve(jobs: Mapping[str, Job]) -> None:
    """The measured side: runs each job that is named on standard input."""
    print("{}", flush=True)
    for name in map(str.strip, sys.stdin):
        gc.collect()  # Or a full collection falls in different jobs on the two sides.
        began = time.process_time()
        figures = jobs[name]()
        seconds = time.process_time() - began
        print(json.dumps(figures if name == "finish" else {name: seconds}), flush=True)
    os._exit(0)


@contextmanager
def _worker(arguments: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    core = str(max(os.sched_getaffinity(0)))
    command, pipe = ["taskset", "-c", core, sys.executable, *arguments], subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, 0, cwd=folder, env=ENVIRONMENT, stdin=pipe, stdout=pipe) as child,
    ):
        yield child


def run_pair(first: Sequence[str], second: Sequence[str], jobs: Sequence[str]) -> list[Figures]:
    """The figures of both. They end at the job in which one of them died."""
    figures: list[Figures] = [{}, {}]
    with ExitStack() as stack:
        workers = [stack.enter_context(_worker(arguments)) for arguments in (first, second)]
        for job in [*jobs, None]:
            answers = [worker.stdout.readline() for worker in workers]
            if not all(answers):
                break
            for own, answer, worker in zip(figures, answers, workers, strict=True):
                own |= json.loads(answer)
                if job:
                    worker.stdin.write(f"{job}\n".encode())
    return figures


def run_rounds(
    plain: Sequence[str], ours: Sequence[str], jobs: Sequence[str], count: int
) -> list[list[Figures]]:
    """The figures of `plain` and `ours` in each round. They take turns to start first."""
    return [
        run_pair(plain, ours, jobs) if turn % 2 else run_pair(ours, plain, jobs)[::-1]
        for turn in range(count)
    ]


def mean_with_error(ratios: Sequence[float]) -> str:
    return f"{mean(ratios):.3f} ± {stdev(ratios) / len(ratios) ** 0.5:.3f}"
