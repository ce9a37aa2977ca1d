"""What holds a notebook kernel's memory. Another process asks `why`, so the kernel stays small."""

import json
import os
import re
import subprocess
import sys
from tempfile import TemporaryDirectory
from typing import Any

from devheap.capture.snapshot_scope import hidden
from devheap.capture.snapshots import write_snapshot_from_copy
from devheap.errors import Error
from devheap.render.escaping import printable
from devheap.units import format_size

_RESULTS = re.compile(r"Out|_{1,3}|_[0-9]+")
_IPYTHONS_OWN = re.compile(r"_[odi]h|_i+|_i[0-9]+|get_ipython|exit|quit|open")
_NOTABLE_SHARE = 0.1


def kernel_holders(shell: Any, limit: int) -> list[str]:
    answer = _ask_why(shell)
    rows = [row for row in answer["variables"] if not _IPYTHONS_OWN.fullmatch(row["name"])]
    lines = [f"The kernel has {format_size(answer['total'])} in objects."]
    lines += ["", f"{'keeps':>11}  {'alone':>11}  variable"] if rows else []
    for row in rows[: max(limit, 0) or None]:
        alone = "" if row["freed"] is None else format_size(row["freed"])
        scope = "" if row["function"] == "<module>" else f", in {row['function']}"
        lines.append(
            printable(f"{format_size(row['retained']):>11}  {alone:>11}  {row['name']}{scope}")
        )
    lines += ["`alone` is what deleting only that variable would free."] * bool(rows)
    least = answer["total"] * _NOTABLE_SHARE
    if any(_RESULTS.fullmatch(row["name"]) and row["retained"] > least for row in rows):
        lines.append("`Out` and `_` keep cells' results; `%reset -f out` clears them.")
    for row in answer["rows"]:
        if row["path_size"] > 2 * least and row["path"][0] != "__main__" and row["class"][0] != "(":
            path = printable(".".join(row["path"]))
            return [*lines, f"{format_size(row['path_size'])} is held elsewhere, as {path}"]
    if sum(row["retained"] for row in rows) < answer["total"] / 2:
        lines.append(
            "Most of it is not in your variables, but in libraries and their imported code."
        )
    return lines


def _ask_why(shell: Any) -> Any:
    # These hold each result again, and would hide that the user's names do.
    machinery = shell.displayhook, shell.history_manager, shell.user_ns_hidden
    with TemporaryDirectory() as folder:
        path = os.path.join(folder, "kernel.heapsnapshot")
        with hidden(*machinery, *filter(None, [shell.last_execution_result])):
            write_snapshot_from_copy(path, redact=True)
        command = [sys.executable, "-m", "devheap", "why", path, "--variables", "--json", "-n", "0"]
        done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        raise Error(done.stderr.decode(errors="replace").strip() or "`devheap why` was killed")
    return json.loads(done.stdout)
