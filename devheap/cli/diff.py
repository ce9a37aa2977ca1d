"""`devheap diff`: what grew and what shrank between two profiles."""

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import show
from devheap.render.messages import report
from devheap.render.text.top import about_limit, top_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("diff")
    parser.add_argument("old", metavar="OLD", help="the earlier profile, folder or pid")
    parser.add_argument("new", metavar="NEW", help="the later one")
    profiles.add_input_options(parser)
    profiles.add_table_options(parser)
    profiles.add_output_options(parser, "also write the growth", required=False)
    parser.add_argument(
        "--fail-above",
        metavar="SIZE",
        help="exit with status 3 if the total grew by more; or a share of OLD, such as 10%%",
    )
    options = parser.parse_args(arguments)

    format = options.output and profiles.choose_output_format(options)
    own = {"by": options.by, "n": options.n, "fail_above": options.fail_above}
    answer = profiles.ask(api.diff, options, options.old, options.new, **own)
    answer.warnings += profiles.write_output(answer.profile, format, options) if format else []
    if options.output == "-":
        report(*answer.warnings)
    else:
        show(answer, options.json, top_as_text)
    report(*about_limit(answer))
    return profiles.GREW_TOO_MUCH if answer.failed else 0
