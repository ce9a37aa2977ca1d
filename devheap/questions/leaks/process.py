"""The verdict on each row of one process."""

from bisect import bisect_left
from collections import Counter
from dataclasses import replace
from itertools import compress, pairwise
from operator import sub

from devheap.model.history import History
from devheap.model.profile import MEMORY_KIND, Profile, label_value
from devheap.questions.grouping import Grouping, RowKey
from devheap.questions.leaks import trend
from devheap.questions.leaks.judged import NEGLIGIBLE, JudgedProcess, RowHistory
from devheap.questions.leaks.lasting import mark_what_did_not_last
from devheap.questions.leaks.phases import added, imported_once, rise_span, working_points
from devheap.questions.leaks.trend import Series

_MOST_POINTS_OF_WAITING = 2
_PAGES_SAMPLE = 256 * 1024


def judge_process(profile: Profile, by: str, forked_at: float | None = None) -> JudgedProcess:
    """`forked_at` is the second in which it began to start its workers, if it has any."""
    history = profile.history or History([], [], [], [], {}, {})
    imported = imported_once(profile, history)
    work = working_points(profile, history, imported)
    is_master = forked_at is not None and _only_waited(history, work, forked_at)
    process = JudgedProcess(profile, history, [] if is_master else work, is_master)
    grouping, values = Grouping(profile, by), profile.view("live").values
    entries: dict[RowKey, list[int]] = {}
    spiked = (spike.added for spike in (profile.spikes.kept if profile.spikes else ()))
    for index in sorted({*compress(range(len(values)), values), *history.levels}.union(*spiked)):
        entries.setdefault(grouping.keys[grouping.of_entry[index]], []).append(index)
    for key, own in entries.items():
        live = sum(map(values.__getitem__, own))
        if process.can_be_judged:
            process.tracks[key] = _track(process, own, imported, live, forked_at)
        else:
            process.tracks[key] = RowHistory(
                [], Series([], [], 0, 0), live, live, Counter(), "startup"
            )
    # A table's items take memory too, so it is still filling only if another row grows.
    if any(t.verdict == "growing" and t.remark != "uncollected" for t in process.tracks.values()):
        for track in process.tracks.values():
            if track.verdict != "growing" and track.held and trend.doubles(track.series):
                track.verdict, track.remark = "growing", "doubles"
    mark_what_did_not_last(process, entries)
    return process


def _only_waited(history: History, work: list[int], since: float) -> bool:
    return sum(history.seconds[point] > since for point in work) <= _MOST_POINTS_OF_WAITING


def _track(
    process: JudgedProcess,
    entries: list[int],
    imported: set[int],
    live: int,
    forked_at: float | None,
) -> RowHistory:
    history, count = process.history, len(process.history.seconds)
    entries = [entry for entry in entries if entry in history.levels]
    working = [entry for entry in entries if entry not in imported]
    levels = added(history.levels, entries, count)
    middle, last = process.work[len(process.work) // 2], process.work[-1]
    gains = Counter({e: history.levels[e][last] - history.levels[e][middle] for e in working})
    sample = _sample_size(process.profile, history, working)
    own_levels = process.series(added(history.levels, working, count), sample)
    # Floors leave out what was allocated and freed between two points.
    lowest = added(history.floors, working, count)
    floors = process.series(lowest, sample, _mean_block(process.profile, working))
    gone = (own_levels.sizes[at] - floor for at, floor in enumerate(floors.sizes[1:]))
    floors = replace(floors, freed=list(gone))
    last_third = process.work[len(process.work) * 2 // 3 :]
    all_floors = added(history.floors, entries, count)
    held = min(map(all_floors.__getitem__, last_third))
    track = RowHistory(levels, floors, live, held, gains)
    if max(own_levels.sizes) > own_levels.negligible:
        _judge(track, own_levels, _has_large_blocks(process.profile, working))
    if track.verdict != "growing" and _came_at_the_end(process, levels, own_levels):
        track.remark = "unsure"
    if forked_at is not None and history.seconds[rise_span(levels)[1]] <= forked_at:
        track.verdict, track.remark = "startup", None
        track.series = floors.with_sizes([levels[last]] * len(process.work))
    elif track.verdict != "growing":
        is_settled = not track.remark and not _churns(process, working, held)
        if is_settled and _was_set_up(process, levels, own_levels):
            track.verdict = "startup"
        if not track.remark and live < held / 2:
            track.remark = "freed"
    elif live < levels[last] / 2:
        track.remark, track.held = "freed", levels[last]
    if not track.remark and _awaits_collection(process, working, track.series):
        track.remark = "uncollected"
    return track


def _awaits_collection(process: JudgedProcess, entries: list[int], series: Series) -> bool:
    """Whether its rise may be cyclic garbage that only a full collection would free.

    Python runs one for each quarter by which its objects grow. A larger rise matters either way.
    """
    history, last = process.history, process.work[-1]
    allocated = process.profile.views.get("allocated")
    rise = series.rise(trend.WINDOW_STARTS[0])
    if not allocated or not 0 < rise < history.live[last] / 4:
        return False
    since = min(last, bisect_left(history.seconds, history.last_full_collection))
    since = max(since, process.work[series.index_at(trend.WINDOW_STARTS[0])])
    untested = sum(
        history.floors[entry][last] - history.floors[entry][since]
        for entry in history.collected.intersection(entries)
        if allocated.values[entry] > 2 * history.levels[entry][last]
    )
    return untested > 0.75 * rise


def _judge(track: RowHistory, levels: Series, has_large_blocks: bool) -> None:
    never_fell = min(levels.steps()) >= -0.02 * levels.sizes[-1]
    # A buffer that `realloc` extends is freed each time, so its floor stays at zero. Beside
    # small objects, as a list is beside its items, it makes the floor uneven.
    is_resized = has_large_blocks or track.series.rise(0.25) > levels.rise(0.25) / 2
    if trend.keeps_growing(track.series) or (
        is_resized and never_fell and trend.keeps_growing(levels)
    ):
        track.verdict = "growing"
    elif trend.may_be_growing(track.series):
        track.remark = "unsure"
    if never_fell:
        track.series = levels


def _came_at_the_end(process: JudgedProcess, levels: list[int], working: Series) -> bool:
    """Whether most of it came too late to span the points that a trend needs."""
    gained = levels[-1] - max(levels[: process.work[-2]], default=0)
    least = max(working.negligible, trend.SIGNIFICANT**2 * working.sample, levels[-1] / 2)
    return gained > least and levels[-1] > levels[process.work[-1]]


def _churns(process: JudgedProcess, entries: list[int], held: int) -> bool:
    """Whether most of what it holds has been replaced, as in a cache."""
    allocated, floors = process.profile.views.get("allocated"), process.history.floors
    kept = {entry: floors[entry][process.work[-1]] for entry in entries}
    replaced = (size for e, size in kept.items() if allocated and allocated.values[e] > 3 * size)
    return sum(replaced) > held / 2 and _moves_late(process, entries)


def _moves_late(process: JudgedProcess, entries: list[int]) -> bool:
    """A load does not. A cache of large, equal blocks may turn over without its size moving."""
    history, late = process.history, process.work[len(process.work) // 2 :]
    is_moving = any(history.floors[e][at] != history.levels[e][at] for e in entries for at in late)
    return is_moving or _has_large_blocks(process.profile, entries)


def _was_set_up(process: JudgedProcess, levels: list[int], working: Series) -> bool:
    """Whether imports, the first tenth of the work, or one early load made nearly all of it."""
    held = levels[process.work[-1]]
    if held and working.rise(0.1) <= 0.1 * held and min(working.steps()) >= -0.05 * held:
        return True
    if not held or any(after < before for before, after in pairwise(levels[:-1])):
        return False
    (begin, end), activity = rise_span(levels), process.history.activity
    # Between those points it gained 80%. A load is most of what is allocated meanwhile.
    is_load = 0.8 * held > (activity[end] - activity[max(0, begin - 1)]) / 2
    return is_load and begin <= process.work[len(process.work) // 5] and end < len(levels) / 2


def _variance_per_byte(profile: Profile, entry: int) -> float:
    if label_value(profile.labels_of(entry), MEMORY_KIND) == "pages":
        return _PAGES_SAMPLE
    for view in (profile.view("live"), *profile.views.values()):
        if view.variances and view.values[entry] > 0:
            return view.variances[entry] / view.values[entry]
    return profile.run.interval or (profile.period.amount if profile.period else 0)


def _sample_size(profile: Profile, history: History, entries: list[int]) -> float:
    """The mean over the entries, each weighted by how much it moved."""
    series = map(history.levels.__getitem__, entries)
    moves = [sum(map(abs, map(sub, levels, [0, *levels]))) for levels in series]
    variances = (_variance_per_byte(profile, e) * m for e, m in zip(entries, moves, strict=True))
    return sum(variances) / (sum(moves) or 1)


def _has_large_blocks(profile: Profile, entries: list[int]) -> bool:
    """Whether one of them is, or was at the peak, a few large blocks."""
    return any(
        view.values[entry] >= NEGLIGIBLE * max(1, view.counts[entry])
        for view in profile.views.values()
        if view.counts
        for entry in entries
    )


def _mean_block(profile: Profile, entries: list[int]) -> float:
    """Weighted by bytes, so that an array's small header does not hide its large buffer."""
    view = profile.view("live")
    held = [(view.values[e], view.counts[e]) for e in entries if view.counts and view.counts[e]]
    total = sum(size for size, _ in held)
    return sum(size * size / count for size, count in held) / total if total else 0
