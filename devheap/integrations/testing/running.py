"""Runs a test that has limits: warm-ups, the measured run, and a second run to explain a failure.

A leak is known only after the teardown, so we hold the test's reports back until then.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import pytest
from _pytest import runner
from _pytest.reports import TestReport

from devheap.errors import UsageError
from devheap.integrations.testing import limits, results
from devheap.integrations.testing.measuring import Measurement

_Result = TypeVar("_Result")
_OTHER_RUNNER = "Another plugin ran this test, so it had no warm-up and its fixtures were alive."

_ours: dict[pytest.Item, Measurement | None] = {}
"""The test that `run_with_limits` is running. A warm-up has no measurement."""
_others: dict[pytest.Item, Measurement] = {}
"""The test that pytest or another plugin is running, from its body to its report."""


@contextmanager
def measuring_body(item: pytest.Item) -> Iterator[None]:
    if item in _ours:
        measurement = _ours[item]
    else:
        try:
            measurement = _others[item] = Measurement(item.nodeid, limits.of_test(item))
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
    if measurement:
        measurement.start()
    yield
    if measurement:
        measurement.end_body()


def after_body(item: pytest.Item, call: pytest.CallInfo[None], report: TestReport) -> None:
    if not (measurement := _ours.get(item) or _others.get(item)):
        return
    if not measurement.has_run:  # The body goes on, and this is the report of a subtest.
        measurement.has_failed_subtest |= report.failed
        return
    measurement.body_passed = call.excinfo is None and not measurement.has_failed_subtest
    if measurement := _others.pop(item, None):
        measurement.finish()
        item.user_properties += results.record(item, measurement, report, [_OTHER_RUNNER])


def run_with_limits(item: pytest.Item, following: pytest.Item | None) -> bool | None:
    try:
        chosen = limits.of_test(item)
    except UsageError:
        return None  # `measuring_body` makes this the test's failure.
    if _run_by_another_plugin(item, following):
        return True
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    with _keeping_shared_fixtures(item):
        reports = _run_and_judge(item, following, chosen)
    if failure := _tear_down_shared_fixtures(item, following):
        failure.user_properties = reports[-1].user_properties
        reports[-1] = failure
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def _run_and_judge(item: Any, following: Any, chosen: list[limits.Limit]) -> list[TestReport]:
    for _ in range(max(limit.warmup or 0 for limit in chosen)):
        with _holding_back_subtests(item) as subtests:
            reports = _run_once(item, item.parent, None)
        if not all(report.passed or report.skipped for report in subtests):
            break  # The measured run reports the failure.
        if not all(report.passed for report in reports):
            return reports
    measurement = Measurement(item.nodeid, chosen)
    reports = _run_once(item, following, measurement)
    if not measurement.has_run:
        return reports
    _, body, teardown = reports
    advice = []
    # Only a second run can tell a leak from what a program sets up on first use.
    if body.passed and any(limit.warmup is None for limit in measurement.exceeded()):
        with _holding_back_subtests(item):
            _run_once(item, item.parent, second := Measurement(item.nodeid, chosen))
        advice = results.compare_runs(measurement, second)
    teardown.user_properties += results.record(item, measurement, body, advice)
    return reports


def _run_once(item: Any, following: Any, measurement: Measurement | None) -> list[TestReport]:
    properties, sections = list(item.user_properties), list(item._report_sections)
    _ours[item] = measurement
    try:
        reports = run_user_code(runner.runtestprotocol, item, False, following)
        # pytest keeps a test class's instance for the whole session.
        if type(item) is pytest.Function and hasattr(item.instance, "__dict__"):
            vars(item.instance).clear()
    finally:
        del _ours[item]
        if measurement:
            measurement.finish()
    item.user_properties[:], item._report_sections[:] = properties, sections
    return reports


@contextmanager
def _holding_back_subtests(item: pytest.Item) -> Iterator[list[TestReport]]:
    """A subtest reports at once, but only those of the measured run should count."""
    reports: list[TestReport] = []
    session: Any = item.session
    session.gethookproxy = lambda path: _Hooks(type(session).gethookproxy(session, path), reports)
    try:
        yield reports
    finally:
        del session.gethookproxy


class _Hooks:
    def __init__(self, hooks: object, reports: list[TestReport]) -> None:
        self._hooks = hooks
        self.pytest_runtest_logreport = lambda report: reports.append(report)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)


@contextmanager
def _keeping_shared_fixtures(item: Any) -> Iterator[None]:
    """Otherwise a module's last test would be judged after the module's fixtures are gone."""
    state = item.session._setupstate
    tear_down = state.teardown_exact
    # Before pytest 7, the test itself came first among the arguments.
    state.teardown_exact = lambda *arguments: tear_down(*arguments[:-1], item.parent)
    try:
        yield
    finally:
        del state.teardown_exact


def _tear_down_shared_fixtures(item: Any, following: pytest.Item | None) -> TestReport | None:
    """The report of a teardown that failed."""
    session, capture = item.session, item.config.pluginmanager.get_plugin("capturemanager")
    arguments = [item] if pytest.__version__.startswith("6.") else []
    arguments.append(None if session.shouldfail or session.shouldstop else following)
    with capture.item_capture("teardown", item) if capture else nullcontext():
        call = runner.CallInfo.from_call(
            lambda: session._setupstate.teardown_exact(*arguments),
            "teardown",
            reraise=(KeyboardInterrupt, pytest.exit.Exception),
        )
    return TestReport.from_item_and_call(item, call) if call.excinfo else None


def _run_by_another_plugin(item: pytest.Item, following: pytest.Item | None) -> bool:
    """One that forks or retries tests gets its turn, even if it was loaded before us."""
    given = {"item": item, "nextitem": following}
    waiting = []
    for hook in item.ihook.pytest_runtest_protocol.get_hookimpls():
        if hook.function.__module__ == "devheap.integrations.pytest_plugin":
            break
        if hook.plugin is not runner and not (hook.hookwrapper or getattr(hook, "wrapper", False)):
            waiting.append(hook)
    return any(run_user_code(h.function, *map(given.get, h.argnames)) for h in reversed(waiting))


def run_user_code(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """The sampler ignores all that devheap's code calls, except through a function of this name."""
    return function(*arguments)
