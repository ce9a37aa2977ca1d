"""What a heap snapshot and `why` cost, beside Node on the same heap, and how they scale.

    python -m benchmarks.snapshots [--scale 0.1] [--runs 3] [--only wide deep larger timeline]

Needs `node`. Times are the best of the runs, and the two runtimes take turns.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import Cost, best_of, devheap, measured, ratios

OBJECTS = 400_000
LINKS = 1_000_000

# Each program prints the seconds, the CPU seconds and the MiB that its snapshot added.
PYTHON = """
import sys, time, devheap
class Item:
    def __init__(self, number):
        self.name, self.price, self.tags = f"item-{number}", number + 0.5, [number]
class Link:
    def __init__(self, next):
        self.next = next
shape, count, path = sys.argv[1], int(sys.argv[2]), sys.argv[3]
heap = [Item(number) for number in range(count)] if shape == "wide" else None
for _ in range(count if shape == "deep" else 0):
    heap = Link(heap)
def now():
    peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
    return time.perf_counter(), time.process_time(), peak
before = now()
devheap.write_heap_snapshot(path) if path else None
print(*(after - start for start, after in zip(before, now())))
"""
NODE = """
class Item {
  constructor(number) {
    this.name = `item-${number}`; this.price = number + 0.5; this.tags = [number];
  }
}
globalThis.heap = Array.from({length: +process.argv[1]}, (_, number) => new Item(number));
function now() {
  const {userCPUTime, systemCPUTime, maxRSS} = process.resourceUsage();
  return [performance.now() / 1e3, (userCPUTime + systemCPUTime) / 1e6, maxRSS / 1024];
}
const before = now();
require('v8').writeHeapSnapshot(process.argv[2]);
console.log(now().map((after, index) => after - before[index]).join(' '));
"""


def python(*arguments: object) -> list[str]:
    return [sys.executable, "-c", PYTHON, *map(str, arguments)]


def why_command(path: Path) -> list[str]:
    return measured(devheap("why", path))


def show(what: str, cost: Cost, other_name: str = "", other: Cost | None = None) -> None:
    comparison = f"   of {other_name}: {ratios(cost, other)}" if other else ""
    print(f"  {what:22}{cost}{comparison}", flush=True)


def beside_node(folder: Path, scale: float, runs: int) -> None:
    count, ours, theirs = int(OBJECTS * scale), folder / "a.heapsnapshot", folder / "b.heapsnapshot"
    print(f"{count:,} items, each with a string, a number and a list")
    node = ["node", "-e", NODE, str(count), str(theirs)]
    writing, node_writing = best_of(runs, python("wide", count, ours), node)
    why, why_on_theirs = best_of(runs, why_command(ours), why_command(theirs))
    show("node writes", node_writing)
    show("devheap writes", writing, "Node's", node_writing)
    show("why", why, "Node's writing", node_writing)
    show("why on Node's file", why_on_theirs, "Node's writing", node_writing)
    print(f"  files: ours {ours.stat().st_size / 2**20:.0f} MiB, ", end="")
    print(f"Node's {theirs.stat().st_size / 2**20:.0f} MiB")


def growth(folder: Path, shape: str, count: int, runs: int) -> None:
    print(f"{count:,} {'items' if shape == 'wide' else 'links in one chain'}")
    whole, tenth = folder / "a.heapsnapshot", folder / "b.heapsnapshot"
    programs = python(shape, count, whole), python(shape, count // 10, tenth)
    writing = best_of(runs, *programs)
    show("devheap writes", writing[0], "a tenth", writing[1])
    why = best_of(runs, why_command(whole), why_command(tenth))
    show("why", why[0], "a tenth", why[1])


def timeline(folder: Path, scale: float, runs: int) -> None:
    count = int(OBJECTS * scale)
    print(f"a whole run that builds {count:,} items")
    program = python("wide", count, "")
    run = ["run", "-q", "-o", folder / "a.heapprofile", "--snapshot"]
    endings = (".heapsnapshot", ".heaptimeline")
    commands = [devheap(*run, folder / f"a{ending}", *program[1:]) for ending in endings]
    plain, *costs = best_of(runs, *map(measured, [program, *commands]))
    show("python", plain)
    for ending, cost in zip(endings, costs, strict=True):
        show(f"with a {ending}", cost, "python's", plain)


def main(arguments: list[str] | None = None) -> None:
    cases = {
        "wide": beside_node,
        "deep": lambda folder, scale, runs: growth(folder, "deep", int(LINKS * scale), runs),
        "larger": lambda folder, scale, runs: growth(folder, "wide", int(OBJECTS * 10 * scale), 1),
        "timeline": timeline,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies every heap's size")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    options = parser.parse_args(arguments)
    for name in options.only:
        if name == "wide" and not shutil.which("node"):
            print(f"{name}: skipped, since node is missing")
            continue
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder), options.scale, options.runs)


if __name__ == "__main__":
    main()
