"""`devheap leaks`: what keeps growing, from one profile or from many dumps and workers."""

import argparse

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import show
from devheap.questions.leaks.answer import Leaks
from devheap.render.escaping import shell_word
from devheap.render.messages import report
from devheap.render.text.leaks import about_limit, about_spikes, caveats, leaks_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("leaks")
    profiles.add_files(parser)
    parser.add_argument("--snapshot", metavar="FILE", help="name each row's holder from this")
    parser.add_argument("--startup", action="store_true", help="list the rows of start-up too")
    meaning = "exit with status 3 if the growing rows gained more, or the run is too short to tell"
    parser.add_argument("--fail-above", metavar="SIZE", help=meaning)
    profiles.add_input_options(parser)
    profiles.add_table_options(parser, by="own", rows=10)
    options = parser.parse_intermixed_args(arguments)

    def as_text(answer: Leaks) -> list[str]:
        if answer.obstacle:
            return about_spikes(answer)
        return [*leaks_as_text(answer), "", *caveats(answer), _next_step(answer, options)]

    own = {"snapshot": options.snapshot, "by": options.by, "n": options.n}
    own |= {"startup": options.startup, "fail_above": options.fail_above}
    show(answer := profiles.ask(api.leaks, options, *options.files, **own), options.json, as_text)
    report(*about_limit(answer))
    return profiles.GREW_TOO_MUCH if answer.failed else 0


def _next_step(answer: Leaks, options: argparse.Namespace) -> str:
    given = profiles.as_typed(options.files)
    if any(not row.part for row in answer.growing) and not options.snapshot:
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
