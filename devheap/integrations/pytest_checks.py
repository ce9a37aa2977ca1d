"""Measures one test, and holds it to the limits in its markers."""

import gc
import math
import re
import tempfile
import zlib
from pathlib import Path
from shlex import quote

import pytest

from devheap.capture.sampler import DEFAULT_INTERVAL, Sampler
from devheap.errors import Error, UsageError
from devheap.formats.saving import save
from devheap.model.sampling_info import SamplingInfo
from devheap.report.lines import heavy_lines, render_lines
from devheap.report.text import location
from devheap.units import format_size, parse_size

# With this many samples at the limit, one standard error is 1% of it.
_SAMPLES_AT_LIMIT = 10_000
_CHECKS = {"heap_limit": ("peak", "peaked at"), "heap_leak_limit": ("live", "left behind")}


class Measurement:
    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._limits: dict[str, int] = {}
        self._sampler: Sampler | None = None

    def start(self) -> None:
        try:
            for name in _CHECKS:
                if marker := self._item.get_closest_marker(name):
                    self._limits[name] = _read_limit(marker)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        intervals = [max(1, limit // _SAMPLES_AT_LIMIT) for limit in self._limits.values()]
        seed = zlib.crc32(self._item.nodeid.encode(errors="surrogatepass"))
        self._sampler = Sampler(min([DEFAULT_INTERVAL, *intervals]), seed=seed).start()

    def check(self) -> None:
        assert self._sampler is not None
        if "heap_leak_limit" in self._limits:
            gc.collect()
        self._sampler.stop()
        for name, limit in self._limits.items():
            info = self._sampler.profile(_CHECKS[name][0])
            if info.total_size > limit:
                lines = self._explain(name, info, self._sampler.interval)
                self._sampler = None
                pytest.fail("\n".join(lines), pytrace=False)

    def close(self) -> None:
        if self._sampler is None:
            return
        self._sampler.stop()
        if self._item.config.getoption("devheap"):
            try:
                self._save(self._sampler.profile("peak"))
            except Error as error:
                self._item.warn(pytest.PytestWarning(f"devheap: {error}"))

    def _explain(self, name: str, info: SamplingInfo, interval: int) -> list[str]:
        size, limit = info.total_size, self._limits[name]
        error = (
            f"standard error at most {math.sqrt(interval / size):.1%}, "
            f"from a sample every {format_size(interval)}"
            if interval > 1
            else "exact"
        )
        try:
            last_line = f"Open it: devheap open {quote(location(str(self._save(info))))}"
        except Error as failure:
            last_line = f"No profile saved: {failure}"
        return [
            f"{name}: the test {_CHECKS[name][1]} {format_size(size)}, "
            f"above its limit of {format_size(limit)} ({error})",
            *render_lines(heavy_lines(info.profile, info.view)),
            last_line,
        ]

    def _save(self, info: SamplingInfo) -> Path:
        config, test = self._item.config, self._item.nodeid
        if chosen := config.getoption("devheap"):
            folder: Path = config.invocation_params.dir / chosen
        elif config.pluginmanager.has_plugin("cacheprovider"):
            folder = config.cache.mkdir("devheap")
        else:
            folder = Path(tempfile.mkdtemp(prefix="devheap-"))
        # The checksum keeps apart tests whose names differ only in what a file name cannot hold.
        checksum = zlib.crc32(test.encode(errors="surrogatepass"))
        name = re.sub(r"[^A-Za-z0-9_.]+", "-", test)[-180:].strip("-.")
        path = folder / f"{name}-{checksum:08x}.heapprofile"
        save(info, path)
        return path


def _read_limit(marker: pytest.Mark) -> int:
    given = [*marker.args, *marker.kwargs.values()]
    if len(given) != 1:
        raise UsageError(f"{marker.name} takes one size, such as '20 MB', but got {given!r}")
    return parse_size(given[0], marker.name, smallest=0)
