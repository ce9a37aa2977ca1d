"""The answer of `why` as JSON and as text."""

from typing import Any

from devheap.model.frames import CallFrame
from devheap.model.ownership import without_library_folder
from devheap.questions.why.answer import Answer, Row
from devheap.questions.why.class_names import NATIVE_MEMORY
from devheap.questions.why.groups import IMPORTS
from devheap.questions.why.holders import Holder
from devheap.questions.why.paths import path_text
from devheap.questions.why.retention import Cause, State
from devheap.questions.why.stacks import Origin
from devheap.render.escaping import explanation, location, printable
from devheap.units import format_size

_INDENT = " " * 33
_HEADING = f"{'retained':>11} {'%':>6} {'count':>10}  "
_SMALLEST_SHARE = 0.01
_MOST = 0.9
_INTERPRETER_AT_START = 8 * 2**20
_OVERLAP = "Rows overlap, since one class holds another. `--class NAME` lists all that holds one."
_ABOUT_UNOWNED = [
    "No object leads to this memory. C code holds it or has leaked it, as by a reference",
    "that it never released or a `malloc` that it never freed.",
]
_CAUSES = {
    Cause.GARBAGE: "garbage: the next collection frees it",
    Cause.LEAKED_REFERENCE: "leaked: C code counted a reference, and nothing has its address",
    Cause.LEAKED_CYCLE: "leaked: {} closes the cycle, and hides that from the collector",
    Cause.FROZEN: "leaked: it is garbage, but gc.freeze() keeps the collector from it",
}


def as_json(answer: Answer) -> dict[str, Any]:
    document: dict[str, Any] = {
        "total": answer.total,
        "live": answer.facts.live,
        "rss": answer.facts.rss,
        "selected": answer.selected,
        "rows": list(map(_row_as_json, answer.rows)),
        "unowned": [_frame_as_json(each.frame) | {"size": each.size} for each in answer.unowned],
    }
    if answer.holders is not None:
        document["holders"] = [
            {"path": each.names} | {key: getattr(each, key) for key in Holder._fields[1:]}
            for each in answer.holders
        ]
    return document


def _row_as_json(row: Row) -> dict[str, Any]:
    return {
        "class": row.name,
        "count": row.count,
        "retained": row.retained,
        "native": row.native,
        "state": row.state,
        "closed_by": row.closed_by,
        "path": [step.name for step in row.path],
        "path_size": row.path_size,
        "allocated_at": row.origin and _frame_as_json(row.origin.frame),
    }


def _frame_as_json(frame: CallFrame) -> dict[str, Any]:
    return {"function": frame.function_name or None, "file": frame.url or None, "line": frame.line}


def as_text(answer: Answer) -> list[str]:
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


def coverage(answer: Answer) -> list[str]:
    """The sentences that open every answer: how much of the memory it accounts for."""
    facts, lines = answer.facts, [f"{format_size(answer.total)} in {answer.objects:,} objects"]
    if facts.live:
        lines[0] += _accounting(facts.live - answer.unowned_total, facts.live, "live")
        older = answer.total + answer.unowned_total - facts.live
        if older > max(answer.total / 3, _INTERPRETER_AT_START):
            lines.append(
                f"About {format_size(older)} of the objects have no line: they are older than the "
                "sampler, or came from the parent of a forked worker."
            )
    if facts.rss and not facts.live:
        lines[0] += _accounting(answer.total, facts.rss, "resident")
    elif facts.rss and answer.total + answer.unowned_total < facts.rss / 2 and facts.rss > 2**26:
        lines.append(
            f"{format_size(facts.rss)} was resident, most of it neither in objects nor sampled; "
            "`devheap rss` on the profile says what it is."
        )
    if facts.has_native_memory is False:
        lines.append("The system forbade the search for native memory, so no object includes any.")
    selected, freed = format_size(answer.selected), format_size(answer.freed)
    if answer.line:
        what = f"{selected} of new objects" if answer.is_comparison else selected
        lines.append(f"{_about(answer).capitalize()}{what} came from {location(*answer.line)}.")
    elif answer.is_comparison:
        lines.append(f"{selected} is new, and {freed} has been freed.")
    for state, words in (
        (State.GARBAGE, "is garbage, which the next collection frees"),
        (State.LEAKED, "is leaked: nothing reaches it, and no collection will free it"),
    ):
        if answer.states[state] > answer.selected * _SMALLEST_SHARE:
            lines.append(f"{format_size(answer.states[state])} {words}.")
    return lines


def _accounting(part: int, whole: int, what: str) -> str:
    percent = max(0, min(100 * part // whole, 100))
    return f", which account for {percent}% of the {format_size(whole)} that was {what}"


def _about(answer: Answer) -> str:
    return "about " if (answer.facts.interval or 1) > 1 else ""


def remarks(answer: Answer, row: Row) -> list[str]:
    """What goes under a row."""
    if row.name == IMPORTS:
        return []
    lines = (
        [_CAUSES[row.cause].format(printable(row.closed_by or ""))] if row.cause in _CAUSES else []
    )
    if row.native > row.retained / 10 and not row.name.endswith(NATIVE_MEMORY):
        lines.append(f"an estimated {format_size(row.native)} of it is native memory")
    part = "" if row.path_size > row.retained * _MOST else f"about {format_size(row.path_size)} "
    lines.append(f"{part}held as {printable(path_text(row.path))}")
    if row.origin:
        size = _about(answer) + format_size(min(row.origin.size, row.path_size))
        lines.append(f"{size} {'of that ' * bool(part)}allocated at {place(row.origin.frame)}")
        lines += [f"  called from {place(row.origin.caller)}"] if row.origin.caller else []
    return lines


def holder_text(holder: Holder) -> str:
    notes = [] if holder.state in (State.REACHABLE, None) else [str(holder.state)]
    notes += [f"at most {holder.bound:,} items"] if holder.bound is not None else []
    return printable(holder.text) + (f"  ({', '.join(notes)})" if notes else "")


def notable_unowned(answer: Answer) -> list[Origin]:
    """Without the little that the interpreter always keeps for itself."""
    whole = answer.selected + sum(each.size for each in answer.unowned)
    least = max(whole * _SMALLEST_SHARE, 0 if answer.line else 8 * (answer.facts.interval or 1))
    return [each for each in answer.unowned if each.size > least]


def _unowned_table(answer: Answer) -> list[str]:
    lines = []
    for origin in notable_unowned(answer):
        lines.append(f"{format_size(origin.size):>11}  {place(origin.frame)}")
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


def _advice(answer: Answer) -> list[str]:
    lines = [_OVERLAP] if answer.holders is None and len(answer.rows) > 1 else []
    if not answer.has_stacks and answer.is_python:
        lines.append("For the lines that allocated these, take the snapshot under `devheap run`.")
    return lines


def place(frame: CallFrame) -> str:
    name, file = printable(frame.function_name or "(anonymous)"), without_library_folder(frame.url)
    where = " in ".join(filter(None, (location(file, frame.line), name)))
    return f"{where} {explanation(frame.url)}".rstrip()
