"""Wakes a main thread that waits in `join`, `Event.wait`, `Queue.get` or the like.

When a wait on one of Python's locks is interrupted, Python makes its pending calls and waits again.
So gdb has the wait end with EINTR, where the kernel would restart it. An extension's own wait is
left alone, since it may take EINTR for success. The numbers and registers are those of x86-64.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

# A wait with a timeout goes on as `restart_syscall` once the process has been stopped.
_FUTEX, _RESTART_SYSCALL = 202, 219
_ERESTARTSYS, _ERESTART_RESTARTBLOCK, _EINTR = -512, -516, -4
_LIBC, _LIBPYTHON = r"/lib(c|pthread)[.-][^/]*$", r"/libpython[^/]*$"


def is_waiting_on_lock(pid: int) -> bool:
    with suppress(OSError):
        call = Path(f"/proc/{pid}/syscall").read_text()
        return os.uname().machine == "x86_64" and call.startswith(
            (f"{_FUTEX} ", f"{_RESTART_SYSCALL} ")
        )
    return False


def gdb_commands(pid: int) -> str:
    """For a process that `is_waiting_on_lock`. They fail on a stack that gdb cannot unwind."""
    try:
        maps = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines()
        program = re.escape(os.readlink(f"/proc/{pid}/exe")) + "$"
    except OSError:
        return ""
    has_libpython = any(re.search(_LIBPYTHON, line) for line in maps)
    return f"""\
set $is_waiting = $orig_rax == {_FUTEX} || $orig_rax == {_RESTART_SYSCALL}
if $is_waiting && ($rax == {_ERESTARTSYS} || $rax == {_ERESTART_RESTARTBLOCK})
  while {_is_in(maps, _LIBC)}
    up-silently
  end
  if {_is_in(maps, _LIBPYTHON if has_libpython else program)}
    select-frame 0
    set $rax = {_EINTR}
  end
end"""


def _is_in(maps: list[str], file: str) -> str:
    """gdb's condition that the selected frame's code lies in a file that matches."""
    spans = (line.split()[0].split("-") for line in maps if re.search(file, line))
    return " || ".join(f"$pc >= 0x{start} && $pc < 0x{end}" for start, end in spans) or "0"
