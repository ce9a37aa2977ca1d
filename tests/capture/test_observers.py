import itertools
import operator
import sys
import threading

import pytest

import devheap
from tests.support.lines import MIB, assert_estimates, size_at

LENGTH = 1024 - sys.getsizeof(b"")


def allocate(total):
    """`total` bytes in blocks of 1 KiB, and nothing else."""
    for _ in itertools.repeat(None, total // 1024):
        b"x" * LENGTH  # blocks


def passed(events):
    return sum(event.bytes_allocated for event in events)


def test_events_add_up_to_what_was_allocated():
    events = []
    with devheap.observe(MIB, events.append):
        allocate(256 * MIB)
    assert passed(events) == pytest.approx(256 * MIB, rel=0.01)
    assert len(events) in (255, 256)
    assert all(MIB <= event.bytes_allocated < MIB + event.size for event in events)


def test_an_event_names_the_block_that_crossed():
    events = []
    with devheap.observe("1 MiB", events.append):
        block = b"x" * (LENGTH + 4 * MIB)
    assert [(event.address, event.size) for event in events] == [(id(block), 4 * MIB + 1024)]


def test_a_function_gives_each_next_step():
    events = []
    steps = (MIB << power for power in itertools.count())
    with devheap.observe(steps.__next__, events.append):
        allocate(32 * MIB)
    assert [round(event.bytes_allocated / MIB) for event in events] == [1, 2, 4, 8, 16]


def test_observers_and_a_sampler_share_the_countdown_without_bias():
    often, seldom = [], []
    with (
        devheap.Sampler(seed=1) as sampler,
        devheap.observe(10_000, often.append),
        devheap.observe(3 * MIB, seldom.append),
    ):
        allocate(64 * MIB)
    assert passed(often) == pytest.approx(64 * MIB, rel=0.01)
    assert len(seldom) == 21
    assert_estimates(size_at(sampler.profile("allocated"), "blocks"), 64 * MIB, 1024)


def test_what_a_callback_allocates_is_not_observed():
    events = []
    with devheap.observe(MIB, lambda event: (allocate(4 * MIB), events.append(event))):
        allocate(8 * MIB + MIB // 2)
    assert len(events) == 8


def test_a_callback_can_add_and_remove_observers():
    first, second, opened = [], [], []

    def hand_over(event):
        first.append(event)
        observer.close()
        opened.append(devheap.observe(2 * MIB, second.append))

    with devheap.observe(MIB, hand_over) as observer:
        allocate(10 * MIB)
    opened[0].close()
    assert (len(first), len(second)) == (1, 4)


def test_events_merge_when_callbacks_fall_behind():
    events = []
    with devheap.observe(1024, events.append):
        # One call, with no safe point in it.
        all(map(operator.mul, itertools.repeat(b"x"), itertools.repeat(LENGTH, 20_000)))
    assert len(events) < 5000
    assert passed(events) == pytest.approx(20_000 * 1024, rel=0.01)


def test_every_thread_is_observed():
    events = []
    threads = [threading.Thread(target=allocate, args=[32 * MIB]) for _ in range(4)]
    with devheap.observe(MIB, events.append):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    # Up to a step has not been reported yet, and a thread allocates as it starts.
    assert passed(events) == pytest.approx(128 * MIB, abs=3 * MIB)


def test_a_failing_callback_is_reported_and_called_again(monkeypatch):
    reports = []
    monkeypatch.setattr(sys, "unraisablehook", reports.append)
    with devheap.observe(MIB, lambda event: 1 / 0):
        allocate(3 * MIB + MIB // 2)
    assert [report.exc_type for report in reports] == [ZeroDivisionError] * 3


@pytest.mark.parametrize("step", [0, -5, "soon", None, float("nan"), True])
def test_a_bad_step_is_named(step):
    for given in (step, lambda: step):
        with pytest.raises(devheap.Error, match=f"step {step!r}"):
            devheap.observe(given, print)
