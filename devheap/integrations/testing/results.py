"""What a measured test leaves: its failure, its profile, and its figures in the reports."""

from __future__ import annotations

import math
import re
import tempfile
from pathlib import Path
from typing import Any

import pytest

from devheap.errors import Error
from devheap.integrations.testing.limits import LEAK, PEAK, Limit
from devheap.integrations.testing.measuring import Measurement, Reading, checksum
from devheap.outputs import save
from devheap.render.escaping import location, printable, shell_word
from devheap.render.text.lines import heavy_lines, render_lines
from devheap.units import format_size

_VERBS = {PEAK: "peaked at", LEAK: "left behind"}
_HEAVIEST_TESTS = 10
_STRICT_XPASS = "[XPASS(strict)]"


def record(
    item: pytest.Item, measurement: Measurement, report: Any, advice: list[str]
) -> list[tuple[str, object]]:
    """Fails `report` if a limit is exceeded, and returns the properties for the junit report."""
    if not measurement.has_run:
        return []
    shown = peak = measurement.peak()
    figures: dict[str, object] = {"heap_peak": peak.size}
    for limit in measurement.limits:
        if limit.name == LEAK:
            figures["heap_left"] = measurement.reading(limit).size
    if exceeded := measurement.exceeded():
        shown = measurement.reading(exceeded[0])
    last_line = ""
    if exceeded or item.config.getoption("devheap"):
        try:
            figures["heap_profile"] = path = str(_save(item, shown))
            last_line = f"Open it: devheap open {shell_word(path)}"
        except Error as error:
            last_line = f"No profile saved: {error}"
            item.warn(pytest.PytestWarning(f"devheap: {error}"))
    for line in heavy_lines(peak.profile, peak.view, limit=1, by="own"):
        figures["heap_peak_line"] = line.origin.place
    if exceeded:
        lines = [line for limit in exceeded for line in _explain(limit, measurement.reading(limit))]
        _fail(item, report, "\n".join([*lines, *advice, last_line]))
    return list(figures.items())


def compare_runs(first: Measurement, second: Measurement) -> list[str]:
    if not second.body_passed:
        return ["The test was run again to see whether this happens only once, but did not pass."]
    lines = []
    for limit in first.exceeded():
        again = f"Run again, it {_VERBS[limit.name]} {format_size(second.reading(limit).size)}"
        lines.append(
            f"{again}, so this is no cost of first use."
            if limit in second.exceeded()
            else f"{again}: this is a cost of first use, such as an import or a cache. "
            f"A warm-up cures it: give {limit.name} `warmup=1`."
        )
    return lines


def _explain(limit: Limit, reading: Reading) -> list[str]:
    interval = reading.profile.run.interval or 1
    error = (
        f"standard error at most {math.sqrt(interval / reading.size):.1%}, "
        f"from a sample every {format_size(interval)}"
        if interval > 1
        else "exact"
    )
    return [
        f"{limit.name}: the test {_VERBS[limit.name]} {format_size(reading.size)}, "
        f"above its limit of {format_size(limit.size)} ({error})",
        *render_lines(heavy_lines(reading.profile, reading.view, by="own")),
    ]


def _fail(item: pytest.Item, report: Any, message: str) -> None:
    # pytest has already taken an `xfail` test for one that passed against expectation.
    if report.failed and str(report.longrepr).startswith(_STRICT_XPASS):
        report.wasxfail = report.longrepr.removeprefix(_STRICT_XPASS).strip()
    report.outcome = "skipped" if hasattr(report, "wasxfail") else "failed"
    with pytest.raises(pytest.fail.Exception) as failure:
        pytest.fail(message, pytrace=False)
    report.longrepr = item.repr_failure(failure)


def _save(item: pytest.Item, reading: Reading) -> Path:
    config: Any = item.config
    if chosen := config.getoption("devheap"):
        folder = config.invocation_params.dir / chosen
    elif config.pluginmanager.has_plugin("cacheprovider"):
        folder = (getattr(config.cache, "mkdir", None) or config.cache.makedir)("devheap")
    else:
        folder = tempfile.mkdtemp(prefix="devheap-")
    # The checksum keeps apart tests whose names differ only in what a file name cannot hold.
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", item.nodeid)[-180:].strip("-.")
    path = Path(folder, f"{name}-{checksum(item.nodeid):08x}.heapprofile")
    save(reading.profile, path, view=reading.view)
    return path


def print_heaviest_tests(terminal: Any) -> None:
    """From the reports, which is all that arrives from pytest-xdist's workers."""
    tests = [
        (figures["heap_peak"], report.nodeid, figures)
        for reports in terminal.stats.values()
        for report in reports
        if getattr(report, "when", None) == "teardown"
        and "heap_profile" in (figures := dict(pair[:2] for pair in report.user_properties))
    ]
    if not tests:
        return
    tests.sort(key=lambda test: -test[0])
    terminal.write_sep("=", "devheap: the heaviest tests by peak")
    for peak, test, figures in tests[:_HEAVIEST_TESTS]:
        place = figures.get("heap_peak_line", "")
        terminal.write_line(f"{format_size(peak):>11}  {printable(test)}  {place}".rstrip())
    heaviest = tests[0][2]["heap_profile"]
    count = f"{len(tests)} profile{'s' if tests[1:] else ''}"
    terminal.write_line(f"Wrote {count} to {location(str(Path(heaviest).parent))}")
    terminal.write_line(f"Read the heaviest: devheap top {shell_word(heaviest)} --by own")
