"""Loops over long columns of numbers, which run in C."""

from array import array
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from devheap._native import core

Column: TypeAlias = "array[int]"
Numbers: TypeAlias = Sequence[int]
"""A list, an array, bytes, or a memoryview that steps through an array."""

add_at, add_rows, bounds, path_to = core.add_at, core.add_rows, core.bounds, core.path_to
last_marked, renumbered = core.last_marked, core.renumbered


def filled(count: int, value: int = 0, typecode: str = "I") -> Column:
    return array(typecode, [value]) * count


def _buffer(values: Numbers) -> Numbers:
    return array("Q", values) if isinstance(values, list | range | tuple) else values


def total(values: Numbers) -> int:
    return core.add_up_column(_buffer(values))


def largest(values: Numbers) -> int:
    """-1 if there are none."""
    return core.largest_in_column(_buffer(values)) if values else -1


def running_totals(values: Numbers, typecode: str) -> Column:
    """The total before each value, and then that of all."""
    core.accumulate_column(_buffer(values), result := filled(len(values) + 1, 0, typecode))
    return result


def gather(values: Numbers, indexes: Numbers, typecode: str = "I") -> Column:
    result = filled(len(indexes), 0, typecode)
    core.gather_column(_buffer(values), _buffer(indexes), result)
    return result


def scatter(values: Numbers, indexes: Numbers, into: "Column | bytearray") -> None:
    core.scatter_column(_buffer(values), _buffer(indexes), into)


def where(values: Numbers) -> Column:
    """The indexes of those that are not 0."""
    return array("I", core.nonzero_in_column(_buffer(values)))


def marked(indexes: Iterable[int], count: int) -> bytearray:
    """A 1 at each of these indexes."""
    indexes = indexes if isinstance(indexes, array | memoryview) else array("Q", indexes)
    scatter(b"\1" * len(indexes), indexes, marks := bytearray(count))
    return marks


def distinct(indexes: Numbers) -> Column:
    """In rising order. It takes a byte for each number up to the largest."""
    return where(marked(indexes, largest(indexes) + 1))


def quotients(values: Numbers, divisor: int) -> "Column | None":
    """None if any leaves a remainder."""
    result = filled(len(values))
    return result if core.divide_column(_buffer(values), divisor, result) else None


def _counting_sort(values: Numbers, keys: Numbers, key_count: int) -> tuple[Column, Column]:
    ordered, ends = filled(len(values)), filled(key_count)
    core.group_column(_buffer(values), _buffer(keys), ordered, ends)
    return ordered, ends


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
