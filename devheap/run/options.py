"""The options of `run`. argparse would take longer to import than all the rest of our start."""

import os

from devheap.capture.sampler import check_depth
from devheap.errors import UsageError
from devheap.run.settings import Settings
from devheap.units import parse_seconds, parse_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Reader = Callable[[str, str], object]

_VIEWS = ("peak", "live", "allocated")
_USUAL_ADDRESS = "localhost"


def _whole_number(text: str, option: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise UsageError(f"{option} {text!r} is not a whole number") from None


def _view(text: str, option: str) -> str:
    if text not in _VIEWS:
        raise UsageError(f"there is no view {text!r}; choose {', '.join(_VIEWS)}")
    return text


def _path(text: str, option: str) -> str:
    if text in ("", "-"):
        raise UsageError(f"{option} needs a file name; standard output belongs to the program")
    return os.path.abspath(text) if not text.endswith(os.sep) else text


def _moment(text: str, option: str) -> str:
    try:
        if text.endswith("%") and 0 < float(text[:-1]) < 100:
            return f"{float(text[:-1])}%"
        return {"end": "", "peak": "peak"}[text] if text.isalpha() else str(parse_size(text))
    except (ValueError, KeyError, UsageError):
        raise UsageError(
            f"{option} {text!r} is not end, peak, a size such as 2GiB, or a share below 100%"
        ) from None


def _cpu_interval(text: str, option: str) -> float:
    from devheap.capture.cpu_profiler import parse_cpu_interval

    return parse_cpu_interval(text, option)


def _address(text: str, option: str) -> str:
    from devheap.inspector.address import Address

    return str(Address.parse(text)) if text else _USUAL_ADDRESS


def _signal(text: str, option: str) -> int:
    import signal

    name = "SIG" + text.upper().removeprefix("SIG")
    number = int(text) if text.isdecimal() else signal.Signals.__members__.get(name, 0)
    # These cannot be caught, come from a crash, or are needed to stop and wait for processes.
    taken = ("KILL", "STOP", "SEGV", "BUS", "FPE", "ILL", "ABRT", "INT", "TERM", "CHLD", "PIPE")
    if number not in signal.valid_signals() or number in [signal.Signals[f"SIG{n}"] for n in taken]:
        raise UsageError(f"{option} {text!r} is not a signal that is free for dumps; try USR1")
    return int(number)


# The option, whose name is its setting's; what follows it; how to read that; and its help.
OPTIONS: "dict[str, tuple[str, Reader | None, str]]" = {
    "--output": ("FILE", _path, "or -o; default: devheap-NAME-PID.heapprofile"),
    "--interval": ("SIZE", parse_size, "mean bytes between samples; 1 records all (32KiB)"),
    "--depth": ("N", lambda *given: check_depth(_whole_number(*given)), "frames kept (128)"),
    "--view": ("VIEW", _view, "what DevTools shows: peak (the default), live or allocated"),
    "--seed": ("N", lambda *given: str(_whole_number(*given)), "make the sampling repeatable"),
    "--keep-all": ("", None, "show DevTools every frame, however slow it gets"),
    "--quiet": ("", None, "or -q; print no summary"),
    "--no-native": ("", None, "leave out malloc and mmap"),
    "--native-frames": ("", None, "record C, C++ and Rust frames too"),
    "--no-children": ("", None, "leave out child processes"),
    "--child-floor": (
        "SIZE",
        lambda text, option: parse_size(text, option, smallest=0),
        "a child with a lower peak writes no file (4MiB)",
    ),
    "--every": ("SECONDS", parse_seconds, "dump the live view to STEM[.PID].dump-N.heapprofile"),
    "--signal": ("NAME", _signal, "dump it on this signal, such as USR1"),
    "--snapshot": ("FILE", _path, "a .heapsnapshot or .heaptimeline at the end; dumps get one too"),
    "--snapshot-at": ("WHEN", _moment, "take it at: end, peak, a size, or 80% of the memory limit"),
    "--redact": ("", None, "leave strings, numbers and dict keys out of snapshots"),
    "--cpu": ("FILE", _path, "also write a .cpuprofile of the first process"),
    "--cpu-interval": ("TIME", _cpu_interval, "CPU time between its samples (1ms)"),
    "--trace": ("FILE", _path, "also write a .json trace: threads, memory, collections, classes"),
    "--inspect": ("[=HOST:PORT]", _address, "serve Chrome DevTools (127.0.0.1:9229)"),
    "--inspect-wait": ("[=HOST:PORT]", _address, "the same, and wait for it before starting"),
    "--max-disk": ("SIZE", parse_size, "for children's files and dumps, which thin out (256MiB)"),
}
_SHORT = {"-o": "--output", "-q": "--quiet"}


def usage() -> str:
    rows = [
        f"  {f'{name} {value}'.replace(' [', '['):<28}{text}"
        for name, (value, _, text) in OPTIONS.items()
    ]
    return (
        "usage: devheap run [OPTIONS] (SCRIPT | -m MODULE | -c CODE | COMMAND) [ARGS...]\n\n"
        "Run a Python program, or any command that starts one, and write its heap profile.\n"
        "The same options in DEVHEAP_OPTIONS do this with no change to the command.\n\n"
        + "\n".join(rows)
    )


def parse_options(arguments: list[str]) -> tuple[Settings, list[str]] | None:
    """The settings and Python's arguments, or None if help was asked for."""
    settings = Settings()
    rest = arguments.copy()
    while rest and rest[0].startswith("-") and rest[0][:2] not in ("-", "-m", "-c"):
        word = rest.pop(0)
        if word == "--":
            break
        if word in ("-h", "--help"):
            return None
        if word[:2] in _SHORT:
            word = _SHORT[word[:2]] + (f"={word[2:].removeprefix('=')}" if word[2:] else "")
        option, has_value, text = word.partition("=")
        if option not in OPTIONS:
            way_out = (
                "see `devheap run --help`"
                if option.startswith("--")
                else f"Python's own go first: `python {word} -m devheap run ...`"
            )
            raise UsageError(f"run has no option {option}; {way_out}")
        placeholder, read, _ = OPTIONS[option]
        if read is None and has_value:
            raise UsageError(f"{option} takes no value")
        # A placeholder in brackets is optional, and only ever follows `=`.
        if read is not None and not has_value and not placeholder.startswith("["):
            if not rest:
                raise UsageError(f"{option} needs {placeholder} after it")
            text = rest.pop(0)
        setattr(settings, option[2:].replace("-", "_"), read(text, option) if read else True)
    if settings.inspect_wait and settings.inspect in ("", _USUAL_ADDRESS):
        settings.inspect = settings.inspect_wait
    if rest and rest[0][:2] in ("-m", "-c") and rest[0][2:]:
        rest[:1] = [rest[0][:2], rest[0][2:]]
    return settings, rest
