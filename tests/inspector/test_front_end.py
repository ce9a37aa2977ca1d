"""The real DevTools front end records from the program in docs/live.md.

With DEVHEAP_SCREENSHOTS=FOLDER, this also takes that page's pictures, uncropped.
"""

import os
from pathlib import Path

import pytest

from tests.support.devtools import HARNESS
from tests.support.docs import examples


@pytest.fixture
def tab(browser, start):
    program = start("--inspect=0", source=examples("live.md")[0])
    with browser.tab(180) as tab:
        tab.visit(browser.front_end_url(f"v8only=true&ws={program.url[5:]}", app="js_app"))
        tab.evaluate(HARNESS + Path(__file__).with_name("front_end.js").read_text() + ";0")
        yield tab


def illustrate(tab, name):
    if folder := os.environ.get("DEVHEAP_SCREENSHOTS"):
        tab.screenshot(Path(folder, name))


def test_cpu_the_heap_s_size_sampling_and_its_link_to_the_source(tab):
    rows = tab.evaluate("live.recordCpu(2000)")["rows"]
    assert next(row["name"] for row in rows if row["location"]).startswith("checksum")
    assert tab.evaluate("live.heapSize()").endswith("B")
    top = tab.evaluate("live.recordMemory('SamplingHeap', 2000)")["rows"][0]
    assert (top["name"], top["location"].rpartition("/")[2]) == ("Session.__init__", "app.py:8")
    assert tab.evaluate("live.followFirstLink()").strip() == "self.basket = bytearray(4000)"
    illustrate(tab, "live-source.png")


def test_snapshots_a_preview_and_a_comparison(tab):
    def sessions():
        rows = tab.evaluate("live.recordMemory('HEAP')")["rows"]
        return next(row["count"] for row in rows if row["name"] == "Session")

    first, second = sessions(), sessions()
    tab.call(
        "Input.dispatchMouseEvent", type="mouseMoved", **tab.evaluate("live.reveal('Session')")
    )
    assert any("bytearray(4,000)" in field for field in tab.evaluate("live.popover()"))
    illustrate(tab, "live-snapshot.png")
    changes = tab.evaluate("harness.comparison()")["Session"]
    assert changes == {"added": second - first, "removed": 0}


def test_the_allocation_timeline(tab):
    shown = tab.evaluate("live.recordMemory('HEAP-RECORD', 2000)")
    top = max(shown["allocations"], key=lambda row: row["live_size"])
    assert (top["name"], top["location"].rpartition("/")[2]) == ("Session.__init__", "app.py:8")
    assert sum(sample["size"] > 4000 for sample in shown["samples"]) >= 2
