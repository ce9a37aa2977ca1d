"""How much memory this process's container may use, and how much it does."""

import os

_CGROUPS = "/sys/fs/cgroup"
# The files of cgroup v2 and v1, and the fields of `memory.stat` that the kernel can reclaim.
_VERSIONS = (
    ("", "memory.max", "memory.current", "active_file", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file",
     "total_inactive_file"),
)  # fmt: skip


def _read(*path: str) -> str:
    try:
        with open(os.path.join(*path), "rb", buffering=0) as file:
            return file.read().decode("latin-1")
    except OSError:
        return ""


def _fields(text: str) -> dict[str, int]:
    rows = (line.split() for line in text.splitlines())
    return {row[0]: int(row[1]) for row in rows if row[1:] and row[1].isdecimal()}


class MemoryLimit:
    """The tightest limit of this cgroup and those above it, or else the machine's memory."""

    def __init__(self, cgroups: str = _CGROUPS, proc: str = "/proc") -> None:
        self._proc = proc
        self.size = _fields(_read(proc, "meminfo")).get("MemTotal:", 0) * 1024
        """0 if it is unknown."""
        self._files: tuple[str, ...] = ()
        for line in _read(proc, "self/cgroup").splitlines():
            controllers, _, path = line.partition(":")[2].partition(":")
            for controller, limit, *files in _VERSIONS:
                # In a container, the mount is often the cgroup itself, whatever the path says.
                parts = path.split("/") if controller in controllers.split(",") else []
                for depth in range(len(parts), 0, -1):
                    folder = os.path.join(cgroups, controller, *parts[:depth])
                    text = _read(folder, limit).strip()
                    if text.isdecimal() and int(text) < (self.size or 2**62):
                        self.size, self._files = int(text), (folder, *files)

    def used(self) -> int:
        """Without the file cache, which the kernel gives up before it kills."""
        if not self._files:
            available = _fields(_read(self._proc, "meminfo")).get("MemAvailable:")
            return 0 if available is None else self.size - available * 1024
        folder, usage, *reclaimable = self._files
        stat = _fields(_read(folder, "memory.stat"))
        return int(_read(folder, usage) or 0) - sum(stat.get(name, 0) for name in reclaimable)
