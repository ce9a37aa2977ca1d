"""What a snapshot holds: its objects, the names of its edges, and its sizes."""

import json
import os
import sys

import pytest

import devheap
from devheap.model.object_graph import EdgeType
from tests.support.snapshots import root_of, run_program, snapshot_of

ZOO = """
import array, collections, contextvars, ctypes, datetime, functools, gc, io, json, sys
import threading, weakref

class Plain:
    def __init__(self, value):
        self.value = value
    def method(self): ...
class Slotted:
    __slots__ = ("left", "unset", "__weakref__")
class Listing(list): ...
class Text(str): ...
Point = collections.namedtuple("Point", "x y")

def enclose(secret):
    return lambda: secret
def produce(waiting):
    yield
def fail(evidence):
    raise ValueError("boom")
def work(job, ready):
    ready.set()
    threading.Event().wait()

frozen = Plain("before the freeze")
gc.freeze()
plain, opened, slotted, listing = Plain("bare"), Plain("in a dict"), Slotted(), Listing("a")
vars(opened)
slotted.left, listing.extra = "slot", "attribute of a list"
keyed = {"a": 1.5, 7: "seven", -1: "minus", (1, "b"): "pair", None: "none", plain: "by object"}
atoms = tuple([str(10**12), 10**12, bytes(5)])
members, queue = {"member"}, collections.deque(["first", "second"])
point, ordered = Point("px", "py"), collections.OrderedDict(k="ordered")
closure, bound, partial = enclose("enclosed"), plain.method, functools.partial(print, "argument")
generator = produce("suspended")
next(generator)
try:
    fail("left in a frame")
except ValueError as caught:
    error = caught
weak, weak_values = weakref.ref(slotted), weakref.WeakValueDictionary(w=plain)
moment = datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=3)))
local = threading.local()
local.mine = "thread-local".upper()
variable = contextvars.ContextVar("variable")
variable.set("in a context".upper())
odd = ['quote " slash \\\\ line\\n nul\\0', "gr\\xf6\\xdfe \\U0001f600", "lone \\udc80"]
odd.append("x" * 10_000)
ready = threading.Event()
threading.Thread(target=work, args=(Plain("job"), ready), name="worker", daemon=True).start()
ready.wait()

sized = [
    list(range(1000)), tuple(range(100)), dict.fromkeys(range(1000)), {str(n): n for n in range(9)},
    set(range(1000)), frozenset(range(50)), "\\u20ac" * 1000, "a" * 999, bytes(5000), 7**500, 0.25,
    bytearray(5000), array.array("d", range(999)), collections.deque(range(999)), slotted,
]
stream = io.BytesIO()
stream.write(bytes(100_000))
appended, edited, closed = io.StringIO(), io.StringIO("x" * 10_000), io.StringIO()
for text in (appended, closed):
    text.writelines(["x" * 100] * 1000)
closed.close()
foreign = ctypes.create_string_buffer(70_000)
foreign_view = (ctypes.c_char * 70_000).from_buffer(foreign)
view = memoryview(bytes(50_000))[10:]
print(json.dumps(list(map(sys.getsizeof, sized))))

devheap.write_heap_snapshot  # Its import leaves garbage.
gc.collect()
gc.disable()
class Garbage: ...
cycle = Garbage()
cycle.me = cycle
del cycle

def snap(only_here):
    devheap.write_heap_snapshot("zoo.heapsnapshot")
def keep_running(while_running):
    snap(str(10**20))
    yield
def pair():
    return Plain("in mid-expression"), consume()
def consume():
    next(running)
running = keep_running(str(10**21))
pair()
"""


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    sizes = json.loads(run_program(folder, ZOO, "-X", "dev").stdout)
    return folder / "zoo.heapsnapshot", sizes


@pytest.fixture(scope="module")
def root(zoo):
    return root_of(zoo[0])


def follow(node, *path):
    for name in path:
        node /= name
    return node


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (["plain"], "Plain"),
        (["plain", "value"], "bare"),
        (["plain", "__class__"], "<class Plain>"),
        (["opened", "value"], "in a dict"),
        (["frozen", "value"], "before the freeze"),
        (["slotted", "left"], "slot"),
        (["listing", 0], "a"),
        (["listing", "extra"], "attribute of a list"),
        (["keyed", "a"], "1.5"),
        (["keyed", 7], "seven"),
        (["keyed", "[-1]"], "minus"),
        (["keyed", "[(1, 'b')]"], "pair"),
        (["keyed", "[None]"], "none"),
        (["keyed", "[<Plain>]"], "by object"),
        (["atoms", 0], "1000000000000"),
        (["atoms", 1], "1000000000000"),
        (["atoms", 2], "bytes"),
        (["members", "(item)"], "member"),
        (["queue", 1], "second"),
        (["point", 1], "py"),
        (["ordered", "k"], "ordered"),
        (["closure", "secret", "cell_contents"], "enclosed"),
        (["closure", "__globals__"], "<module __main__>"),
        (["bound", "__self__"], "Plain"),
        (["partial", "args", 0], "argument"),
        (["generator", "waiting"], "suspended"),
        (["error", "__traceback__", "tb_next", "tb_frame", "evidence"], "left in a frame"),
        (["moment", "tzinfo"], "timezone"),
        (["view", "obj"], "bytes"),
        (["odd", 0], 'quote " slash \\ line\n nul\0'),
        (["odd", 1], "größe \U0001f600"),
        (["odd", 2], "lone \ufffd"),
        (["odd", 3], "x" * 120 + "…"),
    ],
    ids=ascii,
)
def test_edges_have_the_names_that_python_gives_them(root, path, name):
    assert follow(root, "__main__", *path).name == name


def test_it_is_valid_and_private(zoo):
    devheap.validate(zoo[0])
    assert zoo[0].stat().st_mode & 0o777 == 0o600 or os.name == "nt"  # It has no such modes.


def test_the_locals_of_every_thread_are_there(root):
    assert follow(root, "<thread MainThread>", "snap", "only_here").name == str(10**20)
    assert follow(root, "<thread worker>", "work", "job", "value").name == "job"
    assert {"THREAD-LOCAL", "IN A CONTEXT"} <= set(root.graph.strings)


def test_a_running_generator_holds_its_locals(root):
    assert [
        (thread / "keep_running" / "while_running").name
        for _, thread in root.edges()
        if "keep_running" in dict(thread.edges()) and thread.name.startswith("<thread")
    ] == [str(10**21)]


def test_a_caller_holds_its_operands(root):
    held = follow(root, "<thread MainThread>", "pair", "(operand)", "value")
    assert held.name == "in mid-expression"


def test_a_weak_reference_has_only_a_weak_edge(root):
    weak, target = root / "__main__" / "weak", root / "__main__" / "slotted"
    assert weak.edges(EdgeType.WEAK) == [("(referent)", target)]
    assert [node for _, node in weak.edges(*EdgeType)].count(target) == 1


def test_garbage_is_set_apart(root):
    assert "Garbage" in [node.name for node in (root / "(cycles with no root)").items()]


def test_nothing_of_ours_shows(root):
    graph = root.graph
    names = {graph.name_of(node) for node in range(len(graph.types))}
    assert not names & {"Snapshot", "HeapGraph", "unobserved", "<module devheap>", "whole_file"}
    frames = (root / "<thread MainThread>").edges(EdgeType.PROPERTY)
    assert [name for name, _ in frames] == ["snap", "keep_running", "consume", "pair", "<module>"]


def test_sizes_are_those_of_getsizeof(zoo, root):
    main = root / "__main__"
    assert [node.size for node in (main / "sized").items()] == zoo[1]
    assert 100_000 < (main / "stream").size < 101_000
    assert 40_000 < (main / "edited").size < 41_000
    assert 70_000 < (main / "foreign").size < 71_000
    if sys.version_info >= (3, 12):
        assert 100_000 < (main / "appended").size < 130_000
    assert all((main / name).size < 1000 for name in ("view", "foreign_view", "closed"))
    assert (main / "view" / "obj").size == sys.getsizeof(bytes(50_000))


def test_an_arrays_buffer_counts_once(tmp_path):
    pytest.importorskip("numpy")
    source = """
        import numpy
        whole = numpy.ones(1_000_000)
        part = whole[::2]
        boxes = numpy.array([["a", "b"], ["c", str(10**9)]], dtype=object)
    """
    main = snapshot_of(tmp_path, source.rstrip(" ")) / "__main__"
    assert 8_000_000 < (main / "whole").size < 8_001_000
    assert (main / "part").size < 1000
    assert main / "part" / "base" == main / "whole"
    assert [node.name for node in (main / "boxes").items()] == ["a", "b", "c", "1000000000"]


def test_an_object_over_4_gib_keeps_its_size(tmp_path):
    huge = snapshot_of(tmp_path, "huge = bytes(2**32 + 400)\n") / "__main__" / "huge"
    assert huge.size + (huge / "(continued)").size == sys.getsizeof(b"") + 2**32 + 400
    devheap.validate(tmp_path / "a.heapsnapshot")


def test_redacting_leaves_no_contents(tmp_path):
    run_program(
        tmp_path,
        """
        class Account: ...
        account = Account()
        account.password, account.pin = "hunter2", 987654321987
        tokens = {"sk-key": b"sk-bytes", ("sk-tuple",): 3.14159265, 87654321: None}
        devheap.write_heap_snapshot("a.heapsnapshot", redact=True)
        """,
    )
    text = (tmp_path / "a.heapsnapshot").read_text()
    for secret in (
        "hunter2",
        "987654321987",
        "sk-key",
        "sk-bytes",
        "sk-tuple",
        "3.14159",
        "87654321",
    ):
        assert secret not in text
    main = root_of(tmp_path / "a.heapsnapshot") / "__main__"
    assert (main / "account" / "password").size == sys.getsizeof("hunter2")
    assert (main / "tokens" / "[<str>]").name == "bytes"
