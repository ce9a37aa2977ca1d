"""`devheap ps`: the processes that devheap is recording."""

import json
import os
import shlex
import shutil
from contextlib import suppress
from typing import Any

from devheap.cli.arguments import Parser
from devheap.inputs.finding import ended_workers, running_input
from devheap.processes.finding import Process, take_census
from devheap.processes.recordings import state_of_file
from devheap.questions.spikes import iso_time
from devheap.render.escaping import printable
from devheap.render.messages import report
from devheap.render.text.spikes import clock
from devheap.units import format_size

_SIZES = ("live", "peak", "rss", "private")
_MOST_KILLED = 10


def main(arguments: list[str]) -> int:
    parser = Parser("ps")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)

    rows, (processes, hidden) = [], take_census()
    for process in processes:
        with suppress(OSError):  # It has just ended.
            rows.append(_row(process))
    killed = _killed(processes)
    document = {"processes": rows, "killed": killed}
    print(json.dumps(document) if options.json else "\n".join(_table(rows, killed)))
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
        "peak": state.peak if state else None,
        "rss": process.size("VmRSS"),
        "private": process.private_bytes(),
    }


def _killed(processes: list[Process]) -> list[dict[str, Any]]:
    """The workers of these that were killed, the latest first."""
    running = [running_input(process) for process in processes]
    files = ended_workers(list(filter(None, running)), {each.own_pid for each in processes})
    headers = [(f.header, f.path) for f in files if f.header and f.header.run.ending == "killed"]
    rows = []
    for header, path in sorted(headers, key=lambda pair: -(pair[0].end_ns or 0)):
        state = state_of_file(path)
        rows.append(
            {
                "pid": header.run.pid,
                "parent": header.run.parent,
                "time": iso_time(header.end_ns),
                "live": state and state.live,
                "peak": state and state.peak,
                "file": path,
            }
        )
    return rows


def _line(row: dict[str, Any], last: str) -> str:
    sizes = ("-" if row.get(key) is None else format_size(row[key]) for key in _SIZES)
    return f"{row['pid']:>7} {row['parent']:>7} {' '.join(map('{:>10}'.format, sizes))}  {last}"


def _table(rows: list[dict[str, Any]], killed: list[dict[str, Any]]) -> list[str]:
    if not rows:
        return [
            "devheap is recording no process of yours.",
            "Start one with `devheap run` or DEVHEAP_OPTIONS, or use `devheap attach PID -o FILE`.",
        ]
    width = max(50, shutil.get_terminal_size().columns - 62)
    titles = " ".join(map("{:>10}".format, ("live", "peak", "RSS", "private")))
    lines = [f"{'pid':>7} {'parent':>7} {titles}  command"]
    for row in rows:
        # The folders of the interpreter and the script would fill the column.
        words = [os.path.basename(w) if w[:1] == "/" else w for w in shlex.split(row["command"])]
        command = printable(" ".join(words))
        lines.append(_line(row, command if len(command) <= width else f"{command[: width - 3]}..."))
    lines += [
        _line(row, f"killed; last active{clock(row['time'])}") for row in killed[:_MOST_KILLED]
    ]
    if killed[_MOST_KILLED:]:
        lines.append(f"{len(killed) - _MOST_KILLED:,} more workers were killed before those.")
    if any(row["live"] is None for row in rows):
        lines.append(
            "A - under live: the process has no file yet, since it is below --child-floor."
        )
    if any(row["private"] is None for row in rows):
        lines.append("A - under private or RSS: /proc does not give that figure, or not to you.")
    if killed:
        return [*lines, f"What was it doing? devheap spikes {killed[0]['pid']}"]
    largest = max(rows, key=lambda row: row["private"] or row["live"] or 0)["pid"]
    return [
        *lines,
        f"See its lines: devheap top {largest}    Is it growing? devheap leaks {largest}",
    ]
