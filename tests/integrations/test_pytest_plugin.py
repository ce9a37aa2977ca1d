import os
import re
from xml.etree import ElementTree

import pytest

import devheap
from tests.support.commands import python, write_program
from tests.support.docs import write_examples
from tests.support.lines import MIB

OTHER_PYTEST = os.environ.get("DEVHEAP_TEST_PYTEST")
"""A folder with another version of pytest, for the inner runs."""


def run_pytest(folder, source, *options, status):
    if source:
        write_program(folder, source, "test_it.py")
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env |= {"PYTHONPATH": OTHER_PYTEST} if OTHER_PYTEST else {}
    plugins = ["-p", "devheap", "--strict-markers"]
    return python("-m", "pytest", *plugins, *options, cwd=folder, env=env, status=status).stdout


def test_a_failure_shows_the_size_the_line_and_a_profile(tmp_path):
    write_examples("pytest.md", tmp_path)
    report = run_pytest(tmp_path, None, status=1)
    assert "1 failed, 2 passed" in report
    assert "left behind 2.9 MiB, above its limit of 976.6 KiB (standard error" in report
    assert re.search(r"test_report.py:15 in test_leaves_nothing.*\n +CACHE.append", report)
    saved = devheap.load(tmp_path / re.search(r"devheap open (\S+)", report)[1])
    assert (saved.view, saved.total_size // MIB) == ("live", 2)


AT_THE_EDGE = """
    import sys, pytest
    kept, length = [], 1000 - sys.getsizeof(b"")

    @pytest.mark.parametrize("turn", range(100))
    @pytest.mark.parametrize("percent", [90, 110])
    @pytest.mark.{}("10 MB", warmup=0)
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
    assert "100 failed, 100 passed" in report
    assert report.count("FAILED test_it.py::test_it[110-") == 100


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
    # pytest 6 gives no one-line reason for a failure that has no traceback.
    reason = "" if OTHER_PYTEST else " - Failed: heap_leak"
    assert f"FAILED test_it.py::Old::test_leak{reason}" in report


INNOCENT = """
    import logging, pytest
    pytestmark = pytest.mark.heap_leak_limit("50 kB")
    SETTING = None

    @pytest.fixture
    def basket(request):
        yield []
        assert request.node.outcome == "passed"

    def test_monkeypatch(monkeypatch):
        monkeypatch.setattr("test_it.SETTING", bytearray(10**6))
    def test_fixture(basket):
        basket.append(bytearray(10**6))
    def test_logs_and_output():
        for number in range(500):
            logging.warning("%s", "x" * 1000 + str(number))
            print("x" * 1000)
    class TestClass:
        def test_instance(self):
            self.table = bytearray(10**6)
"""
KEEPS_OUTCOME = """
    import pytest
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(item, call):
        report = (yield).get_result()
        if call.when == "call":
            item.outcome = report.outcome
"""


def test_what_goes_with_the_test_s_own_fixtures_is_no_leak(tmp_path):
    write_program(tmp_path, KEEPS_OUTCOME, "conftest.py")
    assert "4 passed" in run_pytest(tmp_path, INNOCENT, status=0)


def test_the_last_test_is_judged_before_shared_fixtures_go(tmp_path):
    source = """
        import pytest
        @pytest.fixture(scope="module")
        def shared():
            print("set up")
            yield []
            raise OSError("torn down")
        @pytest.mark.parametrize("turn", [1, 2])
        @pytest.mark.heap_leak_limit("50 kB", warmup=1)
        def test_it(shared, turn):
            shared.append(bytearray(10**6))
    """
    report = run_pytest(tmp_path, source, "-s", "--tb=no", status=1)
    assert "2 failed, 1 error" in report and "OSError: torn down" in report
    assert report.count("set up") == 1


WARMS_UP = """
    import functools, json, pytest
    KEPT = []
    @functools.cache
    def table():
        return json.loads(str(list(range(50_000))))
    @pytest.mark.heap_leak_limit("50 kB"{})
    def test_it(tmp_path):
        (tmp_path / "fresh").mkdir()
        print("ran")
        {}
"""


@pytest.mark.parametrize(
    ("keywords", "body", "runs", "words"),
    [
        ("", "table()", 2, "give heap_leak_limit `warmup=1`"),
        (", warmup=1", "table()", 2, "1 passed"),
        (", warmup=0", "table()", 1, "test_it.py:5 in table"),
        ("", "KEPT.append(bytes(10**6))", 2, "so this is no cost of first use"),
        (", warmup=2", "KEPT.append(bytes(10**6))", 3, "left behind 97"),
        (", warmup=2", "assert not 'warm'", 1, "assert not 'warm'"),
        ("", "pass", 1, "1 passed"),
    ],
)
def test_warm_ups(tmp_path, keywords, body, runs, words):
    report = run_pytest(tmp_path, WARMS_UP.format(keywords, body), "-s", "--tb=short", status=None)
    assert words in report and report.count("ran\n") == runs
    assert ("1 passed" in report) == (words == "1 passed")


def test_threads_current_leaves_other_threads_out(tmp_path):
    source = """
        import threading, pytest
        KEPT = []
        def elsewhere():
            (thread := threading.Thread(target=lambda: KEPT.append(bytearray(5 << 20)))).start()
            thread.join()
        @pytest.mark.heap_limit("1 MB")
        def test_all(): elsewhere()
        @pytest.mark.heap_limit("1 MB", threads="current")
        @pytest.mark.heap_leak_limit("1 MB", threads="current")
        def test_current(): elsewhere()
        @pytest.mark.heap_limit("1 MB", threads="current")
        def test_here(): bytearray(5 << 20)
    """
    report = run_pytest(tmp_path, source, status=1)
    assert re.findall(r"FAILED test_it.py::(\w+)", report) == ["test_all", "test_here"]


def test_limits_for_a_suite_and_figures_in_the_junit_report(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nheap_limit = 2 MB\nheap_leak_limit = 1 MB\n")
    source = """
        import pytest
        def test_small(record_property):
            record_property("mine", 1)
            test_small.kept = bytearray(500_000)
        def test_big():
            bytearray(3_000_000)
        @pytest.mark.heap_limit("4 MB")
        def test_allowed():
            bytearray(3_000_000)
        @pytest.mark.skip
        def test_skipped(): pass
    """
    report = run_pytest(tmp_path, source, "--junitxml=out.xml", "-o", "heap_warmup=1", status=1)
    assert "1 failed, 2 passed, 1 skipped" in report and "FAILED test_it.py::test_big" in report
    small, big, *_ = (
        [(each.get("name"), each.get("value")) for each in case.iter("property")]
        for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    )
    assert small.count(("mine", "1")) == 1
    assert int(dict(small)["heap_left"]) == pytest.approx(500_000, rel=0.02)
    assert int(dict(big)["heap_peak"]) == pytest.approx(3_000_000, rel=0.02)
    refused = python("-m", "pytest", "-o", "heap_limit=lots", cwd=tmp_path, status=4)
    assert "heap_limit 'lots' is not a size" in refused.stderr


def test_limits_hold_when_another_plugin_runs_the_test(tmp_path):
    plugin = """
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item, nextitem):
            return bool(runtestprotocol(item, nextitem=nextitem))
    """
    write_program(tmp_path, plugin, "runs_tests.py")
    write_program(tmp_path, WARMS_UP.format("", "table()"), "test_it.py")
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for plugins in (["-pruns_tests", "-pdevheap"], ["-pdevheap", "-pruns_tests"]):
        done = python("-m", "pytest", *plugins, cwd=tmp_path, env=env, status=1)
        assert "Another plugin ran this test" in done.stdout and "1 failed" in done.stdout


def test_a_profile_for_each_test_under_xdist(tmp_path):
    source = """
        import os, pytest
        @pytest.mark.parametrize("name", ["a/b", "a:b", "x" * 400, "fails"])
        def test_it(name):
            os.chdir("/")
            bytearray(4 << 20)
            assert name != "fails"
    """
    workers = [] if OTHER_PYTEST else ["-p", "xdist", "-n2"]
    report = run_pytest(tmp_path, source, *workers, "--devheap=new/profiles", status=1)
    assert len(re.findall(r"4.\d MiB  test_it.py::test_it.*  \S*test_it.py:5\n", report)) == 4
    assert "Wrote 4 profiles to new/profiles" in report
    files = list((tmp_path / "new/profiles").iterdir())
    assert [devheap.load(file).total_size // MIB for file in files] == [4] * 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("'lots'", "heap_limit 'lots' is not a size"),
        ("-1", "heap_limit -1 is not a size"),
        ("None", "heap_limit None is not a size"),
        ("", "takes one size"),
        ("1, warm=1", "but got (1, warm=1)"),
        ("1, warmup=-1", "warmup -1 is not a number of runs"),
        ("1, threads='main'", "threads 'main' is neither"),
    ],
)
def test_an_argument_that_cannot_be_read_is_named(tmp_path, arguments, words):
    source = f"import pytest\n@pytest.mark.heap_limit({arguments})\ndef test_it(): pass"
    assert words in run_pytest(tmp_path, source, status=1)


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


SUBTESTS = """
    import pytest, unittest
    {0}
    def test_fixture(subtests):
        for size in (1, 30, 2):
            with subtests.test(size=size):
                bytearray(size << 20)
    {0}
    class TestCase(unittest.TestCase):
        def test_method(self):
            for size in (1, 40, 2):
                with self.subTest(size=size):
                    bytearray(size << 20)
"""
needs_subtests = pytest.mark.skipif(
    bool(OTHER_PYTEST) or pytest.version_tuple < (9,), reason="needs pytest 9"
)


@pytest.mark.may_skip
@needs_subtests
def test_a_measurement_covers_every_subtest(tmp_path):
    report = run_pytest(tmp_path, SUBTESTS.format(""), "--devheap=out", status=0)
    assert re.search(r"40\.\d MiB .*test_method.*\n +30\.\d MiB .*test_fixture", report), report


@pytest.mark.may_skip
@needs_subtests
@pytest.mark.parametrize("warmup", ["", ", warmup=2"])
def test_a_limit_covers_every_subtest_and_each_counts_once(tmp_path, warmup):
    source = SUBTESTS.format(f"@pytest.mark.heap_limit('20 MB'{warmup})")
    report = run_pytest(tmp_path, source, "-v", status=1)
    assert "2 failed, 6 subtests passed" in report
