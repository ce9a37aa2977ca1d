"""Makes sure, before the program starts, that all that was asked for can be delivered."""

import errno
import os

from devheap.errors import Error, UsageError
from devheap.run.settings import Settings, is_device
from devheap.system import require_linux

_ONLY_ON_LINUX = ("cpu", "trace", "every", "signal", "native_frames")


def check_outputs(settings: Settings) -> None:
    _check_companions(settings)
    for name in _ONLY_ON_LINUX:
        if getattr(settings, name):
            require_linux(f"--{name.replace('_', '-')}")
    taken = set()
    for path in filter(None, [settings.output, settings.snapshot, settings.cpu, settings.trace]):
        if not is_device(path):
            now = check_writable(path)
            if path == settings.output:
                settings.started_ns = now
            target = os.path.realpath(path)
            if target in taken:
                raise UsageError(f"{path} is named for two outputs; give each its own file")
            taken.add(target)
    _check_formats(settings)
    if settings.inspect:
        from devheap.inspector.address import Address

        Address.parse(settings.inspect).listen().close()


def _check_companions(settings: Settings) -> None:
    if settings.redact and not (settings.snapshot or settings.inspect):
        raise UsageError("--redact applies to snapshots; add --snapshot FILE or --inspect")
    if settings.snapshot_at and not settings.snapshot.endswith(".heapsnapshot"):
        raise UsageError("--snapshot-at needs --snapshot FILE, with a name that ends .heapsnapshot")
    if settings.native_frames and settings.no_native:
        raise UsageError("--native-frames needs native memory too; leave out --no-native")
    if settings.cpu_interval and not (settings.cpu or settings.trace):
        raise UsageError("--cpu-interval needs --cpu FILE or --trace FILE")


def _check_formats(settings: Settings) -> None:
    output, snapshot, cpu = settings.output, settings.snapshot, settings.cpu
    if _is_unusual(output, ".heapprofile") and _only_unit(output) not in (None, "bytes"):
        raise UsageError(f"{output}: a heap profile cannot be a .cpuprofile; use --cpu")
    if _is_unusual(snapshot, ".heapsnapshot", ".heaptimeline"):
        raise UsageError(f"{snapshot}: end a snapshot's name in .heapsnapshot or .heaptimeline")
    if _is_unusual(cpu, ".cpuprofile") and _only_unit(cpu) == "bytes":
        raise UsageError(f"{cpu}: that format cannot hold time; write a .cpuprofile")


def _is_unusual(path: str, *usual_endings: str) -> bool:
    return bool(path) and not path.endswith(usual_endings) and not is_device(path)


def _only_unit(path: str) -> str | None:
    from devheap.outputs import output_format

    return output_format(path).only_unit


def check_writable(path: str) -> int:
    """Returns the time, as that file system has it."""
    probe = os.path.join(os.path.dirname(os.path.realpath(path)), f".devheap-{os.getpid()}.tmp")
    try:
        if os.path.isdir(path) or path.endswith(os.sep):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if len(os.fsencode(os.path.basename(path))) > 255:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        open(probe, "wb").close()
        try:
            return os.stat(probe).st_mtime_ns
        finally:
            os.unlink(probe)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; choose another path") from error


def check_is_no_recording(path: str) -> None:
    from devheap.formats.recording import is_unfinished

    if is_unfinished(path):
        raise UsageError(
            f"a process is recording to {path}, or was killed while it did; choose another name"
        )


def set_recording_aside(settings: Settings) -> None:
    """A restart must not overwrite what a killed run has left, nor take a running one's file."""
    if not os.path.isfile(path := os.path.realpath(settings.output)):
        return
    try:
        with open(path, "rb") as file:
            if file.read(1) != b"d":  # Most are finished profiles, and need none of these imports.
                return
        from devheap.recording.sections import peek_at_state

        if (state := peek_at_state(path)) is None:
            return
        pid = state.pid
    except (OSError, Error) as error:  # Another user's recording, or another version's.
        if isinstance(error, OSError) and os.stat(path).st_mode & 0o222:
            return
        pid = 0
    from devheap.capture.extension import core

    if core.is_in_use(os.fsencode(path)):
        settings.output = _free_name(f"{settings.stem}-{os.getpid()}", settings.output)
        return _say(f"process {pid} is recording to {path}, so this run writes {settings.output}")
    aside = _free_name(f"{os.path.splitext(path)[0]}.{pid}", ".heapprofile")
    try:
        os.rename(path, aside)
    except OSError as error:
        raise Error(
            f"cannot move the unfinished recording {path} aside: {error.strerror}; "
            "choose another path"
        ) from error
    _say(f"an earlier run was killed; its recording is now {aside}")
    core.make_room(os.fsencode(settings.stem), settings.max_disk, False)


def _free_name(stem: str, like: str) -> str:
    ending = like[like.rindex(".") :] if "." in os.path.basename(like) else ""
    number = 1
    while os.path.lexists(name := stem + f"-{number}" * (number > 1) + ending):
        number += 1
    return name


def _say(message: str) -> None:
    from devheap.render.messages import report

    report(message)
