"""What the readers cost on a night's worth of workers, and on one file.

    python -m benchmarks.readers [--workers 200] [--folder DIR] [--baseline OTHER/bin/devheap]

The targets are 300 MiB however many workers there are, 200 MiB for `validate`, and, beside a
devheap that reads all its files at once (d35b721), 0.3 of the time for many files and half for one.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import devheap as library
from benchmarks import snapshots
from benchmarks.commands import best_of, devheap, measured
from benchmarks.support import print_table

SERVICE = Path(__file__).with_name("worker_service.py")


def record(folder: Path, workers: int) -> None:
    """Each worker's file is about 4 MB once it is finished, which `run` does for only some."""
    options = ["-q", "--interval=14k", "--max-disk=100GB", "-o", folder / "shop.heapprofile"]
    subprocess.run(devheap("run", *options, SERVICE, workers), check=True)
    for path in folder.iterdir():
        library.save(library.load(path), path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--folder", type=Path, help="workers' files, to save recording them")
    parser.add_argument("--baseline", help="another devheap command, to run beside this one")
    options = parser.parse_args(arguments)
    if options.baseline and not options.folder:
        parser.error("--baseline needs a --folder of files that the older of the two recorded")
    with tempfile.TemporaryDirectory() as workers, tempfile.TemporaryDirectory() as scratch:
        if not options.folder:
            record(Path(workers), options.workers)
        files = sorted((options.folder or Path(workers)).iterdir())
        snapshot = Path(scratch, "a.heapsnapshot")
        subprocess.run(snapshots.python("wide", 200_000, snapshot), check=True, capture_output=True)
        many, megabytes = f"{len(files)} files", f"{snapshot.stat().st_size / 1e6:.0f} MB"
        cases = [  # With the runs, and the targets for time and for memory.
            (many, ["leaks", *files], 1, 0.3, 300),
            (many, ["merge", *files, "-o", f"{scratch}/all.heapprofile"], 1, 0.3, 300),
            (many, ["report", *files, "-o", f"{scratch}/all.html"], 1, 0.3, 300),
            ("one of them", ["top", files[0]], 9, 0.5, 300),
            (f"a {megabytes} snapshot", ["validate", snapshot], 3, 1, 200),
        ]
        titles = ["command", "CPU time", "MiB", "of the baseline's time", "its MiB", "target"]
        print_table(titles, (_row(*case, options.baseline) for case in cases))


def _row(
    what: str, words: list, runs: int, ratio: float, memory: int, baseline: str | None
) -> list:
    commands = [devheap(*words), *([[baseline, *map(str, words)]] if baseline else [])]
    ours, *theirs = best_of(runs, *map(measured, commands))
    share = ours.cpu_seconds / theirs[0].cpu_seconds if theirs else 0
    return [
        f"`{words[0]}` of {what}",
        f"{ours.cpu_seconds:.2f} s",
        f"{ours.mebibytes:.0f}",
        *([f"{share:.2f}", f"{theirs[0].mebibytes:.0f}"] if theirs else ["", ""]),
        "met" if share <= ratio and ours.mebibytes <= memory else "MISSED",
    ]


if __name__ == "__main__":
    main()
