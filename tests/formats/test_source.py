import gzip
import json
import sys

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import devheap
from devheap.formats import source
from devheap.formats.devtools import deep_json
from devheap.formats.devtools.deep_json import MAX_NESTING
from devheap.formats.loading import read_profile
from devheap.model.profile import MAX_DEPTH
from tests.support.profiles import named_stacks

STACKS = "".join(f"main;f{i} {i}\n" for i in range(30_000)).encode()
FRAME = json.dumps(
    {"functionName": "f", "scriptId": "0", "url": "", "lineNumber": -1, "columnNumber": -1}
)


def chain(depth):
    node = f'{{"callFrame":{FRAME},"selfSize":%d,"children":['
    return '{"head":' + node % 0 * depth + node % 5 + "]}" * (depth + 1) + "}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b" \r\n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a profile in a format that we read"),
        (b"Dear reader,\nthis is prose.\n", "not a profile in a format that we read"),
        (b'{"name": "package"}', "it is JSON, but not a profile"),
        (b'{"head": {"callFrame": {"functionN', "line 1, column 25: the JSON is cut off"),
        (b'{"head": {,}, "samples": []}', "line 1, column 11: damaged JSON"),
        (b'{"head": NaN}', "NaN is not a JSON number"),
        (b"[" * (MAX_NESTING * 20), "nests more than"),
        (gzip.compress(STACKS)[:-9], "gzip data is cut off"),
        (gzip.compress(STACKS)[:12], "gzip data is cut off"),
        (gzip.compress(STACKS)[:-8] + bytes(8), "gzip data is damaged"),
        (zstandard.compress(STACKS)[:-9], "zstd data is cut off"),
        (b"a;b 9223372036854775807\nc 1\n", "more than 64 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_content_is_named(read, content, message):
    with pytest.raises(devheap.InvalidProfile, match=f"input: .*{message}"):
        read(content)


def test_unreadable_paths(tmp_path):
    for path, cause in ((tmp_path, "Is a directory"), (tmp_path / "gone", "No such file")):
        with pytest.raises(devheap.Error, match=f"cannot read {path}: {cause}"):
            devheap.load(path)


def test_a_huge_plain_file_is_refused_unread(tmp_path):
    with open(path := tmp_path / "huge", "wb") as sparse:
        sparse.write(b'{"head":')
        sparse.truncate(source.MAX_SIZE + 1)
    with pytest.raises(devheap.InvalidProfile, match=r"more than 1\.0 GiB, our limit"):
        read_profile(path)


def test_unpacking_stops_at_the_limit(tmp_path):
    (path := tmp_path / "bomb").write_bytes(zstandard.compress(b"a 1\n" * 2**20) * 2000)
    with pytest.raises(devheap.InvalidProfile, match="our limit"), source.open_source(path) as bomb:
        list(bomb.chunks(limit=2**20))


def test_an_endless_line_is_refused(read):
    with pytest.raises(devheap.InvalidProfile, match="a line is longer than"):
        read(zstandard.compress(b"a 1\n" * 30 + b"x" * (source.MAX_LINE + 2**20)))


def test_line_numbers_run_on_across_chunks(read):
    with pytest.raises(devheap.InvalidProfile, match="input: line 30002: 'oops'"):
        read(STACKS.replace(b"\n", b"\r\n") + b"\r\noops\r\n")


def test_a_stack_past_the_limit_is_cut_and_keeps_its_bytes(read):
    profile = read(chain(4000))
    assert named_stacks(profile) == {";".join(["(truncated)", *["f"] * (MAX_DEPTH - 1)]): 5}
    assert "were cut" in profile.notes[0]
    assert read(chain(MAX_DEPTH)).notes == []


def test_a_wrong_forced_format_is_named(read):
    for format in ("heapprofile", "pprof", "massif", "heaptrack", "jemalloc", "tracemalloc"):
        with pytest.raises(devheap.InvalidProfile):
            read(b"main;load 12\n", format=format)


def test_a_title_above_json_is_named(tmp_path):
    (path := tmp_path / "titled").write_text('Nightly job\n{\n "head": {}}')
    with pytest.raises(devheap.InvalidProfile, match="other text comes before its JSON"):
        devheap.load(path)


def test_what_unpacks_past_the_limit_is_refused_before_any_is_parsed(read):
    """The first line is wrong, so a reader that had begun would name that."""
    lines = zstandard.compress(b"a 1\n" * 2**22) * 65
    for start in (b"a 1\noops\n", b'{"head":,'):
        with pytest.raises(devheap.InvalidProfile, match=r"more than 1\.0 GiB"):
            read(zstandard.compress(start) + lines)


def test_deep_json_leaves_the_recursion_limit_alone(read, monkeypatch):
    monkeypatch.delattr(sys, "setrecursionlimit")
    assert sum(read(chain(4000)).views[""].values) == 5


JSON = st.recursive(
    st.integers() | st.text('[]{}"\\Na', max_size=4) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('["', max_size=2), inner),
)


@given(JSON, st.integers(55, 130), st.integers(0, 400))
def test_the_deep_parser_agrees_with_json_on_values_and_on_faults(value, depth, cut):
    text = "[1," * depth + json.dumps(value) + ",2]" * depth
    assert deep_json.parse(text) == json.loads(text)
    with pytest.raises(json.JSONDecodeError) as theirs:
        json.loads(text[: cut % len(text)])
    with pytest.raises(json.JSONDecodeError) as ours:
        deep_json.parse(text[: cut % len(text)])
    assert ours.value.pos == theirs.value.pos
