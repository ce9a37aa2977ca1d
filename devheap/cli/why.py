"""`devheap why`: what holds the memory in a heap snapshot, and where it was allocated."""

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import show
from devheap.formats.source import display_name
from devheap.render.messages import report
from devheap.render.text.why import nothing_found, why_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("why")
    parser.add_argument(
        "old", metavar="OLD", nargs="?", help="an earlier snapshot: show only what is new since"
    )
    parser.add_argument(
        "file", metavar="SNAPSHOT", help="a .heapsnapshot or .heaptimeline, or - for standard input"
    )
    parser.add_argument(
        "--class", dest="name", metavar="NAME", help="one class, and all that holds its objects"
    )
    parser.add_argument(
        "--line",
        metavar="FILE:LINE",
        help="only what this line and its calls allocated",
    )
    parser.add_argument(
        "--variables",
        action="store_true",
        help="your own variables, by what each keeps alive, and which are never read again",
    )
    parser.add_listing_options(rows=10)
    options = parser.parse_intermixed_args(arguments)

    own = {"old": options.old, "line": options.line, "class_": options.name, "n": options.n}
    answer = profiles.ask(api.why, options, options.file, **own, variables=options.variables)
    if lack := nothing_found(answer):
        report(f"{display_name(options.file)} has {lack}")
    show(answer, options.json, lambda why: [] if lack else why_as_text(why, options.file))
    return 0
