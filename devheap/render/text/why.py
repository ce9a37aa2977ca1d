"""The answer of `why` as text."""

from devheap.model.ownership import without_library_folder
from devheap.questions.answer import Place
from devheap.questions.why.answer import ClassRow, Why
from devheap.questions.why.class_names import NATIVE_MEMORY
from devheap.questions.why.groups import IMPORTS
from devheap.questions.why.holders import Holder
from devheap.questions.why.paths import path_text
from devheap.questions.why.retention import Cause, Reachability
from devheap.render.escaping import explanation, location, printable
from devheap.units import format_size

_INDENT = " " * 33
_HEADING = f"{'retained':>11} {'%':>6} {'count':>10}  "
_MOST = 0.9
_OVERLAP = "Rows overlap, since one class holds another. `--class NAME` lists all that holds one."
_ABOUT_UNOWNED = [
    "No object refers to this memory. C code holds it or has leaked it, for example through",
    "a reference that it never released or a `malloc` that it never freed.",
]
_CAUSES = {
    Cause.GARBAGE: "garbage: the next collection frees it",
    Cause.LEAKED_REFERENCE: "leaked: C code took a reference to it and never released it",
    Cause.LEAKED_CYCLE: "leaked: {} closes the cycle, and the collector cannot see its references",
    Cause.FROZEN: "leaked: it is garbage, but gc.freeze() hides it from the collector",
}


def why_as_text(answer: Why) -> list[str]:
    def numbers(retained: int, count: int) -> str:
        return f"{format_size(retained):>11} {retained / answer.selected:6.1%} {count:>10,}  "

    classes, holders = [], []
    for row in answer.rows:
        classes.append(numbers(row.retained, row.count) + printable(row.name))
        classes += [_INDENT + remark for remark in remarks(answer, row)]
    for holder in answer.holders or ():
        holders.append(numbers(holder.retained, holder.count) + holder_text(holder))
    tables = [
        [_HEADING + "class", *classes] if classes else [],
        [_HEADING + "held as", *holders] if holders else [],
    ]
    if answer.line:
        tables.reverse()
    # What no row explains comes first if it is the larger part.
    is_mostly_unowned = sum(each.size for each in answer.unowned) > answer.selected
    tables.insert(0 if is_mostly_unowned else len(tables), _unowned_table(answer))
    parts = [coverage(answer), *tables, _advice(answer)]
    return [line for part in parts if part for line in ("", *part)][1:]


def coverage(answer: Why) -> list[str]:
    """The sentences that open every answer: how much of the memory it accounts for."""
    lines = [f"{format_size(answer.total)} in {answer.objects:,} objects"]
    if answer.live:
        lines[0] += _accounting(answer.live - answer.unowned_total, answer.live, "live")
        if older := answer.older_than_sampler:
            lines.append(
                f"About {format_size(older)} of the objects have no line: they are older than the "
                "sampler, or came from the parent of a forked worker."
            )
    if answer.rss and not answer.live:
        lines[0] += _accounting(answer.total, answer.rss, "resident")
    elif answer.rss and answer.misses_most_of_rss:
        lines.append(
            f"{format_size(answer.rss)} was resident, most of it neither in objects nor sampled; "
            "`devheap rss` on the profile says what it is."
        )
    if answer.has_native_memory is False:
        lines.append("The system did not allow the search for native memory, so none is counted.")
    selected, freed = format_size(answer.selected), format_size(answer.freed)
    if answer.line:
        what = f"{selected} of new objects" if answer.is_comparison else selected
        lines.append(f"{_about(answer).capitalize()}{what} came from {location(*answer.line)}.")
    elif answer.is_comparison:
        lines.append(f"{selected} is new, and {freed} has been freed.")
    for state, words in (
        (Reachability.GARBAGE, "is garbage, which the next collection frees"),
        (Reachability.LEAKED, "is leaked: nothing reaches it, and no collection will free it"),
    ):
        if state in answer.notable_states:
            lines.append(f"{format_size(answer.states[state])} {words}.")
    return lines


def _accounting(part: int, whole: int, what: str) -> str:
    percent = max(0, min(100 * part // whole, 100))
    return f", which account for {percent}% of the {format_size(whole)} that was {what}"


def _about(answer: Why) -> str:
    return "about " if answer.interval > 1 else ""


def remarks(answer: Why, row: ClassRow) -> list[str]:
    """What goes under a row."""
    if row.name == IMPORTS:
        return []
    lines = (
        [_CAUSES[row.cause].format(printable(row.closed_by or ""))] if row.cause in _CAUSES else []
    )
    if row.native > row.retained / 10 and not row.name.endswith(NATIVE_MEMORY):
        lines.append(f"an estimated {format_size(row.native)} of it is native memory")
    part = "" if row.path_size > row.retained * _MOST else f"about {format_size(row.path_size)} "
    lines.append(f"{part}held as {printable(path_text(row.steps))}")
    if row.site:
        size = _about(answer) + format_size(min(row.site.size, row.path_size))
        lines.append(f"{size} {'of that ' * bool(part)}allocated at {place(row.site)}")
        lines += [f"  called from {place(row.site.caller)}"] if row.site.caller else []
    return lines


def holder_text(holder: Holder) -> str:
    notes = [] if holder.state in (Reachability.REACHABLE, None) else [str(holder.state)]
    notes += [f"at most {holder.bound:,} items"] if holder.bound is not None else []
    return printable(path_text(holder.steps)) + (f"  ({', '.join(notes)})" if notes else "")


def _unowned_table(answer: Why) -> list[str]:
    lines = []
    for origin in answer.notable_unowned:
        lines.append(f"{format_size(origin.size):>11}  {place(origin)}")
        lines += [f"{'':15}called from {place(origin.caller)}"] if origin.caller else []
    return (
        [
            f"{'no owner':>11}  allocated at{_about(answer) and ' (sizes are estimates)'}",
            *lines,
            *_ABOUT_UNOWNED,
        ]
        if lines
        else []
    )


def _advice(answer: Why) -> list[str]:
    lines = [_OVERLAP] if answer.holders is None and len(answer.rows) > 1 else []
    if answer.lacks_stacks:
        lines.append("For the lines that allocated these, take the snapshot under `devheap run`.")
    return lines


def place(where: Place) -> str:
    name, file = (
        printable(where.function or "(anonymous)"),
        without_library_folder(where.file or ""),
    )
    text = " in ".join(filter(None, (location(file, where.line), name)))
    return f"{text} {explanation(where.file or '')}".rstrip()


def nothing_found(answer: Why) -> str:
    """What the snapshot lacks, if the question matched nothing."""
    if answer.line and not (answer.selected or answer.unowned):
        file, line = answer.line
        return f"no live memory from {file}:{line}; `devheap top` on it lists the lines"
    if answer.class_name is not None and not answer.rows:
        similar = " or ".join(answer.similar_names)
        advice = f"did you mean {similar}?" if similar else "`-n 0` lists every class"
        return f"no objects of class {answer.class_name}; {advice}"
    return ""
