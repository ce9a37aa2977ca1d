"""Makes a Profile of a heap recording: a running sampler's, or the file of a killed process."""

import os
from collections import Counter
from dataclasses import replace
from functools import cache
from math import inf
from operator import itemgetter

from devheap.model.builder import ProfileBuilder, stack_of
from devheap.model.frames import OTHER, CallFrame
from devheap.model.notes import Note
from devheap.model.profile import (
    HEAP_VIEWS,
    MEMORY_KIND,
    Blocks,
    Labels,
    Period,
    Profile,
    make_labels,
)
from devheap.model.run import RunKind
from devheap.model.variances import derive_variances
from devheap.recording.call_tree import Recording
from devheap.recording.ending import outline_of
from devheap.recording.history import add_history
from devheap.recording.rss import read_rss_parts
from devheap.recording.tables import LABEL_COUNTER, LARGEST, Flag, Kind, Memory, Node, damaged
from devheap.units import format_size

_COUNT_UNIT = 256
_NEGLIGIBLE = 32 * 2**20
_MEMORY_NAMES = {
    Memory.PYTHON: "python",
    Memory.FRAMES: "python",
    Memory.MALLOC: "native",
    Memory.MAPPING: "native",
    Memory.LIBRARY: "native",
    Memory.PAGES: "pages",
}
_NOTES = {
    Flag.LOST_HOOKS: Note(
        "lost-hooks",
        "another tool took our hooks out for a time, so sizes may be wrong; "
        "memray does that, and so does tracemalloc.stop() unless tracemalloc started after devheap",
    ),
    Flag.EXEC: Note(
        "exec",
        "this profile ends where the program replaced itself with exec; if the next program is "
        "Python too, this file moves to a name with the pid in it",
    ),
    Flag.FREE_LISTS: Note(
        "free-lists",
        "this build of Python does not keep its free lists where we expect, so a dict, list, "
        "tuple or float may be charged to a line that made an earlier one",
    ),
    Flag.ONLY_NUMPY: Note(
        "only-numpy", "on this system, the only memory of C code that we see is numpy's arrays"
    ),
    Flag.NO_STACKS: Note(
        "no-stacks",
        "this build of Python does not lay out its frames as we expect, so the profile has no "
        "Python stacks; build devheap from source for it",
    ),
    Flag.NO_LABELS: Note(
        "no-labels",
        "this build of Python does not lay out its contexts as we expect, so the profile has no "
        "labels; build devheap from source for it",
    ),
    Flag.NO_PAGE_MAP: Note(
        "no-page-map",
        "the process could not read /proc/self/pagemap, as under gVisor or after a change of user, "
        "so it left out allocators that are counted by pages, and took all blocks to be in use",
    ),
    Flag.ARROW_UNKNOWN: Note(
        "allocator",
        "this build of Arrow is not one that we know, so its memory is counted by pages",
    ),
    Flag.JEMALLOC_UNKNOWN: Note(
        "allocator",
        "a library's jemalloc is not built as we expect, so its memory is counted by pages",
    ),
    Flag.ABANDONED: Note(
        "abandoned", "this file could not grow, so it lacks the last part of the run"
    ),
}
_KILLED = Note(
    "unfinished",
    "this process was killed, or its recording was copied while it ran; its sizes count all that "
    "was allocated, touched or not",
)


def read_recording(image: bytes, is_running: bool = False) -> Profile:
    """The image alone does not tell a process that is running from one that was killed."""
    recording = Recording(image)
    state, outline = recording.state, outline_of(recording.state, is_running)
    ending, recording.duration = outline.run.ending, outline.duration_ns or 0
    profile, entries = _read_stacks(recording)
    profile.run = replace(
        recording.run_info(),
        kind=RunKind.PROCESS,
        interval=state.interval,
        depth=state.depth,
        native=bool(state.flags & Flag.NATIVE),
        parent=state.parent or None,
        rss=state.rss or None,
        peak_rss=state.peak_rss or None,
        rss_parts=read_rss_parts(recording, was_killed=ending == "killed"),
        ending=ending,
    )
    profile.period = Period("space", "bytes", state.interval)
    profile.start_ns, profile.duration_ns = state.start_date or None, recording.duration or None
    add_history(profile, recording, entries)
    if is_running or ending == "killed":
        profile.default_view = "live"
    if state.flags & Flag.FOLDED:
        profile.notes.append(_about_folded_stacks(profile))
    profile.notes += [note for flag, note in _NOTES.items() if state.flags & flag]
    profile.notes += _about_untouched_pages(recording)
    if state.flags & Flag.SEALED:
        profile.views["live"].blocks = _read_blocks(recording, entries)
    elif ending == "killed":
        profile.notes += [_KILLED, *_about_call_under_way(recording)]
    if recording.sections.version == 1:
        derive_variances(profile, state.interval)
    if state.flags & Flag.NATIVE_FRAMES:
        from devheap.symbols.naming import name_native_frames

        name_native_frames(profile)
    return profile


def _place(frame: CallFrame) -> str:
    return f"{os.path.basename(frame.url)}:{frame.line}" if frame.line else frame.function_name


def _python_frame(recording: Recording, node: int) -> CallFrame:
    while node and recording.frames[recording.node_frames[node]].mapping:
        node = recording.parents[node]
    return recording.frames[recording.node_frames[node]]


def _about_folded_stacks(profile: Profile) -> Note:
    others = {index for index, frame in enumerate(profile.frames) if frame == OTHER}
    entries = [entry for entry, stack in enumerate(profile.stacks) if not others.isdisjoint(stack)]
    sizes = (
        f"{format_size(sum(view.values[entry] for entry in entries))} of the {name} view"
        for name, view in profile.views.items()
    )
    text = f"the program had more distinct stacks than we keep, so (other) has {', '.join(sizes)}"
    return Note("folded", text)


def _about_call_under_way(recording: Recording) -> list[Note]:
    node = recording.state.last_call
    if not (recording.state.flags & Flag.IN_CALL and 0 < node < len(recording.nodes)):
        return []
    text = (
        f"the process was inside a native call at {_place(_python_frame(recording, node))}; "
        "what that touched after its last call to the system or to malloc is not counted"
    )
    return [Note("in-call", text)]


def _about_untouched_pages(recording: Recording) -> list[Note]:
    """Each node's share of untouched bytes is taken to hold at the peak too."""
    untouched: Counter[CallFrame] = Counter()
    for number, node in enumerate(recording.nodes):
        if node.untouched and node.allocated:
            at_peak = node.peak if node.stamp >= recording.state.peak_stamp else node.live
            untouched[_python_frame(recording, number)] += (
                at_peak * node.untouched // node.allocated
            )
    if untouched.total() < max(_NEGLIGIBLE, recording.state.peak / 10):
        return []
    [(line, _)] = untouched.most_common(1)
    text = (
        f"{format_size(untouched.total())} of the peak was never touched, so it took no memory "
        f"and is not in RSS; most of that is from {_place(line)}"
    )
    return [Note("untouched", text)]


def _read_stacks(recording: Recording) -> tuple[Profile, dict[int, int]]:
    """Also returns each node's index in the profile."""

    @cache
    def labels_of(text: int, memory: int) -> Labels:
        words = recording.string(text).split("\0") if text else []
        values = dict(zip(words[::2], words[1::2], strict=False))
        if memory in _MEMORY_NAMES:
            values[MEMORY_KIND] = _MEMORY_NAMES[Memory(memory)]
        return make_labels(values)

    builder = ProfileBuilder(HEAP_VIEWS, counted=True, with_variances=True)
    frame_ids = [builder.frame(frame) for frame in recording.frames]
    node_frames = [frame_ids[frame] for frame in recording.node_frames]
    entries = {
        number: builder.add(
            stack_of(number, recording.parents, node_frames),
            *_numbers_of(node, recording.state.peak_stamp),
            labels=labels_of(node.labels, node.memory),
        )
        for number, node in enumerate(recording.nodes)
        if (node.allocated or node.live) and node.memory != LABEL_COUNTER
    }
    return builder.build(), entries


def _numbers_of(node: Node, peak_stamp: int) -> list[float]:
    live = node.live, node.live_count, node.live_variance
    peak = (node.peak, node.peak_count, node.peak_variance) if node.stamp >= peak_stamp else live
    return [
        *(peak[0], live[0], node.allocated),
        *(round(peak[1] / _COUNT_UNIT), round(live[1] / _COUNT_UNIT)),
        round(node.allocated_count / _COUNT_UNIT),
        # Adding and subtracting floats leaves a remainder.
        peak[2] if peak[0] and 0 < peak[2] < inf else 0.0,
        live[2] if live[0] and 0 < live[2] < inf else 0.0,
        node.allocated_variance if node.allocated and 0 < node.allocated_variance < inf else 0.0,
    ]


def _read_blocks(recording: Recording, entries: dict[int, int]) -> Blocks:
    # Each has a size, an ordinal, a node, and its weight beyond its size.
    blocks = sorted(recording.sections.entries(Kind.BLOCKS, "8xQQIf"), key=itemgetter(1))
    if not all(
        node in entries and excess >= 0 and max(size + excess, ordinal) < LARGEST
        for size, ordinal, node, excess in blocks
    ):
        raise damaged("list of blocks")
    return Blocks(
        stacks=[entries[block[2]] for block in blocks],
        sizes=[block[0] for block in blocks],
        weights=[block[0] + int(block[3]) for block in blocks],
        ordinals=[block[1] for block in blocks],
    )
