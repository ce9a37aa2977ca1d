"""All that a report tells, gathered from the user's files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from devheap.model.combining import merge
from devheap.model.notes import combine_notes
from devheap.model.profile import Label, Profile
from devheap.questions.leaks.findings import Findings, find_leaks
from devheap.questions.leaks.runs import can_show_leaks, one_per_process

PROCESS = "devheap.process"
"""The label that tells the processes of one page apart."""


class Holder(NamedTuple):
    """A row of `devheap why`."""

    name: str
    objects: int | None
    retained: int
    state: str
    remarks: list[str]


class Holders(NamedTuple):
    coverage: list[str]
    """Sentences on how much of the memory the snapshot accounts for."""
    rows: list[Holder]


@dataclass
class Story:
    title: str
    runs: list[Profile]
    """One for each process."""
    whole: Profile
    view: str
    findings: Findings | None
    notes: list[str]
    holders: Holders | None = None


def gather(profiles: Sequence[Profile], names: Sequence[str], view: str | None) -> Story:
    runs = one_per_process(profiles)
    whole = runs[0]
    if len(runs) > 1:
        # A series of dumps gives a new profile, with the frames of the last.
        name_of = {id(p.frames): name for p, name in zip(profiles, names, strict=True)}
        kept = [name_of[id(run.frames)] for run in runs]
        short = list(map(os.path.basename, kept))
        short = short if len(set(short)) == len(short) else kept
        whole = merge(list(map(_labelled, runs, short)), kept)
    findings = find_leaks(runs) if all(map(can_show_leaks, runs)) else None
    notes = combine_notes([run.notes for run in runs]) if runs[1:] else list(whole.notes)
    notes += [note for note in whole.notes if note not in notes]
    title = _program(runs[0]) or os.path.basename(names[0]) or "Profile"
    return Story(title, runs, whole, whole.choose_view(view), findings, notes)


def _labelled(run: Profile, name: str) -> Profile:
    label = Label(PROCESS, name)
    sets = {labels: tuple(sorted([*labels, label], key=_key)) for labels in set(run.labels or [()])}
    return replace(run, labels=[sets[run.labels_of(index)] for index in range(len(run.stacks))])


def _key(label: Label) -> str:
    return label.key


def _program(run: Profile) -> str:
    """The script or module alone, since its arguments may be secrets."""
    words = iter(run.run.command[1:])
    for word in words:
        if word in ("-X", "-W"):
            next(words, None)
        elif word == "-c":
            break
        elif not word.startswith("-"):
            return os.path.basename(str(word))
    return ""
