"""Run as a script by `memray.py`: prints the views of the capture file given, as JSON."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

# CPython's own sources, or its binary where that has no debug information.
_INTERPRETER = re.compile(
    r"(^|/)(Python|Objects|Include|Parser|Programs)/|(^|/)Modules/main\.c$"
    r"|(^|/)(lib)?python[\d.t]*(\.so[\d.]*)?$"
)


def summarise(path: str, wants_native: bool) -> dict[str, Any]:
    from memray import AllocatorType, FileFormat, FileReader

    frees = {AllocatorType.FREE, AllocatorType.MUNMAP, AllocatorType.PYMALLOC_FREE}
    objects = {each for each in AllocatorType if each.name.startswith("PYMALLOC")}
    frames: dict[tuple[str, str, int, bool], int] = {}

    def stack_of(record: Any) -> list[int]:
        python = record.stack_trace()
        known = set(python)
        stack = record.hybrid_stack_trace() if with_native else python
        marked = [(name, file, line, (name, file, line) not in known) for name, file, line in stack]
        kept = [frame for frame in marked if not (frame[3] and _INTERPRETER.search(frame[1]))]
        return [frames.setdefault(frame, len(frames)) for frame in kept]

    def by_stack(records: Iterable[Any]) -> list[list[Any]]:
        totals: dict[tuple[int, ...], list[Any]] = {}
        for record in records:
            if record.allocator in frees:
                continue
            is_python = record.allocator in objects
            key = record.stack_id, record.tid, is_python, with_native and record.native_stack_id
            if (total := totals.get(key)) is None:
                # Unless it traces Python's allocators, memray sees them as malloc and mmap.
                kind = about.trace_python_allocators and ("python" if is_python else "native")
                total = totals[key] = [stack_of(record), 0, 0, kind]
            total[1] += record.size
            total[2] += record.n_allocations
        return list(totals.values())

    reader = FileReader(path)
    about = reader.metadata
    with_native = wants_native and about.has_native_traces
    views = {
        "peak": by_stack(reader.get_high_watermark_allocation_records()),
        "live": by_stack(reader.get_leaked_allocation_records()),
    }
    if about.file_format == FileFormat.ALL_ALLOCATIONS:
        views["allocated"] = by_stack(reader.get_allocation_records())
    # Older versions of memray give no sign of a kill but a header that was never rewritten. Its
    # two times are then read one after the other, so they may differ by a millisecond.
    ended = about.total_frames > 0 or (about.end_time - about.start_time).total_seconds() > 0.001
    facts = {"pid": about.pid, "native": with_native, "ended": ended}
    return {"views": views, "frames": list(frames), **facts}


if __name__ == "__main__":
    try:
        json.dump(summarise(sys.argv[1], "--native" in sys.argv[2:]), sys.stdout)
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)
