"""`why --line`, `why OLD NEW`, and what a row's parts speak of."""

import sys

import pytest

from devheap.formats.object_graphs import load_object_graph
from devheap.questions.why.answer import find_why
from devheap.questions.why.groups import IMPORTS
from tests.support.commands import assert_one_line, devheap, devheap_json
from tests.support.lines import standard_error
from tests.support.snapshots import asking_why, run_program

INTERVAL = 4096
PROGRAM = """
import collections, devheap, functools, json, logging
AUDIT, RECENT, BATCHES = [], collections.deque(maxlen=300), collections.deque([[]], maxlen=5)
@functools.lru_cache(maxsize=200)
def page(number):
    return b"%020000d" % number  # cached
class Pool:
    def __init__(self):
        self._maxsize, self.items = 400, {}
def handle(number):
    AUDIT.append(json.loads('{"note": "%06000d", "tags": ["%01000d"]}' % (number, number)))  # kept
    RECENT.append(b"%010000d" % number)  # recent
    BATCHES[-1].append(b"%01000d" % number)  # batched
    POOL.items[number % 400] = b"%05000d" % number  # pooled
    page(number)
class Settings:
    TABLE = [f"{number:01000}" for number in range(20_000)]
POOL, CALLBACKS = Pool(), [lambda number=number: number for number in range(30_000)]
for number in range(500):
    handle(number)
devheap.write_heap_snapshot("old.heapsnapshot")
for number in range(500, 2500):
    handle(number)
"""


def line_of(mark):
    return next(n for n, text in enumerate(PROGRAM.splitlines()) if text.endswith(f"# {mark}"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("questions")


@pytest.fixture(scope="module")
def why(folder):
    return asking_why(folder, PROGRAM, f"--interval={INTERVAL}")


def test_a_line_leads_to_its_holder_through_the_library_that_it_calls(why):
    answer = why("--line", f"app.py:{line_of('kept')}")
    assert answer["selected"] == pytest.approx(2500 * 7400, rel=0.2)
    assert answer["holders"][0]["path"] == ["__main__", "AUDIT", "[*]"]
    assert answer["holders"][0]["retained"] > 0.95 * answer["selected"]
    [strings] = (row for row in answer["rows"] if row["class"] == "str")
    # Half of them are keys, which are small and so are seldom sampled.
    key = sys.getsizeof("note")
    error = standard_error(5000 * key, key, INTERVAL) / key
    assert strings["count"] == pytest.approx(10_000, abs=4.5 * error)


@pytest.mark.parametrize(
    ("mark", "name", "bound"),
    [
        ("kept", "AUDIT", None),
        ("cached", "page", 200),
        ("recent", "RECENT", 300),
        ("pooled", "POOL", 400),
        ("batched", "BATCHES", None),
    ],
)
def test_a_holder_tells_its_bound(folder, why, mark, name, bound):
    holder = why("--line", f"app.py:{line_of(mark)}")["holders"][0]
    assert (holder["path"][:2], holder["bound"]) == (["__main__", name], bound)
    assert holder["items"] == bound, "they are all full"
    assert mark != "cached" or holder["path"][2:] == ["<cached result>"]
    assert why("--line", f"pp.py:{line_of(mark)}")["holders"] == []


def test_only_what_is_new_shows(why):
    assert why()["rows"][0]["path"][:2] == ["__main__", "Settings"]
    answer = why("old.heapsnapshot")
    assert answer["rows"][0]["path"][:2] == ["__main__", "AUDIT"]
    assert not any("Settings" in row["path"] for row in answer["rows"])
    holders = why("--class", "dict", "old.heapsnapshot")["holders"]
    assert (holders[0]["path"], holders[0]["count"]) == (
        ["__main__", "AUDIT", "[*]"],
        pytest.approx(2000, abs=80),
    )
    new = why("--line", f"app.py:{line_of('kept')}", "old.heapsnapshot")
    assert new["selected"] == pytest.approx(2000 * 7400, rel=0.2)


def test_imports_fold_but_the_program_s_closures_and_class_attributes_do_not(why):
    rows = {row["class"]: row for row in why("-n", 20)["rows"]}
    assert rows[IMPORTS]["count"] > 3000
    assert list(rows)[-1] == IMPORTS
    assert rows["function"]["count"] == pytest.approx(30_000, rel=0.02)
    assert rows["type"]["path"] == ["__main__", "Settings"]
    assert IMPORTS not in {row["class"] for row in why("-n", 0)["rows"]}
    assert why("--class", "function")["rows"][0]["count"] > 31_000


def test_a_question_that_cannot_be_answered_gets_one_line(folder, why, tmp_path):
    run_program(tmp_path, "devheap.write_heap_snapshot('other')")
    for arguments, status, words in [
        (["a.heapsnapshot", "old.heapsnapshot"], 1, "name the older one first"),
        ([tmp_path / "other", "a.heapsnapshot"], 1, "one process"),
        ([tmp_path / "other", "--line", "app.py:1"], 1, "no stacks"),
        (["a.heapsnapshot", "--line", "app.py:999"], 0, "no live memory from app.py:999"),
        (["a.heapsnapshot", "--line", "app.py"], 2, "app.py:12"),
    ]:
        assert_one_line(devheap("why", *arguments, cwd=folder, status=status), words)


def test_a_row_does_not_join_one_holder_with_another_s_line(tmp_path):
    source = """
    WARM = [f"{number:01000}" for number in range(20_000)]
    devheap.Sampler(seed=1).start()
    LATE = [f"{number:01000}" for number in range(1000)]
    devheap.write_heap_snapshot("a.heapsnapshot")
    """
    run_program(tmp_path, source)
    row = devheap_json("why", "a.heapsnapshot", "--class", "str", cwd=tmp_path)["rows"][0]
    assert (row["path"][:2], row["allocated_at"]) == (["__main__", "WARM"], None)
    assert row["path_size"] == pytest.approx(21e6, rel=0.02)


def test_objects_from_before_the_sampler_are_named_as_such(tmp_path, why):
    source = """
    old = [bytes(1000) for _ in range(30_000)]
    with devheap.Sampler(seed=1):
        new = bytes(5_000_000)
        devheap.write_heap_snapshot("a.heapsnapshot")
    """
    run_program(tmp_path, source)
    assert "older than the sampler" in devheap("why", "a.heapsnapshot", cwd=tmp_path).stdout
    assert "older than the sampler" not in why(text=True)


@pytest.mark.parametrize("pairs", [200, 3000])
def test_small_objects_between_large_ones_do_not_take_their_bytes(tmp_path, pairs):
    source = f"""
    class Kept(list): ...
    with devheap.Sampler(interval=1):
        kept = Kept()
        for _ in range({pairs}):
            kept.append(bytes(40_000))
            kept.append(bytes(400))
        devheap.write_heap_snapshot("a.heapsnapshot")
    """
    run_program(tmp_path, source)
    answer = find_why(load_object_graph(tmp_path / "a.heapsnapshot"), name="Kept")
    assert answer.rows[0].site.size == pytest.approx(pairs * 40_033, rel=0.012)
