"""Our snapshots in the real DevTools, and `why` against the sizes that it shows."""

import shutil
from collections import Counter

import pytest

from devheap.questions.why.class_names import PYTHON_NAMES
from tests.support.commands import devheap_json
from tests.support.snapshots import node_js, run_program

PROGRAM = """
import threading, weakref
class Session:
    def __init__(self, shared):
        self.buffer, self.shared = bytes(10_000), shared
class Job:
    def __init__(self):
        self.buffer = bytes(500_000)
def work(job, ready):
    ready.set()
    threading.Event().wait()
shared, ready = bytes(3_000_000), threading.Event()
SESSIONS = {f"user-{n}": Session(shared) for n in range(100)}
watched = weakref.WeakSet(SESSIONS.values())
threading.Thread(target=work, args=(Job(), ready), daemon=True).start()
ready.wait()
devheap.write_heap_snapshot("before.heapsnapshot")
for n in range(30):
    del SESSIONS[f"user-{n}"]
for n in range(100, 150):
    SESSIONS[f"user-{n}"] = Session(shared)
devheap.write_heap_snapshot("after.heapsnapshot")
"""
SCRIPT = """
class Session { constructor(n) { this.rows = new Array(500).fill(n); this.meta = {n, at: [n]}; } }
globalThis.sessions = new Map(Array.from({length: 200}, (_, n) => [n, new Session(n)]));
globalThis.notes = new WeakMap([...sessions.values()].map(each => [each, {text: [1, 2, 3]}]));
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    run_program(folder, PROGRAM)
    return folder


def assert_why_agrees(path, shown, names):
    ours = devheap_json("why", path, "-n", 0)["rows"]
    theirs = Counter(
        (names.get(row["name"], row["name"]), row["count"], row["retained_size"])
        for row in shown["rows"]
        if names.get(row["name"]) != "module"
    )
    assert len(ours) > 40
    assert Counter((row["class"], row["count"], row["retained"]) for row in ours) == theirs


def test_summary_containment_retainers_and_comparison(folder, devtools):
    with devtools.opened(folder / "before.heapsnapshot") as (tab, shown):
        rows = {row["name"]: row for row in shown["rows"]}
        assert (rows["Session"]["count"], rows["Session"]["distance"]) == (100, "3")
        assert 100 * 10_000 < rows["Session"]["retained_size"] < 100 * 10_500
        assert 500_000 < rows["Job"]["retained_size"] < 501_000
        assert_why_agrees(folder / "before.heapsnapshot", shown, PYTHON_NAMES)

        held = tab.evaluate("harness.retainersOfFirst('Session')")
        assert held[0][0].startswith("user-")
        assert [held[0][1], *held[1]] == ["dict", "SESSIONS", "<module __main__>"]
        assert {"<module __main__>", "<thread MainThread>"} <= set(tab.evaluate("harness.roots()"))

        devtools.add(tab, folder / "after.heapsnapshot")
        assert tab.evaluate("harness.comparison()")["Session"] == {"added": 50, "removed": 30}


def test_why_agrees_on_a_snapshot_from_node(tmp_path, devtools):
    if not shutil.which("node"):
        pytest.skip("needs Node")
    node_js(tmp_path, SCRIPT + "require('v8').writeHeapSnapshot('node.heapsnapshot')")
    path = tmp_path / "node.heapsnapshot"
    assert_why_agrees(path, devtools.load(path), {})
    [row] = devheap_json("why", path, "--class", "Session")["rows"][:1]
    assert row["count"] == 200
    assert "sessions" in row["path"]


def test_why_agrees_on_a_snapshot_from_chromium(tmp_path, browser, devtools):
    with browser.tab() as tab:
        tab.evaluate(SCRIPT + "globalThis.detached = document.createElement('div'); 0")
        tab.call("HeapProfiler.takeHeapSnapshot")
        text = "".join(event["params"].get("chunk", "") for event in tab.events)
    path = tmp_path / "chromium.heapsnapshot"
    path.write_text(text)
    assert_why_agrees(path, devtools.load(path), {})
