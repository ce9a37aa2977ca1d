"""Running a piece of Python in a fresh process, and reading off what it cost."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[1]
Key = TypeVar("Key", bound=Hashable)


def _run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONPATH": str(ROOT)}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)}\nfailed:\n{done.stderr}")
    return done


def result_of(*arguments: object) -> Any:
    """The JSON that Python prints with these arguments."""
    return json.loads(_run([sys.executable, *map(str, arguments)]).stdout)


def instructions_of(*arguments: object) -> int:
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no"]
    report = _run([*counter, sys.executable, "-B", *map(str, arguments)]).stderr
    return int(re.findall(r"I\s+refs:\s+([\d,]+)", report)[-1].replace(",", ""))


def best_in_turns(
    rounds: int, keys: Iterable[Key], measure: Callable[[Key], dict[str, float]]
) -> dict[Key, dict[str, float]]:
    """The least of each figure. Taking turns spreads a machine's slow spells over all."""
    best: dict[Key, dict[str, float]] = {key: {} for key in keys}
    for _ in range(rounds):
        for key, figures in best.items():
            for name, value in measure(key).items():
                figures[name] = min(value, figures.get(name, value))
    return best


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [titles, ["---"] * len(titles), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
