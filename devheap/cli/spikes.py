"""`devheap spikes`: each time that memory rose far above its usual level, and each kill."""

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import show
from devheap.questions.spikes import Spikes
from devheap.render.text.spikes import spikes_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("spikes")
    profiles.add_files(parser)
    profiles.add_input_options(parser)
    profiles.add_table_options(parser, by="own", rows=30, what="spikes")
    options = parser.parse_intermixed_args(arguments)

    def as_text(answer: Spikes) -> list[str]:
        if not (lines := spikes_as_text(answer)):
            return []
        given = profiles.as_typed(options.files)
        if not answer.spikes:
            return [
                *lines,
                "",
                f"See what it holds, and whether that grows: devheap report {given}",
            ]
        number = next((kill.spike for kill in answer.kills if kill.spike), 1)
        return [*lines, "", f"Look inside one: devheap tree {given} --spike {number}"]

    answer = profiles.ask(api.spikes, options, *options.files, by=options.by, n=options.n)
    show(answer, options.json, as_text)
    return 0
