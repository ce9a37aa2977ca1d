"""Checks labels, bounds how many there are, and spells them as the C extension reads them."""

from devheap.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

MOST_KEYS, MOST_VALUES = 16, 200
"""In the whole process, and for each key. Later values count as `(other)`."""
LONGEST_KEY, LONGEST_VALUE = 30, 90
"""In bytes of UTF-8. A longer value is cut."""
OTHER = "(other)"

_known: dict[str, dict[str, bytes]] = {}


class LabelText(bytes):
    """Keys and values by turns, each ended by NUL. The extension finds it by its type."""


def pair_text(key: str, value: str) -> bytes:
    values = _known.get(key) or _add_key(key)
    text = values.get(value)
    if text is None:
        if len(values) > MOST_VALUES or len(value) > 4096:
            return values[OTHER]
        text = values[value] = _spell(key, value)
    return text


def _add_key(key: str) -> dict[str, bytes]:
    if not key.isprintable() or not 0 < len(key.encode()) <= LONGEST_KEY or "=" in key:
        raise UsageError(f"{key!r} cannot name a label; use 1 to {LONGEST_KEY} letters, without =")
    if key.startswith("devheap."):
        raise UsageError(f"{key!r} cannot name a label; names that begin so are devheap's own")
    if len(_known.keys() - {"route"}) >= MOST_KEYS and key != "route":
        raise UsageError(f"{key!r} is one label name too many; a process can have {MOST_KEYS}")
    return _known.setdefault(key, {OTHER: _spell(key, OTHER)})


def _spell(key: str, value: str) -> bytes:
    cut = value.replace("\0", "\\x00").encode(errors="backslashreplace")[:LONGEST_VALUE]
    return f"{key}\0{cut.decode(errors='ignore')}\0".encode()


def pairs_of(labels: "Mapping[str, object]") -> dict[str, bytes]:
    return {key: pair_text(key, str(value)) for key, value in labels.items()}
