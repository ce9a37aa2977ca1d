"""CPU profiles, traces, speedscope, DHAT and snapshots, beyond what the fixtures show."""

import gzip
import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import devheap
from devheap import models
from devheap.formats import heapprofile
from devheap.formats.devtools.encoding import loads_leniently
from devheap.formats.support import v8_tree
from devheap.model.cpu_profile import CpuProfile
from devheap.model.frames import CallFrame
from devheap.model.run import RunInfo
from tests.support.profiles import FIXTURES, make_profile, named_stacks


def node(number, name, **keys):
    frame = {"functionName": name, "scriptId": "0", "url": "", "lineNumber": -1, "columnNumber": -1}
    return {"id": number, "callFrame": frame, **keys}


def cpu_profile(**changes):
    nodes = [node(1, "(root)", children=[5, 3]), node(5, "a"), node(3, "b")]
    times = {"startTime": 100, "endTime": 140, "timeDeltas": [10, 20, -5]}
    return {"nodes": nodes, "samples": [5, 5, 3], **times, **changes}


def test_samples_are_sorted_and_last_until_the_next(read):
    devheap.validate(cpu_profile())
    assert named_stacks(read(cpu_profile())) == {"a": 15 + 10, "b": 5}
    assert named_stacks(read(cpu_profile(endTime=9999))) == {"a": 15 + 10, "b": 5}


def test_hit_counts_stand_in_for_samples(read, tmp_path):
    nodes = [node(1, "(root)", children=[2, 3]), node(2, "a", hitCount=3), node(3, "b", hitCount=1)]
    profile = read({"nodes": nodes, "startTime": 100, "endTime": 140})
    assert named_stacks(profile) == {"a": 30, "b": 10}
    devheap.save(profile, out := tmp_path / "out.cpuprofile")
    assert named_stacks(read(out.read_bytes())) == {"a": 30, "b": 10}


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"samples": [5, 9, 3]}, "$.samples[1]: no node has id 9"),
        ({"timeDeltas": [1]}, "$.timeDeltas: it has 1 items for 3 samples"),
        ({"nodes": [node(5, "a", children=[8])]}, "$.nodes[0].children: no node has id 8"),
        ({"nodes": [node(5, "a"), node(5, "b")]}, "$.nodes[1].id: another node has id 5"),
        ({"nodes": [node(5, "a", children=[3]), node(3, "b", children=[5])]}, "form a cycle"),
        ({"nodes": [node(5, "a", children=[3]), node(3, "b", children=[3])]}, "two parents"),
    ],
)
def test_a_broken_tree_is_refused_by_reading_and_by_validate(read, changes, fault):
    for action in (read, devheap.validate):
        with pytest.raises(devheap.InvalidProfile) as caught:
            action(cpu_profile(**changes))
        assert fault in str(caught.value)


def test_the_schema_takes_nodes_files_and_refuses_what_devtools_does():
    validator = jsonschema.Draft202012Validator(models.schema("cpuprofile"))
    validator.validate(json.loads((FIXTURES / "cpuprofile/cart.cpuprofile").read_text()))
    devheap.validate(FIXTURES / "cpuprofile/cart.cpuprofile")
    assert not validator.is_valid(cpu_profile(startTime=0))


def test_a_recorded_cpu_profile_comes_back_whole(tmp_path):
    profile = CpuProfile(start_time=50, end_time=50, run=RunInfo(pid=7))
    main, hot = CallFrame("main", "app.py", 1), CallFrame("hot", "app.py", 5)
    for stack in ([main], [main, hot], [main, hot], [main]):
        profile.add_sample(profile.node_for(stack), 1000)
    profile.nodes[2].position_ticks[6] = 2
    profile.nodes[2].deopt_reason = "wrong type"
    devheap.save(profile, out := tmp_path / "out.cpuprofile")
    jsonschema.validate(json.loads(out.read_text()), models.schema("cpuprofile"))

    back = devheap.load(out)
    assert (back.samples, back.durations()) == ([1, 2, 2, 1], [1000] * 4)
    assert (back.start_time, back.total_time, back.facts) == (50, 4000, {"pid": 7})
    hot_node = back.nodes[2]
    assert (hot_node.call_frame[:3], hot_node.hit_count) == (hot[:3], 2)
    assert (hot_node.position_ticks, hot_node.deopt_reason) == ({6: 2}, "wrong type")


def test_devtools_gives_each_total_its_own_length(tmp_path, devtools):
    profile = make_profile({"main;quick": 1000, "main;slow": 900_000}, unit="microseconds")
    devheap.save(profile, out := tmp_path / "out.cpuprofile")
    rows = {row["name"]: row["self_ms"] for row in devtools.load(out)["rows"]}
    assert rows == pytest.approx({"slow": 900, "quick": 1}, abs=0.01)


def test_threads_of_a_trace_are_added_up(read):
    def chunk(pid, name):
        nodes = [node(1, "(root)"), {"id": 2, "parent": 1, "callFrame": {"functionName": name}}]
        data = {"cpuProfile": {"nodes": nodes, "samples": [2, 2]}, "timeDeltas": [0, pid]}
        return {"name": "ProfileChunk", "ph": "P", "pid": pid, "id": "0x1", "args": {"data": data}}

    profile = read([chunk(10, "a"), chunk(20, "b")])
    assert named_stacks(profile) == {"a": 20, "b": 40}
    assert "2 threads" in profile.notes[0]
    with pytest.raises(devheap.InvalidProfile, match="no CPU samples"):
        read({"traceEvents": []})


def speedscope(unit, events):
    listed = [
        {"type": kind, "frame": int(i), "at": float(at)} for kind, i, at in map(str.split, events)
    ]
    profile = {"type": "evented", "unit": unit, "events": listed}
    return {"shared": {"frames": [{"name": "a"}, {"name": "b"}]}, "profiles": [profile]}


def test_evented_speedscope(read):
    events = ["O 0 0", "O 1 1", "C 1 3.5", "C 0 4", "O 1 9", "C 1 10"]
    profile = read(speedscope("milliseconds", events))
    assert named_stacks(profile) == {"a": 1500, "a;b": 2500, "b": 1000}
    assert profile.cpu_profile.durations() == [1000, 2500, 500, 1000]
    assert "--unit" in read(speedscope("none", events)).notes[0]
    for broken, message in [
        (events[:2], "never closed"),
        (["O 0 0", "C 1 1"], "not the innermost"),
        (["O 2 0", "C 2 1"], "names a frame"),
    ]:
        with pytest.raises(devheap.InvalidProfile, match=rf"\$.profiles\[0\]: .*{message}"):
            read(speedscope("seconds", broken))


def test_rusts_dhat_without_lifetimes(read):
    table = ["[root]", "0x1: <dhat::Alloc as GlobalAlloc>::alloc (lib.rs:1:9)", "0x2: f (a.rs:3:5)"]
    point = {"tb": 2**33, "tbk": 1, "fs": [1, 2]}
    document = {"dhatFileVersion": 2, "mode": "rust-heap", "bklt": False, "ftbl": table}
    assert named_stacks(read({**document, "pps": [point]}), places=True) == {"f a.rs 3": 2**33}
    with pytest.raises(devheap.Error, match="no peak view; it has allocated"):
        read({**document, "pps": [point]}, view="peak")
    with pytest.raises(devheap.InvalidProfile, match=r"\$.pps\[0\]: it names a frame"):
        read({**document, "pps": [{**point, "fs": [-1]}]})


def test_snapshots_need_stacks(read):
    path = FIXTURES / "heapsnapshot/cart-stacks-only.heaptimeline.gz"
    document = json.loads(gzip.decompress(path.read_bytes()))
    assert any(
        s.endswith("addItems /srv/app/catalog/cart.js 4")
        for s in named_stacks(read(document), places=True)
    )
    with pytest.raises(devheap.InvalidProfile, match="no allocation stacks; record with"):
        read({**document, "trace_tree": []})
    with pytest.raises(devheap.InvalidProfile, match="is not in `trace_tree`"):
        read({**document, "trace_tree": [*document["trace_tree"][:4], []]})


def test_a_heap_profile_is_read_wherever_it_has_one_meaning(read):
    frame = {"functionName": None, "scriptId": 7, "url": "a.js", "lineNumber": 4.0}
    leaves = [
        {"callFrame": frame, "selfSize": 8.0},
        {"callFrame": {}, "selfSize": 1, "children": None},
    ]
    document = {"head": {"children": [{"callFrame": {"functionName": "f"}, "children": leaves}]}}
    assert named_stacks(read(document), places=True) == {"f;a.js 5": 8, "f;": 1}
    with pytest.raises(devheap.InvalidProfile):
        devheap.validate(document)
    leaves[1]["selfSize"] = "1"
    with pytest.raises(devheap.InvalidProfile, match=r"children\[0\].children\[1\]: its selfSize"):
        read(document)


def test_two_profilers_of_one_thread_count_once(read):
    def profile(number, start, name, **data):
        nodes = [node(1, "(root)"), {"id": 2, "parent": 1, "callFrame": {"functionName": name}}]
        chunk = {"cpuProfile": {"nodes": nodes, "samples": [2, 2]}, "timeDeltas": [0, 50]}
        common = {"ph": "P", "pid": 1, "id": number, "ts": start}
        return [
            {**common, "name": "Profile", "tid": 1, "args": {"data": data}},
            {**common, "name": "ProfileChunk", "tid": 1 + number, "args": {"data": chunk}},
        ]

    first = profile(1, 100, "a")
    assert named_stacks(read(first + profile(2, 110, "b"))) == {"a": 100}
    assert named_stacks(read(first + profile(2, 110, "b", source="Internal"))) == {"b": 100}
    assert named_stacks(read(first + profile(2, 900, "b"))) == {"a": 100, "b": 100}


@given(st.randoms(use_true_random=True), st.sampled_from([None, 1]), st.booleans())
def test_reading_a_tree_in_pieces_agrees_with_parsing_it(random, indent, is_damaged):
    def node(depth):
        frame = {"functionName": random.choice(['a"}]', "b\\", "é"]), "lineNumber": depth}
        children = [node(depth + 1) for _ in range(random.randrange(5 - depth))]
        return {"callFrame": frame, "selfSize": random.randrange(3), "id": 1, "children": children}

    data = json.dumps({"head": node(0), "samples": []}, indent=indent).encode()
    if is_damaged:
        at = random.randrange(len(data))
        data = (
            data[:at] + random.choice([b"", b",", b"]}", b"]"]) + data[at + random.randrange(3) :]
        )
    pieces = [data[:20], *(data[at : at + 7] for at in range(20, len(data), 7))]
    if profile := v8_tree.read_tree(iter(pieces)):
        assert profile == heapprofile._from_tree(loads_leniently(data)["head"])
    assert profile or is_damaged
