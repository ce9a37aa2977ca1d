"""What the `devheap` key of a `.heapprofile` must satisfy beyond its schema."""

from collections.abc import Iterator
from typing import Any

from devheap.formats.devtools.faults import Fault
from devheap.formats.devtools.own_key import CURVE_KEYS
from devheap.model.profile import Blocks


def faults(key: dict[str, Any]) -> Iterator[Fault]:
    if key["view"] not in key["views"]:
        yield Fault("$.devheap.view", f"{key['view']!r} is not among the views")
    for index, stack in enumerate(key["stacks"]):
        # A tuple is from `core.parse_stacks`, which has checked it.
        if type(stack) is not tuple and max(stack) >= len(key["frames"]):
            yield Fault(f"$.devheap.stacks[{index}]", f"there is no frame {max(stack)}")
    for name, view in key["views"].items():
        yield from _view_faults(view, len(key["stacks"]), f"$.devheap.views.{name}")
    yield from _reference_faults(key)
    if history := key.get("history"):
        yield from _history_faults(history, len(key["stacks"]))
    if curve := key.get("curve"):
        if len({len(curve[name]) for name in CURVE_KEYS}) > 1:
            yield Fault("$.devheap.curve", "its series differ in length")
        if curve["seconds"] != sorted(curve["seconds"]):
            yield Fault("$.devheap.curve.seconds", "should rise")
    for index, spike in enumerate((key.get("spikes") or {}).get("kept", ())):
        path = f"$.devheap.spikes.kept[{index}]"
        if not len(spike["stacks"]) == len(spike["added"]) == len(spike["beyondLive"]):
            yield Fault(path, "its columns differ in length")
        if (last := max(spike["stacks"], default=-1)) >= len(key["stacks"]):
            yield Fault(f"{path}.stacks", f"there is no stack {last}")
        if "live" not in key["views"]:
            yield Fault(path, "a spike needs the live view")


def _reference_faults(key: dict[str, Any]) -> Iterator[Fault]:
    for column, other in (("noteCodes", "notes"), ("labels", "stacks")):
        if key.get(column) and len(key[column]) != len(key[other]):
            yield Fault(f"$.devheap.{column}", f"should have as many items as `{other}`")
    addresses = key.get("addresses", ())
    for column, table, numbers in (
        ("labels", "labelSets", key.get("labels") or ()),
        ("addresses", "frames", [entry[0] for entry in addresses]),
        ("addresses", "mappings", [entry[2] for entry in addresses if entry[2] is not None]),
    ):
        if (last := max(numbers, default=-1)) >= len(key.get(table, ())):
            yield Fault(f"$.devheap.{column}", f"`{table}` has no item {last}")


def _history_faults(history: dict[str, Any], stacks: int) -> Iterator[Fault]:
    totals = [history[name] for name in ("seconds", "activity", "live", "rss")]
    totals += filter(None, map(history.get, ("highest", "highestRss", "threads")))
    totals += history.get("counts", {}).values()
    if len(set(map(len, [*totals, *history["levels"], *history["floors"]]))) > 1:
        yield Fault("$.devheap.history", "its series differ in length")
    if not len(history["stacks"]) == len(history["levels"]) == len(history["floors"]):
        yield Fault("$.devheap.history", "`stacks`, `levels` and `floors` differ in length")
    if (last := max(history["stacks"], default=-1)) >= stacks:
        yield Fault("$.devheap.history.stacks", f"there is no stack {last}")


def _view_faults(view: dict[str, Any], stacks: int, path: str) -> Iterator[Fault]:
    for column in ("values", "counts", "variances"):
        if view.get(column) is not None and len(view[column]) != stacks:
            yield Fault(f"{path}.{column}", f"should have {stacks} items, one for each stack")
    if blocks := view.get("blocks"):
        if len({len(blocks[column]) for column in Blocks._fields}) > 1:
            yield Fault(f"{path}.blocks", "its columns differ in length")
        if (last := max(blocks["stacks"], default=-1)) >= stacks:
            yield Fault(f"{path}.blocks.stacks", f"there is no stack {last}")
