"""A reading in Prometheus's text format."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from devheap.model.frames import valid_text
from devheap.questions.top import heaviest_rows
from devheap.serve.family import Member, Scrape

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def render_metrics(reading: Scrape, most_lines: int) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(reading, most_lines))
    return generate_latest(registry)


class _Collector:
    def __init__(self, reading: Scrape, most_lines: int) -> None:
        self._reading, self._most_lines = reading, most_lines

    def collect(self) -> Iterator[Metric]:
        members, total, unread = self._reading
        yield from _by_process(members)
        yield CounterMetricFamily(
            "devheap_allocated_bytes",
            "Allocated by all the processes, freed or not, estimated from samples.",
            sum(total.views["allocated"].values),
        )
        yield GaugeMetricFamily(
            "devheap_unread_processes",
            "Recorded processes that have no file to read, as those below --child-floor.",
            unread,
        )
        lines = GaugeMetricFamily(
            "devheap_line_live_bytes",
            "Live memory of the heaviest own lines in all the processes, estimated from samples.",
            labels=["file", "line", "function"],
        )
        for row in heaviest_rows(total, "live", "own", self._most_lines)[: self._most_lines]:
            place = row.file, row.line, row.function
            lines.add_metric([valid_text(str(part or "")) for part in place], row.self)
        yield lines


def _by_process(members: list[Member]) -> list[Metric]:
    live = GaugeMetricFamily(
        "devheap_live_bytes", "Allocated and not yet freed, estimated from samples.", labels=["pid"]
    )
    rss = GaugeMetricFamily("devheap_rss_bytes", "Resident memory.", labels=["pid"])
    parts = GaugeMetricFamily(
        "devheap_rss_part_bytes",
        "What resident memory is made of. Any change since that was measured is unexplained.",
        labels=["pid", "part"],
    )
    for process, profile in members:
        pid, resident = str(process.pid), process.size("VmRSS")
        if profile:
            live.add_metric([pid], sum(profile.views["live"].values))
        if resident is None:
            continue
        rss.add_metric([pid], resident)
        known = profile.run.rss_parts.parts if profile and profile.run.rss_parts else {}
        for name, size in (known | {"unexplained": resident - sum(known.values())}).items():
            parts.add_metric([pid, name], size)
    return [live, rss, parts]
