"""`devheap top`: the heaviest rows of any profile that we read."""

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import show
from devheap.formats.recording import how_to_finish, is_unfinished
from devheap.render.text.top import top_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("top")
    profiles.add_files(parser)
    profiles.add_input_options(parser)
    profiles.add_table_options(parser)
    profiles.add_spike_option(parser)
    options = parser.parse_intermixed_args(arguments)

    own = {"by": options.by, "n": options.n, "spike": options.spike}
    answer = profiles.ask(api.top, options, *options.files, **own)
    if not options.files[1:] and is_unfinished(file := options.files[0]):
        hint = f"to open it in DevTools once the process has ended, {how_to_finish(file)}"
        answer.warnings.append(hint)
    show(answer, options.json, top_as_text)
    return 0
