"""The variables of the user's own frames and modules: what each keeps alive, and for nothing."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from typing import NamedTuple

from devheap import columns
from devheap.model.object_graph import EdgeType, Frame, ObjectGraph
from devheap.questions.answer import Place
from devheap.questions.why.liveness import Flow
from devheap.questions.why.reaching import FLIP, Reaching
from devheap.questions.why.retention import Reachability, Retention
from devheap.questions.why.stacks import Stacks

# Code that uses one of these can get at variables without naming them.
_REFLECTION = frozenset(
    [
        "locals",
        "vars",
        "eval",
        "exec",
        "f_locals",
        "_getframe",
        "_current_frames",
        "currentframe",
        "getargvalues",
        "breakpoint",
        "set_trace",
        "embed",
        "interact",
    ]
)
_REFLECTION_ON_GLOBALS = _REFLECTION | {
    "globals",
    "f_globals",
    "__globals__",
    "__main__",
    "modules",
}
_READS_OF_OTHER_FRAMES = frozenset({"f_locals", "getargvalues"})
# These libraries' functions look names up in their caller's frame.
_CALLS_THAT_READ = {
    "pandas": "query eval",
    "polars": "sql SQLContext",
    "duckdb": "sql execute query table from_query",
    "numexpr": "evaluate",
    "patsy": "dmatrix dmatrices from_formula ols glm logit",
}
_SMALLEST = 64 * 1024
_MOST_MEASURED = 20
_MOST_VISITS_PER_NODE = 8


@dataclass
class Variable(Place):
    """The place is where its frame is now. `read_later` is null where that is unsure."""

    name: str
    retained: int
    """What it keeps alive, alone or with other variables."""
    freed: int | None
    """What deleting it alone would free."""
    read_later: bool | None
    last_used: int | None
    """If it is not read later: the line after which it can be deleted."""
    count: int
    """Of frames that are at this place."""
    unsure: bool
    """Whether much native memory may have gone to the wrong owner, so that the sizes are off."""
    _: KW_ONLY
    doubt: str = ""
    edges: list[int] = field(repr=False)


@dataclass
class Unused:
    """The variables that are never read again, and what deleting them all would free."""

    names: list[str]
    freed: int
    _: KW_ONLY
    variables: list[Variable]


class _Slot(NamedTuple):
    """A variable's name and frame. A module that has finished has no code."""

    name: str
    scope: int
    """The code's node, or the module's."""
    is_global: bool
    code: int
    file: str
    offset: int
    line: int


class Variables:
    def __init__(self, retention: Retention, reaching: Reaching) -> None:
        self._retention, self._reaching, self._graph = retention, reaching, retention.graph
        self._flow_of = cache(self._new_flow)
        self._edges: dict[_Slot, list[int]] = defaultdict(list)
        self._passing_edges: list[int] = []
        """Of all frames, whoever wrote them."""
        self.in_libraries = 0
        """After `find`: the bytes that only the frames of libraries keep alive."""
        self._list_slots()
        graph = self._graph
        modules = set(map(graph.edge_name, graph.edges_of(0)))
        self._reading_calls = {
            name
            for key, names in _CALLS_THAT_READ.items()
            if key in modules
            for name in names.split()
        }

    def find(self, limit: int) -> tuple[list[Variable], Unused]:
        sizes = {slot: size for slot, size in self._sizes() if size >= _SMALLEST}
        slots = sorted(sizes, key=lambda slot: (-sizes[slot], slot.name))
        targets = self._graph.targets
        cells = (targets[edge] for slot in slots for edge in self._edges[slot])
        holders = self._reaching.holders_of(c for c in cells if self._graph.name_of(c) == "cell")
        shared = {cell for cell, found in holders.items() if found[1:]}
        rows = [self._row(slot, sizes[slot], shared) for slot in slots]
        for row in rows[: min(limit or _MOST_MEASURED, _MOST_MEASURED)]:
            row.freed = self._freed_without([row])
        return rows[: limit or None], self._unused([row for row in rows if row.read_later is False])

    def _unused(self, rows: list[Variable]) -> Unused:
        """Leaves out those whose memory stays alive all the same."""
        reaching, targets = self._reaching, self._graph.targets
        if not rows:
            return Unused([], 0, variables=[])
        edges = [edge for row in rows for edge in row.edges]
        alive, usable = reaching.lost_without(edges).translate(FLIP), reaching.edges_without(())
        worthwhile = []
        for row in rows[: 5 * _MOST_MEASURED]:
            nodes = reaching.mark(map(targets.__getitem__, row.edges), usable, alive)
            columns.scatter(bytes(len(nodes)), nodes, alive)
            if reaching.size_of(nodes) >= max(_SMALLEST, rows[0].retained / 100):
                worthwhile.append(row)
        freed = self._freed_without(worthwhile)
        worthwhile.sort(key=lambda row: (row.file or "", row.last_used or 0))
        return Unused([row.name for row in worthwhile], freed, variables=worthwhile)

    def _freed_without(self, rows: list[Variable]) -> int:
        """Native memory that was allocated after their last use is not theirs, whatever a stale
        pointer says."""
        graph, reaching = self._graph, self._reaching
        lost = reaching.lost_without(edge for row in rows for edge in row.edges)
        freed = reaching.size_of(columns.where(lost)) - reaching.never_reached
        scopes = {(row.function, row.file) for row in rows}
        if len(scopes) != 1 or not all(
            row.last_used and row.last_used < (row.line or 0) for row in rows
        ):
            return freed
        last, stacks = max(row.last_used or 0 for row in rows), Stacks(graph)
        natives = bytearray(len(lost))
        for node in graph.nodes_of_type("native"):
            natives[node] = lost[node]
        for index in columns.where(columns.gather(natives, graph.allocations.nodes, "B")):
            frames = stacks.frames(graph.allocations.traces[index])
            if any(frame[:2] in scopes and (frame.line or 0) > last for frame in frames):
                freed -= graph.allocations.sizes[index]
        return max(freed, 0)

    def _list_slots(self) -> None:
        graph, facts = self._graph, self._graph.facts
        running: dict[int, Frame] = {}
        for node, frames in facts.frames_by_node.items():
            # A frame that has ended is only kept by a traceback.
            is_live = self._retention.state_of(node) == Reachability.REACHABLE
            if not is_live or graph.name_of(node) == "frame":
                continue
            for frame, edges in _edges_by_frame(graph, node, frames):
                self._passing_edges += edges
                if not graph.is_own(frame.code):
                    continue
                for edge in edges:
                    if graph.edge_types[edge] == EdgeType.CONTEXT:
                        slot = _Slot(graph.edge_name(edge), frame.code, False, *frame[1:])
                        self._edges[slot].append(edge)
                if graph.name_of(frame.code) == "<module>":
                    running[graph.follow(node, "f_globals") or 0] = frame
        for node, (file, _) in facts.sources.items():
            if graph.type_of(node) != "object":
                continue
            where = running[node][1:] if node in running else (0, file, 0, 0)
            for edge in graph.edges_of(node):
                if graph.edge_types[edge] == EdgeType.PROPERTY and self._is_data(edge):
                    self._edges[_Slot(graph.edge_name(edge), node, True, *where)].append(edge)

    def _is_data(self, edge: int) -> bool:
        graph, name = self._graph, self._graph.edge_name(edge)
        is_special = name.startswith("__") and name.endswith("__") and name.strip("_")
        target = graph.targets[edge]
        if graph.type_of(target) == "closure" or graph.name_of(target).startswith("<class "):
            return not is_special and self._dominated(target) >= 4 * _SMALLEST
        return not is_special and not graph.name_of(target).startswith("<module ")

    def _dominated(self, node: int) -> int:
        retention = self._retention
        position = retention.positions[node]
        return self._reaching.size_of(retention.order[position : retention.ends[position]])

    def _sizes(self) -> Iterator[tuple[_Slot, int]]:
        """What each reaches, without what the program holds by other means than variables."""
        graph, reaching = self._graph, self._reaching
        own = [edge for edges in self._edges.values() for edge in edges]
        elsewhere, usable = (
            bytearray(len(graph.types)),
            reaching.edges_without(own + self._passing_edges),
        )
        # What only C code holds is mostly a value in mid-expression.
        lasting = (
            edge for edge in graph.edges_of(0) if graph.edge_types[edge] == EdgeType.SHORTCUT
        )
        reaching.mark(map(graph.targets.__getitem__, lasting), usable, elsewhere)
        usable, visits = reaching.edges_without(()), _MOST_VISITS_PER_NODE * len(graph.types)
        known: dict[frozenset[int], int] = {}
        for slot, edges in self._edges.items():
            values = frozenset(map(graph.targets.__getitem__, edges))
            if values not in known:
                nodes = reaching.mark(values if visits > 0 else (), usable, elsewhere)
                columns.scatter(bytes(len(nodes)), nodes, elsewhere)
                visits -= len(nodes)
                others = (value for value in values if elsewhere[value] or not nodes)
                known[values] = reaching.size_of(nodes) + sum(map(self._held_as_a_whole, others))
            yield slot, known[values]
        reaching.mark(map(graph.targets.__getitem__, own), usable, elsewhere)
        passing = map(graph.targets.__getitem__, self._passing_edges)
        self.in_libraries = reaching.size_of(reaching.mark(passing, usable, elsewhere))

    def _held_as_a_whole(self, node: int) -> int:
        return 0 if self._graph.name_of(node).startswith("<module ") else self._dominated(node)

    def _new_flow(self, code: int) -> Flow | None:
        instructions = self._graph.facts.instructions.get(code)
        return Flow(instructions) if instructions else None

    def _row(self, slot: _Slot, size: int, shared_cells: set[int]) -> Variable:
        graph, edges, flow = self._graph, self._edges[slot], self._flow_of(slot.code)
        which = slot.name, slot.is_global
        doubt, read_later, last_used = "", None, None
        if flow is None:
            doubt = "its code could not be followed" if slot.code else "other code may read it"
        elif flow.reads_later(slot.offset, *which) or flow.is_in_use(
            slot.offset, slot.line, *which
        ):
            read_later = True
        elif not shared_cells.isdisjoint(map(graph.targets.__getitem__, edges)):
            doubt = "a closure may read it"
        elif not (doubt := self._doubt(slot, flow)):
            read_later, last_used = False, flow.last_use(slot.offset, *which)
        function = graph.name_of(slot.code) if slot.code else "<module>"
        place = function, slot.file or None, slot.line or None
        positions = sorted(self._retention.positions[graph.targets[edge]] for edge in edges)
        is_unsure = self._retention.has_unsure_owners(positions, size)
        return Variable(
            *place,
            slot.name,
            size,
            None,
            read_later,
            last_used,
            len(edges),
            is_unsure,
            doubt=doubt,
            edges=edges,
        )

    def _doubt(self, slot: _Slot, flow: Flow) -> str:
        """Why a variable that its own code is done with may be read all the same."""
        graph, facts = self._graph, self._graph.facts
        if slot.is_global and graph.name_of(slot.scope) != "<module __main__>":
            return "other modules may read it"
        if call := flow.calls_later(slot.offset, self._reading_calls):
            return f"`{call}` may look it up by name"
        for code, names in facts.names.items():
            is_here = facts.sources.get(code, ("",))[0] == slot.file
            if (
                slot.is_global
                and code != slot.code
                and (is_here or {"__main__", "modules"} & names)
            ):
                if slot.name in names:
                    return f"{graph.name_of(code)} may read it"
                if is_here and (calls := names & self._reading_calls):
                    return f"`{min(calls)}` may look it up by name"
            if slot.is_global and is_here:
                risky = names & _REFLECTION_ON_GLOBALS
            else:
                risky = names & (_REFLECTION if code == slot.code else _READS_OF_OTHER_FRAMES)
            if risky:
                return f"{graph.name_of(code)} uses `{min(risky)}`"
        return ""


def _edges_by_frame(
    graph: ObjectGraph, node: int, frames: list[Frame]
) -> Iterator[tuple[Frame, list[int]]]:
    """Variables and operands. A greenlet has several frames, each ended by its function."""
    left, edges = iter(frames), list[int]()
    for edge in graph.edges_of(node):
        name = graph.edge_name(edge) if graph.edge_types[edge] == EdgeType.INTERNAL else ""
        if graph.edge_types[edge] == EdgeType.CONTEXT or name == "(operand)":
            edges.append(edge)
        elif name == "(function)" and (frame := next(left, None)):
            yield frame, edges
            edges = []
    if frame := next(left, None):
        yield frame, edges
