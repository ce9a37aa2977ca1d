"""What a snapshot says of a row of `leaks`, in words."""

from devheap.questions.leaks.rows import LeakRow
from devheap.questions.why.paths import path_text
from devheap.render.escaping import printable
from devheap.render.sources import Sources
from devheap.render.text.why import about_bound, about_orphans, about_waiting
from devheap.units import format_size

_MOST = 0.9


def holding(row: LeakRow) -> str:
    """The main finding, in one clause."""
    if not (found := row.holding):
        return ""
    if found.kind == "absent":
        amount = f"only {format_size(found.only)}" if found.only else "none"
        return f"the snapshot has {amount} of it, so cannot say what holds it"
    if found.kind == "held":
        bound = f", which {about_bound(row.holders[0])}" if row.bound is not None else ""
        share = f"{found.share:.0%} " if found.share < _MOST else ""
        text = printable(f"{share}held as {path_text(found.steps)}{bound}")
    elif found.kind == "leaked":
        text = "leaked: nothing reaches it, and no collection will free it"
    elif found.orphans and found.orphans.class_name:
        text = about_orphans(found.orphans.class_name, found.orphans.references)
    else:
        text = "no object in the snapshot refers to it: C code holds it, or has leaked it"
    return text + (
        f" (the snapshot has only {format_size(found.only)} of it)" if found.only else ""
    )


def holding_in_full(row: LeakRow, sources: Sources) -> list[str]:
    lines = [holding(row)] if row.holding else []
    for way in row.holders[1:]:
        bound = f", which {about_bound(way)}" if way.bound is not None else ""
        lines.append(printable(f"also held as {path_text(way.steps)}{bound}"))
    if row.holding and row.holding.waiting:
        return [*lines, about_waiting(row.holding.waiting)]
    if row.kept_at and (row.kept_at.file, row.kept_at.line) != (row.file, row.line):
        kept = sources.of(row.kept_at)
        lines += [f"kept at {kept}", *[f"  {kept.source}"] * bool(kept.source)]
    return lines
