"""The options that put a profile in the user's terms: which stacks, whose code, which paths."""

import argparse
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from devheap.cli.arguments import Parser
from devheap.errors import UsageError
from devheap.model.ownership import is_under
from devheap.model.profile import Profile
from devheap.model.selecting import Selection, map_paths, select
from devheap.questions.grouping import BY_LABEL, GROUPINGS


def add_options(parser: Parser) -> None:
    group = parser.add_argument_group("filters and paths; each may be repeated")
    for flag, metavar, parse, meaning in (
        ("--focus", "REGEX", _pattern, "keep only stacks with a function or file that matches"),
        ("--ignore", "REGEX", _pattern, "drop stacks with a function or file that matches"),
        ("--label", "KEY=VALUE", _label, "keep only what has this label"),
        ("--own", "PATH", _path, "count this as your own code, even in site-packages"),
        ("--map-path", "OLD=NEW", _path_pair, "read paths under OLD as if under NEW"),
    ):
        group.add_argument(
            flag, metavar=metavar, type=parse, action="append", default=[], help=meaning
        )


def grouping(text: str) -> str:
    if text not in GROUPINGS and not (text.startswith(BY_LABEL) and text != BY_LABEL):
        raise argparse.ArgumentTypeError(f"{text!r} is not {', '.join(GROUPINGS)} or label:KEY")
    return text


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression ({error})") from None


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} should be KEY=VALUE, such as tenant=acme")
    return key, value


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return os.path.normpath(text)


def _path_pair(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not (old and equals):
        raise argparse.ArgumentTypeError(f"{text!r} should be OLD=NEW, such as /ci/build=/src")
    return os.path.normpath(old), new and os.path.normpath(new)


def _selection(options: argparse.Namespace) -> Selection:
    labels: dict[str, set[str]] = {}
    for key, value in options.label:
        labels.setdefault(key, set()).add(value)
    return Selection(options.focus, options.ignore, labels)


def apply(profiles: list[Profile], options: argparse.Namespace) -> list[Profile]:
    """A path or a label's key that is in none of the profiles is taken for a slip."""
    if options.map_path:
        pairs = [(_found(old, "--map-path", profiles), new) for old, new in options.map_path]
        # To make two checkouts match, NEW must be spelt as the other profile spells it.
        files = _files(profiles)
        pairs = [(old, _spelling(new, files) or new) for old, new in pairs]
        profiles = [map_paths(profile, pairs) for profile in profiles]
    if options.own:
        own = [_found(path, "--own", profiles) for path in options.own]
        profiles = [replace(p, run=replace(p.run, own_paths=own)) for p in profiles]
    selection, by = _selection(options), getattr(options, "by", "")
    _check_keys([*selection.labels, *[by[len(BY_LABEL) :]] * by.startswith(BY_LABEL)], profiles)
    return [select(p, selection, options.view) for p in profiles] if selection else profiles


def _files(profiles: Sequence[Profile]) -> set[str]:
    return {frame.url for profile in profiles for frame in profile.frames}


def _spelling(path: str, files: set[str]) -> str | None:
    """`path` as the profiles spell it: as given, absolute, or with links resolved."""
    spellings = (path, os.path.abspath(path), os.path.realpath(path)) if path else ()
    return next((each for each in spellings if any(is_under(f, each) for f in files)), None)


def _found(path: str, flag: str, profiles: Sequence[Profile]) -> str:
    if (spelt := _spelling(path, _files(profiles))) is None:
        raise UsageError(
            f"{flag}: no file in the profile is under {path}; `devheap top --json` has full paths"
        )
    return spelt


def _check_keys(wanted: Iterable[str], profiles: Sequence[Profile]) -> None:
    for key in wanted:
        known = {label.key for p in profiles for labels in set(p.labels or ()) for label in labels}
        if key not in known:
            hint = (
                f"it has {', '.join(sorted(known)[:10])}" if known else "`devheap.label` sets them"
            )
            raise UsageError(f"the profile has no label {key!r}; {hint}")
