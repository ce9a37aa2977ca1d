"""A row of `leaks`."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

from devheap.model.frames import CallFrame
from devheap.questions.answer import Place
from devheap.questions.leaks.judged import Remark, Verdict
from devheap.questions.why.holders import Way
from devheap.questions.why.paths import Path
from devheap.questions.why.unowned import Unowned
from devheap.questions.why.waiting import Waiting


@dataclass
class LabelShare:
    """The value of a label under which most of a row's growth came, and its share of that."""

    value: str
    share: float


@dataclass
class Per:
    """The bytes that stay for each time that a label, such as `route=GET /`, is entered.

    A key alone, such as `route`, stands for all its values.
    """

    label: str
    bytes: int


class Holding(NamedTuple):
    """What a snapshot says of a row. `unowned`: no object refers to it. `absent`: it has too
    little of the row to tell."""

    kind: Literal["held", "leaked", "unowned", "absent"]
    steps: Path = ()
    share: float = 1
    """Of the row's bytes in the snapshot, those that are held so."""
    only: int | None = None
    """Those bytes, if it lacks most of the row."""
    waiting: Waiting | None = None
    orphans: Unowned | None = None


@dataclass
class LeakRow(Place):
    """`rate` is bytes a second. `history` is live bytes, evenly spaced in bytes allocated."""

    key: str | None
    """The package, or the label's value."""
    verdict: Verdict
    live: int
    rate: float | None
    """None if the files do not tell the time."""
    error: float | None
    history: list[int]
    remark: Remark | None = None
    """`freed` at the end, `doubles` like a table, `unsure` after a late rise, `garbage`, or
    `uncollected` if it may be garbage."""
    labels: dict[str, LabelShare] = field(default_factory=dict)
    memory: dict[str, int] | None = None
    holder: list[str] | None = None
    bound: int | None = None
    """Only if every way in which it is held has a bound."""
    holders: list[Way] = field(default_factory=list)
    kept_at: Place | None = None
    """The user's line that made the link from the holder."""
    grown: int | None = None
    """What a growing row gained during the work, in all its processes."""
    pids: list[int] = field(default_factory=list)
    """The processes in which it grows, heaviest first."""
    per: Per | None = None
    part: str | None = None
    """For a row that has no line: the part of RSS, as `rss` names them."""
    survivors: list[Place] = field(default_factory=list)
    """For the part `free`: the lines whose small blocks probably pin it."""
    _: KW_ONLY
    held: int
    """Live bytes before the program began to shut down."""
    processes: int = 1
    """In how many it has this verdict."""
    frame: CallFrame | None = None
    """The row's own or, for a package or a label, the user's line behind most of its growth."""
    holding: Holding | None = None

    @property
    def growth_seconds(self) -> float | None:
        """How long it took to gain `grown`."""
        return self.grown / self.rate if self.grown and self.rate and self.rate > 0 else None

    @property
    def is_rate_noise(self) -> bool:
        if self.verdict == "growing" or self.rate is None:
            return False
        return abs(self.rate) <= 2 * (self.error or 0)

    @property
    def rank(self) -> tuple[object, ...]:
        """Growing rows first, unbounded and fastest first; then by size, with start-up last."""
        speed = (self.rate or 0) if self.verdict == "growing" else 0
        name = self.function or "", self.file or "", self.line or 0, self.key or ""
        is_filling = self.verdict == "growing" and self.bound is not None
        kind = self.verdict != "growing", is_filling, self.verdict == "startup"
        return kind, -speed, -max(self.live, self.held), name
