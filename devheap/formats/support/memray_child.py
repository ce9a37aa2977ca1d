"""Run as a script by `memray.py`: prints the views of the capture file given, as JSON."""

import json
import sys
from collections.abc import Iterable
from typing import Any


def summarise(path: str) -> dict[str, Any]:
    from memray import AllocatorType, FileFormat, FileReader

    frees = {AllocatorType.FREE, AllocatorType.MUNMAP, AllocatorType.PYMALLOC_FREE}
    frames: dict[tuple[str, str, int], int] = {}

    def by_stack(records: Iterable[Any]) -> list[list[Any]]:
        totals: dict[tuple[int, int], list[Any]] = {}
        for record in records:
            if record.allocator in frees:
                continue
            key = record.stack_id, record.tid
            if (total := totals.get(key)) is None:
                stack = [frames.setdefault(frame, len(frames)) for frame in record.stack_trace()]
                total = totals[key] = [stack, 0, 0]
            total[1] += record.size
            total[2] += record.n_allocations
        return list(totals.values())

    reader = FileReader(path)
    about = reader.metadata
    views = {
        "peak": by_stack(reader.get_high_watermark_allocation_records()),
        "live": by_stack(reader.get_leaked_allocation_records()),
    }
    if about.file_format == FileFormat.ALL_ALLOCATIONS:
        views["allocated"] = by_stack(reader.get_allocation_records())
    return {"views": views, "frames": list(frames), "pid": about.pid}


if __name__ == "__main__":
    try:
        json.dump(summarise(sys.argv[1]), sys.stdout)
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)
