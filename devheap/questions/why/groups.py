"""The classes that retain the most, as ranges of the dominator tree."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress

from devheap import columns
from devheap._native import core
from devheap.columns import Column
from devheap.questions.why.class_names import NATIVE_MEMORY, classify
from devheap.questions.why.probes import spread_over
from devheap.questions.why.retention import Reachability, Retention
from devheap.questions.why.selection import SelectedBytes

IMPORTS = "(imported functions, types and code)"
_DEFINITIONS = {
    *("function", "type", "code", "builtin_function_or_method", "cython_function_or_method"),
    *("classmethod", "staticmethod", "property", "method_descriptor", "wrapper_descriptor"),
    *("getset_descriptor", "member_descriptor", "classmethod_descriptor"),
}
_LARGEST_DEFINITION = 256 * 1024
"""One that retains more has data in it, such as a cache in a class attribute."""
_LARGEST_NODE = 2**32 - 1


@dataclass
class Group:
    """One class's objects in one state, as rising positions in the dominator tree."""

    name: str
    state: Reachability | None
    members: Column
    outermost: Column
    """The members that no other member dominates, so that nothing counts twice."""
    retained: int


class Heap:
    def __init__(self, retention: Retention, selection: SelectedBytes, fold_imports: bool) -> None:
        self.retention, self.selection, self.graph = retention, selection, retention.graph
        sizes = columns.gather(selection.sizes, retention.order, "Q")
        self.sizes_before = columns.running_totals(sizes, "Q")
        # Like DevTools, leave out what has no size of its own.
        positions = columns.where(sizes)
        del sizes
        self._classes, self._names = classify(self.graph)
        groups = self._group(positions, fold_imports and self.graph.is_python)
        self.groups = sorted(groups, key=lambda group: (-group.retained, group.name))

    def retained(self, position: int) -> int:
        return self.sizes_before[self.retention.ends[position]] - self.sizes_before[position]

    def _group(self, positions: Column, fold_imports: bool) -> Iterator[Group]:
        retention = self.retention
        classes = columns.gather(self._classes, columns.gather(retention.order, positions))
        by_class = list(
            zip(self._names, columns.grouped(positions, classes, len(self._names)), strict=True)
        )
        states = list(dict.fromkeys([Reachability.REACHABLE, *retention.states]))
        numbers = bytes(map(states.index, retention.states)).ljust(256)
        # For each position, the index of its state, or one past those if it is folded away.
        keys = bytearray(columns.gather(retention.stages.translate(numbers), retention.order, "B"))
        if fold_imports:
            definitions = chain(*(members for name, members in by_class if name in _DEFINITIONS))
            imported = sorted(
                self._imported(array("I", (at for at in definitions if not keys[at])))
            )
            group = self._new_group(IMPORTS, Reachability.REACHABLE, array("I", imported))
            for position in group.outermost:
                end = retention.ends[position]
                keys[position:end] = bytes([len(states)]) * (end - position)
            yield from [group] if imported else []
        for name, in_class in by_class:
            their_keys = columns.gather(keys, in_class, "B")
            is_mixed = their_keys.tobytes().strip(b"\0")
            by_state = (
                columns.grouped(in_class, their_keys, len(states) + 1) if is_mixed else [in_class]
            )
            for state, members in zip(states, by_state, strict=False):
                if members:
                    yield self._new_group(name, state, members)

    def _imported(self, positions: Column) -> Iterator[int]:
        """Closures and classes that a program keeps making are held by its own containers."""
        defines = bytes(name == "module" or name in _DEFINITIONS for name in self._names)
        passes_on = bytes(name in ("tuple", "cell") for name in self._names)
        nodes = columns.gather(self.retention.order, positions)
        for _ in range(3):  # Such as a tuple of constants, or a decorator's cell.
            nodes = columns.gather(self.retention.parents, nodes)
            holders = columns.gather(self._classes, nodes)
            defined = compress(positions, columns.gather(defines, holders, "B"))
            yield from (each for each in defined if self.retained(each) <= _LARGEST_DEFINITION)
            further = columns.where(columns.gather(passes_on, holders, "B"))
            nodes, positions = columns.gather(nodes, further), columns.gather(positions, further)

    def _new_group(self, name: str, state: Reachability | None, members: Column) -> Group:
        marks, sizes = self._outermost(members, self.sizes_before)
        outermost = columns.gather(members, columns.where(marks))
        return Group(name, state, members, outermost, columns.total(sizes))

    def _outermost(self, members: Column, before: Column) -> tuple[bytearray, Column]:
        marks, sizes = bytearray(len(members)), columns.filled(len(members), 0, "Q")
        core.mark_outermost(members, self.retention.ends, before, marks, sizes)
        return marks, sizes

    @cached_property
    def _pieces(self) -> set[int]:
        """The nodes that only carry the rest of an object too large for one."""
        graph = self.graph
        if not graph.is_python or columns.largest(graph.sizes) < _LARGEST_NODE:
            return set()
        arrivals = self.retention.arrivals
        natives = graph.nodes_of_type("native")
        return {node for node in natives if graph.edge_name(arrivals[node]) == "(continued)"}

    def count(self, members: Column) -> int:
        nodes = map(self.retention.order.__getitem__, members)
        if self.selection.counts is not None:
            return sum(map(self.selection.counts.__getitem__, nodes))
        return len(members) - (len(self._pieces.intersection(nodes)) if self._pieces else 0)

    def size_of(self, members: Column) -> int:
        """Of themselves, without what they retain."""
        nodes = columns.gather(self.retention.order, members)
        return columns.total(columns.gather(self.selection.sizes, nodes, "Q"))

    @cached_property
    def _native_before(self) -> Column:
        natives = array("I")
        for group in self.groups:
            natives += group.members if group.name.endswith(NATIVE_MEMORY) else array("I")
        nodes, sizes = (
            columns.gather(self.retention.order, natives),
            columns.filled(len(self.retention.order)),
        )
        columns.scatter(columns.gather(self.selection.sizes, nodes), natives, sizes)
        return columns.running_totals(sizes, "Q")

    def native_size(self, group: Group) -> int:
        return columns.total(self._outermost(group.outermost, self._native_before)[1])

    def probes(self, group: Group) -> dict[int, int]:
        """Some members' positions, spread over the group's bytes, with their shares."""
        before = self._bytes_before(group, self.sizes_before)

        def member_at(offset: int) -> tuple[int, int]:
            position = group.outermost[bisect_right(before, offset) - 1]
            return position, self.retained(position)

        return spread_over(before[-1], member_at)

    @cached_property
    def _allocations(self) -> tuple[Column, Column, Column]:
        """Their order by position, and the bytes before each in that order and each position."""
        allocations = self.selection.allocations
        positions = columns.gather(self.retention.positions, allocations.nodes)
        order, ends = columns.sorting_order(positions, len(self.retention.order))
        before_item = columns.running_totals(columns.gather(allocations.sizes, order, "Q"), "Q")
        ends.insert(0, 0)
        return order, before_item, columns.gather(before_item, ends, "Q")

    def allocation_probes(self, group: Group) -> Iterator[tuple[int, int, int]]:
        """Like `probes`, over the bytes that have a stack: a position, a trace id and a share."""
        if not self.selection.allocations.nodes:
            return
        order, before_item, before_position = self._allocations
        before = self._bytes_before(group, before_position)

        def allocation_at(offset: int) -> tuple[tuple[int, int], int]:
            position = group.outermost[index := bisect_right(before, offset) - 1]
            item = bisect_right(before_item, before_position[position] + offset - before[index]) - 1
            return (position, item), before_item[item + 1] - before_item[item]

        for (position, item), size in spread_over(before[-1], allocation_at).items():
            yield position, self.selection.allocations.traces[order[item]], size

    def _bytes_before(self, group: Group, before_position: Column) -> Column:
        """For each outermost member, the bytes that the members before it retain."""
        return columns.running_totals(self._outermost(group.outermost, before_position)[1], "Q")

    def nested_members(self, group: Group) -> Iterator[tuple[int, Column]]:
        """Each outermost member, with the members that it dominates."""
        first = 0
        for position in group.outermost:
            last = bisect_left(group.members, self.retention.ends[position], first)
            yield position, group.members[first:last]
            first = last
