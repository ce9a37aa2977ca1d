"""A row's error, against what a real program allocated, over many seeds."""

import sys
from functools import cache
from statistics import mean

import pytest

import devheap
from devheap.model.combining import difference
from devheap.questions.top import heaviest_rows

pytestmark = pytest.mark.one_python

SEEDS = 300
HEADER = sys.getsizeof(b"")
# From far below the interval to above it.
SIZES = [200] * 3000 + [5000] * 150 + [40_000] * 20 + [100_000] * 5


def fill(slots):
    for index, size in zip(INDEXES, LENGTHS, strict=True):
        slots[index] = b"x" * size


INDEXES, LENGTHS = list(range(len(SIZES))), [size - HEADER for size in SIZES]


@cache
def dumps_of_one_run(seed):
    """After one fill, and after two."""
    first, second = [None] * len(SIZES), [None] * len(SIZES)
    with devheap.Sampler(seed=seed) as sampler:
        fill(first)
        before = sampler.profile().profile
        fill(second)
    return before, sampler.profile().profile


def row_of(profile, view):
    return next(row for row in heaviest_rows(profile, view, "function") if row.function == "fill")


def one_dump(seed):
    return dumps_of_one_run(seed)[0]


def two_dumps(seed):
    return difference(*dumps_of_one_run(seed))


def two_runs(seed):
    return difference(dumps_of_one_run(seed)[0], dumps_of_one_run((seed + 1) % SEEDS)[1])


@pytest.mark.parametrize("view", ["live", "allocated"])
@pytest.mark.parametrize("measure", [one_dump, two_dumps, two_runs])
def test_the_truth_is_within_one_error_68_times_in_100_and_within_two_95(measure, view):
    rows = [row_of(measure(seed), view) for seed in range(SEEDS)]
    for errors, share in [(1, 0.683), (2, 0.954)]:
        within = mean(abs(row.self - sum(SIZES)) <= errors * row.error for row in rows)
        assert within == pytest.approx(share, abs=3 * (share * (1 - share) / SEEDS) ** 0.5)
    # One run's count is good to about 25%.
    assert mean(row.count for row in rows) == pytest.approx(len(SIZES), rel=0.08)
