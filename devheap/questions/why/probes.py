"""Picks a bounded number of items that stand for millions, in proportion to their bytes."""

import random
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)

_PROBES = 1000


def spread_over(total: int, item_at: Callable[[int], tuple[Item, int]]) -> dict[Item, int]:
    """The bytes that each picked item stands for, in the items' order.

    `item_at` gives the item that holds an offset below `total`, and its size. Each of many equal
    stretches gets a probe at a random place, since a fixed place would be biased on a heap
    that repeats itself. An item too large to be missed counts exactly; the others share the rest.
    """
    stride, share = -(-total // _PROBES) or 1, random.Random(0).random
    offsets = (start + int(share() * stride) for start in range(0, total, stride))
    hits = Counter(item_at(offset) for offset in offsets if offset < total)
    exact = {item: size for item, size in hits if size >= 2 * stride}
    rest = total - sum(exact.values())
    hits_left = sum(count for (item, _), count in hits.items() if item not in exact)
    shares = {}
    for (item, size), count in hits.items():
        shares[item] = size if item in exact else rest * count // hits_left
        if item not in exact:
            rest, hits_left = rest - shares[item], hits_left - count
    return shares
