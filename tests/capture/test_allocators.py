"""Sampling over each allocator that Python can be given, and beside tracemalloc."""

import sysconfig

import pytest

from tests.support.commands import devheap, python, write_program
from tests.support.lines import LEFTOVER, MIB, assert_estimates, size_at

ALLOCATORS = ["default", "debug"]
if not sysconfig.get_config_var("Py_GIL_DISABLED"):
    ALLOCATORS += ["pymalloc", "pymalloc_debug", "malloc", "malloc_debug"]
if sysconfig.get_config_var("WITH_MIMALLOC"):
    ALLOCATORS += ["mimalloc", "mimalloc_debug"]

HOLDING = """
    import sys
    def blocks(size, total):
        kept, length = [None] * (total // size), size - sys.getsizeof(b"")
        for index in range(len(kept)):
            kept[index] = b"x" * length
        return kept
    small = blocks(256, 2**24)  # small
    large = blocks(4096, 2**24)  # large
    blocks(256, 2**24)  # freed
"""


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_byte_counts_once(tmp_path, allocator):
    output = tmp_path / "out.heapprofile"
    program = write_program(tmp_path, HOLDING)
    devheap("run", "-o", output, "--seed", 1, program, env={"PYTHONMALLOC": allocator})
    assert_estimates(size_at(output, "small", "live"), 2**24 + 2**19, 256)
    assert_estimates(size_at(output, "large", "live"), 2**24, 4096)
    assert size_at(output, "freed", "live") < LEFTOVER


BESIDE_TRACEMALLOC = """
    import sys, tracemalloc, devheap
    sampler, size = devheap.Sampler(), 2**23
    steps = {"S": sampler.start, "s": sampler.stop, "T": tracemalloc.start, "t": tracemalloc.stop}
    kept = []
    for step in sys.argv[1]:
        if step == "+":
            kept.append(b"x" * size)
            churn = [str(n) for n in range(20_000)]
            del churn
            print(tracemalloc.get_traced_memory()[0] // size, end=" ")
        else:
            steps[step]()
    profile = sampler.profile()
    print(profile.total_size // size, any("hooks out" in note for note in profile.profile.notes))
"""


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("ST+t+s", "1 0 2 False"),
        ("TS+s+t", "1 2 1 False"),
        ("ST+s+tS+s", "1 2 0 1 False"),
        ("ST+sS+st+", "1 2 0 1 False"),
        ("TS+ts", "1 1 True"),
    ],
)
def test_tracemalloc_in_any_order(tmp_path, order, expected):
    """Capitals start the sampler and tracemalloc, small letters stop them, and + allocates."""
    assert python(write_program(tmp_path, BESIDE_TRACEMALLOC), order).stdout.strip() == expected


def test_run_beside_tracemalloc_from_the_start(tmp_path):
    output = tmp_path / "out.heapprofile"
    program = write_program(
        tmp_path, HOLDING + "    print(__import__('tracemalloc').get_traced_memory()[0])"
    )
    done = python("-X", "tracemalloc", "-m", "devheap", "run", "-o", output, "--seed", 1, program)
    assert round(int(done.stdout) / (16 * MIB)) == 2
    assert_estimates(size_at(output, "large", "live"), 2**24, 4096)


def test_stopping_takes_the_hooks_out():
    program = """if True:
        import ctypes, devheap
        def allocators():
            tables = [(ctypes.c_void_p * 5)() for _ in range(3)]
            for domain, table in enumerate(tables):
                ctypes.pythonapi.PyMem_GetAllocator(domain, table)
            return list(map(list, tables))
        before = allocators()
        with devheap.Sampler():
            print(allocators() == before)
        print(allocators() == before)
    """
    assert python("-c", program).stdout.split() == ["False", "True"]
