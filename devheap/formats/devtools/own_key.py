"""A Profile to and from the `devheap` key of a `.heapprofile`. docs/file-format.md has the keys.

Writing runs inside the profiled program, so this imports nothing heavier than orjson.
"""

import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import starmap
from operator import itemgetter
from typing import Any

from devheap.formats.devtools.encoding import dumps
from devheap.model.frames import CallFrame, CodeType, Mapping
from devheap.model.history import Curve, History, RecordedSpike, RecordedSpikes
from devheap.model.notes import Note, code_of
from devheap.model.profile import Blocks, Label, Period, Profile, View
from devheap.model.run import RunInfo, RunKind
from devheap.model.variances import derive_variances

VERSION = 3

CURVE_KEYS = ("seconds", "live", "rss", "highest", "highestRss")
_SPIKE_KEYS = ("began", "top", "end", "before", "peak", "rss", "ended")

# Version 1 had no codes, so its notes are known by their first words.
_VERSION_1_CODES = {
    "unfinished": ("this is the recording of a process",),
    "folded": ("the program had more distinct stacks",),
    "lost-hooks": ("another tool took our hooks",),
    "abandoned": ("this file could not grow",),
    "no-native": ("malloc and mmap cannot be hooked",),
    "unexplained": ("RSS is", "the peak RSS is", "the peak is far above"),
    "peak-sum": ("peak is a sum of peaks",),
}


def encode(profile: Profile, shown_view: str) -> Iterator[bytes]:
    mappings = {m: None for frame in profile.frames if (m := frame.mapping)}
    mapping_numbers = {mapping: number for number, mapping in enumerate(mappings)}
    label_sets = {labels: n for n, labels in enumerate(dict.fromkeys(profile.labels or ()))}
    # Text is encoded apart from the numbers, so that one odd name does not slow them all.
    text = {
        "version": VERSION,
        "view": shown_view,
        "facts": profile.run.to_json(),
        "notes": profile.notes,
        "noteCodes": list(map(code_of, profile.notes)),
        "startNs": profile.start_ns,
        "durationNs": profile.duration_ns,
        "period": profile.period and profile.period._asdict(),
        "frames": [frame[:6] for frame in profile.frames],
        "mappings": [mapping._asdict() for mapping in mappings],
        "addresses": [
            (index, f.address, f.mapping and mapping_numbers[f.mapping], f.symbol, f.start_line)
            for index, f in enumerate(profile.frames)
            if any(f[6:])
        ],
        "labelSets": list(label_sets),
    }
    numbers: dict[str, Any] = {
        "stacks": profile.stacks,
        "labels": [label_sets[labels] for labels in profile.labels or ()] or None,
        "views": {name: _encode_view(view) for name, view in profile.views.items()},
        "history": profile.history and _encode_history(profile.history),
        "curve": profile.curve and _encode_curve(profile.curve),
        "spikes": profile.spikes and _encode_spikes(profile.spikes),
    }
    yield dumps(text)[:-1]
    for name, value in numbers.items():
        yield b',"%b":' % name.encode()
        yield dumps(value)
    yield b"}"


def _encode_view(view: View) -> dict[str, Any]:
    return {
        "values": view.values,
        "counts": view.counts,
        "variances": view.variances,
        "blocks": view.blocks and view.blocks._asdict(),
    }


def _encode_history(history: History) -> dict[str, Any]:
    zeros = [0] * len(history.seconds)
    return {
        "seconds": history.seconds,
        "activity": history.activity,
        "live": history.live,
        "rss": history.rss,
        "stacks": list(history.levels),
        "levels": list(history.levels.values()),
        "floors": [history.floors.get(stack, zeros) for stack in history.levels],
        "highest": history.highest,
        "highestRss": history.highest_rss,
        "counts": history.counts,
        "collected": sorted(history.collected),
        "lastFullCollection": history.last_full_collection,
        "threads": history.threads,
    }


def _encode_curve(curve: Curve) -> dict[str, Any]:
    return dict(zip(CURVE_KEYS, vars(curve).values(), strict=True))


def _encode_spikes(spikes: RecordedSpikes) -> dict[str, Any]:
    kept = []
    for spike in spikes.kept:
        stacks = sorted({*spike.added, *spike.beyond_live})
        columns = {
            "stacks": stacks,
            "added": [spike.added.get(stack, 0) for stack in stacks],
            "beyondLive": [spike.beyond_live.get(stack, 0) for stack in stacks],
        }
        kept.append({name: getattr(spike, name) for name in _SPIKE_KEYS} | columns)
    return {"kept": kept, "dropped": spikes.dropped, "highestDropped": spikes.highest_dropped}


def decode(key: dict[str, Any]) -> Profile:
    """`key` has been checked, and may be of any version."""
    codes = key.get("noteCodes") or map(_version_1_code, key["notes"])
    label_sets = [tuple(map(Label._make, labels)) for labels in key.get("labelSets", ())]
    period = key.get("period")
    profile = Profile(
        "bytes",
        _decode_frames(key),
        list(map(tuple, key["stacks"])),
        {name: _decode_view(view) for name, view in key["views"].items()},
        key["view"],
        RunInfo.from_json(key["facts"]),
        list(map(Note, codes, key["notes"])),
        labels=[label_sets[number] for number in key["labels"]] if key.get("labels") else None,
        history=_decode_history(key["history"]) if key.get("history") else None,
        start_ns=key.get("startNs"),
        duration_ns=key.get("durationNs"),
        period=Period(*map(period.get, Period._fields)) if period else None,
        curve=Curve(*map(key["curve"].get, CURVE_KEYS)) if key.get("curve") else None,
        spikes=_decode_spikes(key["spikes"]) if key.get("spikes") else None,
    )
    # The error of a sum or a difference cannot be derived from its sizes.
    if key["version"] == 1 and profile.run.kind is RunKind.PROCESS and profile.run.interval:
        derive_variances(profile, profile.run.interval)
    return profile


def _version_1_code(note: str) -> str:
    return next((code for code, starts in _VERSION_1_CODES.items() if note.startswith(starts)), "")


@lru_cache(maxsize=2**16)  # The workers of one service share most of their frames.
def _frame(name: str, url: str, line: int, column: int, module: str, kind: str) -> CallFrame:
    return CallFrame(name, sys.intern(url), line, column, sys.intern(module), CodeType(kind))


def _decode_frames(key: dict[str, Any]) -> list[CallFrame]:
    frames = list(starmap(_frame, key["frames"]))
    mappings = [Mapping(*map(each.get, Mapping._fields)) for each in key.get("mappings", ())]
    for index, address, mapping, symbol, start_line in key.get("addresses", ()):
        frames[index] = frames[index]._replace(
            address=address,
            mapping=None if mapping is None else mappings[mapping],
            symbol=symbol,
            start_line=start_line,
        )
    return frames


def _decode_view(view: dict[str, Any]) -> View:
    columns = view.get("blocks")
    blocks = Blocks(*(columns[field] for field in Blocks._fields)) if columns else None
    return View(view["values"], view.get("counts"), blocks, view.get("variances"))


def _decode_history(history: dict[str, Any]) -> History:
    return History(
        history["seconds"],
        history["activity"],
        history["live"],
        history["rss"],
        dict(zip(history["stacks"], history["levels"], strict=True)),
        dict(zip(history["stacks"], history["floors"], strict=True)),
        history.get("highest", []),
        history.get("highestRss", []),
        history.get("counts", {}),
        set(history.get("collected", ())),
        history.get("lastFullCollection", 0),
        history.get("threads", []),
    )


def _decode_spikes(spikes: dict[str, Any]) -> RecordedSpikes:
    def by_stack(spike: dict[str, Any], column: str) -> dict[int, int]:
        return dict(filter(itemgetter(1), zip(spike["stacks"], spike[column], strict=True)))

    kept = [
        RecordedSpike(
            **{name: each[name] for name in _SPIKE_KEYS},
            added=by_stack(each, "added"),
            beyond_live=by_stack(each, "beyondLive"),
        )
        for each in spikes["kept"]
    ]
    return RecordedSpikes(kept, spikes["dropped"], spikes["highestDropped"])
