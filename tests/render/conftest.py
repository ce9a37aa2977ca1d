import json
from contextlib import ExitStack

import pytest

from tests.support.commands import devheap
from tests.support.runs import wait_until

KEYS = {"Enter": 13, "Escape": 27, "Tab": 9}


class Page:
    """A report in Chromium, used through the mouse and the keyboard."""

    def __init__(self, tab, path):
        self.tab = tab
        for domain in ("Runtime", "Log", "Network"):
            tab.call(f"{domain}.enable")
        tab.visit(path.as_uri())
        wait_until(lambda: self.text("#status") or self.complaints())

    def texts(self, selector):
        """Of the elements that are shown."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        shown = f"{found}.filter(each => each.checkVisibility())"
        return self.tab.evaluate(
            f"{shown}.map(each => each.innerText.replace(/\\s+/g, ' ').trim())"
        )

    def text(self, selector):
        return " | ".join(self.texts(selector))

    def click(self, selector, words=""):
        x, y = self.tab.evaluate(f"""{{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const target = all.find(each => each.innerText.includes({json.dumps(words)}));
            target.scrollIntoView({{block: "center"}});
            const box = target.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]
        }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.tab.call(
                "Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1
            )

    def press(self, *keys):
        for key in keys:
            text = key if len(key) == 1 else ""
            event = {"key": key, "windowsVirtualKeyCode": KEYS.get(key, 0)}
            self.tab.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.tab.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def choose(self, name, words):
        """Typing into a list picks the option that begins so."""
        labels = "[...document.querySelectorAll('#choices label')]"
        self.tab.evaluate(f"{labels}.find(l => l.innerText.startsWith('{name}')).control.focus()")
        self.press(*words)

    def complaints(self):
        """Errors, dialogs, and requests for anything but the page."""
        self.tab.evaluate("0")
        bad = ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        requests = [
            event
            for event in self.tab.events
            if event["method"] == "Network.requestWillBeSent"
            and not event["params"]["request"]["url"].startswith(("data:", "blob:"))
        ]
        return [event for event in self.tab.events if event["method"] in bad] + requests[1:]


@pytest.fixture
def report(browser, tmp_path):
    """Writes a report, and opens it. No page may complain."""
    pages = []
    with ExitStack() as tabs:

        def opened(*arguments, command="report"):
            path = tmp_path / f"report-{len(pages)}.html"
            devheap(command, *arguments, "-o", path, cwd=tmp_path)
            pages.append(Page(tabs.enter_context(browser.tab()), path))
            return pages[-1]

        yield opened
        assert [page.complaints() for page in pages] == [[]] * len(pages)
