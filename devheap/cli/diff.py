"""`devheap diff`: what grew and what shrank between two profiles."""

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import print_rows
from devheap.errors import UsageError
from devheap.model.combining import difference
from devheap.model.profile import Profile
from devheap.render.messages import report
from devheap.render.text.top import total_error
from devheap.units import format_size, parse_size

_GREW_TOO_MUCH = 3


def main(arguments: list[str]) -> int:
    parser = Parser("diff")
    parser.add_argument("old", metavar="OLD", help="the earlier profile")
    parser.add_argument("new", metavar="NEW", help="the later profile")
    profiles.add_input_options(parser)
    profiles.add_table_options(parser)
    profiles.add_output_options(parser, "also write the growth", required=False)
    parser.add_argument(
        "--fail-above", metavar="SIZE", help="exit with status 3 if the total grew by more"
    )
    options = parser.parse_args(arguments)

    limit = options.fail_above
    if limit is not None:
        limit = parse_size(limit, "--fail-above", smallest=0)
    format = options.output and profiles.choose_output_format(options)
    inputs = profiles.Inputs([options.old, options.new], options)
    change = inputs.combined(lambda both, names: difference(both[0], both[1], names))
    if limit is not None and change.unit != "bytes":
        raise UsageError("--fail-above takes a size, and these profiles measure time")
    left_out = profiles.write_output(change, format, options) if format else []
    inputs.report_notes(*left_out)
    if options.output != "-":
        print_rows(change, options.view, options.by, options.n, as_json=options.json, signed=True)
    return 0 if limit is None else _gate(change, options.view, limit)


def _gate(change: Profile, view: str | None, limit: int) -> int:
    grown = sum(change.views[change.choose_view(view)].values)
    error = total_error(change, view) or 0
    if grown > limit:
        report(f"the total grew by {format_size(grown)}, above the limit of {format_size(limit)}")
    if error and abs(grown - limit) <= 2 * error:
        report(
            f"with a standard error of {format_size(error)}, another run may fall on the other "
            "side of the limit; record with a smaller --interval"
        )
    return _GREW_TOO_MUCH if grown > limit else 0
