"""The answer of `why` as text."""

from collections.abc import Sequence

from devheap.model.ownership import without_library_folder
from devheap.questions.answer import Place
from devheap.questions.why.answer import ClassRow, Why
from devheap.questions.why.class_names import NATIVE_MEMORY
from devheap.questions.why.groups import IMPORTS
from devheap.questions.why.holders import Holder, Way
from devheap.questions.why.paths import path_text
from devheap.questions.why.retention import Cause, Reachability
from devheap.questions.why.variables import Variable
from devheap.questions.why.views import SmallView
from devheap.questions.why.waiting import Waiting
from devheap.render.escaping import explanation, location, printable, shell_word
from devheap.units import format_size

_INDENT = " " * 33
_HEADING = f"{'retained':>11} {'%':>6} {'count':>10}  "
_MOST = 0.9
_OVERLAP = "Rows overlap, since one class holds another. `--class NAME` lists all that holds one."
_ABOUT_UNOWNED = [
    "No object refers to this memory. C code holds it or has leaked it, for example through",
    "a reference that it never released or a `malloc` that it never freed.",
]
_UNSURE = "the size is unsure: other objects point to some of the same native memory"
_CAUSES = {
    Cause.GARBAGE: "garbage: the next collection frees it",
    Cause.LEAKED_REFERENCE: "leaked: C code took a reference to it and never released it",
    Cause.LEAKED_CYCLE: "leaked: {} closes the cycle, and the collector cannot see its references",
    Cause.FROZEN: "leaked: it is garbage, but gc.freeze() hides it from the collector",
}


def why_as_text(answer: Why, file: str = "FILE") -> list[str]:
    tables = _class_tables(answer) if answer.variables is None else variables_as_text(answer)
    # What no row explains comes first if it is the larger part.
    is_mostly_unowned = sum(each.size for each in answer.unowned) > answer.selected
    tables.insert(0 if is_mostly_unowned else len(tables), _unowned_table(answer))
    findings = [*map(about_waiting, answer.notable_waiting), *map(about_view, answer.views)]
    parts = [about_moment(answer, file), coverage(answer), findings, *tables, _advice(answer, file)]
    return [line for part in parts if part for line in ("", *part)][1:]


def _class_tables(answer: Why) -> list[list[str]]:
    def numbers(retained: int, count: int) -> str:
        return f"{format_size(retained):>11} {retained / answer.selected:6.1%} {count:>10,}  "

    classes, holders = [], []
    for row in answer.rows:
        classes.append(numbers(row.retained, row.count) + printable(row.name))
        classes += [_INDENT + remark for remark in remarks(answer, row)]
    for holder in answer.holders or ():
        first, *others = holder_lines(holder)
        holders += [numbers(holder.retained, holder.count) + first, *others]
    tables = [
        [_HEADING + "class", *classes] if classes else [],
        [_HEADING + "held as", *holders] if holders else [],
    ]
    return tables[::-1] if answer.line else tables


def snapshot_command(file: str, command: Sequence[str]) -> str:
    """The command that takes a snapshot at the peak of the same program."""
    program = " ".join(map(shell_word, command)).replace("./-", "-") or "PROGRAM"
    file = shell_word(file if file.endswith(".heapsnapshot") else "peak.heapsnapshot")
    return f"devheap run --snapshot {file} --snapshot-at peak {program}"


def about_moment(answer: Why, file: str = "") -> list[str]:
    """A warning, if the snapshot lacks most of what the run had."""
    if not answer.misses_the_peak or answer.is_comparison:
        return []
    peak, gone = format_size(answer.peak or 0), format_size((answer.peak or 0) - (answer.live or 0))
    if answer.moment == "peak":
        return [
            f"Of the peak of {peak}, {gone} was temporary, and was freed before Python could be "
            "stopped for this snapshot. `devheap top` on the profile has its lines."
        ]
    lead = "came too late" if answer.moment == "end" else "missed the peak"
    return [
        f"This snapshot {lead}: {gone} of the peak of {peak} had been freed. For what held that:",
        f"  {snapshot_command(file, answer.command)}",
    ]


def about_waiting(row: Waiting) -> str:
    start = f", started at {place(row.started_at)}," if row.started_at else ""
    held = format_size(row.retained)
    return f"{row.count:,} {row.kind}s wait at {place(row)}{start} and hold {held}."


def about_view(view: SmallView) -> str:
    path, kept = printable(path_text(view.steps)), format_size(view.retained)
    if view.count == 1:
        return f"{path} is a view of {format_size(view.visible)} that keeps {kept} alive; copy it."
    views = f"{view.count:,} views of {format_size(view.visible)} in all"
    return f"{path}: {views} keep {kept} alive; copy them."


def variables_as_text(answer: Why) -> list[list[str]]:
    in_calls = [
        f"{format_size(answer.in_libraries)} is held by calls of libraries that are under way; "
        "`devheap top --by own` on the profile has their lines."
    ] * (answer.in_libraries > answer.total / 10)
    if not answer.variables:
        return [in_calls, ["None of your own variables keeps more than 64 KiB alive."]]
    table = [f"{'keeps':>11}  {'alone':>11}  variable"]
    for row in answer.variables:
        alone = "" if row.freed is None else format_size(row.freed)
        frames = f" ({row.count:,} frames)" if row.count > 1 else ""
        sizes = f"{format_size(row.retained):>11}  {alone:>11}"
        table += [f"{sizes}  {printable(row.name)}, at {place(row)}{frames}", f"{'':28}{fate(row)}"]
        table += [f"{'':28}{_UNSURE}"] * row.unsure
    key = ["`alone` is what deleting only that variable would free; others hold the rest too."]
    return [about_unused(answer) + in_calls, table + key]


def fate(row: Variable) -> str:
    if row.read_later is None:
        return f"unsure whether it is read again: {printable(row.doubt)}"
    if row.read_later:
        return "still needed"
    return f"not used after line {row.last_used}" if row.last_used else "never read again"


def about_unused(answer: Why) -> list[str]:
    if not (answer.unused and answer.has_notable_unused):
        return []
    rows = answer.unused.variables
    names = _listed([f"`{printable(row.name)}`" for row in rows])
    hold, are, them, lines = (
        ("hold", "are", "each", "lines") if rows[1:] else ("holds", "is", "it", "line")
    )
    when = " at the peak" if answer.moment == "peak" else ""
    hold = f"may {hold.rstrip('s')} about" if any(row.unsure for row in rows) else hold
    text = f"{names} {hold} {format_size(answer.unused.freed)}{when}, and {are}"
    if not all(row.last_used for row in rows):
        return [f"{text} never read again. Delete {them} with `del` after its last use."]
    is_one_file = len({row.file for row in rows}) == 1
    places = [
        str(row.last_used) if is_one_file else location(row.file, row.last_used) for row in rows
    ]
    where = (
        f"{lines} {_listed(places)} of {location(rows[0].file)}" if is_one_file else _listed(places)
    )
    return [f"{text} not used after {where}. Delete {them} there with `del`."]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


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
    lines += [_UNSURE] * row.unsure
    part = "" if row.path_size > row.retained * _MOST else f"about {format_size(row.path_size)} "
    lines.append(f"{part}held as {printable(path_text(row.steps))}")
    if row.site:
        size = _about(answer) + format_size(min(row.site.size, row.path_size))
        lines.append(f"{size} {'of that ' * bool(part)}allocated at {place(row.site)}")
        lines += [f"  called from {place(row.site.caller)}"] if row.site.caller else []
    return lines


def about_bound(way: Way) -> str:
    return f"keeps at most {way.bound:,} items" + (f" and has {way.items:,}" if way.items else "")


def holder_lines(holder: Holder) -> list[str]:
    def text(way: Way, *notes: str) -> str:
        notes += (about_bound(way),) if way.bound is not None else ()
        return printable(path_text(way.steps)) + (f"  ({', '.join(notes)})" if notes else "")

    state = [] if holder.state in (Reachability.REACHABLE, None) else [str(holder.state)]
    return [text(holder, *state), *(f"{_INDENT}and as {text(way)}" for way in holder.others)]


def about_orphans(class_name: str, references: int | None) -> str:
    count = "1 reference" if references == 1 else f"{references:,} references"
    return (
        f"`{printable(class_name)}` objects, each with {count} that nothing accounts for; "
        "any C call that was given them later may have kept it"
    )


def _unowned_table(answer: Why) -> list[str]:
    lines, rows = [], answer.notable_unowned
    for row in rows:
        lines.append(f"{format_size(row.size):>11}  {place(row)}")
        notes = [f"called from {place(row.caller)}"] if row.caller else []
        if row.is_under_way:
            notes.append("that line was still running, so this is probably its work in progress")
        elif row.class_name:
            notes.append(about_orphans(row.class_name, row.references))
        lines += [f"{'':15}{note}" for note in notes]
    heading = f"{'no owner':>11}  allocated at{_about(answer) and ' (sizes are estimates)'}"
    is_explained = all(row.is_under_way or row.class_name for row in rows)
    return [heading, *lines, *([] if is_explained else _ABOUT_UNOWNED)] if rows else []


def _advice(answer: Why, file: str) -> list[str]:
    is_overview = answer.holders is None and answer.variables is None
    lines = [_OVERLAP] if is_overview and len(answer.rows) > 1 else []
    if answer.lacks_stacks and answer.variables is None:
        lines.append("For the lines that allocated these, take the snapshot under `devheap run`.")
    listed = sum(row.retained for row in answer.variables or ()) + answer.in_libraries
    if answer.variables is not None and listed < answer.total / 2:
        lines.append(f"Most of the memory is held in other ways: devheap why {shell_word(file)}")
    if is_overview and answer.moment in ("peak", "level"):
        lines.append(f"See which variables to drop: devheap why {shell_word(file)} --variables")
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
