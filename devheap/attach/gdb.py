"""Has Python run a script, by adding a pending call to it through gdb.

gdb stops the target only for a few short calls. None of them takes the GIL or calls malloc, whose
lock a stopped thread might hold. That rules out a pending call for any thread but the main one,
which on 3.13 takes the GIL's mutex. Python then runs the script at its next safe point.
"""

import os
import re
import shutil
import subprocess
import sys
from tempfile import TemporaryFile

from devheap.attach import waking
from devheap.attach.failures import no_permission, no_process, other_python
from devheap.errors import Error

# gdb gives up on a file of commands at the first that fails, and detaches.
_COMMANDS = """\
set auto-load off
set auto-solib-add off
set language c
handle all nostop noprint pass
handle SIGINT nostop noprint pass
attach {pid}
sharedlibrary /libc[.-]
sharedlibrary /libpython
set scheduler-locking on
set $version = *(unsigned long *) &Py_Version >> 16
printf "version %d.%d\\n", $version >> 8, $version & 255
set $is_ready = 0
if $version == {version}
  {probe}
  set $is_ready = ((int (*)(void)) &Py_IsInitialized)()
end
if $is_ready
  set $text = ((long (*)(long, long, int, int, int, long)) &mmap)(0, {size}, 3, 0x22, -1, 0)
  restore /dev/fd/{script} binary $text
  printf "added %d\\n", ((int (*)(void *, long)) &Py_AddPendingCall)(&PyRun_SimpleString, $text)
  {wake}
end
"""
# A call ends with gdb writing all the registers back. The kernel refuses that if the processor has
# more of them than this gdb knows, as with AMX, and the target is left broken. So we first change
# one that nothing reads, and change it back: a failure then leaves all as it was.
_PROBE = """\
echo probing registers\\n
  set ${0} = ${0} ^ 1
  set ${0} = ${0} ^ 1
  echo registers are writable\\n"""
_SPARE_REGISTERS = {"x86_64": "fooff", "aarch64": "fpsr"}


def add_pending_call(pid: int, script: str, timeout: float, wake: bool = False) -> None:
    if not (gdb := shutil.which("gdb")):
        raise Error(
            f"attaching to process {pid} needs gdb; install it (`apt install gdb`), or "
            "restart the program under `devheap run`"
        )
    said = _run(gdb, pid, script.encode() + b"\0", timeout, wake)
    if "added 0" in said:
        return
    found = re.search(r"^version (\d+\.\d+)", said, re.MULTILINE)
    if "No such process" in said or not os.path.exists(f"/proc/{pid}"):
        raise no_process(pid)
    if "Operation not permitted" in said or "Permission denied" in said:
        raise no_permission(pid)
    if found and found[1] != "{}.{}".format(*sys.version_info):
        raise other_python(pid, found[1])
    if "Py_Version" in said or "No symbol table" in said:
        raise other_python(pid, None)
    if "probing registers" in said and "registers are writable" not in said:
        raise Error(
            f"this gdb cannot restore the registers of process {pid} ({said.splitlines()[-1]}), "
            "so it was left alone; install a newer gdb, or restart the program under `devheap run`"
        )
    if found and (said.endswith("registers are writable") or "added" in said):
        raise Error(f"process {pid} is starting, ending or has too many calls pending; try again")
    raise Error(f"gdb could not attach to process {pid}: {said.splitlines()[-1] if said else ''}")


def _run(gdb: str, pid: int, script: bytes, timeout: float, wake: bool) -> str:
    # Debug information is slow to read, but gdb cannot unwind a stack if told to read none.
    reading = "--init-eval-command=set debug-file-directory" if wake else "--readnever"
    # gdb embeds a Python of its own, which must not follow our settings. It also hangs under
    # some preloaded libraries, such as AddressSanitizer's.
    unwanted = ("PYTHON", "DEVHEAP_", "DEBUGINFOD_", "LC_", "LANG", "LD_PRELOAD")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
    # The files have no names, so they last as long as gdb does, and Ctrl-C leaves none behind.
    with (
        TemporaryFile(buffering=0) as script_file,
        TemporaryFile("w") as commands,
        TemporaryFile("w+", errors="replace") as said,
    ):
        script_file.write(script)
        text = _COMMANDS.format(
            pid=pid,
            version=sys.hexversion >> 16,
            script=script_file.fileno(),
            size=len(script),
            probe=_PROBE.format(_SPARE_REGISTERS.get(os.uname().machine, "sp")),
            wake=waking.gdb_commands(pid) if wake else "",
        )
        print(text, file=commands, flush=True)
        # Ending gdb in the middle of a call would crash the target. So it is out of reach of
        # Ctrl-C, and we leave it to finish by itself whatever happens to us.
        process = subprocess.Popen(
            [gdb, "--batch", "--nx", reading, f"--command=/dev/fd/{commands.fileno()}"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=said,
            stderr=said,
            pass_fds=(script_file.fileno(), commands.fileno()),
            start_new_session=True,
        )
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Error(
                f"gdb (pid {process.pid}) has not reached process {pid} in {timeout:g} s, and "
                "will leave it by itself; raise --timeout"
            ) from None
        said.seek(0)
        return "\n".join(line for line in said.read().splitlines() if line[:1] not in "[")
