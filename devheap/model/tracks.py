"""A trace's threads as rows of a flame chart."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from devheap.model.cpu_profile import GARBAGE_COLLECTOR, IDLE, CpuProfile
from devheap.model.trace import GRAIN, Collection, Run, Trace, lay_out

MOST_TRACKS = 100
_OTHER_THREADS = 2**22 + 1
"""Above any id that Linux gives out."""


class Track(NamedTuple):
    thread: int
    name: str
    start: int
    samples: list[int]
    time_deltas: list[int]
    collections: list[Collection]
    busy_spans: list[tuple[int, int]]
    """They do not overlap, and hold every collection and every sample that is not idle."""


def tracks_of(trace: Trace, tree: CpuProfile) -> Iterator[Track]:
    """The main thread first. The least busy share a track, where there are too many.

    `tree` is a copy of the trace's, and gets the nodes for the gaps between samples.
    """
    main = trace.tree.run.pid or 0
    busy = Counter({main: 2**62})
    for stretches in trace.runs, trace.collections:
        for stretch in stretches:
            busy[stretch.thread] += stretch.duration
    busiest = dict(busy.most_common(MOST_TRACKS))
    track_of = {thread: thread if thread in busiest else _OTHER_THREADS for thread in busy}
    runs: dict[int, list[Run]] = defaultdict(list)
    collections: dict[int, list[Collection]] = defaultdict(list)
    for run in trace.runs:
        runs[track_of[run.thread]].append(run)
    for collection in trace.collections:
        collections[track_of[collection.thread]].append(collection)

    names = {**trace.thread_names, _OTHER_THREADS: f"{len(busy) - len(busiest):,} other threads"}
    for thread in dict.fromkeys(track_of.values()):
        first = runs[thread][0].start if runs[thread] and thread != main else 0
        start = max(tree.start_time, first // GRAIN * GRAIN)
        steps = list(_steps(runs[thread], start, tree))
        idle = tree.child(0, IDLE)
        yield Track(
            thread,
            names.get(thread, f"Thread {thread}"),
            start,
            [*(node for node, _ in steps), idle],
            [0, *(duration for _, duration in steps)],
            collections[thread],
            _busy_spans(steps, start, idle, collections[thread]),
        )


def _steps(runs: list[Run], start: int, tree: CpuProfile) -> Iterator[tuple[int, int]]:
    """A gap that is no wait goes on top of the stack before it, so that it breaks no bar."""
    stack = 0
    for step, duration in lay_out(runs, start, only_waits=False):
        if isinstance(step, int):
            stack = stack if tree.nodes[step].call_frame == GARBAGE_COLLECTOR else step
            yield step, duration
        elif step is IDLE or not tree.nodes[stack].call_frame.url:
            yield tree.child(0, IDLE), duration
        else:
            # The stack alone comes last, since DevTools keeps it through the collector's samples.
            yield tree.child(stack, step), duration - GRAIN
            yield stack, GRAIN


def _busy_spans(
    steps: list[tuple[int, int]], now: int, idle: int, collections: list[Collection]
) -> list[tuple[int, int]]:
    # Where two things start at once, DevTools may nest them the wrong way round.
    spans = [(each.start - 1, each.start + each.duration + 1) for each in collections]
    for node, duration in steps:
        if node != idle:
            spans.append((now - 1, now + duration))
        now += duration
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
