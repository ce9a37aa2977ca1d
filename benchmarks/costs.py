"""The costs that the workloads hide: native calls, observers and a dump's pause."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.support import instructions_of, print_table, result_of

TIMED = """
import json, sys, time, devheap
{set_up}
def seconds():
    began = time.process_time()
    {job}
    return time.process_time() - began
times = {{}}
for _ in range(25):
    times.setdefault("plain", []).append(seconds())
    with devheap.Sampler():
        times.setdefault("sampled", []).append(seconds())
print(min(times["sampled"]) / min(times["plain"]))
"""
SMALL_ARRAYS = TIMED.format(
    set_up="import numpy; a = numpy.arange(200.0)",
    job="for _ in range(15_000): (a * 2 + a).sum()",
)
BARE_MALLOC = TIMED.format(
    set_up="import ctypes, threading; churn = ctypes.CDLL(sys.argv[1]).churn",
    job="threads = [threading.Thread(target=churn) for _ in range(int(sys.argv[2]))]; "
    "[thread.start() for thread in threads]; [thread.join() for thread in threads]",
)
CHURN = """
#include <stdlib.h>
void churn(void) {
  void *volatile kept[64] = {0};
  for (int i = 0; i < 4000000; i++) { free(kept[i % 64]); kept[i % 64] = malloc(16 + i % 97); }
  for (int i = 0; i < 64; i++) free(kept[i]);
}
"""
OBSERVED = """
import itertools, os, sys, devheap
observers = [devheap.observe(2**40 + n, print) for n in range(8)]
for spare in observers[int(sys.argv[1]):]: spare.close()  # So both leave pymalloc in one state.
size = 16
for _ in itertools.repeat(None, int(sys.argv[2])): b"x" * size
os._exit(0)
"""
# The longest gap between two turns of a loop, while a dump is written.
PAUSED = """
import glob, os, signal, time
size = 1000
kept = [b"x" * size for _ in range(100_000)]
longest, dumps = [], 0
for dumps in range(1, 6):
    longest.append(0)
    last = time.perf_counter()
    os.kill(os.getpid(), signal.SIGUSR1)
    while not os.path.exists(f"out.dump-{dumps}.heapprofile"):
        longest[-1], last = max(longest[-1], time.perf_counter() - last), time.perf_counter()
print(sorted(longest)[2])
"""


def main() -> None:
    rows = [("small numpy operations, CPU time", f"{result_of('-c', SMALL_ARRAYS):.3f}")]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "churn.so")
        compiler = ["cc", "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
        subprocess.run(compiler, input=CHURN, text=True, check=True)
        for threads in (1, 2):
            ratio = result_of("-c", BARE_MALLOC, library, threads)
            rows.append((f"bare malloc and free on {threads} thread(s), CPU time", f"{ratio:.3f}"))

    for count in (1, 8) if shutil.which("valgrind") else ():
        many, few = (
            instructions_of("-c", OBSERVED, count, turns) for turns in (1_100_000, 100_000)
        )
        rows.append((f"instructions a turn with {count} observer(s)", f"{(many - few) / 1e6:.1f}"))

    run = ("-m", "devheap", "run", "-o", "out.heapprofile")
    pause = result_of(*run, "--interval=1", "--signal=USR1", "-c", PAUSED)
    rows.append(("pause for a dump of 100,000 live samples, median of 5", f"{pause * 1000:.1f} ms"))
    print_table(["what", "measured"], rows)
