"""What sampling costs a program, beside memray, mprofile and tracemalloc."""

import importlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean

from benchmarks.programs import PROGRAMS
from benchmarks.support import best_in_turns, instructions_of, print_table, result_of
from benchmarks.workloads import WORKLOADS

OUTPUT = "profile.heapprofile"
Finish = Callable[[], object]


def start_devheap(interval: str) -> Finish:
    import devheap

    sampler = devheap.Sampler(interval, seed=1).start()
    return lambda: devheap.save(sampler.profile(), OUTPUT)


def start_memray(python_allocators: bool) -> Finish:
    import memray

    tracker = memray.Tracker(OUTPUT, trace_python_allocators=python_allocators)
    tracker.__enter__()
    return lambda: tracker.__exit__(None, None, None)


def start_tracemalloc() -> Finish:
    import tracemalloc

    tracemalloc.start(128)
    return lambda: tracemalloc.take_snapshot().dump(OUTPUT)


def start_mprofile() -> Finish:
    importlib.import_module("mprofile").start(sample_rate=128 * 1024)
    return lambda: None


PROFILERS: dict[str, Callable[[], Finish]] = {
    "none": lambda: lambda: None,
    "devheap": lambda: start_devheap("32KiB"),
    "devheap, 512 KiB": lambda: start_devheap("512KiB"),
    "mprofile, 128 KiB": start_mprofile,
    "memray": lambda: start_memray(False),
    "memray, Python's allocators": lambda: start_memray(True),
    "tracemalloc, 128 frames": start_tracemalloc,
}


def profiled_process(profiler: str, what: str) -> None:
    """`what` is all, workloads or nothing."""
    jobs = {} if what == "nothing" else dict(WORKLOADS)
    if what == "all":
        jobs |= {name: set_up() for name, set_up in PROGRAMS.items()}
        for name in PROGRAMS:
            jobs[name]()  # Their lazy imports are not what we measure.
    finish = PROFILERS[profiler]()
    figures = {}
    for name, job in jobs.items():
        began = time.process_time()
        job()
        figures[name] = time.process_time() - began
    if what == "all":
        with open("/proc/self/status") as status:
            figures["memory"] = int(status.read().split("VmHWM:")[1].split()[0]) / 1024
        finish()
        figures["file"] = os.path.getsize(OUTPUT) / 2**20 if os.path.exists(OUTPUT) else 0
    print(json.dumps(figures), flush=True)
    os._exit(0)


def compare_times(rounds: int, profilers: list[str]) -> None:
    best = best_in_turns(
        rounds, ["none", *profilers], lambda name: result_of("-m", __name__, name, "all")
    )
    base = best.pop("none")
    rows = []
    for profiler, figures in best.items():
        ratios = [figures[name] / base[name] for name in WORKLOADS]
        times = [geometric_mean(ratios), max(ratios), *(figures[n] / base[n] for n in PROGRAMS)]
        memory, file = figures["memory"] - base["memory"], figures["file"]
        sizes = [f"{memory:.1f} MiB", f"{file:.1f} MiB" if file else "none"]
        rows.append([profiler, *(f"{ratio:.2f}" for ratio in times), *sizes])
    print_table(["CPU time", "workloads", "worst", *PROGRAMS, "more peak RSS", "file"], rows)


def compare_instructions(profilers: list[str]) -> None:
    def count(profiler: str) -> int:
        start_up = instructions_of("-m", __name__, profiler, "nothing")
        return instructions_of("-m", __name__, profiler, "workloads") - start_up

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        base, *counts = pool.map(count, ["none", *profilers])
    rows = [[name, f"{count / base:.4f}"] for name, count in zip(profilers, counts, strict=True)]
    print_table(["instructions", "workloads"], rows)


def main() -> None:
    # Many rounds to see a few percent; few to see a multiple. mprofile, which at times dies
    # under the real programs, is compared in instructions alone.
    samplers, tracers = list(PROFILERS)[1:4], list(PROFILERS)[4:]
    compare_times(15, samplers[:2])
    compare_times(2, tracers)
    if shutil.which("valgrind"):
        compare_instructions(samplers)
    else:
        print("instructions: skipped, since valgrind is missing")


if __name__ == "__main__":
    profiled_process(*sys.argv[1:])
