"""`devheap classes`: what each full collection in a trace did to each class."""

from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import show
from devheap.formats.class_statistics import read_class_history
from devheap.formats.source import display_name
from devheap.questions.classes import find_classes
from devheap.render.text.classes import classes_as_text

_DEFAULT_ROWS = 10


def main(arguments: list[str]) -> int:
    parser = Parser("classes")
    parser.add_argument(
        "trace", metavar="TRACE", help="from `run --trace`, or - for standard input"
    )
    parser.add_listing_options(None, "classes for each collection; 0 is all (10; in JSON, 0)")
    options = parser.parse_args(arguments)

    with showing_progress(f"reading {display_name(options.trace)}") as activity:
        history, notes = read_class_history(options.trace, activity.advance)
    default = 0 if options.json else _DEFAULT_ROWS
    answer = find_classes(history, default if options.n is None else options.n)
    answer.warnings = notes
    show(answer, options.json, classes_as_text)
    return 0
