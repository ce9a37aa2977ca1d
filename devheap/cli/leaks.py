"""`devheap leaks`: what keeps growing, from one profile or from many dumps and workers."""

import argparse

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_json, print_lines
from devheap.errors import Error, UsageError
from devheap.model.notes import without
from devheap.model.profile import Profile
from devheap.questions.leaks.findings import Findings, find_leaks
from devheap.questions.leaks.runs import can_show_leaks, one_per_process
from devheap.render.escaping import shell_word
from devheap.render.messages import report
from devheap.render.sources import Sources
from devheap.render.text import leaks as text


def main(arguments: list[str]) -> int:
    parser = Parser("leaks")
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="a profile, dumps, workers or a pid"
    )
    parser.add_argument("--snapshot", metavar="FILE", help="name each row's holder from this")
    profiles.add_input_options(parser)
    profiles.add_table_options(parser, by="own", rows=10)
    options = parser.parse_intermixed_args(arguments)
    if options.view not in (None, "live"):
        raise UsageError("leaks judges the live view only; leave out --view")
    options.view = "live"

    inputs = profiles.Inputs(options.files, options, with_workers=True)
    for profile, name in zip(inputs.profiles, inputs.names, strict=True):
        if not can_show_leaks(profile):
            raise Error(f"{name}: it does not say what memory was live, so it cannot show a leak")
        profile.notes = without(profile.notes, "empty")
    runs = one_per_process(inputs.profiles)
    with showing_progress("judging rows"):
        findings = find_leaks(runs, options.by)
    if options.snapshot:
        from devheap.cli import holders

        holders.name_holders(findings, holders.read_snapshot(options.snapshot), runs[-1], options)
    rows = findings.rows[: options.n or None]
    inputs.report_notes()
    if findings.obstacle:
        report(f"{inputs.names[0]}: {findings.obstacle}")
    if options.json:
        print_json(text.as_json(findings, rows))
    elif not findings.obstacle:
        lines = text.as_text(findings, rows, Sources(runs[-1]), options.by)
        caveats = text.caveats(findings, runs[-1].run.interval)
        pid = _growing_pid(findings, runs, inputs)
        print_lines([*lines, "", *caveats, _next_step(findings, options, pid)])
    return 0


def _growing_pid(findings: Findings, runs: list[Profile], inputs: profiles.Inputs) -> int | None:
    """The running process that has most of the fastest row."""
    leader = runs[findings.growing[0].heaviest_process] if findings.growing else None
    pids = (pid for each, pid in zip(inputs.profiles, inputs.pids, strict=True) if each is leader)
    return next(pids, None)


def _next_step(findings: Findings, options: argparse.Namespace, pid: int | None) -> str:
    given = " ".join(map(shell_word, options.files)) if len(options.files) <= 3 else "FILE..."
    if findings.growing and not options.snapshot:
        then = f"devheap leaks {given} --snapshot S.heapsnapshot"
        if pid:
            return f"Who holds it? devheap dump {pid} -o S.heapsnapshot && {then}"
        if findings.processes > 1:
            return (
                f"Who holds it? While a worker runs: devheap dump PID -o S.heapsnapshot && {then}"
            )
        return f"Who holds it? Run it again with --snapshot S.heapsnapshot, then: {then}"
    more = f" --snapshot {shell_word(options.snapshot)}" if options.snapshot else ""
    return f"All of it on one page: devheap report {given}{more} -o report.html"
