"""The estimates against what was really allocated, within what the sampling error allows."""

import ctypes
import json
import operator
import statistics
import sys
from itertools import repeat

import pytest

import devheap
from tests.support.commands import python, write_program
from tests.support.lines import LEFTOVER, MIB, assert_estimates, is_marked, size_at, standard_error

HEADER = sys.getsizeof(b"")


def hold(total, block, seed, interval=32 * 1024):
    """The estimates in each view for a line that holds `total` bytes."""
    letters = repeat(b"x", total // block)
    lengths = repeat(block - HEADER)
    kept = [None] * (total // block)
    with devheap.Sampler(interval, seed=seed) as sampler:
        blocks = map(operator.mul, letters, lengths)
        for index in range(len(kept)):
            kept[index] = next(blocks)  # held
    profile = sampler.profile()
    return [size_at(profile, "held", view) for view in ("peak", "live", "allocated")]


@pytest.mark.parametrize("block", [64, 4096, 4 * MIB])
def test_one_run_is_within_eight_percent(block):
    for estimate in hold(64 * MIB, block, seed=1):
        assert estimate == pytest.approx(64 * MIB, rel=0.08)
        assert_estimates(estimate, 64 * MIB, block)


@pytest.mark.one_python
@pytest.mark.parametrize("block", [64, 512, 513, 4096, 32 * 1024, 100_000])
def test_the_mean_is_unbiased_and_the_spread_is_as_stated(block):
    total, runs = min(16 * MIB // block, 50_000) * block, 40
    estimates = [hold(total, block, seed)[1] for seed in range(runs)]
    error = standard_error(total, block)
    assert abs(statistics.mean(estimates) - total) < 4 * error / runs**0.5
    # A standard deviation from n runs is itself off by about 1 / sqrt(2n).
    assert abs(statistics.stdev(estimates) / error - 1) < 4 / (2 * runs) ** 0.5


@pytest.mark.parametrize("interval", [256, 8192, 4 * MIB])
@pytest.mark.one_python
def test_other_intervals_are_unbiased(interval):
    estimates = [hold(32 * MIB, 4096, seed, interval)[1] for seed in range(16)]
    error = standard_error(32 * MIB, 4096, interval) / 4
    assert abs(statistics.mean(estimates) - 32 * MIB) <= 4 * error + 1000


def test_lines_that_take_turns_each_get_their_share():
    """A fixed step would give every sample to one of them."""
    kept = []
    with devheap.Sampler(seed=1) as sampler:
        for _ in range(4096):
            kept.append(b"x" * (256 - HEADER))  # little
            kept.append(b"x" * (8192 - 256 - HEADER))  # much
    info = sampler.profile()
    assert_estimates(size_at(info, "little"), 4096 * 256, 256, slack=0.07)
    assert_estimates(size_at(info, "much"), 4096 * 7936, 7936)


@pytest.mark.parametrize("interval", [1024, 32 * 1024])
@pytest.mark.parametrize(("before", "after"), [(0, 300), (200, 400), (300, 3000), (3000, 300)])
def test_a_resized_block_counts_once_at_its_new_size(before, after, interval):
    """pymalloc serves some of these itself, and hands the others on to the raw domain."""
    api = ctypes.PyDLL(None)
    api.PyMem_Realloc.restype = ctypes.c_void_p
    api.PyMem_Realloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    api.PyMem_Free.argtypes = [ctypes.c_void_p]
    blocks = (ctypes.c_void_p * 30_000)()
    with devheap.Sampler(interval, seed=1) as sampler:
        for index in range(len(blocks) if before else 0):
            blocks[index] = api.PyMem_Realloc(None, before)  # old
        for index in range(len(blocks)):
            blocks[index] = api.PyMem_Realloc(blocks[index], after)  # new
        held = sampler.profile()
        for block in blocks:
            api.PyMem_Free(block)
    assert size_at(held, "old") < LEFTOVER
    assert_estimates(size_at(held, "new"), len(blocks) * after, after, interval)
    assert size_at(sampler.profile(), "new") < LEFTOVER


AGAINST_TRACEMALLOC = """
    import collections, gc, json, re, sys, tracemalloc, devheap

    class Row:
        def __init__(self, n):
            self.name = f"row-{n}"
            self.cells = [n * 1000.5, n << 70]

    def work():
        rows = [Row(n) for n in range(3000)]
        index = {row.name: row for row in rows}
        text = json.dumps([row.cells for row in rows])
        words = collections.Counter(re.findall(r"\\d+", text))
        del rows[::2]
        return rows, index, json.loads(text), words, bytearray(text, "ascii") * 3

    work()
    gc.collect()
    sizes = collections.Counter()
    if sys.argv[1] == "devheap":
        with devheap.Sampler(interval=1, native=False) as sampler:
            kept = work()
            gc.collect()
        for node in sampler.profile().head.walk():
            sizes[f"{node.call_frame.url}:{node.call_frame.line}"] += node.self_size
    else:
        tracemalloc.start()
        kept = work()
        gc.collect()
        for row in tracemalloc.take_snapshot().statistics("lineno"):
            sizes[str(row.traceback)] = row.size
    print(json.dumps(sizes))
"""


def test_every_allocation_gives_the_bytes_that_tracemalloc_does(tmp_path):
    program = write_program(tmp_path, AGAINST_TRACEMALLOC)
    ours, theirs = (json.loads(python(program, tool).stdout) for tool in ("devheap", "tracemalloc"))
    heavy = [line for line, size in theirs.items() if size > 10_000]
    assert len(heavy) >= 8
    # tracemalloc moves an object from a free list to the line that reused it.
    recycled = 80 * sys.getsizeof([])
    for line in heavy:
        assert ours[line] == pytest.approx(theirs[line], abs=recycled), line


def churn_and_keep(seed):
    """One line frees 20 MB, and then keeps 4 MB while it frees as much again."""
    kept, length = [None] * 10_000, 400 - HEADER
    with devheap.Sampler(seed=seed) as sampler:
        for turn in range(-50_000, 20_000):
            index = turn // 2 if turn > 0 else 0
            kept[index] = b"x" * length  # line
    profile = sampler.profile().profile
    marked = {n for n, frame in enumerate(profile.frames) if is_marked(frame, "line")}
    entries = [n for n, stack in enumerate(profile.stacks) if stack[-1] in marked]
    return {
        name: [sum(each[n] for n in entries) for each in (view.values, view.variances)]
        for name, view in profile.views.items()
    }


@pytest.mark.one_python
def test_a_line_that_churns_and_keeps_has_true_estimates_and_errors():
    runs = [churn_and_keep(seed) for seed in range(150)]
    for view, truth in ("live", 10_000 * 400), ("allocated", 70_000 * 400):
        misses = [run[view][0] - truth for run in runs]
        assert abs(statistics.mean(misses)) < 4 * statistics.stdev(misses) / len(runs) ** 0.5
        for width, share in (1, 0.68), (2, 0.95):
            hits = [abs(run[view][0] - truth) <= width * run[view][1] ** 0.5 for run in runs]
            assert abs(statistics.mean(hits) - share) < 4 * (share * (1 - share) / len(runs)) ** 0.5
