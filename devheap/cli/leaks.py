"""`devheap leaks`: what keeps growing, from one profile or from many dumps and workers."""

import argparse

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import show
from devheap.questions.leaks.answer import Leaks
from devheap.render.escaping import shell_word
from devheap.render.text.leaks import caveats, leaks_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("leaks")
    profiles.add_files(parser)
    parser.add_argument("--snapshot", metavar="FILE", help="name each row's holder from this")
    profiles.add_input_options(parser)
    profiles.add_table_options(parser, by="own", rows=10)
    options = parser.parse_intermixed_args(arguments)

    def as_text(answer: Leaks) -> list[str]:
        if answer.obstacle:
            return []
        return [*leaks_as_text(answer), "", *caveats(answer), _next_step(answer, options)]

    own = {"snapshot": options.snapshot, "by": options.by, "n": options.n}
    show(profiles.ask(api.leaks, options, *options.files, **own), options.json, as_text)
    return 0


def _next_step(answer: Leaks, options: argparse.Namespace) -> str:
    given = " ".join(map(shell_word, options.files)) if len(options.files) <= 3 else "FILE..."
    if answer.growing and not options.snapshot:
        then = f"devheap leaks {given} --snapshot S.heapsnapshot"
        if pid := answer.growing_pid:
            return f"Who holds it? devheap dump {pid} -o S.heapsnapshot && {then}"
        if answer.processes > 1:
            return (
                f"Who holds it? While a worker runs: devheap dump PID -o S.heapsnapshot && {then}"
            )
        return f"Who holds it? Run it again with --snapshot S.heapsnapshot, then: {then}"
    more = f" --snapshot {shell_word(options.snapshot)}" if options.snapshot else ""
    return f"See it all on one page: devheap report {given}{more} -o report.html"
