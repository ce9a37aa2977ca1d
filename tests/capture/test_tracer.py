import gc
import json
import sys
import sysconfig
import threading
import time
import tracemalloc

import pytest
from pytest import approx

import devheap
from devheap.capture.tracer import Tracer
from devheap.formats.devtools.trace_writer import trace_events
from devheap.model.tracks import MOST_TRACKS
from tests.support.commands import python, write_program
from tests.support.cpu import spin

HAS_POOLS = not sysconfig.get_config_var("Py_GIL_DISABLED")


def traced(tmp_path, body, report, **options):
    """Runs `body` under a tracer in a fresh process, and gives `report` of its `trace`."""
    source = f"""
        import gc, json, devheap
        from devheap.capture.tracer import Tracer
        class Thing: pass
        def things(trace):
            return [c for each in trace.class_statistics for c in each.classes if c.name == "Thing"]
        gc.disable()
        with devheap.Sampler() as sampler, Tracer(sampler) as tracer:
            {body.strip()}
        trace = tracer.trace()
        print(json.dumps({report}))
    """
    return json.loads(python(write_program(tmp_path, source), **options).stdout)


AGES = "[counts.generations for counts in things(trace)]"


@pytest.mark.parametrize("allocator", ["", "malloc", "debug"] if HAS_POOLS else [""])
def test_the_dead_are_counted_and_survivors_age(tmp_path, allocator):
    body = """
            kept = [Thing() for _ in range(10_000)]
            for _ in range(5_000): knot = Thing(); knot.me = knot
            del knot
            for _ in range(10): gc.collect()
    """
    report = """[[[c.live_count, c.live_size, c.dead_count, c.dead_size, c.generations]
                  for c in things(trace)], trace.class_statistics[0].heap]"""
    rows, heap = traced(tmp_path, body, report, env={"PYTHONMALLOC": allocator})
    assert [(row[0], row[2]) for row in rows] == [(10_000, 5_000)] + [(10_000, 0)] * 9
    assert [row[4].index(10_000) for row in rows] == [0, 1, 2, 3, 4, 5, 6, 7, 7, 7]
    assert rows[0][1] >= 10_000 * 32 and rows[0][3] >= 5_000 * 32
    if allocator == "malloc" or not HAS_POOLS:
        assert heap is None
    else:
        allocated, objects, live, dead, free, pages = heap
        assert 0.95 * allocated < live + free <= allocated and allocated % pages == 0
        assert dead == approx(objects - live, abs=4096) and dead >= 5_000 * 32


def test_a_new_object_at_an_old_address_is_new(tmp_path):
    body = """
            batch, places = [], []
            for _ in range(3):
                batch.clear()
                batch += [Thing() for _ in range(5000)]
                places.append(set(map(id, batch)))
                gc.collect()
            assert places[1] & places[2]
    """
    assert [ages[0] for ages in traced(tmp_path, body, AGES)] == [5000] * 3


def test_a_finaliser_that_saves_its_object_leaves_it_live(tmp_path):
    body = """
            saved = []
            Thing.__del__ = lambda self: saved.append(self)
            knot = Thing(); knot.me = knot; del knot
            gc.collect()
    """
    report = "[[c.live_count, c.dead_count] for c in things(trace)]"
    assert traced(tmp_path, body, report) == [[1, 0]]


def assert_only_reported_statistics_are_missing(numbers, expected, notes):
    """A full log is thinned, and a note says by how many."""
    assert list(numbers) == [number for number in expected if number in numbers]
    missing = len(expected) - len(numbers)
    assert not missing or f"the class statistics of {missing:,} of " in " ".join(notes)


def test_statistics_keep_to_their_budget_and_ages_still_add_up(tmp_path):
    body = """
            import time
            kept = Thing(), [[] for _ in range(400_000)]
            gc.collect()
            gc.freeze()  # From here, counting costs far more than collecting.
            for _ in range(30):  # A busy machine earns more of the budget while it waits.
                for _ in range(20): gc.collect()
                if tracer.trace().totals.skipped_class_statistics: break
            time.sleep(0.5)
            gc.collect()
    """
    report = f"""[trace.notes, [each[:3] for each in trace.class_statistics], {AGES},
                  [each.was_counted for each in trace.collections]]"""
    notes, statistics, ages, counted = traced(tmp_path, body, report)
    times, numbers, costs = zip(*statistics, strict=True)
    assert sum(costs[:-1]) <= 250_000 + (times[-1] - times[0]) / 10
    expected = [number for number, was in enumerate(counted, 1) if was]
    assert_only_reported_statistics_are_missing(numbers, expected, notes)
    assert not all(counted) and counted[-1], "it skips, and resumes once it can afford to"
    assert f"skipped at {counted.count(False)} of {len(counted)} full" in " ".join(notes)
    assert [each.index(1) for each in ages] == [min(n - 1, 7) for n in numbers[: len(ages)]] != []


def test_a_flood_of_collections_is_bounded_and_counted(tmp_path):
    body = """
            gc.freeze()
            for n in range(40_000): gc.collect(2 if n % 10_000 == 0 else 0)
    """
    report = "[trace.facts, trace.notes, [each.generation for each in trace.collections]]"
    facts, notes, generations = traced(tmp_path, body, report)
    assert facts["collections"] == 40_000 == len(generations) + facts["dropped_collections"]
    assert len(generations) <= 2**15 and generations.count(2) == 4
    assert f"the {facts['dropped_collections']:,} shortest of 40,000" in " ".join(notes)


def test_class_statistics_are_thinned_when_they_fill_their_log(tmp_path):
    body = """
            kept = [type(f"Class{n}", (), {})() for n in range(4200)]
            for _ in range(11): gc.collect()
    """
    report = """[trace.notes, [each.collection for each in trace.class_statistics],
                 [c.name for c in trace.class_statistics[0].classes],
                 [n for n, each in enumerate(trace.collections, 1) if each.was_counted]]"""
    notes, numbers, names, counted = traced(tmp_path, body, report)
    assert_only_reported_statistics_are_missing(numbers, counted, notes)
    assert "are left out" in notes[-1] and numbers[0] == 1 and numbers == sorted(numbers)
    assert "(other)" in names and len(names) <= 4096


def test_the_curve_shows_a_rise_before_a_sleep_and_a_fall_without_allocation():
    with devheap.Sampler() as sampler, Tracer(sampler) as tracer:
        block = bytes(50_000_000)
        risen = time.monotonic()
        time.sleep(0.05)
        del block
        spin(0.05)
        fallen = time.monotonic()
    points = tracer.trace().heap_sizes

    def size_at(moment):
        return [size for at, size in points if at <= moment * 1e6][-1]

    assert size_at(risen) == approx(50_000_000, rel=0.02) and size_at(fallen) < 1_000_000


def test_many_threads_share_the_last_track():
    with devheap.Sampler() as sampler, Tracer(sampler) as tracer:
        for number in range(MOST_TRACKS + 20):
            thread = threading.Thread(target=spin, args=[0.001], name=f"wörker {number}")
            thread.start()
            thread.join()
    events = list(trace_events(tracer.trace()))
    devheap.validate(events)
    names = [event["args"]["name"] for event in events if event["name"] == "thread_name"]
    assert len(names) == MOST_TRACKS + 1 and names[0] == "CrRendererMain"
    assert sum(name.startswith("wörker") for name in names) >= MOST_TRACKS - 5
    assert sum(name.endswith("other threads") for name in names) == 1


def test_it_leaves_nothing_behind_and_runs_alone():
    def state():
        return gc.callbacks.copy(), dict(vars(threading.Thread)), sys.getprofile()

    before = state()
    with devheap.Sampler() as sampler, Tracer(sampler):
        with pytest.raises(devheap.Error, match="cannot start a trace"):
            Tracer(sampler)
        gc.collect()
    assert state() == before


def test_losing_its_hook_to_tracemalloc_only_resets_the_ages():
    class Lasting:
        pass

    with devheap.Sampler() as sampler, Tracer(sampler) as tracer:
        kept = Lasting()
        tracemalloc.start()
        gc.collect()
        tracemalloc.stop()
        time.sleep(0.1)
        gc.collect()
    statistics = tracer.trace().class_statistics
    found = [c for each in statistics for c in each.classes if c.name == type(kept).__name__]
    assert found and all(c.generations[0] == c.live_count == 1 for c in found)


def test_ages_outlast_an_observer_s_change_to_the_hooks(tmp_path):
    body = "kept = Thing(); gc.collect(); devheap.observe(2**30, print).close(); gc.collect()"
    assert [ages[:2] for ages in traced(tmp_path, body, AGES)] == [[1, 0], [0, 1]]
