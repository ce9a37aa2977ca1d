"""Ids across snapshots, allocation stacks, timelines, and what a live server needs."""

import json
import sys
from itertools import pairwise

import pytest

import devheap
from devheap.model.frames import script_id
from tests.support.snapshots import main_of, root_of, run_program

REUSE = """
import tracemalloc
class Item:
    __slots__ = [f"slot{{n}}" for n in range(30)]
makers = [lambda n: Item(), lambda n: f"{{n:200}}", lambda n: n + 0.5]
rows = [[make(n) for n in range(2000)] for make in makers]
{before}
devheap.write_heap_snapshot("a.heapsnapshot")
{between}
for make, row in zip(makers, rows):
    addresses = set(map(id, row[::2]))
    row[::2] = [None] * 1000
    # An allocator may use up a fresh page before it returns to the freed blocks.
    fresh = map(make, range(5000, 15_000))
    row[::2] = sorted(fresh, key=lambda each: id(each) not in addresses)[:1000]
    print(len(addresses & set(map(id, row))))
devheap.write_heap_snapshot("b.heapsnapshot")
"""


@pytest.mark.parametrize(
    ("before", "between"),
    [
        ("", ""),
        ("sampler = devheap.Sampler().start()", "sampler.stop()"),
        ("sampler = devheap.Sampler().start()", "dense = devheap.Sampler(1).start()"),
        ("", "tracemalloc.start()"),
        ("observer = devheap.observe(2**40, print)", "observer.close()"),
        ("sampler = devheap.Sampler().start()", "observer = devheap.observe(2**40, print)"),
    ],
)
def test_ids_last_and_a_reused_address_gets_a_new_one(tmp_path, before, between):
    done = run_program(tmp_path, REUSE.format(before=before, between=between))
    assert min(map(int, done.stdout.split())) > 50, "too few addresses were reused to tell"
    old, new = (main_of(tmp_path / f"{name}.heapsnapshot") for name in "ab")
    assert all(id % 2 for id in new.graph.ids)
    for was, now in zip((old / "rows").items(), (new / "rows").items(), strict=True):
        assert was.id == now.id
        old_ids, new_ids = ([node.id for node in row.items()] for row in (was, now))
        assert old_ids[1::2] == new_ids[1::2]
        assert set(new_ids[::2]).isdisjoint(old.graph.ids)


def test_sampled_objects_carry_the_stack_of_their_largest_block(tmp_path):
    run_program(
        tmp_path,
        """
        def größe():
            return bytes(1_000_000)
        def grow(rows):
            rows += [None] * 200_000
        early = bytes(1_000_000)
        with devheap.Sampler():
            blob, rows = größe(), []
            grow(rows)
            devheap.write_heap_snapshot("a.heapsnapshot")
        """,
    )
    main, script = main_of(tmp_path / "a.heapsnapshot"), str(tmp_path / "app.py")
    assert (main / "blob").allocated_in[:3] == ("größe", script, 3)
    assert (main / "rows").allocated_in[:3] == ("grow", script, 5)
    assert (main / "early").allocated_in is None
    document = json.loads((tmp_path / "a.heapsnapshot").read_text())
    assert script_id(script) in document["trace_function_infos"][3::6]
    devheap.validate(document)


def test_a_sampled_snapshot_reads_as_a_weighted_profile(tmp_path):
    source = """
        with devheap.Sampler(4096, seed=1):
            kept = [bytes(67) for _ in range(50_000)]
            devheap.write_heap_snapshot("a.heapsnapshot")
    """
    run_program(tmp_path, source)
    total = devheap.load(tmp_path / "a.heapsnapshot", "live").total_size
    assert total == pytest.approx(50_000 * (sys.getsizeof(bytes(67)) + 8), rel=0.12)


def test_a_timeline_has_ids_in_order_and_bars_at_their_times(tmp_path, devtools):
    run_program(
        tmp_path,
        """
        import time
        def first(size=1000):
            return [b"x" * size for _ in [None] * 3000]
        def second():
            return bytes(9_000_000)
        with devheap.Sampler(1):
            time.sleep(0.05)
            early = first()
            first()
            time.sleep(0.3)
            late = second()
            devheap.write_heap_snapshot("a.heaptimeline")
        """,
    )
    path = tmp_path / "a.heaptimeline"
    devheap.validate(path)
    main = main_of(path)
    order = [node.id for node in (*(main / "early").items(), main / "late")]
    assert all(one < other for one, other in pairwise(order))

    shown = devtools.load(path)
    tallest = max(shown["samples"], key=lambda bar: bar["size"])
    assert tallest["size"] == pytest.approx(9_000_000, rel=0.01)
    before = [bar["size"] for bar in shown["samples"] if 40 < bar["ms"] < tallest["ms"] - 140]
    assert sum(before) == pytest.approx(3000 * 1041, rel=0.02)
    [row] = [row for row in shown["allocations"] if row["name"] == "first.<locals>.<listcomp>"]
    assert row["location"].endswith("app.py:4")
    assert row["live_count"] == pytest.approx(3000, abs=3)
    assert row["count"] == pytest.approx(6000, rel=0.03)


def test_a_watched_timeline_keeps_the_ids_that_it_announced(tmp_path):
    done = run_program(
        tmp_path,
        """
        import json
        from devheap.capture.timelines import Timeline
        timeline, ticks = Timeline(), []
        first, doomed = bytes(100_000), bytes(500_000)
        ticks.append(timeline.tick())
        devheap.write_heap_snapshot("between.heapsnapshot")
        second = bytes(200_000)
        del doomed
        ticks.append(timeline.tick())
        with open("a.heaptimeline", "wb") as file:
            file.writelines(timeline.snapshot().chunks())
        timeline.stop()
        print(json.dumps(ticks))
        """,
    )
    (first_id, first), (second_id, second) = json.loads(done.stdout)
    assert (first[0], first[2]) == (0, pytest.approx(600_000, rel=0.02))
    assert second[::3] == [0, 1]
    assert second[2::3] == pytest.approx([100_000, 200_000], rel=0.1)
    main = main_of(tmp_path / "a.heaptimeline")
    assert (main / "first").id <= first_id < (main / "second").id <= second_id
    devheap.validate(tmp_path / "a.heaptimeline")


def test_an_object_is_found_by_its_id_only_while_it_lives(tmp_path):
    done = run_program(
        tmp_path,
        """
        from devheap.capture.snapshots import find_object
        class Item: ...
        kept, doomed = [str(10**30)], Item()
        devheap.write_heap_snapshot("a.heapsnapshot")
        del doomed
        successor = Item()
        from devheap.formats.object_graphs import load_object_graph
        graph = load_object_graph("a.heapsnapshot")
        def id_of(name, type):
            nodes = graph.nodes_of_type(type)
            return next(graph.ids[node] for node in nodes if graph.name_of(node) == name)
        assert find_object(id_of(kept[0], "string")) is kept[0]
        for gone in (id_of("Item", "object"), 1, 2, -1, 2**70):
            try:
                find_object(gone)
            except LookupError:
                print("gone")
        """,
    )
    assert done.stdout.split() == ["gone"] * 5


def test_a_hidden_thread_leaves_no_trace(tmp_path):
    run_program(
        tmp_path,
        """
        import threading
        from devheap.capture.snapshot_scope import hidden
        class Server:
            def serve(self):
                self.buffer, request, self.peeked = "OURS".lower(), "OUR LOCAL".lower(), theirs
                with hidden(self):
                    devheap.write_heap_snapshot("a.heapsnapshot")
        theirs, server = ["the program's"], Server()
        thread = threading.Thread(target=server.serve, name="server")
        thread.start()
        thread.join()
        """,
    )
    root = root_of(tmp_path / "a.heapsnapshot")
    assert not {"ours", "our local", "<thread server>"} & set(root.graph.strings)
    assert (root / "__main__" / "theirs" / 0).name == "the program's"
