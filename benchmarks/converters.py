"""How fast devheap reads big profiles, beside each format's own tool, and how it scales.

    python -m benchmarks.converters [--scale 0.1] [--runs 3]

Needs `go` and `heaptrack`; a row whose tool is missing is skipped. Times are the best of
the runs, and the two tools take turns. The target for heaptrack is twice its tool's time.
"""

import argparse
import gzip
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.commands import best_of, devheap, measured, ratios

RECORDED = Path(__file__).parents[1] / "fixtures/heaptrack/heaptrack.lexer.gz"


def make_folded(folder: Path, samples: int, roots: int = 5000) -> Path:
    """Distinct stacks of 20 frames, drawn from 5,000 functions; the first from `roots` of them."""
    path = folder / f"{samples}.folded"
    if not path.exists():
        choose = random.Random(1)
        names = [f"package{i % 50}.function{i} (src/file{i % 500}.go:{i})" for i in range(1, 5001)]
        with path.open("w") as file:
            for _ in range(samples):
                stack = [names[choose.randrange(roots)], *choose.choices(names, k=19)]
                print(";".join(stack), choose.randint(1, 2**20), file=file)
    return path


def converted(extension: str) -> Callable[[Path, int], Path]:
    def make(folder: Path, samples: int) -> Path:
        path = folder / f"{samples}{extension}"
        command = devheap("convert", make_folded(folder, samples), "-o", path)
        subprocess.run(command, check=True, capture_output=True)
        return path

    return make


def make_v8_profile(folder: Path, samples: int) -> Path:
    """Without devheap's own key, so that the tree itself is read."""
    text = converted(".heapprofile")(folder, samples).read_bytes()
    path = folder / f"v8-{samples}.heapprofile"
    path.write_bytes(text[: text.index(b',"devheap":')] + b"}")
    return path


def record_heaptrack(folder: Path, rounds: int) -> Path:
    """All of a Python's allocations, whose stacks are many and deep."""
    job = "json.loads(json.dumps([{'a': [str(n)]} for n in range(1000)]))"
    program = f"import flask, json\nfor _ in range({rounds}): {job}"
    command = ["heaptrack", "-o", folder / f"python-{rounds}", sys.executable, "-B", "-c", program]
    # With no cached bytecode, the compiler's recursion adds millions of distinct stacks.
    environment = {**os.environ, "PYTHONMALLOC": "malloc", "PYTHONPYCACHEPREFIX": str(folder)}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return next(folder.glob(f"python-{rounds}.*"))


def make_heaptrack(folder: Path, events: int) -> Path:
    """A real recording's stacks, with blocks that come and go at random."""
    tables = [
        line
        for line in gzip.decompress(RECORDED.read_bytes()).splitlines(True)
        if line[:1] not in b"+-cR#"
    ]
    kinds, choose = sum(line.startswith(b"a ") for line in tables), random.Random(1)
    kept = [choose.randrange(kinds) for _ in range(4096)]
    with (path := folder / f"heaptrack.{events}").open("wb") as file:
        file.writelines([*tables, *(b"+ %x\n" % kind for kind in kept)])
        for _ in range(events // 2):
            slot, kind = choose.randrange(len(kept)), choose.randrange(kinds)
            file.write(b"- %x\n+ %x\n" % (kept[slot], kind))
            kept[slot] = kind
    return path


CASES = [
    ("pprof", "samples", 200_000, converted(".pb.gz"), ["go", "tool", "pprof", "-top"]),
    ("heaptrack", "events", 5_000_000, make_heaptrack, ["heaptrack_print"]),
    ("heaptrack-python", "rounds", 300, record_heaptrack, ["heaptrack_print"]),
    ("folded", "samples", 200_000, make_folded, []),
    ("speedscope", "samples", 200_000, converted(".speedscope.json"), []),
    ("heapprofile", "samples", 50_000, converted(".heapprofile"), []),
    ("v8", "samples", 50_000, make_v8_profile, []),
]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies every input's size")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[case[0] for case in CASES])
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        for name, what, size, make, peer in CASES:
            if options.only and name not in options.only:
                continue
            if peer and not shutil.which(peer[0]):
                print(f"{name}: skipped, since {peer[0]} is missing")
                continue
            size = int(size * options.scale)
            big, small = (make(Path(folder), count) for count in (size, size // 10))
            commands = [devheap("top", big), devheap("top", small)]
            commands += [[*peer, str(big)]] if peer else []
            ours, tenth, *theirs = best_of(options.runs, *map(measured, commands))
            print(f"{name}, {size:,} {what}\n  {'devheap top':20}{ours}")
            for cost in theirs:
                print(f"  {' '.join(peer):20}{cost}   ours is {ratios(ours, cost)}")
            print(f"  {'a tenth of it':20}{tenth}   all is {ratios(ours, tenth)}", flush=True)


if __name__ == "__main__":
    main()
