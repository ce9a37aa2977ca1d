"""`devheap rss`: what a process's resident memory was made of."""

import json
import textwrap

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.pids import is_pid
from devheap.errors import Error
from devheap.formats.source import display_name
from devheap.questions import rss
from devheap.render.escaping import shell_word


def main(arguments: list[str]) -> int:
    parser = Parser("rss")
    parser.add_argument("file", metavar="FILE", help="a profile that devheap recorded, or a pid")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)

    if is_pid(options.file):
        from devheap.processes.reading import read_process

        profile = read_process(int(options.file), with_current_rss=True)
    else:
        profile = profiles.read_input(options.file)
    try:
        if options.json:
            print(json.dumps(rss.as_json(profile)))
            return 0
        lines = rss.describe(profile)
    except Error as error:
        raise Error(f"{display_name(options.file)}: {error}") from None
    for line in lines:
        print(textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False))
    print(f"\nSee the lines: devheap top --view live {shell_word(options.file)}")
    return 0
