"""A row of `leaks`."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

from devheap.model.frames import CallFrame
from devheap.questions.answer import Place
from devheap.questions.leaks.process import Remark, Verdict
from devheap.questions.why.paths import Path


@dataclass
class LabelShare:
    """The value of a label under which most of a row's growth came, and its share of that."""

    value: str
    share: float


class Holding(NamedTuple):
    """What a snapshot says of a row.

    `partial`: its largest holder has only `retained` of it. `unowned`: no object refers to it.
    `absent`: the snapshot has nothing from its line.
    """

    kind: Literal["held", "leaked", "partial", "unowned", "absent"]
    steps: Path = ()
    retained: int = 0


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
    """`freed` at the end, `doubles` like a table, `unsure` after a late rise, or `garbage`."""
    labels: dict[str, LabelShare] = field(default_factory=dict)
    memory: dict[str, int] | None = None
    holder: list[str] | None = None
    bound: int | None = None
    _: KW_ONLY
    held: int
    """Live bytes before the program began to shut down."""
    processes: int = 1
    """In how many it has this verdict."""
    heaviest_process: int = 0
    """Of those, counting from 0 in the order that they were given."""
    frame: CallFrame | None = None
    """The row's own or, for a package or a label, the user's line behind most of its growth."""
    holding: Holding | None = None

    @property
    def is_rate_noise(self) -> bool:
        if self.verdict == "growing" or self.rate is None:
            return False
        return abs(self.rate) <= 2 * (self.error or 0)

    @property
    def rank(self) -> tuple[object, ...]:
        """Growing rows first, fastest first; then by size."""
        speed = (self.rate or 0) if self.verdict == "growing" else 0
        name = self.function or "", self.file or "", self.line or 0, self.key or ""
        return self.verdict != "growing", -speed, -max(self.live, self.held), name
