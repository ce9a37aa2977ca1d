"""`diff`: what grew and what shrank between two profiles."""

from dataclasses import KW_ONLY, dataclass, field

from devheap.errors import UsageError
from devheap.model.profile import Profile
from devheap.questions.top import Top, heaviest_rows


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
    change: Profile, view: str | None, by: str, limit: int, fail_above: int | None
) -> Diff:
    if fail_above is not None and change.unit != "bytes":
        raise UsageError("--fail-above takes a size, but these profiles measure time")
    rows = heaviest_rows(change, view, by, limit)
    return Diff.of(change, view, rows, by=by, profile=change, fail_above=fail_above)
