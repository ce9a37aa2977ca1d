"""What sampling costs a program, beside ddtrace, memray, mprofile and tracemalloc.

python -m benchmarks.overhead [PROFILER...]
"""

import os
import shutil
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean, mean, median

from benchmarks.pairs import UNDER_RUN, Figures, mean_with_error, run_rounds, serve
from benchmarks.profilers import OUTPUT, PROFILERS, SAMPLERS, TRACERS
from benchmarks.programs import PROGRAMS
from benchmarks.support import instructions_of, peak_mebibytes, print_table
from benchmarks.workloads import WORKLOADS

MODULE, RUN = "benchmarks.overhead", "devheap run"
# Many rounds to see a percent; few to see a multiple.
ROUNDS = dict.fromkeys([RUN, *SAMPLERS], 5) | dict.fromkeys(TRACERS, 2)


def timed_process(profiler: str) -> None:
    programs = {name: set_up() for name, set_up in PROGRAMS.items()}
    for job in programs.values():
        job()  # Their lazy imports are not what we measure.
    save = PROFILERS[profiler]()

    def finish() -> Figures:
        memory = peak_mebibytes(os.getpid())
        save()
        return {"memory": memory, "file": os.path.getsize(OUTPUT) if os.path.exists(OUTPUT) else 0}

    serve({**WORKLOADS, **programs, "finish": finish})


def counted_process(profiler: str, passes: str) -> None:
    PROFILERS[profiler]()
    for job in list(WORKLOADS.values()) * int(passes):
        job()
    os._exit(0)


def time_row(profiler: str) -> list[str]:
    plain_side, side = (["-m", MODULE, "timed", name] for name in ("none", profiler))
    if profiler == RUN:
        side = [*UNDER_RUN, "-o", OUTPUT, *plain_side]
    rounds = run_rounds(plain_side, side, [*WORKLOADS, *PROGRAMS, "finish"], ROUNDS[profiler])
    whole = [(plain, profiled) for plain, profiled in rounds if "file" in profiled]
    died = len(rounds) - len(whole)
    title = f"{profiler} ({died} of {len(rounds)} died)" if died else profiler
    if len(whole) < 2:
        return [title]

    def ratios(jobs: Iterable[str]) -> list[float]:
        return [geometric_mean(ours[job] / plain[job] for job in jobs) for plain, ours in whole]

    means, file = ratios(WORKLOADS), median(ours["file"] for _, ours in whole)
    return [
        title,
        mean_with_error(means),
        f"{max(mean(ratios([job])) for job in WORKLOADS):.2f}",
        *(f"{mean(ratios([job])):.2f}" for job in PROGRAMS),
        f"{median(ours['memory'] - plain['memory'] for plain, ours in whole):.1f} MiB",
        f"{file / 1024:,.0f} KiB" if file else "none",
    ]


def compare_instructions() -> None:
    def count(profiler: str) -> int:
        one_pass, start_up = (instructions_of("-m", MODULE, "counted", profiler, n) for n in (1, 0))
        return one_pass - start_up

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = dict(zip(SAMPLERS, pool.map(count, SAMPLERS), strict=True))
    plain = counts.pop("none")
    rows = [[name, f"{count / plain:.4f}"] for name, count in counts.items()]
    print_table(["instructions", "workloads"], rows)


def main(*profilers: str) -> None:
    titles = ["CPU time", "workloads", "worst", *PROGRAMS, "more peak RSS", "file"]
    print_table(titles, map(time_row, profilers or ROUNDS))
    if profilers:
        return
    if shutil.which("valgrind"):
        compare_instructions()
    else:
        print("instructions: skipped, since valgrind is missing")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["timed", profiler]:
            timed_process(profiler)
        case ["counted", profiler, passes]:
            counted_process(profiler, passes)
        case profilers:
            main(*profilers)
