"""`devheap leaks`: what keeps growing, from one profile or from many dumps and workers."""

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_json, print_lines
from devheap.errors import Error, UsageError
from devheap.leaks import text
from devheap.leaks.findings import Findings, find_leaks
from devheap.leaks.runs import can_show_leaks, one_per_process
from devheap.report.messages import report
from devheap.report.origins import Origins
from devheap.report.text import shell_word


def main(arguments: list[str]) -> int:
    parser = Parser("leaks")
    parser.add_argument("files", metavar="FILE", nargs="+", help="a profile, dumps or workers")
    parser.add_argument("--snapshot", metavar="FILE", help="name each row's holder from this")
    profiles.add_input_options(parser)
    profiles.add_table_options(parser, by="own", rows=10)
    options = parser.parse_intermixed_args(arguments)
    if options.view not in (None, "live"):
        raise UsageError("leaks judges the live view only; leave out --view")

    inputs = profiles.Inputs(options.files, options, preferred_view="live")
    for profile, name in zip(inputs.profiles, inputs.names, strict=True):
        if not can_show_leaks(profile):
            raise Error(f"{name}: it does not say what memory was live, so it cannot show a leak")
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
        lines = text.as_text(findings, rows, Origins(runs[-1]), options.by)
        caveats = text.caveats(findings, runs[-1].facts.get("interval"))
        print_lines([*lines, "", *caveats, _next_step(findings, options.files, options.snapshot)])
    return 0


def _next_step(findings: Findings, files: list[str], snapshot: str | None) -> str:
    given = " ".join(map(shell_word, files)) if len(files) <= 3 else "FILE..."
    if findings.growing and not snapshot:
        return f"For holders, run with --snapshot S, then: devheap leaks {given} --snapshot S"
    more = f" --snapshot {shell_word(snapshot)}" if snapshot else ""
    return f"All of it on one page: devheap report {given}{more} -o report.html"
