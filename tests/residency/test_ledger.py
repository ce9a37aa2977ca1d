"""An allocator that we cannot hook is counted by its pages, and its threads by who waits."""

import ctypes
import threading

import pytest

import devheap
from devheap.model.profile import MEMORY_KIND, label_value
from tests.support.commands import devheap as command
from tests.support.lines import MIB, size_at
from tests.support.native import call


@pytest.fixture
def library(library_path):
    return ctypes.CDLL(library_path)


def mebibytes(profile, *lines, view=None):
    return [round(size_at(profile, line, view) / MIB) for line in lines]


@pytest.mark.real_allocator
def test_pages_go_to_the_line_that_fills_them_and_leave_when_given_back(library):
    with devheap.Sampler(seed=1) as sampler:
        arena = call(library, "reserve_without_swap", 1024 * MIB)  # reserves
        call(library, "fill", arena, 40 * MIB)  # first
        call(library, "fill", arena + 100 * MIB, 24 * MIB)  # second
        filled = sampler.profile()
        call(library, "give_back", arena, 30 * MIB)
        trimmed = sampler.profile()
        call(library, "to_munmap", arena, 1024 * MIB)
    assert mebibytes(filled, "reserves", "first", "second") == [0, 40, 24]
    assert mebibytes(trimmed, "first", "second") == [10, 24]
    assert mebibytes(sampler.profile(), "first", "second") == [0, 0]
    assert "pages" in {label_value(each, MEMORY_KIND) for each in filled.profile.labels}


@pytest.mark.real_allocator
def test_the_peak_has_what_one_call_filled_and_gave_back(library):
    with devheap.Sampler(seed=1) as sampler:
        arena = call(library, "reserve_without_swap", 64 * MIB)
        call(library, "fill_and_give_back", arena, 48 * MIB)  # spike
    call(library, "to_munmap", arena, 64 * MIB)
    assert mebibytes(sampler.profile(), "spike", view="peak") == [48]
    assert mebibytes(sampler.profile(), "spike", view="live") == [0]


def test_a_reservation_from_before_the_start_counts_only_what_it_gains(library):
    arena = call(library, "reserve_without_swap", 200 * MIB)
    call(library, "fill", arena, 30 * MIB)
    with devheap.Sampler(seed=1) as sampler:
        call(library, "fill", arena, 50 * MIB)  # more
    call(library, "to_munmap", arena, 200 * MIB)
    assert mebibytes(sampler.profile(), "more") == [20]


def test_a_process_that_is_killed_inside_a_call_has_the_call_and_its_growth(run, library_path):
    program = f"""
        import ctypes
        library = ctypes.CDLL("{library_path}")
        library.reserve_without_swap.restype = ctypes.c_void_p
        arena = ctypes.c_void_p(library.reserve_without_swap(1 << 30))
        library.fill_and_die(arena, 200 << 20)  # fatal
    """
    run(program, status=-9)
    assert 150 <= mebibytes(run.output, "fatal")[0] <= 200
    assert "inside a native call at app.py:5" in command("top", run.output).stderr


def test_a_library_s_thread_allocates_for_the_line_that_waits(library):
    with devheap.Sampler() as sampler, devheap.label(job="report"):
        call(library, "by_thread", 6 * MIB)  # waits
    profile = sampler.profile()
    assert mebibytes(profile, "waits") == [6]
    values = profile.profile.views["live"].values
    assert label_value(profile.profile.labels[values.index(max(values))], "job") == "report"


def test_with_two_waiting_neither_is_blamed(library):
    def wait():
        call(library, "by_thread_together", 6 * MIB)  # ambiguous

    with devheap.Sampler() as sampler:
        other = threading.Thread(target=wait)
        other.start()
        wait()
        other.join()
    profile = sampler.profile()
    assert mebibytes(profile, "ambiguous") == [0]
    tops = {node.call_frame.function_name: node for node in profile.head.walk()}
    assert tops["(native thread)"].self_size // MIB == 12
