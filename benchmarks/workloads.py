"""Deterministic jobs on the standard library that allocate a lot, about 0.1 s each."""

import csv
import difflib
import html.parser
import io
import pickle
import pprint
import tokenize
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

SOURCE = Path(difflib.__file__).read_text()
READINGS = [
    {"station": f"S{n % 97}", "hour": n, "values": [n / 7, n / 11], "ok": n % 3 > 0}
    for n in range(3000)
]
PAGE = "".join(f'<li class="r{n % 5}"><a href="/item/{n}">Item {n}</a></li>' for n in range(4000))


def csv_tables() -> None:
    for _ in range(5):
        text = io.StringIO()
        writer = csv.DictWriter(text, list(READINGS[0]))
        writer.writeheader()
        writer.writerows(READINGS)
        sorted(csv.DictReader(text.getvalue().splitlines()), key=lambda row: row["station"])


def pickles() -> None:
    for _ in range(25):
        pickle.loads(pickle.dumps(READINGS))


def tokens() -> None:
    for _ in range(4):
        tokenize.untokenize(tokenize.generate_tokens(io.StringIO(SOURCE).readline))


def html_pages() -> None:
    for _ in range(2):
        html.parser.HTMLParser().feed(PAGE)


def pretty_printing() -> None:
    pprint.pformat(READINGS, width=40)


def fractions() -> None:
    for n in range(1, 4000):
        sum(Fraction(k, n) for k in range(12))


@dataclass
class _Trie:
    children: dict[str, "_Trie"]

    def add(self, word: str) -> None:
        if word:
            self.children.setdefault(word[0], _Trie({})).add(word[1:])


def tries() -> None:
    """The worst case: little but small allocations, under stacks of every depth to 80."""
    for _ in range(2):
        root = _Trie({})
        for line in SOURCE.splitlines():
            root.add(line)


WORKLOADS: dict[str, Callable[[], None]] = {
    job.__name__: job
    for job in (csv_tables, pickles, tokens, html_pages, pretty_printing, fractions, tries)
}
