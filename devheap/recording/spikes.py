"""Tells which stacks made each spike of a recording."""

from bisect import bisect_right
from collections import Counter, defaultdict
from functools import cached_property

from devheap.model.history import RecordedSpike, RecordedSpikes
from devheap.recording.call_tree import Recording
from devheap.recording.humps import Hump
from devheap.recording.points import Changes
from devheap.recording.tables import LABEL_COUNTER, Point

_HIGHEST_SPIKES, _LATEST_SPIKES = 16, 8
_IN_PROGRESS = "route\0(in progress)\0"


def highest_and_latest(spikes: list[RecordedSpike], recording: Recording) -> RecordedSpikes:
    earlier = sorted(spikes[:-_LATEST_SPIKES], key=lambda spike: -spike.peak)
    kept = sorted(earlier[:_HIGHEST_SPIKES], key=lambda spike: spike.top) + spikes[-_LATEST_SPIKES:]
    dropped, state = [spike.peak for spike in earlier[_HIGHEST_SPIKES:]], recording.state
    highest = max([state.highest_dropped, *dropped])
    return RecordedSpikes(kept, state.dropped_peaks + len(dropped), highest)


class SpikeReader:
    def __init__(
        self,
        recording: Recording,
        points: list[Point],
        changes: dict[int, Changes],
        entries: dict[int, int],
    ) -> None:
        self._recording, self._points, self._entries = recording, points, entries
        self._changes = changes

    def of(self, humps: list[Hump]) -> dict[Hump, RecordedSpike]:
        if not humps:
            return {}
        nodes = self._recording.nodes
        self._moments = {
            number: moments
            for number, changes in self._changes.items()
            if number < len(nodes) and nodes[number].memory != LABEL_COUNTER
            if (moments := list(changes))[1:] or changes[moments[0]][0]
            if len(moments) == 1 or moments[-2] > humps[0].first or self._moved_last(number)
        }
        spikes = {hump: self._spike(hump) for hump in humps}
        totals: Counter[int] = Counter()
        for spike in spikes.values():
            totals.update(spike.added)
        allocated: Counter[int] = Counter()
        for number, entry in self._entries.items():
            allocated[entry] += nodes[number].allocated

        def is_a_cache(spike: RecordedSpike) -> bool:
            """What a cache took as it filled, it goes on replacing."""
            entry = max(spike.added, key=spike.added.__getitem__)
            return spike.ended == "kept" and allocated[entry] > 3 * totals[entry]

        return {hump: each for hump, each in spikes.items() if each.added and not is_a_cache(each)}

    def _moved_last(self, number: int) -> bool:
        *_, (before, _), (now, _) = self._changes[number].values()
        return before != now

    def _level(self, number: int, point: int) -> int:
        moments = self._moments[number]
        after = bisect_right(moments, point)
        return self._changes[number][moments[after - 1]][0] if after else 0

    def _spike(self, hump: Hump) -> RecordedSpike:
        added, beyond_live, freed = Counter[int](), Counter[int](), 0
        for number in self._moments:
            level, live = self._level(number, hump.top), self._recording.nodes[number].live
            if (entry := self._entry_of(number, hump.top, level)) is not None:
                added[entry] += (gain := level - self._level(number, hump.first))
                freed += max(0, min(gain, level - self._level(number, hump.last)))
                beyond_live[entry] += level
            if number in self._entries:
                beyond_live[self._entries[number]] -= live
        if hump.ended == "freed" and freed < (+added).total() / 4:  # Something else was freed.
            hump = hump._replace(last=hump.top, ended="kept")
        first, top, last = (self._points[at] for at in hump[:3])
        inside = self._points[hump.first + 1 : hump.last + 1]
        return RecordedSpike(
            began=first.time / 1e9,
            top=top.time / 1e9,
            end=last.time / 1e9,
            before=first.live,
            peak=max(max(point.highest, point.live) for point in inside),
            rss=max(max(point.highest_rss, point.rss) for point in inside),
            ended=hump.ended,
            added=dict(+added),
            beyond_live={entry: size for entry, size in beyond_live.items() if size},
        )

    def _entry_of(self, number: int, point: int, level: int) -> int | None:
        """A sample that came before its request had a route belongs to a sibling that has one."""
        nodes = self._recording.nodes
        node, own = nodes[number], self._entries.get(number)
        if not self._lacks_route(number):
            return own
        siblings = self._siblings[node.parent, node.frame, node.memory]
        # Samples that are still there were too many to move, or their request never answered.
        if not siblings or (level <= node.allocated and siblings[1:]):
            return own

        def likelihood(sibling: int) -> tuple[int, int]:
            later = [at for at in self._moments.get(sibling, ()) if at > point][:1]
            gain = sum(self._level(sibling, at) - self._level(sibling, point) for at in later)
            return min(max(0, gain), level), nodes[sibling].allocated

        return self._entries[max(siblings, key=likelihood)]

    def _lacks_route(self, number: int) -> bool:
        labels = self._recording.nodes[number].labels
        return bool(labels) and self._recording.string(labels).startswith(_IN_PROGRESS)

    @cached_property
    def _siblings(self) -> dict[tuple[int, int, int], list[int]]:
        found = defaultdict(list)
        for number in self._entries:
            node = self._recording.nodes[number]
            if node.labels and not self._lacks_route(number):
                found[node.parent, node.frame, node.memory].append(number)
        return found
