"""What starting and ending processes costs under `devheap run`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.support import ENVIRONMENT, print_table, result_of

RUN = (str(shutil.which("devheap", path=sysconfig.get_path("scripts"))), "run", "-q")
TURNS = 25
CHILDREN = 20_000

FIRST_LINE = "import time; print(time.monotonic())"
START_HOOK = """
import site, sys, time
began = time.perf_counter()
site.addpackage(sys.argv[1], "devheap.pth", set())
print(time.perf_counter() - began)
"""
ONE_BY_ONE = """
import json, os, subprocess, sys, time
def forked():
    if not os.fork():
        kept = [b"x" * size for size in [1000] * 6000]
        os._exit(0)
    os.wait()
def spawned():
    subprocess.run([sys.executable, "-c", ""])
child, times = globals()[sys.argv[1]], []
for _ in range(int(sys.argv[2])):
    began = time.perf_counter()
    child()
    times.append(time.perf_counter() - began)
print(json.dumps({"times": times, "ended": time.monotonic()}))
"""


def in_turns(*measures: Callable[[], float]) -> list[float]:
    """The best of each, in milliseconds. Taking turns shares out the machine's slow spells."""
    rounds = [[measure() for measure in measures] for _ in range(TURNS)]
    return [min(seconds) * 1000 for seconds in zip(*rounds, strict=True)]


def start_up_seconds(*command: str) -> float:
    began = time.monotonic()
    return result_of(*command, "-c", FIRST_LINE) - began


def child_seconds(kind: str, *command: str) -> float:
    return median(result_of(*command, "-c", ONE_BY_ONE, kind, 9)["times"])


def many_children() -> list[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *RUN[:2], "-c", ONE_BY_ONE, "forked", str(CHILDREN)]
        done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
        finished, files = time.monotonic(), len(os.listdir(folder))
    result = json.loads(done.stdout)
    first, last = (median(some) * 1000 for some in (result["times"][:500], result["times"][-500:]))
    return [
        (f"the first and last 500 of {CHILDREN:,} children", f"{first:.1f} and {last:.1f} ms each"),
        (f"ending that run, which leaves {files:,} files", f"{finished - result['ended']:.2f} s"),
    ]


def main() -> None:
    plain, ours = in_turns(start_up_seconds, lambda: start_up_seconds(*RUN))
    rows = [("the delay before the first line", f"{ours - plain:.1f} ms; Python: {plain:.1f} ms")]
    (hook,) = in_turns(lambda: result_of("-c", START_HOOK, sysconfig.get_path("purelib")))
    rows.append(("devheap.pth, with DEVHEAP_OPTIONS unset", f"{hook:.3f} ms"))
    for kind, title in ("forked", "a fork that allocates 6 MB"), ("spawned", "an empty Python"):
        plain, ours = in_turns(partial(child_seconds, kind), partial(child_seconds, kind, *RUN))
        rows.append((title, f"{plain:.1f} ms becomes {ours:.1f}: {ours / plain:.2f} times"))
    print_table(["what", "measured"], rows)
    print_table(["what", "measured"], many_children())
