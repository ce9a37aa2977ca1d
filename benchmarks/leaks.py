"""Scores `devheap leaks` on programs whose answers are known.

    python -m benchmarks.leaks [--seeds 10] [--first-seed 1] [--only NAME...] [--keep FOLDER]

Each program in leak_programs/ marks the lines that leak with `# leaks`; one with no mark is
innocent. A leak is found if a marked line is growing. Any other growing row is a false alarm.
Each that leaks is run again with its fix from leak_fixes.py, as an innocent one.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import devheap
from benchmarks.leak_fixes import FIXES

PROGRAMS = sorted((Path(__file__).parent / "leak_programs").glob("*_*.py"))


class Outcome(NamedTuple):
    is_judged: bool
    found: bool
    false_alarms: list[str]
    share: float
    """Of the heap at the last point of the history, on the marked lines."""


def leaking_lines(program: Path) -> set[int]:
    lines = enumerate(program.read_text().splitlines(), 1)
    return {number for number, line in lines if line.endswith("# leaks")}


def fixed_twin(program: Path, folder: Path) -> Path:
    (leak, fix), source = FIXES[program.stem], program.read_text()
    assert source.count(leak) == 1, program
    shutil.copy(program.with_name("clients.py"), folder)
    twin = folder / f"{program.stem}_fixed.py"
    twin.write_text(source.replace(leak, fix).replace("  # leaks", ""))
    return twin


def judge(program: Path, seed: int, folder: Path) -> Outcome:
    files = folder / f"{program.stem}-{seed}"
    if not files.exists():
        files.mkdir()
        command = devheap("run", "--seed", str(seed), "-o", files / "run.heapprofile", program)
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == -9 * ("killed" in program.stem), done.stderr
    listing = subprocess.run(devheap("leaks", files, "-n0", "--json"), capture_output=True)
    rows, marked = json.loads(listing.stdout)["rows"], leaking_lines(program)
    guilty = [row for row in rows if row["file"] == str(program) and row["line"] in marked]
    growing = [row for row in rows if row["verdict"] == "growing"]
    return Outcome(
        bool(rows),
        any(row in guilty for row in growing),
        [f"{Path(row['file'] or '').name}:{row['line']}" for row in growing if row not in guilty],
        sum(row["history"][-1] for row in guilty) / (sum(row["history"][-1] for row in rows) or 1),
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[program.stem for program in PROGRAMS])
    parser.add_argument("--keep", type=Path, help="keep the profiles here, and use them again")
    options = parser.parse_args(arguments)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    leaky: list[Outcome] = []
    innocent: list[Outcome] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        chosen = [each for each in PROGRAMS if not options.only or each.stem in options.only]
        for program in chosen + [fixed_twin(p, folder) for p in chosen if leaking_lines(p)]:
            outcomes = [judge(program, seed, folder) for seed in seeds]
            (leaky if leaking_lines(program) else innocent).extend(outcomes)
            print(f"{program.stem:32}{_score(outcomes, bool(leaking_lines(program)))}", flush=True)
    print(f"leaks found: {sum(each.found for each in leaky)} of {len(leaky)} runs")
    for name, outcomes in (("leaking", leaky), ("innocent", innocent)):
        alarmed = sum(bool(each.false_alarms) for each in outcomes)
        print(f"{name} runs with a false alarm: {alarmed} of {len(outcomes)}")
    print(f"too short to judge: {sum(not each.is_judged for each in leaky + innocent)}")


def _score(outcomes: list[Outcome], leaks: bool) -> str:
    share = statistics.mean(each.share for each in outcomes)
    found = f"{share:4.0%} of the heap, found in {sum(each.found for each in outcomes)}"
    alarms = [place for each in outcomes for place in each.false_alarms]
    return f"{found if leaks else 'innocent':32}false alarms: {' '.join(alarms) or 'none'}"


if __name__ == "__main__":
    main()
