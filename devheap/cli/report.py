"""`devheap report`: the whole story, in the terminal or as a page to send to a colleague."""

import argparse
import sys

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_lines, show
from devheap.errors import UsageError
from devheap.files import whole_file
from devheap.questions.story import Story
from devheap.render.escaping import location, shell_word
from devheap.render.messages import report
from devheap.render.text.story import story_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("report")
    profiles.add_files(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("-o", "--output", metavar="OUT", help="write a page: a .html file, or -")
    form.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--snapshot", metavar="FILE", help="add who holds the memory, from this")
    parser.add_argument("--no-source", action="store_true", help="quote no source lines")
    profiles.add_input_options(parser)
    options = parser.parse_intermixed_args(arguments)
    path = options.output
    if path not in (None, "-") and not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"{path}: end it in .html, or a browser will not open it")

    def as_text(story: Story) -> list[str]:
        return [*story_as_text(story, not options.no_source), "", *_next_steps(story, options)]

    story = profiles.ask(api.report, options, *options.files, snapshot=options.snapshot)
    if path is None:
        show(story, options.json, as_text)
        return 0
    from devheap.render.html.writing import write_page

    if path == "-":
        story.warnings += write_page(story, sys.stdout.buffer, not options.no_source)
    else:
        with showing_progress(f"writing {path}"), whole_file(path) as stream:
            story.warnings += write_page(story, stream, not options.no_source)
        print_lines([f"Wrote {location(path)}; open it in any browser."])
    report(*story.warnings, *filter(None, [story.unnamed_workers]))
    return 0


def _next_steps(story: Story, options: argparse.Namespace) -> list[str]:
    given = profiles.as_typed(options.files)
    snapshot = f" --snapshot {shell_word(options.snapshot)}" if options.snapshot else ""
    steps = [f"More on what grows: devheap leaks {given}{snapshot}"] * bool(story.unbounded)
    if story.spikes and story.spikes.spikes:
        steps.append(f"More on the spikes: devheap spikes {given}")
    return [*steps, f"As a page, with charts: devheap report {given}{snapshot} -o report.html"]
