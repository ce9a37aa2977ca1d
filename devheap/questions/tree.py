"""The call tree as lines of text, without its small branches."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from devheap.model.frames import CallFrame
from devheap.model.ownership import Ownership
from devheap.model.profile import Profile
from devheap.render.escaping import printable
from devheap.render.sources import Sources
from devheap.render.text.top import align, heading
from devheap.units import format_amount

_SHORTEST_FOLDED_RUN = 3


class Branch(NamedTuple):
    frame: CallFrame | None
    """None stands for all the small branches under one parent."""
    depth: int
    total: int
    self: int
    """What ends here: allocated by this frame or, inverted, with no further caller."""
    is_only: bool
    is_last: bool


def branches(profile: Profile, view: str | None, inverted: bool, smallest: float) -> list[Branch]:
    """Depth first, heaviest first. `smallest` is the least share that gets its own line."""
    values = profile.views[profile.choose_view(view)].values
    least = smallest * sum(map(abs, values))
    places = [frame[:3] for frame in profile.frames]
    found: list[Branch] = []

    def children(entries: list[int], depth: int) -> Iterator[tuple[Branch, list[int]]]:
        groups: dict[Any, list[int]] = {}
        for index in entries:
            if len(stack := profile.stacks[index]) > depth:
                groups.setdefault(places[stack[~depth if inverted else depth]], []).append(index)
        weights = {place: sum(abs(values[i]) for i in group) for place, group in groups.items()}
        shown = sorted((p for p in groups if weights[p] >= least), key=lambda p: -weights[p])
        rest = sum(values[i] for place in groups.keys() - set(shown) for i in groups[place])
        has_rest = bool(shown and rest and abs(rest) >= least) or bool(rest and not depth)
        count = len(shown) + has_rest
        for number, place in enumerate(shown, 1):
            group = groups[place]
            own = sum(values[i] for i in group if len(profile.stacks[i]) == depth + 1)
            total = sum(map(values.__getitem__, group))
            yield Branch(CallFrame(*place), depth, total, own, count == 1, number == count), group
        if has_rest:
            yield Branch(None, depth, rest, 0, count == 1, True), []

    pending = list(children([i for i, value in enumerate(values) if value], 0))[::-1]
    while pending:
        branch, entries = pending.pop()
        found.append(branch)
        pending += list(children(entries, branch.depth + 1))[::-1]
    return found


def as_json(found: list[Branch]) -> list[dict[str, Any]]:
    return [
        {
            "function": branch.frame.function_name or None,
            "file": branch.frame.url or None,
            "line": branch.frame.line,
            **{name: getattr(branch, name) for name in ("depth", "self", "total")},
        }
        for branch in found
        if branch.frame
    ]


def as_text(profile: Profile, view: str | None, found: list[Branch], fold: bool) -> list[str]:
    if not found:
        return [heading(profile, view)]
    whole = sum(map(abs, profile.views[profile.choose_view(view)].values))
    named = _folded(found, profile) if fold else _named(found, profile)
    # An only child is not indented, or a web framework's stack would run off the screen.
    margins = {0: ""}
    shown, names = [], []
    for branch, last_depth, name in named:
        margin = margins[branch.depth]
        mark, below = ("", "") if branch.is_only else _MARKS[branch.is_last]
        margins[last_depth + 1] = margin + below
        shown.append(branch)
        names.append(margin + mark + name)
    columns = {
        "total": [f"{format_amount(branch.total, profile.unit):>11}" for branch in shown],
        "%": [f"{abs(branch.total) / whole:.1%}" for branch in shown],
        "self": [format_amount(b.self, profile.unit) if b.self else "" for b in shown],
        "location": names,
    }
    return [heading(profile, view), "", *align(columns)]


_MARKS = {False: ("├─ ", "│  "), True: ("└─ ", "   ")}


def _named(found: list[Branch], profile: Profile) -> list[tuple[Branch, int, str]]:
    origins = Sources(profile)
    return [
        (branch, branch.depth, str(origins.of_frame(branch.frame)) if branch.frame else "(smaller)")
        for branch in found
    ]


def _folded(found: list[Branch], profile: Profile) -> Iterator[tuple[Branch, int, str]]:
    """One line for each straight run of library frames that only pass the memory on."""
    ownership, named = Ownership(profile), _named(found, profile)

    def passes_on(at: int) -> bool:
        branch = found[at]
        has_child = at + 1 < len(found) and found[at + 1].depth > branch.depth
        is_library = branch.frame and not ownership.is_own(branch.frame)
        return bool(
            is_library and branch.depth and has_child and branch.is_only and not branch.self
        )

    for is_run, group in groupby(range(len(found)), passes_on):
        run = list(group)
        if is_run and len(run) >= _SHORTEST_FOLDED_RUN:
            packages = (ownership.package(frame) for at in run if (frame := found[at].frame))
            listed = ", ".join(dict.fromkeys(filter(None, packages)))
            text = f"({len(run)} frames{printable(f' in {listed}') if listed else ''})"
            yield found[run[0]], found[run[-1]].depth, text
        else:
            yield from (named[at] for at in run)
