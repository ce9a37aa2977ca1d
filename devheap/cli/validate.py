"""`devheap validate`: checks DevTools files, and gives each fault with its JSON path."""

from os.path import isdir

from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.errors import Error
from devheap.formats.source import display_name
from devheap.formats.validating import MAX_FAULTS, find_faults
from devheap.inputs.finding import files_in
from devheap.render.escaping import printable
from devheap.render.messages import report


def main(arguments: list[str]) -> int:
    parser = Parser("validate")
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="a file, a folder, or - for standard input"
    )
    given = parser.parse_args(arguments).files
    paths = [path for each in given for path in (files_in(each) if isdir(each) else [each])]
    results = list(map(_check, paths))
    return 0 if all(results) else 1


def _check(path: str) -> bool:
    name = display_name(path)
    try:
        with showing_progress(f"checking {name}") as activity:
            kind, faults = find_faults(path, activity.advance)
    except Error as error:
        report(error)
        return False
    for fault in faults:
        report(fault)
    if len(faults) == MAX_FAULTS:
        report(f"{name}: stopped after {MAX_FAULTS} faults")
    if not faults:
        print(printable(f"{name}: a valid {kind}"))
    return not faults
