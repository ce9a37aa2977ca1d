"""Applies the filters and path options to one profile at a time."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from devheap.errors import UsageError
from devheap.inputs.options import ReadOptions
from devheap.model.ownership import is_under
from devheap.model.profile import Profile
from devheap.model.selecting import Selection, map_paths, select
from devheap.system import with_slashes


class Filters:
    """A path or a label that is in none of the profiles is probably a typo, so `check` fails."""

    def __init__(self, options: ReadOptions, label_key: str | None = None) -> None:
        """`label_key` is one that the caller needs, such as that of `--by label:KEY`."""
        labels: dict[str, set[str]] = {}
        for key, value in _pairs(options.get("label"), "--label", "KEY=VALUE, such as tenant=acme"):
            labels.setdefault(key, set()).add(value)
        focus, ignore = _patterns(options.get("focus")), _patterns(options.get("ignore"))
        self._selection, self._view = Selection(focus, ignore, labels), options.get("view")
        typed = [("--focus", each.pattern) for each in focus]
        typed += [("--ignore", each.pattern) for each in ignore]
        typed += [("--label", f"{key}={value}") for key in labels for value in sorted(labels[key])]
        self.as_typed = shlex.join(word for option in typed for word in option)
        """Those that leave stacks out."""
        if "" in (own := _texts(options.get("own"))):
            raise UsageError("--own: the path is empty")
        self._own = list(map(_normal, own))
        pairs = _pairs(options.get("map_path"), "--map-path", "OLD=NEW, such as /ci/build=/src")
        self.mapped = [(_normal(old), new and _normal(new)) for old, new in pairs]
        self._unseen_paths = dict.fromkeys(self._own, "--own")
        self._unseen_paths |= {old: "--map-path" for old, _ in self.mapped}
        self._wanted_keys = [*labels, *filter(None, [label_key])]
        self._seen_keys: set[str] = set()

    def spell_targets_as(self, profiles: Iterable[Profile]) -> None:
        """For two checkouts to match, NEW must be spelt as the other profile spells it."""
        if any(len(_spellings(new)) > 1 for _, new in self.mapped):
            files = {frame.url for profile in profiles for frame in profile.frames}
            self.mapped = [(old, _spelling(new, files) or new) for old, new in self.mapped]

    def apply(self, profile: Profile) -> Profile:
        if self.mapped:
            found = self._find([old for old, _ in self.mapped], profile)
            profile = map_paths(profile, [(found[o], new) for o, new in self.mapped if o in found])
        if self._own:
            own = list(self._find(self._own, profile).values())
            profile = replace(profile, run=replace(profile.run, own_paths=own))
        if self._wanted_keys:
            self._seen_keys |= {each.key for labels in set(profile.labels or ()) for each in labels}
        return select(profile, self._selection, self._view) if self._selection else profile

    def _find(self, paths: list[str], profile: Profile) -> dict[str, str]:
        files = {frame.url for frame in profile.frames}
        found = {path: spelt for path in paths if (spelt := _spelling(path, files))}
        for path in found:
            self._unseen_paths.pop(path, None)
        return found

    def check(self) -> None:
        """Call this after the last profile."""
        for path, flag in self._unseen_paths.items():
            raise UsageError(
                f"{flag}: no file in the profile is under {path}; "
                "`devheap top --json` shows the full paths"
            )
        for key in self._wanted_keys:
            if key not in self._seen_keys:
                known = ", ".join(sorted(self._seen_keys)[:10])
                hint = f"it has {known}" if known else "set labels with `devheap.label`"
                raise UsageError(f"the profile has no label {key!r}; {hint}")

    def as_recorded(self, file: str) -> str:
        """Undoes `--map-path`, for looking a file up in a snapshot."""
        for old, new in self.mapped:
            for spelt in _spellings(new):
                if is_under(file, spelt):
                    return _normal(os.path.join(old, file[len(spelt) :].lstrip("/")))
        return file


def _texts(value: Any) -> list[str]:
    values = [value] if isinstance(value, str | os.PathLike) else value or ()
    return [os.fspath(each) for each in values]


def _pairs(value: Any, flag: str, form: str) -> list[tuple[str, str]]:
    if isinstance(value, Mapping):
        return [(str(left), str(right)) for left, right in value.items()]
    for text in (texts := _texts(value)):
        if text.find("=") < 1:
            raise UsageError(f"{flag}: {text!r} should be {form}")
    return [text.partition("=")[::2] for text in texts]


def _patterns(value: Any) -> list[re.Pattern[str]]:
    patterns = []
    for text in _texts(value):
        try:
            patterns.append(re.compile(text))
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"{text!r} is not a regular expression ({error})") from None
    return patterns


def _spellings(path: str) -> list[str]:
    """As given, absolute, and with links resolved."""
    spellings = (path, os.path.abspath(path), os.path.realpath(path)) if path else ()
    return [*dict.fromkeys(map(with_slashes, spellings))]


def _spelling(path: str, files: set[str]) -> str | None:
    return next((each for each in _spellings(path) if any(is_under(f, each) for f in files)), None)


def _normal(path: str) -> str:
    return with_slashes(os.path.normpath(path))
