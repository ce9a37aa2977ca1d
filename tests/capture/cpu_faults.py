"""A hostile program for the CPU sampler: `python -m tests.capture.cpu_faults SECONDS SEED`.

Timers give only 250 samples a second, so a second process adds thousands, by the same signal.
"""

import asyncio
import faulthandler
import gc
import json
import os
import random
import subprocess
import sys
import threading
import time
import warnings

import devheap
from devheap.capture.tracer import Tracer

STORM = """
import os, signal, sys, time
target = int(sys.argv[1])
while os.getppid() == target:
    os.kill(target, signal.SIGURG)
    time.sleep(0.00002)
"""


def recursion(chance):
    def down(depth):
        return down(depth - 1) + 1 if depth else 0

    def through_c(depth):
        return sum(map(through_c, [depth - 1])) + 1 if depth else 0

    assert down(depth := chance.randrange(3000)) == depth
    assert through_c(depth := chance.randrange(100)) == depth


def generators(chance):
    def chain(depth):
        yield from chain(depth - 1) if depth else range(20)

    async def branch(depth):
        if depth:
            await asyncio.gather(branch(depth - 1), branch(depth - 1))

    assert sum(x for x in chain(chance.randrange(50))) == 190
    abandoned = chain(chance.randrange(50))
    next(abandoned)
    abandoned.close()
    asyncio.run(branch(3))


def exceptions(chance):
    def fail(depth):
        try:
            return fail(depth - 1) if depth else 1 / 0
        finally:
            {n: [n] for n in range(3)}

    try:
        fail(chance.randrange(200))
    except ZeroDivisionError:
        return
    raise AssertionError("the exception was lost")


def finalisers(chance):
    class Knot:
        def __init__(self):
            self.me = self

        def __del__(self):
            sum(range(20))

    for _ in range(chance.randrange(300)):
        Knot()
    gc.collect(2 if chance.random() < 0.02 else 0)


def compiling(chance):
    for _ in range(10):
        name, names = f"made_{chance.randrange(10**9)}", {}
        source = f"def {name}(): return sum([x for x in range(200)])\ntotal = {name}()"
        exec(compile(source, f"<{name}>", "exec"), names)
        assert names.pop("total") == 19900
        names.clear()


def threads(chance):
    jobs = [chance.choice(SIMPLE) for _ in range(3)]
    crew = [threading.Thread(target=job, args=[random.Random(chance.random())]) for job in jobs]
    for thread in crew:
        thread.start()
    if chance.random() < 0.1:
        chance.choice([forking, second_profiler])(chance)
    for thread in crew:
        thread.join()


def second_profiler(chance):
    with devheap.CpuProfiler("1us", record_samples=chance.random() < 0.5) as profiler:
        recursion(chance)
        profiler.profile()


def forking(chance):
    if (child := os.fork()) == 0:
        try:
            second_profiler(chance)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


SIMPLE = [recursion, generators, exceptions, finalisers, compiling]


def main(seconds, seed):
    faulthandler.enable()
    warnings.simplefilter("ignore", DeprecationWarning)  # Forking with threads is the point.
    threading.excepthook = lambda failure: (print(failure, file=sys.stderr), os._exit(1))
    sys.setrecursionlimit(10_000)
    chance, end = random.Random(seed), time.monotonic() + seconds
    with (
        devheap.Sampler() as sampler,
        Tracer(sampler) as tracer,
        devheap.CpuProfiler("1us") as profiler,
    ):
        second_profiler(chance)  # So that no child has to import while another thread does.
        with subprocess.Popen([sys.executable, "-c", STORM, str(os.getpid())]) as storm:
            try:
                for job in [*SIMPLE, threads, forking]:
                    job(chance)
                while time.monotonic() < end:
                    chance.choice([*SIMPLE, threads])(chance)
            finally:
                storm.kill()
    profile = profiler.profile()
    unresolved = sum(
        node.hit_count
        for node in profile.nodes
        if node.call_frame.function_name == "(unresolved function)"
    )
    counts = {"samples": profile.facts["sample_count"], "unresolved": unresolved}
    print(json.dumps({**counts, "collections": tracer.trace().facts["collections"]}))


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
