"""What a client gets through the protocol."""

import json
import shutil
import subprocess

import pytest

import devheap
from devheap.model.frames import script_id
from tests.support.lines import MIB, size_at, standard_error
from tests.support.live import client_of, ids_named
from tests.support.profiles import ROOT


def test_sampling_leaves_the_run_s_own_profile_alone(start, run):
    interval = 1024
    # Start-up allocates about a MiB, by version. A run that has no client says how much.
    unvisited = start("--inspect=0", f"--interval={interval}")
    assert unvisited.finish() == ""
    start_up = devheap.load(run.output, "allocated").total_size

    program = start("--inspect=0", f"--interval={interval}")
    program.process.stdout.readline()
    program.do("kept.append(allocate(16 << 20))")
    with client_of(program.url) as client:
        client.call("Debugger.enable")
        client.call("HeapProfiler.startSampling", samplingInterval=64)
        program.do("kept.append(allocate(8 << 20))")
        client.snapshot()
        usage = client.call("Runtime.getHeapUsage")
        profile = client.call("HeapProfiler.stopSampling")["profile"]
    assert 24 * MIB < usage["usedSize"] < 25 * MIB < usage["totalSize"]
    devheap.validate(profile)
    (live := run.folder / "live.heapprofile").write_text(json.dumps(profile))
    assert program.finish() == ""
    # Compiling the two statements takes about 60 KiB each.
    slack = MIB // 4 + 4 * standard_error(2 * start_up, 1, interval)
    for file, megabytes, besides in [(live, 8, 0), (run.output, 24, start_up)]:
        info = devheap.load(file, "allocated")
        assert size_at(info, "allocated") // MIB == megabytes
        assert info.total_size == pytest.approx(megabytes * MIB + besides, abs=slack)
        assert not [f for f in info.profile.frames if "websockets" in f.url or "devheap/" in f.url]


def test_a_snapshot_and_a_cpu_profile_show_nothing_of_the_server(program):
    with client_of(program.url) as client:
        client.call("Profiler.start")
        snapshot = client.snapshot()
        program.do("while time.thread_time() < 1.2: sum(range(1000))")
        cpu = client.call("Profiler.stop")["profile"]
    devheap.validate(snapshot)
    devheap.validate(cpu)
    assert [name for name in snapshot["strings"] if name.startswith("<thread")] == [
        "<thread MainThread>"
    ]
    for name in ("ServerProtocol", "Connection", "<module pydantic>", "<module websockets>"):
        assert ids_named(snapshot, name) == []
    files = {node["callFrame"]["url"].rpartition("/")[2] for node in cpu["nodes"]}
    assert files <= {"", "app.py", "<string>", "<frozen codecs>"}
    assert "app.py" in files
    assert program.do("print(threading.enumerate() == [threading.main_thread()], end='')") == "True"


def test_a_library_that_the_program_also_imports_shows(program):
    program.do("from pydantic import BaseModel")
    with client_of(program.url) as client:
        assert ids_named(client.snapshot(), "<module pydantic>")


def test_the_timeline_s_ids_match_its_snapshot(program):
    program.do("class Late: pass")
    with client_of(program.url) as client:
        client.call("HeapProfiler.startTrackingHeapObjects", trackAllocations=True)
        while not client.told("HeapProfiler.lastSeenObjectId"):
            client.call("Runtime.getIsolateId")
        before = client.told("HeapProfiler.lastSeenObjectId")[-1]["lastSeenObjectId"]
        program.do("kept += [Late() for _ in range(100)]")
        snapshot = client.snapshot("HeapProfiler.stopTrackingHeapObjects")
        last = client.told("HeapProfiler.lastSeenObjectId")[-1]["lastSeenObjectId"]
    ids = ids_named(snapshot, "Late")
    assert len(ids) == 100
    assert before < min(ids) and max(ids) <= last
    assert snapshot["trace_tree"]


HOSTILE = """
class Meta(type):
    def __getattribute__(cls, name): os._exit(3)
    def __eq__(cls, other): os._exit(3)
    __hash__ = type.__hash__
class Hostile(list, metaclass=Meta):
    __repr__ = __len__ = __iter__ = __getattribute__ = __bool__ = lambda *_: os._exit(3)
    __class__ = __dict__ = property(lambda _: os._exit(3))
hostile = Hostile([None, True, 2.5, "é\\udcff", 10**5000, b"x" * 99, {(1, "a"): 0}, *range(200)])
"""


def test_a_preview_runs_none_of_the_program_s_code(program):
    program.do(f"exec({HOSTILE!r})")
    with client_of(program.url) as client:
        [id] = ids_named(client.snapshot(), "Hostile")
        shown = client.call("HeapProfiler.getObjectByHeapObjectId", objectId=str(id))["result"]
        fields = client.call("Runtime.getProperties", objectId=shown["objectId"])["result"]
        inner = client.call("Runtime.getProperties", objectId=fields[6]["value"]["objectId"])
        client.call("Runtime.releaseObjectGroup", objectGroup="")
        assert "released" in client.ask("Runtime.getProperties", **shown)["error"]["message"]
    texts = [field["value"].get("description", field["value"].get("value")) for field in fields]
    assert texts[:3] == ["None", "True", "2.5"]
    assert texts[3].startswith("é")
    assert texts[4:7] == ["int", f"bytes(99) b'{'x' * 40}'…", "dict(1)"]
    assert (fields[-1]["name"], texts[-1]) == ("…", "107 more")
    assert inner["result"][0]["name"] == "[(1, 'a')]"
    program.finish()


def test_redact_withholds_strings_and_previews(start):
    program = start("--inspect=0", "--redact")
    program.process.stdout.readline()
    program.do("secret = 'hunter' + str(2)")
    with client_of(program.url) as client:
        assert "hunter2" not in client.snapshot()["strings"]
        answer = client.ask("HeapProfiler.getObjectByHeapObjectId", objectId="5")
    assert "--redact" in answer["error"]["message"]


def test_only_loaded_scripts_are_served_and_each_enable_announces_them(program, run):
    (run.folder / "late.py").write_bytes(b"# coding: latin-1\nname = '\xe9'\n")
    (run.folder / "unused.py").write_text("")
    program.do("import late")
    with client_of(program.url) as client:
        for _ in range(2):
            client.events.clear()
            client.call("Debugger.enable")
            ids = {each["url"]: each["scriptId"] for each in client.told("Debugger.scriptParsed")}
            source = client.call(
                "Debugger.getScriptSource", scriptId=ids[f"file://{run.folder}/late.py"]
            )
            assert source["scriptSource"].endswith("name = 'é'\n")
            client.call("Debugger.disable")
        unused = script_id(str(run.folder / "unused.py"))
        for id in (str(unused), str(run.folder / "unused.py")):
            assert "error" in client.ask("Debugger.getScriptSource", scriptId=id)


def test_nothing_is_evaluated_and_the_console_says_so(program):
    with client_of(program.url) as client:
        client.ask("Runtime.evaluate", expression="1", throwOnSideEffect=True)
        answer = client.ask("Runtime.evaluate", expression="os._exit(3)")
        [shown] = client.told("Runtime.consoleAPICalled")
    assert "does not evaluate" in answer["error"]["message"] == shown["args"][0]["value"]
    program.finish()


def test_the_broom_collects(program):
    program.do(
        "gc.disable(); import weakref; a = type('A', (), {})(); a.me = a; w = weakref.ref(a)"
    )
    assert program.do("del a; print(w() is None, end='')") == "False"
    with client_of(program.url) as client:
        client.call("HeapProfiler.collectGarbage")
    assert program.do("print(w() is None, end='')") == "True"


@pytest.mark.one_python
def test_chrome_remote_interface(program):
    folder = ROOT / "tests/inspector/client"
    if not (shutil.which("node") and (folder / "node_modules").exists()):
        pytest.skip("needs Node, and `npm ci` in tests/inspector/client")
    program.do("def work(): [(allocate(99_999), time.sleep(0.01)) for _ in range(6000)]")
    program.do("threading.Thread(target=work, daemon=True).start()")
    port = program.url.split(":")[2].partition("/")[0]
    done = subprocess.run(["node", folder / "record.js", port], capture_output=True, timeout=120)
    recorded = json.loads(done.stdout or done.stderr)
    for document in recorded:
        devheap.validate(document)
    assert '"functionName": "allocate"' in json.dumps(recorded[0])
