"""HTML in which a string is always text, and only an `Html` is markup."""

from collections.abc import Iterable
from html import escape

from devheap.render.escaping import printable


class Html(str):
    __slots__ = ()


Content = str | Iterable["Content"] | None


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(escape(printable(content)))
    return Html("".join(map(joined, content or ())))


def tag(name: str, *content: Content, **attributes: str) -> Html:
    """`name` may have classes after it, as in `td.number`. `aria_label` is `aria-label`."""
    name, *classes = name.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    listed = "".join(f' {k.replace("_", "-")}="{joined(v)}"' for k, v in attributes.items())
    return Html(f"<{name}{listed}>{joined(content)}</{name}>")
