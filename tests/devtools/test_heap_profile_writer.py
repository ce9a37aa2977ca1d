import json
from array import array

import pytest

import devheap
from devheap.formats.devtools.heap_profile_writer import MAX_SHOWN_FRAMES
from devheap.model.frames import CallFrame
from devheap.model.profile import MAX_DEPTH, Blocks
from devheap.model.run import RunInfo
from tests.support.commands import python
from tests.support.profiles import make_profile, named_stacks

VIEWS = ("peak", "live", "allocated")
ODD_NAMES = ['say "hi"', "two\nlines", "🐍", "caf\udce9", "half\ud800", "<b>[red]\x1b[0m"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.heapprofile"


def nodes_of(path):
    pending = [json.loads(path.read_bytes())["head"]]
    while pending:
        yield (node := pending.pop())
        pending += node["children"]


def test_every_view_block_and_fact_comes_back(out):
    profile = make_profile({"a x.py 1;b x.py 2": (5, 0, 2**40), "a x.py 1": (7, 7, 7)}, VIEWS)
    profile.views["peak"].blocks = Blocks(array("q", [1, 0]), [7, 1], [7, 5], range(2))
    profile.run = RunInfo(pid=4, command=["app.py"])
    profile.default_view = "peak"
    devheap.save(profile, out)
    devheap.validate(out)

    loaded = devheap.load(out).profile
    profile.views["peak"].blocks = Blocks([1, 0], [7, 1], [7, 5], [0, 1])
    assert loaded == profile
    assert json.loads(out.read_bytes())["samples"] == [
        {"size": 7, "nodeId": 2, "ordinal": 0},
        {"size": 5, "nodeId": 3, "ordinal": 1},
    ]


def test_the_saved_view_is_the_files_default(out):
    devheap.save(devheap.SamplingInfo(make_profile({"a": (3, 2, 9)}, VIEWS), "live"), out)
    assert devheap.load(out).total_size == 2
    assert devheap.load(out, "allocated").total_size == 9


def test_devtools_shows_odd_names_big_sizes_and_the_deepest_stack(out, devtools):
    stacks = {(CallFrame(name, f"/{name}.py", 3),): 10 + i for i, name in enumerate(ODD_NAMES)}
    stacks[(*["down /app.py 5"] * (MAX_DEPTH - 1), "leaf /app.py 9")] = 2**33 + 1
    profile = make_profile(stacks)
    profile.run = RunInfo(command=ODD_NAMES)
    devheap.save(profile, out)
    devheap.validate(out)
    assert devheap.load(out).total_size == sum(stacks.values())

    shown = devtools.load(out)
    assert shown["total_size"] == sum(stacks.values())
    assert shown["rows"][0]["location"] == "/app.py:9"
    assert "(truncated)" in [row["name"] for row in shown["rows"]]
    assert max(map(len, devheap.load(out).profile.stacks)) == MAX_DEPTH
    assert [row["name"] for row in shown["rows"][1:7]] == [
        ODD_NAMES[5],
        "half\\ud800",
        "caf\\xe9",
        *ODD_NAMES[2::-1],
    ]


def test_the_lightest_frames_fold_in_head_only(out):
    stacks = {f"main;f{i}": i for i in range(1, 6001)} | {"tiny;f6000": 1}
    (note,) = devheap.save(make_profile(stacks), out)
    assert "--keep-all" in note
    devheap.validate(out)
    names = {node["callFrame"]["functionName"] for node in nodes_of(out)} - {"(root)"}
    assert len(names) == MAX_SHOWN_FRAMES
    assert {"(other)", "main", "f6000"} <= names and "f1" not in names
    assert sum(node["selfSize"] for node in nodes_of(out)) == sum(stacks.values())
    assert named_stacks(devheap.load(out).profile) == stacks

    assert devheap.save(make_profile(stacks), out, keep_all=True) == []
    assert len(list(nodes_of(out))) == 6004


def test_saving_imports_nothing_heavy(out):
    program = f"""
import sys, devheap
from devheap.model.builder import ProfileBuilder
from devheap.questions.top import heaviest_rows
devheap.save(ProfileBuilder().build(), {str(out)!r})
print([name for name in ("pydantic", "rich", "google", "zstandard") if name in sys.modules])
"""
    assert python("-c", program).stdout == "[]\n"
    devheap.validate(out)
