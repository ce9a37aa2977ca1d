"""What the reader of a profile should be told. A code says what kind of note it is."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

# These describe one file or one process, and say nothing true of a sum or a difference.
_DROPPED_WHEN_COMBINED = frozenset({"unexplained", "empty", "peak-sum", "other-columns"})
# These hold only for the profiles that have them, so a sum says how many do.
_COUNTED_WHEN_COMBINED = frozenset({"unfinished", "abandoned", "lost-hooks", "exec", "folded"})


class Note(str):
    """A line of text with a code. A plain string in a list of notes has the code ""."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)


def code_of(note: str) -> str:
    return note.code if isinstance(note, Note) else ""


def without(notes: Iterable[str], *codes: str) -> list[str]:
    return [note for note in notes if code_of(note) not in codes]


def combine_notes(lists: Sequence[Sequence[str]]) -> list[str]:
    """The notes of a profile that is made from several, given the notes of each."""
    holders = Counter(
        note for notes in lists for note in dict.fromkeys(without(notes, *_DROPPED_WHEN_COMBINED))
    )
    return [
        Note(code_of(note), f"in {count} of {len(lists)} profiles: {note}")
        if code_of(note) in _COUNTED_WHEN_COMBINED and len(lists) > 1
        else note
        for note, count in holders.items()
    ]
