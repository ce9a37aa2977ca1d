"""Checks a file against numbers from the tool that wrote it. fixtures/README.md has the keys."""

import gzip
import json
from collections import Counter

import pytest
import zstandard

import devheap
from devheap.formats.loading import read_profile
from devheap.questions.top import heaviest_rows


def entries(folder):
    listed = json.loads((folder / "manifest.json").read_text())
    return [{**entry, "path": folder / entry["file"]} for entry in listed]


def entry_id(entry):
    return f"{entry['file']}-{entry.get('view') or entry['expect']}"


def unpacked(path):
    data = path.read_bytes()
    if path.suffix == ".zst":
        return zstandard.ZstdDecompressor().decompressobj().decompress(data)
    return gzip.decompress(data) if path.suffix == ".gz" else data


def read_entry(entry, path=None):
    if entry["format"] == "memray":
        pytest.importorskip("memray")
    is_folded_time = entry["format"] == "folded" and entry.get("expect") == "cpu"
    unit = "10ms" if is_folded_time else None
    return read_profile(path or entry["path"], entry.get("view"), unit=unit)


def check_entry(entry):
    """Returns the profile, or None for a file that has to be refused."""
    if entry.get("expect") == "refusal":
        with pytest.raises(devheap.InvalidProfile, match=r"allocation|no heap profile"):
            read_entry(entry)
        return None
    profile, view = read_entry(entry), entry.get("view")
    is_time = entry.get("expect") == "cpu"
    assert profile.unit == ("microseconds" if is_time else "bytes")
    suffix, scale = ("ms", 1000) if is_time else ("bytes", 1)

    def expected(number):
        return pytest.approx(number * scale, rel=entry["tolerance"], abs=0)

    values = profile.views[profile.choose_view(view)].values
    assert sum(values) == expected(entry[f"total_{suffix}"])
    by_name, by_line = Counter(), Counter()
    for row in heaviest_rows(profile, view):
        by_name[row.function] += row.self
        by_line[(row.file or "").rpartition("/")[2], row.line] += row.self
    for top in entry.get("top", ()):
        assert by_name[top["function"]] == expected(top[f"self_{suffix}"]), top
    for top in entry.get("top_lines", ()):
        assert by_line[top["file"], top["line"]] == expected(top["self_bytes"]), top
    return profile


def check_in_devtools(entry, profile, devtools, folder):
    """DevTools shows the total, and the heaviest function, that we do."""
    view = entry.get("view")
    out = folder / ("out.heapprofile" if profile.unit == "bytes" else "out.cpuprofile")
    devheap.save(profile, out, view=view)
    devheap.validate(out)
    shown = devtools.load(out)
    values = profile.views[profile.choose_view(view)].values
    if profile.unit == "bytes":
        assert shown["total_size"] == sum(value for value in values if value > 0)
    key, scale, error = ("self_size", 1, 0) if profile.unit == "bytes" else ("self_ms", 1000, 0.02)
    for top in entry.get("top", ())[:1] if not entry.get("delta") else ():
        ours = sum(
            row.self for row in heaviest_rows(profile, view) if row.function == top["function"]
        )
        theirs = sum(row[key] for row in shown["rows"] if row["name"] == top["function"])
        assert theirs * scale == pytest.approx(ours, rel=error)
