"""What CPU profiles and traces cost, beside pyinstrument, cProfile and py-spy; and how true and
how bounded they are."""

import cProfile
import gc
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from statistics import geometric_mean, median

import devheap
from benchmarks.support import print_table, result_of
from benchmarks.workloads import WORKLOADS
from devheap.capture.tracer import Tracer
from devheap.model.cpu_totals import totals_of
from devheap.questions.top import heaviest_rows

Profiler = Callable[[], AbstractContextManager[object]]
SAMPLES_IN_AN_HOUR = 250 * 3600


@contextmanager
def with_heap_sampler(start: Callable[..., AbstractContextManager[object]]) -> Iterator[None]:
    with devheap.Sampler() as sampler, start(sampler):
        yield


def py_instrument() -> AbstractContextManager[object]:
    import pyinstrument

    return pyinstrument.Profiler(interval=0.001)


@contextmanager
def py_spy() -> Iterator[None]:
    program = os.path.join(os.path.dirname(sys.executable), "py-spy")
    options = ["--rate", "1000", "--format", "raw", "-o", os.devnull, "--pid", str(os.getpid())]
    with subprocess.Popen([program, "record", *options], stdout=subprocess.PIPE) as spy:
        if not spy.stdout.readline():
            raise SystemExit("py-spy could not attach; it needs the right to ptrace")
        try:
            yield
        finally:
            spy.send_signal(signal.SIGINT)
            spy.communicate()


OURS = {
    "nothing, as a check": nullcontext,
    "CpuProfiler": devheap.CpuProfiler,
    "run": devheap.Sampler,
    "run --cpu": lambda: with_heap_sampler(lambda _: devheap.CpuProfiler()),
    "run --trace": lambda: with_heap_sampler(Tracer),
}
PEERS = {"pyinstrument": py_instrument, "cProfile": cProfile.Profile, "py-spy": py_spy}


def timed(job: Callable[[], None], profiler: Profiler) -> tuple[float, float]:
    """CPU time and elapsed time."""
    gc.collect()
    with profiler():
        cpu, elapsed = time.process_time(), time.perf_counter()
        job()
        return time.process_time() - cpu, time.perf_counter() - elapsed


def compare_times(profilers: dict[str, Profiler], rounds: int) -> None:
    """Each run is set against a plain one next to it, so that a machine's slow spells cancel."""
    ratios = defaultdict(list)
    for turn in range(rounds):
        for workload, job in WORKLOADS.items():
            for name, profiler in profilers.items():
                order = 1 if turn % 2 else -1
                times = [timed(job, each) for each in [nullcontext, profiler][::order]]
                plain, profiled = times[::order]
                for clock in 0, 1:
                    ratios[name, workload, clock].append(profiled[clock] / plain[clock])
    rows = []
    for name in profilers:
        cpu, elapsed = (
            [median(ratios[name, each, clock]) for each in WORKLOADS] for clock in (0, 1)
        )
        figures = geometric_mean(cpu), max(cpu), geometric_mean(elapsed)
        rows.append([name, *(f"{figure:.3f}" for figure in figures)])
    print_table([f"{rounds} rounds", "CPU time", "worst workload", "elapsed time"], rows)


def take_samples(count: int, depth: int) -> float:
    """Sends the profiler's signal from this deep in a stack. Returns the CPU time."""
    if depth:
        return take_samples(count, depth - 1)
    began = time.thread_time()
    for _ in range(count):
        signal.raise_signal(signal.SIGURG)
    return time.thread_time() - began


def measure_one_sample() -> None:
    rows = []
    for depth in 10, 100, 900:
        with devheap.CpuProfiler("1us"):
            microseconds = min(take_samples(5000, depth) for _ in range(5)) / 5000 * 1e6
        rows.append([depth, f"{microseconds:.1f} us", f"{microseconds * 250 / 1e6:.2%}"])
    print_table(["frames", "one sample", "at 250 a second"], rows)


def measure_bias(seconds: float = 8) -> None:
    def steady(count: int) -> None:
        for _ in range(3 * count):
            pass

    def statting(count: int) -> None:
        for _ in range(count):
            pass
        os.stat(".")

    began = time.thread_time()
    statting(1_000_000)
    per_millisecond = 1000 / (time.thread_time() - began)
    truth, chance = {steady: 0.0, statting: 0.0}, random.Random(1)
    with devheap.CpuProfiler() as profiler:
        while sum(truth.values()) < seconds:
            for function in truth:
                began = time.thread_time()
                function(int(per_millisecond * chance.uniform(0.9, 1.1)))
                truth[function] += time.thread_time() - began
    found = {row.function: row.total for row in heaviest_rows(totals_of(profiler.profile()), None)}
    sampled = {function: found[function.__qualname__] for function in truth}
    rows = [
        [
            function.__name__,
            *(f"{each[function] / sum(each.values()):.1%}" for each in (truth, sampled)),
        ]
        for function in truth
    ]
    print_table(["function", "by the clock", "in the profile"], rows)


def simulated_hour() -> None:
    """An hour's count of samples, with 100 collections for each of its seconds."""

    def resident() -> float:
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20

    start, growth = resident(), []
    with devheap.Sampler() as sampler, Tracer(sampler, "1us") as tracer:
        for second in range(3600):
            take_samples(SAMPLES_IN_AN_HOUR // 3600, second % 20)
            for _ in range(99):
                gc.collect(0)
            gc.collect(2 if second % 10 == 0 else 1)
            if second % 1200 == 1199:
                growth.append(round(resident() - start, 1))
    print(json.dumps([growth, tracer.trace().notes]))


def main() -> None:
    compare_times(OURS, 15)
    compare_times(PEERS, 3)
    measure_one_sample()
    measure_bias()
    growth, notes = result_of("-m", __name__)
    print_table(["more RSS, in MiB, after 20 minutes", "40", "60"], [growth])
    print("\n".join(notes))


if __name__ == "__main__":
    simulated_hour()
