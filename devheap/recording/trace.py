"""Reads a tracer's image, whose layout `_native/trace` gives."""

import struct
from operator import add
from typing import Any

from devheap.model.class_statistics import ClassCounts, ClassStatistics, read_pools
from devheap.model.trace import Collection, Trace, TraceTotals
from devheap.recording.cpu import CpuRecording
from devheap.recording.tables import Kind, damaged
from devheap.units import format_time

_MOST_NAMES = 4096
_MOST_DOUBLINGS = 40


class _Logs:
    def __init__(self, logs: memoryview) -> None:
        self._rest = logs

    def table(self, layout: str, count: int) -> list[Any]:
        size = struct.calcsize(f"<{layout}") * count
        if size > len(self._rest):
            raise damaged("trace")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return list(struct.iter_unpack(f"<{layout}", taken))

    def numbers(self, count: int) -> Any:
        return self.table(f"{count}Q", 1)[0]


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="ignore")  # It may be cut in mid-letter.


def read_trace(cpu: CpuRecording) -> Trace:
    logs = _Logs(cpu.sections.raw(Kind.TRACE))
    full_collections, too_costly, too_large, name_count = logs.numbers(4)
    names = logs.table("i60s", _MOST_NAMES)
    oldest = name_count % _MOST_NAMES
    thread_names = {thread: _text(name) for thread, name in names[oldest:] + names[:oldest]}

    period_count, doublings = logs.numbers(2)
    if doublings > _MOST_DOUBLINGS:
        raise damaged("trace")
    points = dict.fromkeys(logs.table("2Q", 2 * period_count))
    heap_sizes = [(time // 1000, size) for time, size in points]

    count, dropped, dropped_duration, _ = logs.numbers(4)
    collections = [
        Collection(start // 1000, max(1, duration // 1000), *rest)
        for start, duration, *rest in logs.table("5QiH?x", count)
    ]

    count, _, dropped_statistics = logs.numbers(3)
    statistics = [_read_statistics(logs) for _ in range(count)]

    totals = TraceTotals(
        collections=len(collections) + dropped,
        full_collections=full_collections,
        collection_time=sum(each.duration for each in collections) + dropped_duration // 1000,
        dropped_collections=dropped,
        skipped_class_statistics=too_costly + too_large,
        dropped_class_statistics=dropped_statistics,
        heap_size_period=(1 << 20 + doublings) // 1000,
    )
    of_all = f"of {full_collections:,} full collections"
    notes = {
        f"to bound memory, the {dropped:,} shortest of {totals.collections:,} collections "
        f"are left out ({format_time(dropped_duration / 1000)} in all)": dropped,
        "to bound memory, the heap's size is thinned to its highest and last in every "
        + format_time(totals.heap_size_period): doublings,
        f"class statistics were skipped at {too_costly:,} {of_all}, to keep them to a tenth "
        "of the time": too_costly,
        f"class statistics were skipped at {too_large:,} {of_all}, where the objects were "
        "too many for memory": too_large,
        f"to bound memory, the class statistics of {dropped_statistics:,} {of_all} "
        "are left out": dropped_statistics,
    }
    all_notes = [*cpu.tree.notes, *(note for note, applies in notes.items() if applies)]
    cpu_parts = cpu.tree, cpu.runs, cpu.script
    return Trace(*cpu_parts, thread_names, heap_sizes, collections, statistics, totals, all_notes)


def _read_statistics(logs: _Logs) -> ClassStatistics:
    time, collection, cost, class_count = logs.numbers(4)
    [(before, after)] = logs.table("4096s4096s", 1)
    classes: dict[str, ClassCounts] = {}
    for field, live, live_size, dead, dead_size, *ages in logs.table("128s12Q", class_count):
        if live or dead:
            counts = classes.setdefault(_text(field), ClassCounts(_text(field)))
            counts.live_count += live
            counts.live_size += live_size
            counts.dead_count += dead
            counts.dead_size += dead_size
            counts.generations = list(map(add, counts.generations, ages))
    heaviest = sorted(classes.values(), key=lambda each: -each.live_size - each.dead_size)
    pools = read_pools(_text(before), _text(after))
    return ClassStatistics(time // 1000, collection, cost // 1000, heaviest, *pools)
