"""`devheap ps`: the processes that devheap is recording."""

import json
import shlex
import shutil
from contextlib import suppress
from typing import Any

from devheap.cli.arguments import Parser
from devheap.processes.finding import Process, take_census
from devheap.render.escaping import printable
from devheap.render.messages import report
from devheap.units import format_size


def main(arguments: list[str]) -> int:
    parser = Parser("ps")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)

    rows, (processes, hidden) = [], take_census()
    for process in processes:
        with suppress(OSError):  # It has just ended.
            rows.append(_row(process))
    print(json.dumps({"processes": rows}) if options.json else "\n".join(_table(rows)))
    if hidden:
        report(
            f"cannot inspect {' '.join(map(str, hidden))}, which recorded processes started: "
            "that takes CAP_SYS_PTRACE, and they have no file yet"
        )
    return 0


def _row(process: Process) -> dict[str, Any]:
    state = process.state()
    return {
        "pid": process.pid,
        "parent": process.parent,
        "command": shlex.join(process.command()),
        "live": state.live if state else None,
        "rss": process.size("VmRSS"),
        "private": process.private_bytes(),
    }


def _table(rows: list[dict[str, Any]]) -> list[str]:
    if not rows:
        return [
            "devheap is recording no process of yours.",
            "Start one with `devheap run` or DEVHEAP_OPTIONS, or use `devheap attach PID -o FILE`.",
        ]
    width = max(30, shutil.get_terminal_size().columns - 51)
    lines = [f"{'pid':>7} {'parent':>7} {'live':>10} {'RSS':>10} {'private':>10}  command"]
    for row in rows:
        sizes = [
            "-" if row[key] is None else format_size(row[key]) for key in ("live", "rss", "private")
        ]
        command = printable(row["command"])
        command = command if len(command) <= width else f"...{command[3 - width :]}"
        lines.append(
            f"{row['pid']:>7} {row['parent']:>7} {' '.join(map('{:>10}'.format, sizes))}  {command}"
        )
    if any(row["live"] is None for row in rows):
        lines.append(
            "A - under live: the process has no file yet, since it is below --child-floor."
        )
    if any(row["private"] is None for row in rows):
        lines.append("A - under private or RSS: /proc does not give that figure, or not to you.")
    largest = max(rows, key=lambda row: row["private"] or row["live"] or 0)["pid"]
    return [
        *lines,
        f"See its lines: devheap top {largest}    Is it growing? devheap leaks {largest}",
    ]
