"""`devheap run`."""

from devheap.errors import UsageError
from devheap.run.launcher.launch import launch
from devheap.run.options import parse_options, usage


def main(arguments: list[str]) -> int:
    parsed = parse_options(arguments)
    if parsed is None:
        print(usage())
        return 0
    if parsed[1] in ([], ["-m"], ["-c"]):
        raise UsageError("run needs a program: SCRIPT, -m MODULE, -c CODE or COMMAND")
    return launch(*parsed)
