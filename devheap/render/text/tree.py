"""The call tree as indented lines."""

from collections.abc import Iterator
from itertools import groupby

from devheap.model.frames import CallFrame
from devheap.model.ownership import ownership_of
from devheap.questions.tree import Branch, Tree
from devheap.render.escaping import printable
from devheap.render.sources import Sources
from devheap.render.text.top import align, heading
from devheap.units import format_amount

_SHORTEST_FOLDED_RUN = 3
_MARKS = {False: ("├─ ", "│  "), True: ("└─ ", "   ")}


def tree_as_text(tree: Tree, fold: bool) -> list[str]:
    if not tree.branches:
        return [heading(tree)]
    # An only child is not indented, or a web framework's stack would run off the screen.
    margins = {0: ""}
    shown, names = [], []
    for branch, last_depth, name in _lines(tree, fold):
        margin = margins[branch.depth]
        mark, below = ("", "") if branch.is_only else _MARKS[branch.is_last]
        margins[last_depth + 1] = margin + below
        shown.append(branch)
        names.append(margin + mark + name)
    columns = {
        "total": [f"{format_amount(branch.total, tree.unit):>11}" for branch in shown],
        "%": [f"{abs(branch.total) / tree.magnitude:.1%}" for branch in shown],
        "self": [format_amount(b.self, tree.unit) if b.self else "" for b in shown],
        "location": names,
    }
    return [heading(tree), "", *align(columns)]


def _lines(tree: Tree, fold: bool) -> Iterator[tuple[Branch, int, str]]:
    """Each line's branch, last depth and text. `fold` joins unbranched runs of library frames."""
    found, ownership, sources = (
        tree.branches,
        ownership_of(tree.run),
        Sources(tree.run, None, False),
    )
    frames = [CallFrame(each.function or "", each.file or "", each.line) for each in found]

    def can_fold(at: int) -> bool:
        branch = found[at]
        has_child = at + 1 < len(found) and found[at + 1].depth > branch.depth
        only_passes_on = branch.depth > 0 and has_child and branch.is_only and not branch.self
        return fold and only_passes_on and not ownership.is_own(frames[at])

    for is_run, group in groupby(range(len(found)), can_fold):
        run = list(group)
        if is_run and len(run) >= _SHORTEST_FOLDED_RUN:
            packages = (ownership.package(frames[at]) for at in run)
            listed = ", ".join(dict.fromkeys(filter(None, packages)))
            text = f"({len(run)} frames{printable(f' in {listed}') if listed else ''})"
            yield found[run[0]], found[run[-1]].depth, text
            continue
        for branch in map(found.__getitem__, run):
            yield branch, branch.depth, "(smaller)" if branch.is_rest else str(sources.of(branch))
