"""`devheap report`: one page that can be sent to a colleague."""

import sys

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_lines
from devheap.errors import UsageError
from devheap.files import whole_file
from devheap.model.notes import without
from devheap.outputs import without_negatives
from devheap.questions.story import gather
from devheap.render.escaping import location
from devheap.render.html.writing import write_page


def main(arguments: list[str]) -> int:
    parser = Parser("report")
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="a profile, dumps, workers or a pid"
    )
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="a .html file, or -")
    parser.add_argument("--snapshot", metavar="FILE", help="add who holds the memory, from this")
    parser.add_argument("--no-source", action="store_true", help="quote no source lines")
    profiles.add_input_options(parser)
    options = parser.parse_intermixed_args(arguments)
    path = options.output
    if path != "-" and not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"{path}: a browser goes by the name, so end it in .html")

    inputs = profiles.Inputs(options.files, options, with_workers=True)
    if len(inputs.profiles) > 1:  # A worker's first dump is often empty.
        for profile in inputs.profiles:
            profile.notes = without(profile.notes, "empty")
    with showing_progress("judging rows"):
        shown, left_out = [], []
        for profile in inputs.profiles:
            profile, notes = without_negatives(profile, profile.choose_view(options.view), "html")
            shown.append(profile)
            left_out += notes
        story = gather(shown, inputs.names, options.view)
    if options.snapshot:
        from devheap.cli import holders

        graph = holders.read_snapshot(options.snapshot)
        story.holders = holders.for_page(graph)
        if story.findings:
            holders.name_holders(story.findings, graph, story.whole, options)
    if path == "-":
        left_out += write_page(story, sys.stdout.buffer, not options.no_source)
    else:
        with showing_progress(f"writing {path}"), whole_file(path) as stream:
            left_out += write_page(story, stream, not options.no_source)
        print_lines([f"Wrote {location(path)}; open it in any browser."])
    inputs.report_notes(*left_out)
    return 0
