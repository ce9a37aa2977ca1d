import gc
import os
import shutil
import signal

import pytest
from hypothesis import settings

from tests.support.browser import find_chromium, launch_chromium
from tests.support.devtools import DevTools
from tests.support.native import build_library
from tests.support.runs import Runner

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A background job ignores these, and so would each program that the tests send them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker("one_python")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where every tool is installed, a skip hides a fault, unless the test expects it."""
    report = yield
    strict = os.environ.get("DEVHEAP_TEST_NO_SKIPS")
    if strict and report.skipped and not item.get_closest_marker("may_skip"):
        report.outcome = "failed"
        report.longrepr = f"skipped where nothing may be: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def collector():
    """A command's `main` turns it off, as its process is about to end."""
    yield
    gc.enable()


@pytest.fixture(scope="session")
def browser():
    if not find_chromium():
        pytest.skip("needs Chromium: put `chromium` on PATH, or set CHROMIUM")
    with launch_chromium() as running:
        yield running


@pytest.fixture(scope="session")
def devtools(browser):
    return DevTools(browser)


@pytest.fixture(scope="session")
def library_path(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    return build_library(tmp_path_factory.mktemp("library"))


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)
