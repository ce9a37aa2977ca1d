"""`tree`: the call tree, without its small branches."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from devheap.model.frames import CallFrame
from devheap.model.profile import Profile
from devheap.questions.answer import Place
from devheap.questions.top import Totals


@dataclass
class Branch(Place):
    """`self` ends here: this frame allocated it or, in an inverted tree, has no further caller."""

    depth: int
    self: int
    total: int
    _: KW_ONLY
    is_only: bool
    is_last: bool
    """These two compare it with its siblings."""
    is_rest: bool = False
    """Whether it stands for all the small branches under one parent."""


@dataclass
class Tree(Totals):
    """The call tree, depth first and heaviest first."""

    rows: list[Branch]
    _: KW_ONLY
    branches: list[Branch] = field(repr=False)
    """The rows, and those that stand for the rest."""


def find_tree(profile: Profile, view: str | None, inverted: bool, smallest: float) -> Tree:
    """`smallest` is the least share that gets its own row."""
    values = profile.view(view).values
    least = smallest * sum(map(abs, values))
    places = [frame[:3] for frame in profile.frames]

    def children(entries: list[int], depth: int) -> list[tuple[Branch, list[int]]]:
        groups: dict[Any, list[int]] = {}
        for index in entries:
            if len(stack := profile.stacks[index]) > depth:
                groups.setdefault(places[stack[~depth if inverted else depth]], []).append(index)
        weights = {place: sum(abs(values[i]) for i in group) for place, group in groups.items()}
        shown = sorted((p for p in groups if weights[p] >= least), key=lambda p: -weights[p])
        rest = sum(values[i] for place in groups.keys() - set(shown) for i in groups[place])
        has_rest = bool(shown and rest and abs(rest) >= least) or bool(rest and not depth)
        count, found = len(shown) + has_rest, []
        for number, place in enumerate(shown, 1):
            group = groups[place]
            own = sum(values[i] for i in group if len(profile.stacks[i]) == depth + 1)
            sizes = depth, own, sum(map(values.__getitem__, group))
            position = {"is_only": count == 1, "is_last": number == count}
            found.append((Branch.of(CallFrame(*place), *sizes, **position), group))
        if has_rest:
            position = {"is_only": count == 1, "is_last": True, "is_rest": True}
            found.append(
                (Branch(None, None, None, depth, 0, rest, old_source=None, **position), [])
            )
        return found[::-1]

    branches = []
    pending = children([i for i, value in enumerate(values) if value], 0)
    while pending:
        branch, entries = pending.pop()
        branches.append(branch)
        pending += children(entries, branch.depth + 1)
    return Tree.of(profile, view, [b for b in branches if not b.is_rest], branches=branches)
