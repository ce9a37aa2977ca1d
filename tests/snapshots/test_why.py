"""`devheap why`, and `run --snapshot` before it."""

import gzip
import json
import os
import re
from array import array
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devheap._native import core
from devheap.cli.main import main
from devheap.questions.answer import Place
from devheap.questions.why.retention import UNREACHED
from devheap.render.text.why import place
from tests.support.commands import assert_one_line, devheap, write_program
from tests.support.profiles import FIXTURES

VERSION_1 = FIXTURES / "heapsnapshot/devheap-version-1.heapsnapshot"

PROGRAM = """
import json, threading
class Table:
    def __init__(self):
        self.rows = [Row() for _ in range(20)]
class Row:
    def __init__(self):
        self.cells = bytes(100_000)
class Enclosed: ...
class Local: ...
class Parsed:
    def __init__(self):
        self.data = json.loads('"' + "x" * 500_000 + '"')
class Link:
    def __init__(self, next):
        self.next = next
class Mixed:
    def __init__(self):
        self.few = [bytes(200_000) for _ in range(5)]
        self.many = [bytes(31) for _ in range(30_000)]
def enclose(secret):
    return lambda: secret
def work(job):
    ready.set()
    threading.Event().wait()
CACHE, spare = {"a": Table()}, Row()
callback, parsed, mixed, ready = enclose(Enclosed()), Parsed(), Mixed(), threading.Event()
class Last: ...
chain = Last()
for _ in range(100_000):
    chain = Link(chain)
threading.Thread(target=work, args=[Local()], name="worker", daemon=True).start()
ready.wait()
"""


@pytest.fixture(scope="module")
def heap(tmp_path_factory):
    folder = tmp_path_factory.mktemp("why")
    write_program(folder, PROGRAM)
    done = devheap("run", "--seed", 1, "--snapshot", "a.heapsnapshot", "app.py", cwd=folder)
    assert "devheap why a.heapsnapshot" in done.stderr
    return folder / "a.heapsnapshot"


@pytest.fixture
def why(capsys):
    def run(*arguments, status=0):
        assert main(["why", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def test_rows_say_who_holds_it_and_who_allocated_it(heap, why):
    listed = json.loads(why(heap, "-n", 0, "--json").out)["rows"]
    assert [row["retained"] for row in listed] == sorted(row["retained"] for row in listed)[::-1]
    rows = {row["class"]: row for row in listed}
    assert rows["Table"] == {
        "class": "Table",
        "count": 1,
        "retained": pytest.approx(2_000_000, rel=0.01),
        "native": 0,
        "unsure": False,
        "state": "reachable",
        "closed_by": None,
        "path": ["__main__", "CACHE", "a"],
        "path_size": rows["Table"]["retained"],
        "allocated_at": {
            "function": "Row.__init__",
            "file": str(heap.parent / "app.py"),
            "line": 7,
        },
    }
    assert rows["Link"]["count"] == 100_000
    assert rows["Link"]["retained"] < 200 * 100_000, "nested members count once"
    assert rows["Mixed"]["allocated_at"]["line"] == 19, "small objects' samples weigh more"
    assert len(rows["Last"]["path"]) < 40


def test_paths_read_as_python(heap, why):
    text = why(heap, "-n", 0).out
    assert "held as __main__.CACHE['a'].rows[" in text
    assert "held as __main__.callback.<closure>.secret\n" in text
    assert "held as <thread worker>.work.<locals>.job\n" in text
    assert "held as __main__.chain.next.next" in text
    assert re.search(r"called from \S+:\d+ in Parsed.__init__", text)


def test_what_would_puzzle_is_explained(heap, why):
    text = why(heap, "-n", 0).out
    assert "(importing modules)" in place(Place("f", "<frozen importlib._bootstrap>", 1))
    assert "Rows overlap" in text
    assert "Rows overlap" not in why(heap, "--class", "Row").out


def test_one_class_with_all_that_holds_it(heap, why):
    answer = json.loads(why(heap, "--class", "Row", "--json").out)
    assert [(row["class"], row["count"]) for row in answer["rows"]] == [("Row", 21)]
    assert [(holder["path"], holder["count"]) for holder in answer["holders"]] == [
        (["__main__", "CACHE", "[*]", "rows", "[*]"], 20),
        (["__main__", "spare"], 1),
    ]


def test_an_unknown_class_gets_a_suggestion(why):
    said = why(VERSION_1, "--class", "Ordr", "--json")
    assert json.loads(said.out)["rows"] == []
    assert "did you mean Order?" in said.err


def test_the_first_version_of_our_format_still_reads(why):
    [row] = json.loads(why(VERSION_1, "--class", "Order", "--json").out)["rows"]
    assert (row["count"], row["path"][:2]) == (3, ["__main__", "ORDERS"])
    assert row["allocated_at"]["function"] == "Order.__init__"


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: json.dumps(json.loads(data), indent=2, sort_keys=True).encode(),
        gzip.compress,
    ],
)
def test_how_a_file_was_saved_makes_no_difference(tmp_path, why, change):
    (tmp_path / "saved.txt").write_bytes(change(VERSION_1.read_bytes()))
    assert why(tmp_path / "saved.txt").out == why(VERSION_1).out


def test_a_file_cut_anywhere_is_one_line(tmp_path, why):
    data = VERSION_1.read_bytes().rstrip()
    for length in [*range(0, len(data), len(data) // 60), len(data) - 1]:
        (tmp_path / "cut").write_bytes(data[:length])
        said = why(tmp_path / "cut", status=1)
        assert not said.out
        assert len(said.err.splitlines()) == 1
        assert "cut off" in said.err or "empty" in said.err, length


def test_a_profile_is_not_a_snapshot(why):
    said = why(FIXTURES / "heapprofile/cart.heapprofile", status=1)
    assert "not a heap snapshot" in said.err


@st.composite
def graphs(draw):
    count = draw(st.integers(1, 12))
    return [draw(st.lists(st.integers(0, count - 1), max_size=3)) for _ in range(count)]


def reached(edges, without=None):
    seen = [0] if without != 0 else []
    for node in seen:
        seen += {target for target in edges[node] if target not in seen and target != without}
    return set(seen)


@given(graphs())
def test_searches_agree_with_removing_each_node(edges):
    firsts = array("I", accumulate(map(len, edges), initial=0))
    targets = array("I", [target for node in edges for target in node])

    def searched(search):
        results = [array("I", [UNREACHED] * len(edges)) for _ in range(2)]
        search(firsts, targets, bytearray([1] * len(targets)), bytearray(len(edges)), *results)
        return results

    parents, arrivals = searched(core.breadth_first)
    distances = {0: 0}
    for node in (queue := [0]):
        for target in set(edges[node]) - distances.keys():
            distances[target] = distances[node] + 1
            queue.append(target)
    assert {node for node, parent in enumerate(parents) if parent != UNREACHED} == set(queue)
    for node in queue[1:]:
        assert (targets[arrivals[node]], distances[parents[node]]) == (node, distances[node] - 1)
    order, ends = searched(core.dominator_tree)
    for position, node in enumerate(order if len(reached(edges)) == len(edges) else ()):
        assert set(order[position : ends[position]]) == reached(edges) - reached(edges, node)


def test_each_dump_gets_a_snapshot_in_children_too(tmp_path, why):
    write_program(
        tmp_path,
        """
        import glob, os, signal, time
        class Parent: ...
        class Child: ...
        def dump(stem):
            os.kill(os.getpid(), signal.SIGUSR1)
            while not os.path.exists(f"{stem}.dump-1.heapprofile"):
                time.sleep(0.01)
        kept = Parent(), "a secret"
        dump("out")
        if os.fork() == 0:
            kept = Child()
            dump(f"out.{os.getpid()}")
            os._exit(0)
        child, status = os.wait()
        assert status == 0
        print(child)
        """,
    )
    options = [
        "-o",
        "out.heapprofile",
        "--signal",
        "USR1",
        "--redact",
        "--snapshot",
        "end.heaptimeline",
    ]
    child = devheap("run", *options, "app.py", cwd=tmp_path).stdout.strip()
    expected = {
        "out.dump-1.heapsnapshot": "Parent",
        f"out.{child}.dump-1.heapsnapshot": "Child",
        "end.heaptimeline": "Parent",
    }
    assert {path.name for path in tmp_path.glob("*.heap[st]*")} == set(expected)
    for name, held in expected.items():
        assert json.loads(why(tmp_path / name, "--class", held, "--json").out)["rows"]
        strings = json.loads((tmp_path / name).read_text())["strings"]
        assert "a secret" not in strings
        assert sum(text.startswith("<thread ") for text in strings) == 1
    assert json.loads((tmp_path / "end.heaptimeline").read_text())["samples"]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--snapshot", "missing/a.heapsnapshot"], 1, "cannot write"),
        (["--snapshot", "a.json"], 2, ".heapsnapshot or .heaptimeline"),
        (["--redact"], 2, "add --snapshot"),
    ],
)
def test_a_bad_snapshot_option_stops_the_run_before_it_starts(tmp_path, options, status, words):
    done = devheap("run", *options, "-c", "print('ran')", cwd=tmp_path, status=status)
    assert_one_line(done, words)
    assert not done.stdout
    assert not os.listdir(tmp_path)


def test_a_snapshot_that_fails_at_the_end_leaves_the_exit_status(tmp_path):
    (tmp_path / "gone").mkdir()
    code = "import os; os.rmdir('gone'); raise SystemExit(7)"
    done = devheap(
        "run", "-q", "--snapshot", "gone/a.heapsnapshot", "-c", code, cwd=tmp_path, status=7
    )
    assert_one_line(done, "cannot write", "a.heapsnapshot")
