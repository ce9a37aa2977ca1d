"""Argument parsing shared by the commands."""

import argparse
from typing import NoReturn

from devheap.cli.main import COMMANDS
from devheap.errors import UsageError


class Parser(argparse.ArgumentParser):
    """Reports a wrong call in one line."""

    def __init__(self, command: str, usage: str | None = None) -> None:
        summary = COMMANDS[command]
        super().__init__(
            prog=f"devheap {command}",
            usage=usage,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")
