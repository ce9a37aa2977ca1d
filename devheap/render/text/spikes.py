"""Spikes and kills in words, for the terminal and the page."""

from datetime import datetime

from devheap.questions.answer import Answer
from devheap.questions.spikes import Kill, Spike, Spikes
from devheap.questions.top import TopRow, Totals
from devheap.render.escaping import printable
from devheap.render.sources import Sources
from devheap.render.text.lines import INDENT, about_pages, kind_name
from devheap.render.text.top import row_name
from devheap.units import format_duration, format_size

_MOST_KILLS = 3
_ENDINGS = {"freed": "then freed", "kept": "and kept", "killed": "until it was killed"}


def clock(time: str | None) -> str:
    """Such as ` at 2027-01-02 03:12:05 UTC`, in this machine's time zone."""
    return f" at {datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S %Z}" if time else ""


def _under(labels: dict[str, str]) -> str:
    return printable("".join(f", under {key} {value}" for key, value in labels.items()))


def _name(row: TopRow, sources: Sources, by: str) -> str:
    return row_name(sources.of(row), row.key, by)


def _process(pid: int | None) -> str:
    return f"Process {pid}" if pid else "The process"


def about_kill(kill: Kill, sources: Sources, by: str = "own") -> str:
    start = f"{_process(kill.pid)} was killed"
    size = format_size(kill.live)
    if spike := kill.in_spike:
        row = spike.rows[0]
        took = f"took {format_size(row.self)} in {format_duration(spike.seconds)}"
        cause = f"{_name(row, sources, by)} {took}{_under(kill.labels)}"
        return f"{start}{clock(kill.time)} with {size} live, just after {cause}."
    last_seen = f"It was last active{clock(kill.time)}, with {size} live"
    if not kill.rows:
        return f"{start}. {last_seen}."
    row = kill.rows[0]
    most = f"{format_size(row.self)} of it from {_name(row, sources, by)}{_under(kill.labels)}"
    return f"{start}. {last_seen}: {most}."


def about_kills(answer: Spikes, sources: Sources | None = None) -> list[str]:
    """A sentence for each of the first few."""
    sources = sources or Sources(answer.run, answer.ended_ns)
    lines = [about_kill(kill, sources, answer.by) for kill in answer.kills[:_MOST_KILLS]]
    if more := len(answer.kills) - len(lines):
        lines.append(f"{more:,} more {'processes were' if more > 1 else 'process was'} killed.")
    return lines


def about_highest(answer: Spikes, sources: Sources | None = None) -> list[str]:
    """A sentence on the highest spike that did not end in a kill, if there is one."""
    sources = sources or Sources(answer.run, answer.ended_ns)
    for spike in (each for each in answer.spikes if each.ended != "killed"):
        row, count = spike.rows[0], answer.count + answer.dropped
        cause = f"{_name(row, sources, answer.by)} took {format_size(row.self)}"
        cause += _under(spike.labels) + ", and it was not freed" * (spike.ended == "kept")
        others = f" There were {'at least ' * bool(answer.dropped)}{count:,} spikes in all."
        rise = f"from {format_size(spike.before)} to {format_size(spike.peak)}"
        return [
            f"{_process(spike.pid)} spiked {rise}{clock(spike.time)}: {cause}."
            + others * (count > 1)
        ]
    return []


def lead(answer: Answer) -> list[str]:
    """What comes before the text of `top`, `tree` or `leaks`."""
    if not isinstance(events := answer.events, Spikes):
        return []
    lines = about_kills(events)
    for spike in events.spikes if isinstance(answer, Totals) else ():
        lines.append(f"Spike {spike.number}: {heading(spike)}, {course(spike)}.")
    return lines + [""] * bool(lines)


def heading(spike: Spike) -> str:
    rss = f" (RSS {format_size(spike.rss)})" if spike.rss and spike.rss > spike.peak / 2 else ""
    where = f" in process {spike.pid}" if spike.pid else ""
    return f"{format_size(spike.peak)}{rss}{clock(spike.time)}{where}"


def course(spike: Spike) -> str:
    length = f"{'for' if spike.ended == 'freed' else 'in'} {format_duration(spike.seconds)}"
    rise = f"up from {format_size(spike.before)} {length}"
    return f"{rise}, {_ENDINGS[spike.ended]}{_under(spike.labels)}"


def about_unlisted(answer: Spikes) -> list[str]:
    lines = []
    if more := answer.count - len(answer.spikes):
        lines.append(f"{more:,} lower {'spikes are' if more > 1 else 'spike is'} not listed.")
    if answer.dropped:
        lines.append(
            f"At least {answer.dropped:,} more were dropped, of up to "
            f"{format_size(answer.highest_dropped)}: a profile keeps the highest and the latest."
        )
    return lines


def spikes_as_text(answer: Spikes) -> list[str]:
    sources = Sources(answer.run, answer.ended_ns)
    text = about_kills(answer, sources)
    if not answer.spikes:
        whose = f" in {answer.processes} processes" * (answer.processes > 1)
        none = (
            f"No spikes{whose}: memory never rose far above its usual level. "
            f"The peak was {format_size(answer.peak)}."
        )
        return text + (about_unlisted(answer) or [none] * bool(answer.processes))
    text += [""] * bool(text)
    text.append(f"{answer.count:,} spike{'s, the highest first' * (answer.count > 1)}:")
    for spike in answer.spikes:
        text += ["", f"{spike.number}. {heading(spike)}", f"   {course(spike)}"]
        for row in spike.rows:
            kind, source = kind_name(row.memory), sources.of(row).source
            name = _name(row, sources, answer.by) + f"  ({kind})" * (kind not in ("", "python"))
            share = row.self / max(1, spike.added)
            text.append(f"{'+' + format_size(row.self):>13} {share:4.0%}  {name}")
            text += [f"{INDENT}  {source}"] * bool(source)
    kinds = (kind_name(row.memory) for spike in answer.spikes for row in spike.rows)
    notes = [*about_unlisted(answer), *about_pages(kinds)]
    return text + [""] * bool(notes) + notes
