"""Picks a command, and turns our errors into one line and an exit status."""

import os
import sys

from devheap import __version__
from devheap.errors import Error, UsageError
from devheap.render.messages import report

# Each is the module `devheap.cli.NAME`, with `main(arguments) -> int`. Only the one called loads.
COMMANDS = {
    "run": "run a Python program and write its heap profile",
    "report": "tell the whole story, in the terminal or as one HTML page",
    "open": "open a file or a running program in Chrome DevTools",
    "top": "print the heaviest rows of a profile",
    "tree": "print a profile's call tree",
    "leaks": "say what keeps growing, and what has levelled off",
    "spikes": "say what made memory jump, and what a killed process was doing",
    "rss": "say what a process's resident memory was made of",
    "why": "say what holds the memory in a heap snapshot",
    "diff": "show what grew and what shrank between two profiles",
    "merge": "add profiles into one",
    "convert": "turn one profiler's file into another's",
    "classes": "print a trace's live, dead and age counts by class",
    "validate": "check DevTools files",
    "ps": "list the processes that devheap is recording",
    "dump": "write a profile or a snapshot of a process that devheap is recording",
    "attach": "profile, snapshot or inspect a process that was started without devheap",
    "serve": "serve a process's profile to pprof and Prometheus",
}
_ONLY_ON_LINUX = ("ps", "dump", "attach", "serve")
# These make millions of objects and no cycles, and then exit.
_SHORT_LIVED = (
    *("top", "tree", "leaks", "spikes", "rss", "why", "report"),
    *("diff", "merge", "convert"),
)


def _usage() -> str:
    rows = "".join(f"  {name:<10}{summary}\n" for name, summary in COMMANDS.items())
    return (
        "usage: devheap COMMAND [OPTIONS]\n\n"
        "Find the line that allocated a Python program's memory, and what still holds it.\n\n"
        f"{rows}\nStart with `devheap run app.py`, then `devheap report FILE`. "
        "`devheap COMMAND --help` lists the options."
    )


def _dispatch(arguments: list[str]) -> int:
    if not arguments:
        print(_usage(), file=sys.stderr)
        return 2
    name = arguments[0]
    if name in ("-h", "--help", "-V", "--version"):
        print(_usage() if name in ("-h", "--help") else f"devheap {__version__}")
        return 0
    if name not in COMMANDS:
        raise UsageError(f"there is no command {name!r}; choose from {', '.join(COMMANDS)}")
    if name in _ONLY_ON_LINUX:
        from devheap.system import require_linux

        require_linux(f"`{name}`", "the readers take a running process's file")
    if name in _SHORT_LIVED:
        import atexit
        import gc

        gc.disable()
        atexit.register(gc.freeze)  # Python would collect as it exits all the same.
    status: int = __import__(f"devheap.cli.{name}", fromlist=["main"]).main(arguments[1:])
    sys.stdout.flush()
    return status


def main(arguments: list[str] | None = None) -> int:
    try:
        return _dispatch(sys.argv[1:] if arguments is None else arguments)
    except Error as error:
        report(error)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Keep the flush at exit quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except MemoryError:
        report("out of memory; try a machine with more, or a smaller file")
        return 1
    except KeyboardInterrupt:
        return 130
