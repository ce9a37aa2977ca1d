"""The choices of one run, handed down to each of its processes through the environment."""

import os

from devheap.capture.sampler import DEFAULT_DEPTH, DEFAULT_INTERVAL

PREFIX = "DEVHEAP_RUN_"
OPTIONS_VARIABLE = "DEVHEAP_OPTIONS"
OVER_DISK_LIMIT = 200
"""The exit status of a finisher whose file had to go again."""
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_boot")


class Settings:
    """Each has its default here, whose type says how to read it back."""

    output = ""
    interval = DEFAULT_INTERVAL
    depth = DEFAULT_DEPTH
    view = "peak"
    seed = ""
    keep_all = False
    quiet = False
    no_native = False
    native_frames = False
    no_children = False
    child_floor = 4 * 2**20
    max_disk = 256 * 2**20
    every = 0.0
    signal = 0
    snapshot = ""
    snapshot_at = ""
    """Empty for the end; else `peak`, a number of bytes, or a percentage."""
    redact = False
    cpu = ""
    cpu_interval = 0.0
    trace = ""
    inspect = ""
    inspect_wait = ""

    # Set by the launcher.
    main = ""
    """The first process's pid and its parent's."""
    command_pid = 0
    """Of a command that is not Python, such as a shell script."""
    is_shared = False
    """Several Pythons may start with these settings, and each must find a name of its own."""
    is_extra = False
    """This one came later than the one that took `output`."""
    shared_stem = ""
    """If so, the stem of that first one. Their files count against one --max-disk."""
    spare = ""
    """SPARE-UID is the folder of a process that has become a user who cannot write to ours."""
    folder = ""
    started_ns = 0
    """By the clock of the output's file system."""
    python = ""
    python_path = ""

    @property
    def stem(self) -> str:
        """What the names of children's files and of dumps begin with."""
        if not os.path.basename(self.output).count("."):
            return os.path.join(self.folder, f"devheap-{self.main_pid}")
        return os.path.splitext(self.output)[0]

    @property
    def main_pid(self) -> int:
        return int(self.main.partition(" ")[0] or 0)

    def to_environment(self) -> dict[str, str]:
        return {
            PREFIX + name.upper(): str(int(value) if isinstance(value, bool) else value)
            for name, value in vars(self).items()
        }

    @classmethod
    def from_environment(cls) -> "Settings":
        settings = cls()
        for variable in os.environ:
            if variable.startswith(PREFIX) and hasattr(
                cls, name := variable[len(PREFIX) :].lower()
            ):
                kind, text = type(getattr(cls, name)), os.environ[variable]
                setattr(settings, name, bool(int(text)) if kind is bool else kind(text))
        return settings


def forget_run(environment: "dict[str, str] | os._Environ[str]") -> None:
    """Take out all that a launcher put in."""
    for variable in [name for name in environment if name.startswith((PREFIX, OPTIONS_VARIABLE))]:
        del environment[variable]
    paths = environment.get("PYTHONPATH", "").split(os.pathsep)
    if paths == [BOOT_FOLDER]:
        del environment["PYTHONPATH"]
    elif BOOT_FOLDER in paths:
        environment["PYTHONPATH"] = os.pathsep.join(path for path in paths if path != BOOT_FOLDER)


def spare_folder(spare: str, user: int) -> str:
    """As `_native/sampler/backing.c` names it."""
    return f"{spare}-{user}"


def is_device(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
