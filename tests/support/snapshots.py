"""Takes snapshots in a fresh process, and follows their edges by name."""

import subprocess
import textwrap

from devheap.formats.object_graphs import load_object_graph
from devheap.model.object_graph import EdgeType
from tests.support.commands import devheap, devheap_json, python, write_program


class Node:
    """`node / "name"` follows the first edge of that name or index."""

    def __init__(self, graph, index=0):
        self.graph, self.index = graph, index
        self.name, self.type = graph.name_of(index), graph.type_of(index)
        self.id, self.size = graph.ids[index], graph.sizes[index]

    def __eq__(self, other):
        return self.index == other.index

    def __repr__(self):
        return f"{self.name}@{self.id}"

    def edges(self, *types):
        graph = self.graph
        return [
            (graph.edge_name(edge), Node(graph, graph.targets[edge]))
            for edge in graph.edges_of(self.index)
            if graph.edge_types[edge] in (types or set(EdgeType) - {EdgeType.HIDDEN})
        ]

    def __truediv__(self, name):
        found = [node for each, node in self.edges() if each == str(name)]
        assert found, f"{self} has no {name!r} among {self.edges()[:30]}"
        return found[0]

    def items(self):
        return [node for _, node in self.edges(EdgeType.ELEMENT)]

    @property
    def allocated_in(self):
        trace = self.graph.trace_ids[self.index]
        return self.graph.traces[trace].frame if trace else None


def root_of(path):
    return Node(load_object_graph(path))


def main_of(path):
    return root_of(path) / "__main__"


def run_program(folder, source, *flags, **options):
    """The program's first line is line 2."""
    write_program(folder, "import devheap\n" + textwrap.dedent(source).lstrip("\n"))
    return python(*flags, "app.py", cwd=folder, **options)


def snapshot_of(folder, source):
    """The root of a snapshot taken when `source` has run."""
    run_program(folder, textwrap.dedent(source) + "devheap.write_heap_snapshot('a.heapsnapshot')")
    return root_of(folder / "a.heapsnapshot")


def asking_why(folder, source, *options):
    """Runs the program to its last snapshot. The result asks `why` of that, in JSON or as text."""
    write_program(folder, source)
    arguments = "-q", "--seed=1", *options, "--snapshot", "a.heapsnapshot", "app.py"
    printed = devheap("run", *arguments, cwd=folder).stdout

    def why(*options, text=False):
        if text:
            return devheap("why", *options, "a.heapsnapshot", cwd=folder).stdout
        return devheap_json("why", *options, "a.heapsnapshot", cwd=folder)

    why.printed = printed
    return why


def node_js(folder, source, *flags):
    subprocess.run(["node", *flags, "-e", source], cwd=folder, check=True, timeout=120)
