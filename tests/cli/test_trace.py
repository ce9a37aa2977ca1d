"""`run --trace`, and the commands that read what it writes."""

import gzip
import json
import signal

import jsonschema
import pytest
from pytest import approx

import devheap as library
from devheap import models
from tests.support.commands import assert_one_line, devheap, devheap_json, write_program
from tests.support.cpu import SPIN, TICK
from tests.support.faults import assert_fault_at, damage
from tests.support.profiles import FIXTURES

OURS = FIXTURES / "chrome-trace/devheap-version-1.json.gz"
PROGRAM = f"""{SPIN}
import gc, threading
class Leaked: pass
class Settled: pass
class Churned: pass
class Knot:
    def __init__(self): self.me, self.load = self, bytes(1_000_000)
def busy(): spin(0.2)
def helping(): spin(0.1)

gc.disable()
leaked, settled = [], [Settled() for _ in range(500)]
helper = threading.Thread(target=helping, name="helper")
helper.start(); helper.join()
busy()
for _ in range(20): Knot()
for _ in range(12):
    leaked += [Leaked() for _ in range(100)]
    churned = [Churned() for _ in range(500)]
    gc.collect()
gc.collect(0)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a trace")
    options = ["-o", "a.heapprofile", "--trace", "trace.json", "--cpu", "a.cpuprofile"]
    done = devheap("run", *options, write_program(folder, PROGRAM), cwd=folder)
    assert "13, of which 12 full" in done.stderr and "devheap classes trace.json" in done.stderr
    return folder / "trace.json"


def test_devtools_shows_threads_memory_and_collections(recorded, devtools):
    shown = devtools.load(recorded)
    assert shown["tracks"] == [f"Main — {recorded.with_name('app.py').as_uri()}", "helper"]
    assert (shown["events"]["MajorGC"], shown["events"]["MinorGC"]) == (12, 1)
    assert shown["events"]["busy"] == 1 and shown["events"]["helping"] >= 1
    assert shown["counters"]["jsHeapSizeUsed"]["max"] == approx(20_000_000, rel=0.1)
    rows = {row["name"]: row for row in shown["rows"]}
    assert rows["spin"]["self_ms"] == approx(200, abs=3000 * TICK)


def test_a_collection_has_the_heap_before_and_after(recorded):
    events = json.loads(recorded.read_bytes())["traceEvents"]
    first = next(event["args"] for event in events if event["name"] == "MajorGC")
    assert first["usedHeapSizeBefore"] - first["usedHeapSizeAfter"] == approx(20e6, rel=0.02)
    assert first["classStatistics"] == "taken" and first["collected"] >= 20


def test_it_is_valid_and_agrees_with_the_cpu_profile(recorded):
    document = json.loads(recorded.read_bytes())
    jsonschema.validate(document, models.schema("trace"))
    assert models.TraceFile.model_validate(document).devheap.version == 1
    assert devheap("validate", recorded).stdout.endswith("a valid trace\n")
    for path in recorded, recorded.with_name("a.cpuprofile"):
        rows = {row["function"]: row for row in devheap_json("top", path, "-n", 0)["rows"]}
        assert rows["spin"]["self"] / 1e6 == approx(0.3, abs=5 * TICK)
    assert "/devheap/capture" not in recorded.with_name("a.heapprofile").read_text()


def test_only_the_leak_is_pointed_out(recorded):
    found = devheap_json("classes", recorded)
    assert found["growing"] == ["Leaked"] and len(found["snapshots"]) == 12
    last = {each["name"]: each for each in found["snapshots"][-1]["classes"]}
    assert last["Leaked"]["generations"] == [100] * 7 + [500]
    assert (last["Settled"]["generations"][-1], last["Churned"]["generations"][0]) == (500, 500)
    text = devheap("classes", recorded, "-n", 3).stdout
    assert text.count("Full collection") == 12
    assert text.endswith("  Leaked: from 0 at collection 6 to 500 at collection 12\n")


def test_a_terminated_program_leaves_its_trace_and_a_child_none(tmp_path):
    code = "import gc, os; gc.collect(); os.fork() or exit(); os.wait(); os.kill(os.getpid(), 15)"
    devheap("run", "--trace", "t.json.gz", "-c", code, cwd=tmp_path, status=-signal.SIGTERM)
    assert len(json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))["traceEvents"])
    assert "It takes 10 full collections" in devheap("classes", tmp_path / "t.json.gz").stdout


def test_a_program_without_a_collection_says_so(tmp_path):
    devheap("run", "--trace", "t.json", "-c", "pass", cwd=tmp_path)
    library.validate(tmp_path / "t.json")
    assert "no full collection" in devheap("classes", tmp_path / "t.json").stdout


def test_a_program_may_empty_the_callbacks_and_hide_its_threads_names(tmp_path):
    source = """
        import gc, threading
        class Nameless(threading.Thread):
            name = property(lambda self: 1 / 0)
        gc.callbacks.clear()
        Nameless(target=print, args=["ran"]).start()
    """
    done = devheap("run", "-q", "--trace", "t.json", write_program(tmp_path, source), cwd=tmp_path)
    assert done.stdout == "ran\n"
    assert_one_line(done, "emptied gc.callbacks")


def test_version_1_reads_the_same_however_it_was_saved(tmp_path):
    data, expected = gzip.decompress(OURS.read_bytes()), devheap_json("classes", OURS)
    first = {each["name"]: each for each in expected["snapshots"][0]["classes"]}
    assert (first["Thing"]["live_count"], first["Thing"]["dead_count"]) == (10_000, 5_000)
    bare = json.dumps(json.loads(data)["traceEvents"], indent=1).encode()
    for resaved in b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), bare:
        (path := tmp_path / "misnamed.txt").write_bytes(resaved)
        assert devheap_json("classes", path) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"hello", "not a trace"),
        (b'{"traceEvents": [{"ph": "X"', "cut off"),
        (b'{"traceEvents": 3}', "$.traceEvents"),
        (b'[{"ph": "X", "pid": 1, "name": "a"}, 7]', "no class statistics"),
        (b'[{"ph": "O", "pid": 1, "name": "ClassStatistics", "args": {}}]', "$[0].args.snapshot"),
    ],
)
def test_a_bad_trace_gets_one_line(tmp_path, content, words):
    (path := tmp_path / "bad.json").write_bytes(content)
    assert_one_line(devheap("classes", path, status=1), "bad.json", words)


@pytest.mark.parametrize(
    ("name", "path", "value", "schema_sees_it"),
    [
        ("TracingStartedInBrowser", "args.data.frames[0].url", "/app/main.py", True),
        ("FunctionCall", "dur", -1, True),
        ("UpdateCounters", "args.data.jsHeapSizeUsed", "many", True),
        ("MajorGC", "args.usedHeapSizeAfter", -1, True),
        ("ClassStatistics", "args.snapshot.classes[0].generations", [1], True),
        ("ClassStatistics", "args.snapshot.classes[0].generations", [10**9] * 8, False),
        ("ProfileChunk", "args.data.cpuProfile.samples[0]", 9999, False),
        ("ProfileChunk", "args.data.cpuProfile.nodes[1].parent", 9999, False),
        ("ProfileChunk", "args.data.timeDeltas", [], False),
        ("ProfileChunk", "id", "0xabcdef", False),
    ],
)
def test_a_fault_comes_with_its_path(name, path, value, schema_sees_it):
    document = json.loads(gzip.decompress(OURS.read_bytes()))
    event = next(event for event in document["traceEvents"] if event["name"] == name)
    document["traceEvents"] = [*(e for e in document["traceEvents"] if e["name"] == "Profile")][:1]
    document["traceEvents"].append(event)
    damage(event, path, value)
    assert_fault_at(f"traceEvents[1].{path}", document, "trace", schema_sees_it)


def test_nodes_own_trace_is_valid():
    assert (
        "a valid trace" in devheap("validate", OURS.with_name("cart-worker-trace.json.gz")).stdout
    )
