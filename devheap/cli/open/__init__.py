"""`devheap open`: shows a file or a running program in the user's own Chrome DevTools."""

import os
import re
import tempfile
from pathlib import Path

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.open.browser import NoBrowser, find_browser, launch
from devheap.cli.open.subjects import file_subject, live_subject
from devheap.inspector.address import Address
from devheap.render.escaping import printable
from devheap.render.messages import report


def main(arguments: list[str]) -> int:
    parser = Parser("open")
    parser.add_argument("what", metavar="FILE | HOST:PORT")
    parser.add_argument(
        "--browser",
        metavar="COMMAND",
        default=os.environ.get("DEVHEAP_BROWSER"),
        help="default: $DEVHEAP_BROWSER, else an installed Chrome, Chromium or Edge",
    )
    profiles.add_input_options(parser)
    options = parser.parse_args(arguments)

    with tempfile.TemporaryDirectory(prefix="devheap-open-", ignore_cleanup_errors=True) as scratch:
        if re.fullmatch(r"([^/]*:)?\d+", options.what) and not os.path.exists(options.what):
            subject = live_subject(Address.parse(options.what))
        else:
            subject = file_subject(options, Path(scratch))
        try:
            if subject.obstacle:
                raise NoBrowser(subject.obstacle)
            with launch(find_browser(options.browser), Path(scratch, "browser")) as browser:
                browser.show(subject.url, subject.file)
                report("DevTools is open; close its window, or press Ctrl-C, to end")
                browser.wait()
        except NoBrowser as cause:
            print("\n".join(map(printable, [f"{cause}. To open it by hand:", *subject.steps])))
    return 0
