"""Puts the page together, with its style, scripts and data inside it."""

import base64
import gzip
import hashlib
import json
import re
from importlib.resources import files
from string import Template
from typing import Any, BinaryIO

from devheap.model.notes import without
from devheap.model.ownership import ownership_of
from devheap.questions.story import Story
from devheap.render.html import sections, stacks
from devheap.render.html.markup import joined
from devheap.render.html.views import with_extra_views
from devheap.render.sources import Sources
from devheap.render.text.story import facts

_SCRIPTS = ("format.js", "stacks.js", "flame.js", "table.js", "address.js", "main.js")
_LONGEST_PLAIN_DATA = 400_000


def write_page(story: Story, stream: BinaryIO, with_source: bool = True) -> list[str]:
    """Returns notes on what the page leaves out."""
    sources = Sources(story.whole.run, story.top.ended_ns, with_source)
    whole, extra_views = with_extra_views(story)
    shown, folded = stacks.for_page(whole)
    left_out = [
        f"the flame graph and its table have the {folded:,} smallest stacks folded into one: "
        f"a page holds {stacks.MOST_STACKS:,} stacks, of {stacks.MOST_FRAMES:,} frames in all"
    ] * bool(folded)
    data, packed = stacks.pack(shown, story.view, sources, ownership_of(story.whole.run))
    data |= {"extraViews": extra_views, "isDifference": story.is_difference}
    script = "".join(map(_script, _SCRIPTS))
    parts = [
        sections.answer(story),
        sections.notes([*without(story.whole.notes, *_told(story)), *left_out]),
        sections.over_time(story),
        sections.spikes(story, sources),
        sections.changes(story, sources),
        sections.verdicts(story, sources),
        sections.variables(story),
        sections.waiting(story),
        sections.rss_parts(story),
        sections.holders(story),
    ]
    page = Template(_asset("page.html")).substitute(
        title=joined(story.title),
        about=joined(" · ".join(facts(story))),
        sections=joined(parts),
        style=_asset("page.css"),
        data=_embedded(data),
        stacks=base64.b64encode(packed).decode(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    stream.write(page.encode())
    return left_out


def _told(story: Story) -> list[str]:
    """The codes of the notes that would repeat the sentences, or are about another view."""
    return [
        "filtered",
        *["peak-sum"] * (story.view != "peak"),
        *["unfinished"] * ("kills" in story.topics),
    ]


def _embedded(data: dict[str, Any]) -> str:
    """JSON or, if that is long, a JSON string with its gzip. No `<` is left to end the element."""
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    if len(text) <= _LONGEST_PLAIN_DATA:
        return text
    return json.dumps(base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode())


def _asset(name: str) -> str:
    return (files("devheap.render.html") / "assets" / name).read_text(encoding="utf-8")


def _script(name: str) -> str:
    """The files become one module, so they need not import from each other."""
    return re.sub(r"^(import .*\n|export )", "", _asset(name), flags=re.MULTILINE)
