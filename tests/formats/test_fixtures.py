"""The checks that every format goes through. A new fixture needs only its manifest entry."""

import gzip
import json

import pytest
import zstandard

import devheap
from devheap.formats.loading import detect, read_profile
from devheap.formats.registry import READABLE
from devheap.formats.source import open_source
from devheap.outputs import WRITABLE
from tests.formats.expectations import (
    check_entry,
    check_in_devtools,
    entries,
    entry_id,
    read_entry,
    unpacked,
)
from tests.support.profiles import FIXTURES, named_stacks

ENTRIES = entries(FIXTURES)
FILES = list({e["file"]: e for e in ENTRIES if e.get("expect") != "refusal"}.values())
TEXT_FORMATS = ("pprof-legacy", "jemalloc", "massif", "heaptrack", "folded", "dhat", "speedscope")
RESAVED = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n\n" + data.replace(b"\n", b"\n \n"),
    "no final newline": lambda data: data.rstrip(),
    "trailing spaces": lambda data: data.replace(b"\n", b" \t\n"),
}


def each(chosen):
    return pytest.mark.parametrize("entry", chosen, ids=entry_id)


def test_every_format_and_file_has_an_entry():
    assert {entry["format"] for entry in ENTRIES} == set(READABLE)
    files = {path for name in READABLE for path in (FIXTURES / name).glob("*")}
    assert files == {entry["path"] for entry in ENTRIES}


@each(ENTRIES)
def test_numbers_match_the_tools_own(entry):
    check_entry(entry)


@each(FILES)
def test_the_content_tells_the_format_however_it_is_packed(entry, tmp_path):
    data, expected = unpacked(entry["path"]), read_entry(entry)
    half = len(data) // 2
    for packed in (
        data,
        gzip.compress(data[:half]) + gzip.compress(data[half:]),
        zstandard.compress(data),
    ):
        (path := tmp_path / "misnamed.txt").write_bytes(packed)
        with open_source(path) as source:
            assert detect(source).name == entry["format"]
    assert read_entry(entry, path) == expected


@each([entry for entry in FILES if entry["format"] in TEXT_FORMATS])
def test_text_survives_editors(entry, tmp_path):
    data, expected = unpacked(entry["path"]), read_entry(entry)
    changes = dict(RESAVED)
    if not data.startswith(b"{"):
        changes["comments"] = lambda data: b"# from run 3\n" + data.replace(b"\n", b"\n# x\n", 4)
    for name, change in changes.items():
        (path := tmp_path / "resaved").write_bytes(change(data))
        assert read_entry(entry, path) == expected, name


@each([entry for entry in FILES if unpacked(entry["path"]).startswith((b'{"', b"{\n"))])
def test_json_survives_tools_that_write_every_number_as_a_float(entry, tmp_path):
    def as_float(text):
        return float(text) if len(text) < 16 else int(text)

    document = json.loads(unpacked(entry["path"]), parse_int=as_float)
    (path := tmp_path / "floats").write_text(json.dumps(document))
    assert read_entry(entry, path) == read_entry(entry)


@each(FILES)
def test_every_writer_keeps_the_stacks(entry, tmp_path):
    profile, view = read_entry(entry), entry.get("view")
    original = named_stacks(profile, view, places=True)
    for format in WRITABLE.values():
        if format.only_unit not in (None, profile.unit) or format.name not in READABLE:
            continue
        devheap.save(profile, path := tmp_path / f"out{format.extensions[0]}", view=view)
        back = read_profile(path, view, unit=None if profile.unit == "bytes" else "1us")
        assert back.unit == profile.unit
        stacks = named_stacks(back, view, places=True)
        if entry.get("delta") and not format.keeps_negatives:
            assert sum(stacks.values()) >= sum(v for v in original.values() if v > 0) > 0
            assert min(stacks.values()) > 0
        else:
            assert without_placeholder(stacks) == without_placeholder(original), format.name


def without_placeholder(stacks):
    """Some formats need a name for every frame."""
    return sorted(
        (stack.replace("(anonymous) ", "").replace("(anonymous)", ""), value)
        for stack, value in stacks.items()
    )


@each(
    [
        entry
        for entry in FILES
        if entry["file"].endswith(("lexer.gz", "25frames.tracemalloc", "cpu.pb.gz", ".cpuprofile"))
    ]
)
def test_the_result_opens_in_devtools(entry, devtools, tmp_path):
    """One of each shape: native frames, no names, totals of time, and samples in order."""
    check_in_devtools(entry, read_entry(entry), devtools, tmp_path)
