"""A snapshot's allocation stacks, and the lines behind them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass

from devheap.model.frames import CallFrame
from devheap.model.object_graph import ObjectGraph
from devheap.model.ownership import is_own_file
from devheap.questions.answer import Place


@dataclass
class AllocationSite(Place):
    """A line, and how much it allocated. The size is an estimate if the stacks are sampled."""

    size: int
    _: KW_ONLY
    caller: Place | None
    """If the line is not the user's own: the user's line behind most of that."""


class Stacks:
    def __init__(self, graph: ObjectGraph) -> None:
        self._traces = graph.traces

    def frames(self, trace: int) -> tuple[CallFrame, ...]:
        """Innermost first."""
        frames = []
        while trace:
            frame, trace, *_ = self._traces[trace]
            frames.append(frame)
        return tuple(frames)

    @staticmethod
    def is_own(frame: CallFrame) -> bool:
        return is_own_file(frame.url)

    def own_line(self, trace: int) -> CallFrame | None:
        return next(filter(self.is_own, self.frames(trace)), None)

    def origin(self, trace: int) -> CallFrame:
        """The innermost frame that has a file."""
        frames = self.frames(trace)
        return next((each for each in frames if each.url), frames[0])

    def passing_through(
        self, file: str, line: int, is_apart: Callable[[CallFrame], bool] | None = None
    ) -> set[int]:
        """`file` may be only the end of a path, as `top` prints it."""
        ending, found = "/" + file.removeprefix("./").lstrip("/"), set()
        for number, (frame, parent, *_) in self._traces.items():  # Parents come first.
            is_below = parent in found and not (is_apart and is_apart(frame))
            if is_below or (frame.line == line and f"/{frame.url}".endswith(ending)):
                found.add(number)
        return found

    def origins(self, sizes: Mapping[int, int]) -> list[AllocationSite]:
        """From bytes by trace id; the heaviest first."""
        callers: dict[CallFrame, Counter[CallFrame | None]] = {}
        for trace, size in sizes.items():
            frame, own = self.origin(trace), self.own_line(trace)
            callers.setdefault(frame, Counter())[None if own == frame else own] += size
        origins = (
            AllocationSite.of(frame, shares.total(), caller=caller and Place.of(caller))
            for frame, shares in callers.items()
            for caller, _ in shares.most_common(1)
        )
        return sorted(origins, key=lambda origin: -origin.size)
