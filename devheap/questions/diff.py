"""`diff`: what grew and what shrank between two profiles."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

from devheap.errors import UsageError
from devheap.model.combining import difference
from devheap.model.profile import Profile
from devheap.model.source_lines import renumbered_as
from devheap.questions.top import Top, heaviest_rows
from devheap.units import parse_size


@dataclass
class Diff(Top):
    """The rows that changed most. What grew is positive, and what shrank is negative."""

    _: KW_ONLY
    profile: Profile = field(repr=False)
    """The whole difference, which `devheap.save` can write."""
    fail_above: int | None

    @property
    def failed(self) -> bool:
        """Whether the total grew by more than `fail_above`."""
        return self.fail_above is not None and self.total > self.fail_above

    @property
    def is_close_to_limit(self) -> bool:
        """Whether another run might fall on the other side of `fail_above`."""
        if self.fail_above is None or not self.error:
            return False
        return abs(self.total - self.fail_above) <= 2 * self.error


def find_diff(
    old: Profile,
    new: Profile,
    names: Sequence[str],
    view: str | None,
    by: str,
    limit: int,
    fail_above: int | str | None,
) -> Diff:
    """`fail_above` is a size, or a share of `old` such as `10%`."""
    change = difference(renumbered_as(old, new), new, names)
    most = None if fail_above is None else _limit(fail_above, old, change.choose_view(view) or view)
    rows = heaviest_rows(change, view, by, limit)
    for place in filter(None, (*rows, *(row.caller for row in rows))):
        if place.line and place.line < 0:
            place.line = -place.line
            place.old_source = old.run.source_lines.get(place.file or "", {}).get(str(place.line))
    change.frames = [
        f._replace(line=-f.line) if f.line and f.line < 0 else f for f in change.frames
    ]
    return Diff.of(change, view, rows, by=by, profile=change, fail_above=most)


def _limit(given: int | str, old: Profile, view: str | None) -> int:
    if old.unit != "bytes":
        raise UsageError("--fail-above is about memory, but these profiles measure time")
    if not str(given).endswith("%"):
        return parse_size(given, "--fail-above", smallest=0)
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,6})? ?%", str(given)):
        raise UsageError(f"--fail-above {given!r} is not a share; write it like 10%")
    return round(sum(old.view(view).values) * float(str(given)[:-1]) / 100)
