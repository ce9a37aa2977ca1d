"""The verdict on simulated series, whose truth is known, over many seeds."""

import math
from dataclasses import replace
from itertools import pairwise
from statistics import mean

import numpy as np
import pytest

from devheap.questions.leaks import trend

SAMPLE = 32 * 1024
RUNS = 400


def kept(random, progress, samples, shape):
    """Blocks that are never freed, of which `shape(t)` have come by time t."""
    means = np.diff([0, *map(shape, progress)]) * samples
    return np.cumsum(random.poisson(means)) * SAMPLE


def churning(random, progress, samples, life):
    """A cache in which each block stays for `life` of the run."""
    births = random.uniform(0, 1, random.poisson(samples / life))
    return np.array([((at - life < births) & (births <= at)).sum() for at in progress]) * SAMPLE


def sawtooth(random, progress, height, periods):
    """Floors: 0 for a stretch in which it was emptied."""
    turns = progress / random.uniform(*periods)
    before = np.array([0, *turns[:-1]])
    return np.where(turns // 1 == before // 1, before % 1, 0) * height


def uneven_window(random, progress, items, life):
    """As `churning`, of large blocks of random size, which are all sampled."""
    sizes = random.uniform(0, 2**21, round(items / life))
    ends = (progress * len(sizes)).astype(int)
    return np.array([sizes[max(0, end - items) : end].sum() for end in ends])


def steady(at):
    return at


LEAKS = {
    "steady, 1 MiB": lambda r, p: kept(r, p, 32, steady),
    "steady, 100 MiB": lambda r, p: kept(r, p, 3200, steady),
    "begun at 60%": lambda r, p: kept(r, p, 100, lambda t: max(0, t - 0.6) / 0.4),
    "quickening": lambda r, p: kept(r, p, 100, lambda t: t * t),
    "ever rarer new keys": lambda r, p: kept(r, p, 300, math.sqrt),
    "after a large load": lambda r, p: kept(r, p, 2000, lambda t: min(1, t / 0.2) + t / 10),
    "in seven steps": lambda r, p: (p * r.uniform(7, 8)) // 1 * 2**22,
    "beside a doubling table": lambda r, p: kept(r, p, 200, steady) + (p > 0.7) * 2**23,
    "in a full cache": lambda r, p: kept(r, p, 200, steady) + churning(r, p, 100, 0.02),
    "a queue that backs up": lambda r, p: r.poisson(120 * p) * SAMPLE,
    "under a sawtooth": lambda r, p: kept(r, p, 100, steady) + sawtooth(r, p, 2**24, (0.01, 0.12)),
}
INNOCENT = {
    "a small cache": lambda r, p: churning(r, p, r.integers(3, 30), r.uniform(0.02, 0.4)),
    "a large cache": lambda r, p: churning(r, p, 1000, r.uniform(0.02, 0.75)),
    "a memo that filled": lambda r, p: kept(r, p, 100, lambda t: min(1, t / 0.7)),
    "a small memo": lambda r, p: kept(r, p, 20, lambda t: min(1, t / 0.5)),
    "a memo of random keys": lambda r, p: kept(r, p, 500, lambda t: 1 - math.exp(-t / 0.18)),
    "a sawtooth": lambda r, p: sawtooth(r, p, 2**24, (0.01, 0.9)),
    "one late load": lambda r, p: (p > r.uniform(0.3, 0.99)) * 2**24,
    "a slow late load": lambda r, p: kept(r, p, 500, lambda t: min(1, max(0, t - 0.7) / 0.15)),
    "an uneven window": lambda r, p: uneven_window(r, p, 20, r.uniform(0.05, 0.5)),
    "random bursts": lambda r, p: r.exponential(2**22, len(p)),
}
# A queue's samples are all new at each point, and a memo of random keys is never quite full.
HARD = {"a queue that backs up": 0.92, "a memo of random keys": 0.03}


def simulated(make):
    random = np.random.default_rng(1)
    for _ in range(RUNS):
        progress = np.linspace(0, 1, random.integers(28, 64))
        sizes = make(random, progress)
        sample, block = (0, 2**20) if make is INNOCENT["an uneven window"] else (SAMPLE, 100)
        yield trend.Series(progress.tolist(), sizes.tolist(), sample, 2 * SAMPLE, block)


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_growing(name):
    assert mean(map(trend.keeps_growing, simulated(LEAKS[name]))) >= HARD.get(name, 0.97)


@pytest.mark.parametrize("name", INNOCENT)
def test_what_is_bounded_is_not(name):
    assert mean(map(trend.keeps_growing, simulated(INNOCENT[name]))) <= HARD.get(name, 0.01)


def test_the_slope_is_within_its_error_as_often_as_it_should_be():
    misses = []
    for series in simulated(lambda r, p: kept(r, p, 300, steady)):
        first, rise, error = trend.slope(series, is_growing=True)
        misses.append(abs(rise - 300 * SAMPLE * (1 - series.progress[first])) / error)
    # Three standard errors of each share, over this many runs.
    assert mean(miss <= 1 for miss in misses) == pytest.approx(0.68, abs=0.07)
    assert mean(miss <= 2 for miss in misses) == pytest.approx(0.95, abs=0.035)


def test_a_table_doubles_and_a_few_samples_do_not():
    progress = [at / 40 for at in range(41)]
    shape = [2 ** int(math.log2(max(1, at))) for at in range(41)]
    table = trend.Series(progress, [size * 2**16 for size in shape], 100, 2 * SAMPLE)
    assert trend.doubles(table)
    assert not trend.doubles(table.with_sizes([min(size, 2**19) for size in table.sizes]))
    few = [size // 4 * SAMPLE for size in shape]
    assert not trend.doubles(trend.Series(progress, few, SAMPLE, 2 * SAMPLE))


def test_rare_large_blocks_have_not_stopped_in_a_chance_gap():
    def make(random, progress):
        return kept(random, progress, 30, steady) / SAMPLE * 2**20

    exact = [replace(series, sample=0, block=2**20) for series in simulated(make)]
    assert mean(map(trend.keeps_growing, exact)) >= 0.95


def test_a_table_that_is_built_anew_is_sampled_anew():
    def make(random, progress):
        return random.poisson(100, 6)[(progress * 5).astype(int)] * SAMPLE

    def with_frees(series):
        return replace(series, freed=[old * (old != new) for old, new in pairwise(series.sizes)])

    lucky = next(simulated(lambda r, p: (90 + 7 * (p * 4.5).astype(int)) * SAMPLE))
    assert trend.keeps_growing(lucky) and not trend.keeps_growing(with_frees(lucky))
    assert mean(trend.keeps_growing(with_frees(each)) for each in simulated(make)) <= 0.01


def test_a_leak_under_teeth_has_the_rate_of_its_troughs():
    def make(random, progress):
        return kept(random, progress, 100, steady) + sawtooth(random, progress, 2**24, (0.05, 0.12))

    misses = []
    for series in filter(trend.keeps_growing, simulated(make)):
        first, rise, error = trend.slope(series, is_growing=True)
        misses.append(abs(rise - 100 * SAMPLE * (1 - series.progress[first])) / error)
    assert mean(miss <= 2 for miss in misses) == pytest.approx(0.95, abs=0.035)
