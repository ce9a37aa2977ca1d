"""Argument parsing shared by the commands."""

import argparse
from typing import NoReturn

from devheap.cli.main import COMMANDS
from devheap.errors import UsageError


class Parser(argparse.ArgumentParser):
    """Reports a usage error in one line."""

    def __init__(self, command: str, usage: str | None = None) -> None:
        summary = COMMANDS[command]
        super().__init__(
            prog=f"devheap {command}",
            usage=usage,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
        )

    def add_listing_options(self, rows: int | None, help: str = "") -> None:
        help = help or f"rows; 0 is all ({rows})"
        self.add_argument("-n", type=_row_count, default=rows, help=help)
        self.add_argument("--json", action="store_true", help="print one JSON object")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _row_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of rows")
    return int(text)
