import re

import pytest

import devheap
from tests.support.commands import python, write_program
from tests.support.docs import write_examples
from tests.support.lines import MIB


def run_pytest(folder, source, *options, status):
    if source:
        write_program(folder, source, "test_it.py")
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    plugins = ["-p", "devheap", "-p", "xdist", "--strict-markers"]
    return python("-m", "pytest", *plugins, *options, cwd=folder, env=env, status=status).stdout


def test_a_failure_shows_the_size_the_line_and_a_profile(tmp_path):
    write_examples("pytest.md", tmp_path)
    report = run_pytest(tmp_path, None, status=1)
    assert "1 failed, 2 passed" in report
    assert "left behind 2.9 MiB, above its limit of 976.6 KiB (standard error" in report
    assert re.search(r"test_report.py:15 in test_leaves_nothing\n +CACHE.append", report)
    saved = devheap.load(tmp_path / re.search(r"devheap open (\S+)", report)[1])
    assert (saved.view, saved.total_size // MIB) == ("live", 2)


AT_THE_EDGE = """
    import sys, pytest
    kept, length = [], 1000 - sys.getsizeof(b"")

    @pytest.mark.parametrize("turn", range(200))
    @pytest.mark.parametrize("percent", [90, 110])
    @pytest.mark.{}("10 MB")
    def test_it(percent, turn, slots):
        for index in range(100 * percent):
            slots[index] = b"x" * length

    @pytest.fixture
    def slots():
        kept[:] = [None] * 11_000
        return kept
"""


@pytest.mark.parametrize("marker", ["heap_limit", "heap_leak_limit"])
def test_ninety_percent_always_passes_and_110_always_fails(tmp_path, marker):
    source = AT_THE_EDGE.format(marker) + "    __import__('gc').freeze()"
    report = run_pytest(tmp_path, source, "-q", "--tb=no", "-rf", status=1)
    assert "200 failed, 200 passed" in report
    assert report.count("FAILED test_it.py::test_it[110-") == 200


def test_garbage_is_no_leak_and_a_test_s_own_failure_comes_first(tmp_path):
    source = """
        import gc, unittest, pytest
        pytestmark = pytest.mark.heap_leak_limit("100 kB")
        def test_cycle():
            gc.disable()
            cycle = [bytearray(10**6)]
            cycle.append(cycle)
        def test_fails():
            big = bytearray(10**6)
            assert not "its own"
        @pytest.mark.xfail(strict=True)
        @pytest.mark.heap_limit(size=1000)
        def test_expected():
            bytearray(10**6)
        class Old(unittest.TestCase):
            def test_leak(self):
                Old.kept = bytearray(10**6)
    """
    report = run_pytest(tmp_path, source, "--tb=line", status=1)
    assert "2 failed, 1 passed, 1 xfailed" in report
    assert re.search(r"FAILED test_it.py::test_fails - A", report)
    assert re.search(r"FAILED test_it.py::Old::test_leak - Failed: heap_leak", report)


def test_a_profile_for_each_test_under_xdist(tmp_path):
    source = """
        import os, pytest
        @pytest.mark.parametrize("name", ["a/b", "a:b", "x" * 400, "fails"])
        def test_it(name):
            os.chdir("/")
            bytearray(4 << 20)
            assert name != "fails"
    """
    run_pytest(tmp_path, source, "-n2", "--devheap=new/profiles", status=1)
    files = list((tmp_path / "new/profiles").iterdir())
    assert [devheap.load(file).total_size // MIB for file in files] == [4] * 4


@pytest.mark.parametrize("size", ["'lots'", "-1", "", "None"])
def test_a_size_that_cannot_be_read_is_named(tmp_path, size):
    source = f"import pytest\n@pytest.mark.heap_limit({size})\ndef test_it(): pass"
    report = run_pytest(tmp_path, source, status=1)
    assert (f"heap_limit {size} is not a size" if size else "takes one size") in report


def test_unused_it_loads_no_sampler(tmp_path):
    source = """
        import sys
        def test_it():
            assert "devheap.integrations.pytest_plugin" in sys.modules
            assert "devheap._native.core" not in sys.modules
    """
    assert "1 passed" in run_pytest(tmp_path, source, status=0)


def test_pytest_under_run_gives_no_warning(tmp_path):
    write_program(tmp_path, "def test_it(): pass", "test_it.py")
    done = python("-m", "devheap", "run", "-m", "pytest", "-Werror", cwd=tmp_path)
    assert "1 passed in" in done.stdout
