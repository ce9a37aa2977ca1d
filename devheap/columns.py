"""Loops over long columns of whole numbers. They run in C where the extension is built."""

from array import array
from collections.abc import Sequence
from itertools import accumulate, compress
from typing import TypeAlias

try:
    from devheap._native import core
except ImportError:
    IN_C = False
else:
    IN_C = True

Column: TypeAlias = "array[int]"
Numbers: TypeAlias = Sequence[int]
"""A list, an array, bytes, or a memoryview that steps through an array."""


def filled(count: int, value: int = 0, typecode: str = "I") -> Column:
    return array(typecode, [value]) * count


def _in_c(*columns: Numbers) -> bool:
    return IN_C and not any(isinstance(column, list | range | tuple) for column in columns)


def parse_plain(text: bytes) -> bytes | None:
    """`1,2,3` as 32-bit numbers; None for anything else, which a JSON parser must then judge."""
    return core.parse_column(text) if IN_C else None


def find_plain_strings(text: bytearray, start: int) -> "Column | None":
    """Where each string of `"a","b"]` begins, and then the bracket. None as above."""
    found = core.find_strings(text, start) if IN_C else None
    return array("I", found) if found else None


def total(values: Numbers) -> int:
    return core.add_up_column(values) if _in_c(values) else sum(values)


def largest(values: Numbers) -> int:
    """-1 if there are none."""
    return core.largest_in_column(values) if _in_c(values) and values else max(values, default=-1)


def running_totals(values: Numbers, typecode: str) -> Column:
    """The total before each value, and then that of all."""
    if not _in_c(values):
        return array(typecode, accumulate(values, initial=0))
    core.accumulate_column(values, result := filled(len(values) + 1, 0, typecode))
    return result


def gather(values: Numbers, indexes: Numbers, typecode: str = "I") -> Column:
    if not _in_c(values, indexes):
        return array(typecode, map(values.__getitem__, indexes))
    core.gather_column(values, indexes, result := filled(len(indexes), 0, typecode))
    return result


def scatter(values: Numbers, indexes: Numbers, into: "Column | bytearray") -> None:
    if _in_c(values, indexes):
        core.scatter_column(values, indexes, into)
    else:
        for index, value in zip(indexes, values, strict=True):
            into[index] = value


def where(values: Numbers) -> Column:
    """The indexes of those that are not 0."""
    if _in_c(values):
        return array("I", core.nonzero_in_column(values))
    return array("I", compress(range(len(values)), values))


def quotients(values: Numbers, divisor: int) -> "Column | None":
    """None if any leaves a remainder."""
    if _in_c(values):
        return (
            result if core.divide_column(values, divisor, result := filled(len(values))) else None
        )
    if any(map(divisor.__rmod__, values)):
        return None
    return array("I", map(divisor.__rfloordiv__, values))


def _counting_sort(values: Numbers, keys: Numbers, key_count: int) -> tuple[Column, Column]:
    ends = filled(key_count)
    if _in_c(values, keys):
        core.group_column(values, keys, ordered := filled(len(values)), ends)
        return ordered, ends
    for key in keys:
        ends[key] += 1
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return gather(values, order), array("I", accumulate(ends))


def counting(count: int) -> Column:
    """0, 1, 2 and so on."""
    return running_totals(b"\1" * count, "I")[:count]


def sorting_order(keys: Numbers, key_count: int) -> tuple[Column, Column]:
    """The indexes in order of their keys, and where each key's end in that order."""
    return _counting_sort(counting(len(keys)), keys, key_count)


def grouped(values: Numbers, keys: Numbers, key_count: int) -> list[Column]:
    """For each key, the values that have it, in their order."""
    ordered, ends = _counting_sort(values, keys, key_count)
    return [ordered[start:end] for start, end in zip([0, *ends], ends, strict=False)]
