"""Where a request and its answer pass between `devheap dump` and a process.

The asker makes a private folder with a random name, puts WANTED in it, and rings the process's
doorbell. The process renames that file to TAKEN, writes ANSWER, and renames TAKEN to DONE with
any complaint in it. It heeds only a folder of its own user that no other user can write to.
"""

import os
import stat

PARENTS = ("/tmp", "/dev/shm", "/var/tmp")
WANTED, TAKEN, ANSWER, DONE = "wanted", "taken", "answer", "done"
RECORDING, SNAPSHOT, REDACTED_SNAPSHOT = "recording", "snapshot", "redacted snapshot"


def prefix(own_pid: int) -> str:
    return f"devheap-request-{own_pid}-"


def addressed_to_this_process() -> list[str]:
    folders = []
    for parent in filter(os.path.isdir, PARENTS):
        for name in os.listdir(parent):
            if name.startswith(prefix(os.getpid())) and _is_ours(
                path := os.path.join(parent, name)
            ):
                folders.append(path)
    return folders


def _is_ours(path: str) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return status.st_uid == os.geteuid() and status.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700
