"""What holds a set of objects: every path to them, with `[*]` for any key or index."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace

from devheap.model.object_graph import EdgeType
from devheap.questions.why.bounds import bound_above, is_large_collection
from devheap.questions.why.paths import Path, PathPatterns
from devheap.questions.why.reaching import Reaching
from devheap.questions.why.retention import UNREACHED, Reachability, Routes

Held = tuple[int, int, int]
"""An object's node, and the count and the bytes that it stands for."""

_MOST_EXAMPLES = 500
_MOST_SEARCHED = 3
_MOST_OTHER_WAYS = 3
_SMALLEST_SHARE = 0.1
_BRANCHES_OF_A_CONTAINER = 8


@dataclass
class Way:
    """One way in which objects are held. `bound` is the most items that its container keeps."""

    path: list[str] = field(init=False)
    bound: int | None
    items: int | None
    """How many that container has now."""
    _: KW_ONLY
    steps: Path

    def __post_init__(self) -> None:
        self.path = [step.name for step in self.steps]


@dataclass
class Holder(Way):
    """Objects that are held in one way. It has a bound only if all their other ways have one."""

    count: int
    retained: int
    state: Reachability | None
    others: list[Way] = field(default_factory=list)
    """What would still hold them if this way were gone."""
    _: KW_ONLY
    routes: Routes = field(repr=False)
    examples: list[Held] = field(repr=False)

    @property
    def way(self) -> Way:
        return Way(self.bound, self.items, steps=self.steps)


def holders_of(patterns: PathPatterns, objects: Iterable[Held]) -> list[Holder]:
    """By their shortest paths; the heaviest first."""
    routes, examples = patterns.routes, dict[int, list[Held]]()
    counts: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    seen: Counter[int] = Counter()
    for held in objects:
        kept = examples.setdefault(pattern := patterns.number_of(held[0]), [])
        counts[pattern] += held[1]
        sizes[pattern] += held[2]
        seen[pattern] += 1
        if seen[pattern] <= _MOST_EXAMPLES or seen[pattern] % (seen[pattern] // 64) == 0:
            kept.append(held)
    return [
        Holder(
            *bound_above(routes, node := examples[pattern][-1][0]),
            count=counts[pattern],
            retained=size,
            state=routes.state_of(node),
            steps=patterns.paths[pattern],
            routes=routes,
            examples=examples[pattern],
        )
        for pattern, size in sizes.most_common()
    ]


def merged(holders: list[Holder]) -> list[Holder]:
    """Joins the holders that share their first container, under what their paths have in common."""
    families: dict[Path, list[Holder]] = {}
    for holder in holders:
        items = (index for index, name in enumerate(holder.path, 1) if name == "[*]")
        families.setdefault(holder.steps[: next(items, None)], []).append(holder)
    return sorted(map(_joined, families.values()), key=lambda holder: -holder.retained)


def _joined(family: list[Holder]) -> Holder:
    path = family[0].steps
    while any(holder.steps[: len(path)] != path for holder in family):
        path = path[:-1]
    first = next((each for each in family if each.bound is None), family[0])
    examples = [held for each in family if each.routes is first.routes for held in each.examples]
    others = {way.steps: way for each in family for way in each.others}
    count, size = sum(each.count for each in family), sum(each.retained for each in family)
    return replace(
        first, steps=path, count=count, retained=size, examples=examples, others=[*others.values()]
    )


def with_other_ways(holders: list[Holder], reaching: Reaching) -> list[Holder]:
    """Finds what else holds the objects of the heaviest. Of their ways, one with no bound then
    comes first, and of those, one that does not end when a function returns."""
    least = sum(each.retained for each in holders) * _SMALLEST_SHARE
    found = []
    for holder in holders[:_MOST_SEARCHED]:
        is_wanted = holder.retained >= least and holder.state == Reachability.REACHABLE
        ways = [holder, *(_other_ways(holder, reaching) if is_wanted else ())]
        best = min(ways, key=lambda way: (way.bound is not None, _brevity(way)))
        others = [way.way for way in ways if way is not best]
        found.append(replace(best, count=holder.count, retained=holder.retained, others=others))
    return found + holders[_MOST_SEARCHED:]


def _brevity(holder: Holder) -> int:
    """A frame passes. What C code holds may too, and its path says the least."""
    root = holder.path[0] if holder.path else ""
    return 2 if root == "(held by C code)" else root.startswith("<thread ")


def _other_ways(holder: Holder, reaching: Reaching) -> list[Holder]:
    ways, cut = [holder], list[int]()
    least = sum(size for _, _, size in holder.examples) / 4
    while len(ways) <= _MOST_OTHER_WAYS:
        cut += _edges_to_cut(ways[-1])
        lost = reaching.lost_without(cut, trusts_c=True)
        left = [held for held in holder.examples if not lost[held[0]]]
        if sum(size for _, _, size in left) <= least:
            break
        way, *_ = merged(holders_of(PathPatterns(Routes(reaching.graph, cut)), left))
        if way.state != Reachability.REACHABLE or way.retained <= least:
            break
        ways.append(way)
    # C code holds a running thread's function, which says nothing new.
    ways = [way for way in ways if _brevity(way) < 2 or _brevity(holder) != 1]
    distinct = {way.steps: way for way in ways if way.steps != holder.steps}
    return list(distinct.values())


def fork_of(holder: Holder) -> tuple[list[int], set[int]]:
    """The nodes from the root to where the paths to its objects part, and those just below."""
    parents = holder.routes.parents
    nodes = [node for node, _, _ in holder.examples if parents[node] != UNREACHED] or [0]
    trunk = [nodes[0]]
    while trunk[-1]:
        trunk.append(parents[trunk[-1]])
    depths = {node: depth for depth, node in enumerate(reversed(trunk))}
    branches, seen = {depth: {node} for depth, node in enumerate(reversed(trunk[:-1]))}, set()
    fork = len(trunk) - 1
    for node in nodes[1:]:
        below = node
        while node not in depths and node not in seen:
            seen.add(below := node)
            node = parents[node]
        if node in depths:
            fork = min(fork, depths[node])
            branches.setdefault(depths[node], set()).add(below)
    return trunk[::-1][: fork + 1], branches.get(fork, set()) - {trunk[-1 - fork]}


def container_of(holder: Holder) -> int | None:
    """The collection in which its objects pile up, if there is one."""
    graph, (trunk, branches) = holder.routes.graph, fork_of(holder)
    for node in reversed(trunk[1:] if branches else trunk[1:-1]):
        is_fork = node == trunk[-1] and len(branches) >= _BRANCHES_OF_A_CONTAINER
        if is_fork or node in graph.facts.bounds or is_large_collection(graph, node):
            is_root = graph.type_of(node) == "synthetic" or graph.name_of(node)[:1] == "<"
            return None if is_root else node
    return None


def _edges_to_cut(holder: Holder) -> list[int]:
    """Those of emptying the container, or else of deleting the variable."""
    routes, graph = holder.routes, holder.routes.graph
    if container := container_of(holder):
        return list(graph.edges_of(container))
    trunk, branches = fork_of(holder)
    edges = [routes.arrivals[node] for node in trunk[2:]]
    named = (e for e in edges if graph.type_of(graph.targets[e]) != "synthetic")
    first = next((e for e in named if graph.edge_types[e] != EdgeType.SHORTCUT), None)
    return [routes.arrivals[node] for node in branches] if first is None else [first]
