"""Memory that C code takes from malloc and mmap."""

import _ctypes
import ctypes
import itertools
import mmap
import random
import shutil
import sqlite3
import sys

import numpy
import pytest

import devheap
from devheap.model.profile import label_value
from tests.support.commands import python
from tests.support.lines import LEFTOVER, MIB, assert_estimates, size_at
from tests.support.native import call

LARGE = 160 * 10**6
MALLOCS = "malloc calloc realloc reallocarray aligned_alloc memalign valloc posix_memalign".split()  # noqa: SIM905


@pytest.fixture
def library(library_path):
    return ctypes.CDLL(library_path)


@pytest.mark.real_allocator
@pytest.mark.parametrize(
    ("taking", "giving"),
    [
        *((name, "free") for name in MALLOCS),
        ("new", "delete"),
        ("mmap", "munmap"),
        ("mremap", "munmap"),
    ],
)
def test_each_way_to_allocate_counts_once_until_it_is_freed(library, taking, giving):
    with devheap.Sampler() as sampler:
        block = call(library, f"by_{taking}", 4 * MIB)  # taken
        held = sampler.profile()
        call(library, f"to_{giving}", block, 4 * MIB)
    assert round(size_at(held, "taken") / MIB) == 4
    assert size_at(sampler.profile(), "taken") < MIB / 4


def test_a_library_loaded_after_the_start(library_path, tmp_path):
    fresh = shutil.copy(library_path, tmp_path)
    with devheap.Sampler(seed=1) as sampler:
        library = ctypes.CDLL(fresh)
        head = call(library, "chain", LARGE // 1000, 1000)  # chained
        held = sampler.profile()
        call(library, "unchain", head)
    assert_estimates(size_at(held, "chained"), LARGE, 1000)
    assert size_at(sampler.profile(), "chained") < MIB / 4


def test_a_library_loaded_again_in_the_same_place(library_path, tmp_path):
    fresh = shutil.copy(library_path, tmp_path)
    with devheap.Sampler() as sampler:
        for _ in range(8):
            library = ctypes.CDLL(fresh)
            call(library, "to_free", call(library, "by_malloc", 4 * MIB), 0)  # reloaded
            _ctypes.dlclose(library._handle)
    assert round(size_at(sampler.profile("allocated"), "reloaded") / MIB) == 32


def test_malloc_called_through_ctypes():
    with devheap.Sampler() as sampler:
        libc = ctypes.CDLL(None)
        block = call(libc, "malloc", 4 * MIB)  # direct
        call(libc, "free", block)
    assert round(size_at(sampler.profile("peak"), "direct") / MIB) == 4
    assert size_at(sampler.profile(), "direct") < MIB / 4


@pytest.mark.real_allocator
@pytest.mark.may_skip
def test_hooks_that_memray_took_are_put_back_with_a_note(tmp_path, library_path):
    pytest.importorskip("memray")
    program = """if True:
        import ctypes, devheap, memray, sys
        library = ctypes.CDLL(sys.argv[1])
        with devheap.Sampler() as sampler:
            with memray.Tracker("out.bin"):
                pass
            print(any("hooks out" in note for note in sampler.profile().profile.notes))
            library.by_malloc(ctypes.c_size_t(32 << 20))
        print(sampler.profile().total_size >> 24)
    """
    assert python("-c", program, library_path, cwd=tmp_path).stdout.split() == ["True", "2"]


def test_a_numpy_array_counts_once():
    with devheap.Sampler() as sampler:
        array = numpy.ones(LARGE // 8)  # array
        del array
    assert size_at(sampler.profile("allocated"), "array") == pytest.approx(LARGE, rel=0.002)
    assert size_at(sampler.profile(), "array") < MIB / 4


def test_a_database_in_memory():
    rows = "with recursive n(i) as (select 1 union all select i + 1 from n limit 40000) "
    with devheap.Sampler(seed=1) as sampler:
        database = sqlite3.connect(":memory:")
        database.execute(f"create table t as {rows} select zeroblob(4000) from n")  # table
        [(size,)] = database.execute("select page_count * 4096 from pragma_page_count")
        held = sampler.profile()
        database.close()
    # SQLite keeps a header of its own beside each page.
    assert LARGE < size < size_at(held, "table") < 1.12 * size
    assert size_at(sampler.profile(), "table") < MIB / 4


@pytest.mark.parametrize("way", ["reserve", "reserve_without_swap"])
def test_reserved_address_space_is_not_memory(library, way):
    with devheap.Sampler() as sampler:
        call(library, "to_munmap", call(library, way, 2**30), 2**30)
    assert sampler.profile("allocated").total_size < MIB


def test_a_mapping_can_be_released_in_parts():
    libc, flags = ctypes.CDLL(None), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    with devheap.Sampler() as sampler:
        start = call(libc, "mmap", 0, 8 * MIB, mmap.PROT_WRITE, flags, -1, 0)  # mapped
        call(libc, "munmap", start + 2 * MIB, 3 * MIB)
        call(libc, "munmap", start, MIB)
    assert round(size_at(sampler.profile(), "mapped") / MIB) == 4


def test_a_mapped_file_is_not_heap_but_an_anonymous_map_is(tmp_path):
    with (tmp_path / "data").open("w+b") as file, devheap.Sampler() as sampler:
        file.truncate(8 * MIB)
        mmap.mmap(file.fileno(), 0).close()  # of a file
        mmap.mmap(-1, 8 * MIB).close()  # anonymous
    info = sampler.profile("allocated")
    assert [round(size_at(info, line) / MIB) for line in ("of a file", "anonymous")] == [0, 8]


def test_arenas_do_not_count_again_as_mappings():
    program = """if True:
        import devheap
        kept = [None] * 400_000
        with devheap.Sampler(seed=1) as sampler:
            for index in range(len(kept)):
                kept[index] = b"x" * (95 + index * 0)
        print(sampler.profile().total_size)
    """
    block = sys.getsizeof(b"x" * 95)
    assert_estimates(int(python("-c", program).stdout), 400_000 * block, block)


def test_native_false_leaves_it_out_beside_a_sampler_that_has_it(library):
    with devheap.Sampler() as with_it, devheap.Sampler(native=False) as without:
        call(library, "to_free", call(library, "by_malloc", 4 * MIB), 0)
    assert [round(each.profile("peak").total_size / MIB) for each in (with_it, without)] == [4, 0]


def test_dlsym_still_answers_for_its_real_caller(library):
    def answers():
        return library.finds_itself_next(), library.finds_itself()

    with devheap.Sampler():
        hooked = answers()
    assert hooked == answers() == (0, 1)


def test_a_huge_array_that_is_never_touched_is_called_out():
    with devheap.Sampler() as sampler:
        untouched = numpy.zeros(2**27)
    [note] = [note for note in sampler.profile().profile.notes if "never touched" in note]
    assert "test_native.py" in note
    del untouched


def test_many_mappings_that_come_and_go_in_any_order():
    with devheap.Sampler() as sampler:
        mappings = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(20_000)]  # mapped
        random.Random(1).shuffle(mappings)
        for mapping in mappings[5000:]:
            mapping.close()
    sizes = sampler.profile().profile
    native = [label_value(labels, "devheap.memory") == "native" for labels in sizes.labels]
    mapped = sum(itertools.compress(sizes.views["live"].values, native))
    assert 0 <= mapped - 5000 * mmap.PAGESIZE < LEFTOVER
