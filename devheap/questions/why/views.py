"""Large buffers that are kept alive only by small views of them."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field

from devheap.questions.why.paths import Path, PathPatterns, shortest_path
from devheap.questions.why.reaching import Reaching

_LARGEST_SHARE = 0.25


@dataclass
class SmallView:
    """Views that are held in one way, and show `visible` bytes of the `retained` that they keep."""

    path: list[str] = field(init=False)
    count: int
    visible: int
    retained: int
    _: KW_ONLY
    steps: Path

    def __post_init__(self) -> None:
        self.path = [step.name for step in self.steps]


def small_views(
    patterns: PathPatterns, reaching: Reaching, unused_edges: Collection[int] = ()
) -> list[SmallView]:
    """The heaviest first. Variables that are never read again do not count as holders."""
    graph, views = reaching.graph, reaching.graph.facts.views
    shown: dict[int, int] = {}
    for base, size in views.values():
        shown[base] = shown.get(base, 0) + size
    bases = (base for base, size in shown.items() if size < graph.sizes[base] * _LARGEST_SHARE)
    found: dict[int, SmallView] = {}
    for base, holders in reaching.holders_of(bases).items():
        owners = {owner for owner, edge in holders if edge not in unused_edges}
        its_views = sorted(owner for owner in owners if views.get(owner, (0,))[0] == base)
        others = {graph.name_of(owner) for owner in owners.difference(its_views)}
        if not its_views or others - {"managedbuffer"}:
            continue
        if row := found.get(pattern := patterns.number_of(its_views[0])):
            steps, before = patterns.paths[pattern], (row.count, row.visible, row.retained)
        else:
            steps, before = shortest_path(patterns.routes, its_views[0]), (0, 0, 0)
        more = len(its_views), shown[base], graph.sizes[base]
        found[pattern] = SmallView(*map(int.__add__, before, more), steps=steps)
    return sorted(found.values(), key=lambda row: -row.retained)
