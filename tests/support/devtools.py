"""Opens files in the real DevTools front end. Tests get this as the `devtools` fixture.

`devtools.load(path)` gives what the panel shows, with the heaviest of `rows` first:

| file          | keys                               | each of `rows`                           |
| .heapprofile  | total_size                         | name, location, self_size, total_size    |
| .heapsnapshot | total_size, node_count             | name, count, distance, self_size,        |
| .heaptimeline | the same, samples, allocations     |   retained_size                          |
| CPU or trace  | total_ms, tracks, counters, events | name, location, self_ms, total_ms        |

By hand: `python -m tests.support.devtools FILE [SCREENSHOT.png]`.
"""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.browser import launch_chromium

HARNESS = Path(__file__).with_suffix(".js").read_text()


class Refused(AssertionError):
    """DevTools would not load the file."""


def _panel_for(path):
    is_timeline = path.name.removesuffix(".gz").endswith((".cpuprofile", ".json"))
    return "timeline" if is_timeline else "heap-profiler"


class DevTools:
    def __init__(self, browser):
        self.browser = browser

    @contextmanager
    def opened(self, path, timeout=120):
        """The tab, where scripts find `harness.panel` and `harness.view`, and what it shows."""
        path = Path(path).resolve(strict=True)
        with self.browser.tab(timeout) as tab:
            tab.visit(self.browser.front_end_url(f"panel={_panel_for(path)}"))
            tab.evaluate(HARNESS + ";0")
            yield tab, self.add(tab, path)

    def add(self, tab, path):
        """Loads a file into an open tab, beside those that it has."""
        chooser = tab.handle(
            "chooser = document.createElement('input'); chooser.type = 'file'; chooser"
        )
        tab.call("DOM.setFileInputFiles", objectId=chooser, files=[str(path)])
        shown = tab.evaluate(f"harness.open('{_panel_for(path)}', chooser.files[0])")
        if "refused" in shown:
            raise Refused(f"{path.name}: {shown['refused']}")
        return shown

    def load(self, path, screenshot=None, timeout=120):
        with self.opened(path, timeout) as (tab, shown):
            if screenshot:
                tab.screenshot(screenshot)
            return shown


if __name__ == "__main__":
    with launch_chromium() as browser:
        shown = DevTools(browser).load(*sys.argv[1:3])
    print(json.dumps({**shown, "rows": shown["rows"][:20]}, indent=2))
