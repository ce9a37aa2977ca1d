"""pytest loads this in every run, so it imports the sampler only for a test that asks for it.

It keeps to what pytest 6 has, since an error here would stop the user's whole run.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from devheap.errors import UsageError
from devheap.integrations.testing import limits

if TYPE_CHECKING:
    from devheap.capture.sampler import Sampler


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("devheap").addoption(
        "--devheap",
        metavar="DIR",
        help="write a heap profile of each test into DIR, and list the heaviest tests",
    )
    for name, meaning in limits.INI_OPTIONS.items():
        parser.addini(name, meaning)


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in limits.MARKERS.items():
        config.addinivalue_line("markers", f"{name}(size, warmup=0, threads='all'): {meaning}")
    try:
        limits.check_ini(config)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    if folder := config.getoption("devheap"):
        try:
            (config.invocation_params.dir / folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise pytest.UsageError(f"--devheap: cannot make {folder}: {error.strerror}") from None


def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not limits.has_any(item):
        return None
    from devheap.integrations.testing.running import run_with_limits

    return run_with_limits(item, nextitem)


def _is_measured(item: pytest.Item) -> bool:
    return bool(item.config.getoption("devheap")) or limits.has_any(item)


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    if not _is_measured(item):
        yield
        return
    from devheap.integrations.testing.running import measuring_body

    with measuring_body(item):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Generator[None, Any, None]:
    outcome = yield
    if call.when == "call" and _is_measured(item):
        from devheap.integrations.testing.running import after_body

        after_body(item, call, outcome.get_result())


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if config.getoption("devheap"):
        from devheap.integrations.testing.results import print_heaviest_tests

        print_heaviest_tests(terminalreporter)


@pytest.fixture
def heap_sampler() -> Iterator[Sampler]:
    """A `devheap.Sampler` that is already running."""
    from devheap.capture.sampler import Sampler

    with Sampler() as sampler:
        yield sampler
