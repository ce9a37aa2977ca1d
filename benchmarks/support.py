"""Running a piece of Python in a fresh process, and reading off what it cost."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONPATH": str(ROOT)}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)


def _run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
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


def peak_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([titles, ["---"] * len(titles)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print(flush=True)
