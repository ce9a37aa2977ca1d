"""`devheap rss`: what a process's resident memory was made of."""

import textwrap

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import show
from devheap.questions.rss import Rss
from devheap.render.text.rss import rss_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("rss")
    profiles.add_files(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_intermixed_args(arguments)

    def as_text(answer: Rss) -> list[str]:
        wrapper = textwrap.TextWrapper(100, subsequent_indent="  ", break_on_hyphens=False)
        given = profiles.as_typed(options.files)
        next_step = f"See the lines: devheap top --view live {given}"
        return [*map(wrapper.fill, rss_as_text(answer)), "", next_step]

    show(profiles.ask(api.rss, options, *options.files), options.json, as_text)
    return 0
