"""pytest loads this in every run, so it imports the sampler only for a test that asks for it.

Its hooks keep to what pytest 7 has, since an error here would stop the user's whole run.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from devheap.capture.sampler import Sampler
    from devheap.integrations.pytest_checks import Measurement

_MARKERS = {
    "heap_limit": "fail if the test's peak memory is above this size, such as '20 MB'",
    "heap_leak_limit": "fail if the test leaves more than this size behind after a collection",
}
_MEASUREMENT: "pytest.StashKey[Measurement]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("devheap").addoption(
        "--devheap", metavar="DIR", help="write a heap profile of each test into DIR"
    )


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}(size): {meaning}")
    if folder := config.getoption("devheap"):
        try:
            (config.invocation_params.dir / folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise pytest.UsageError(f"--devheap: cannot make {folder}: {error.strerror}") from None


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    if not item.config.getoption("devheap") and not any(map(item.get_closest_marker, _MARKERS)):
        yield
        return
    from devheap.integrations import pytest_checks

    item.stash[_MEASUREMENT] = measurement = pytest_checks.Measurement(item)
    yield
    del item.stash[_MEASUREMENT]
    measurement.close()


@pytest.hookimpl(specname="pytest_runtest_call", tryfirst=True)
def pytest_start_measuring(item: pytest.Item) -> None:
    if _MEASUREMENT in item.stash:
        item.stash[_MEASUREMENT].start()


@pytest.hookimpl(specname="pytest_runtest_call", trylast=True)
def pytest_check_limits(item: pytest.Item) -> None:
    """Reached only if the test itself has passed."""
    if _MEASUREMENT in item.stash:
        item.stash[_MEASUREMENT].check()


@pytest.fixture
def heap_sampler() -> Iterator["Sampler"]:
    """A `devheap.Sampler` that is already running."""
    from devheap.capture.sampler import Sampler

    with Sampler() as sampler:
        yield sampler
