"""Runs a command as systemd does under `SystemCallFilter=@system-service`: other calls kill."""

import ctypes
import os
import subprocess
import sys

KILL_PROCESS, ALLOW = 0x80000000, 0x7FFF0000


def allowed_calls():
    command = ["systemd-analyze", "syscall-filter"]
    listing = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    groups = {}
    for block in listing.split("\n\n"):
        name, *members = [line.strip() for line in block.splitlines()] or [""]
        groups[name] = [member for member in members if not member.startswith("#")]
    names = ["@system-service"]
    for name in names:
        names += groups.pop(name, [])
    return {name for name in names if not name.startswith("@")}


def main():
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(KILL_PROCESS)))
    for name in allowed_calls():
        number = library.seccomp_syscall_resolve_name(name.encode())
        if number >= 0:
            library.seccomp_rule_add(rules, ctypes.c_uint32(ALLOW), number, 0)
    assert library.seccomp_load(rules) == 0
    os.execvp(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
