import json
from contextlib import ExitStack

import pytest

from tests.support.commands import devheap
from tests.support.firefox import find_firefox, launch_firefox
from tests.support.runs import wait_until


class Page:
    """A report in a browser, used through the mouse and the keyboard."""

    def __init__(self, tab, url):
        self.tab, self.complaints = tab, tab.complaints
        for domain in ("Runtime", "Log", "Network") if hasattr(tab, "call") else ():
            tab.call(f"{domain}.enable")
        tab.visit(url)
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
        self.tab.click_at(*self.scroll_to(selector, words))

    def scroll_to(self, selector, words):
        """Returns the element's middle."""
        return self.tab.evaluate(f"""{{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const shown = all.filter(each => each.checkVisibility());
            const target = shown.find(each => each.innerText.includes({json.dumps(words)}));
            target.scrollIntoView({{block: "center"}});
            const box = target.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]
        }}""")

    def press(self, *keys):
        for key in keys:
            self.tab.press(key)

    def choose(self, name, words):
        """Typing into a list picks the option that begins so."""
        labels = "[...document.querySelectorAll('#choices label')]"
        self.tab.evaluate(f"{labels}.find(l => l.innerText.startsWith('{name}')).control.focus()")
        self.press(*words)


@pytest.fixture(scope="session")
def firefox():
    if not find_firefox():
        pytest.skip("needs Firefox: put `firefox-esr` on PATH")
    with launch_firefox() as running:
        yield running


@pytest.fixture
def report(request, browser, tmp_path):
    """Writes a report, and opens it. No page may complain. It may be given "firefox"."""
    pages, chosen = [], request.getfixturevalue(getattr(request, "param", "browser"))
    with ExitStack() as tabs:

        def opened(*arguments, command="report", address=""):
            path = tmp_path / f"report-{len(pages)}.html"
            devheap(command, *arguments, "-o", path, cwd=tmp_path)
            pages.append(Page(tabs.enter_context(chosen.tab()), path.as_uri() + address))
            return pages[-1]

        yield opened
        assert [page.complaints() for page in pages] == [[]] * len(pages)
