"""Native memory weighs on the object that owns it. The truth is the growth of trimmed RSS."""

import pytest

from tests.support.commands import devheap_json
from tests.support.snapshots import asking_why, root_of, snapshot_of

pytestmark = pytest.mark.real_allocator

# Two holders take turns, so that their blocks lie next to each other.
PROGRAM = """
{}
class Large(list): ...
class Small(list): ...
def resident():
    __import__("ctypes").CDLL(None).malloc_trim(0)
    return int(open("/proc/self/statm").read().split()[1]) * 4096
def make():
    return {}
WARM, WORDS = make(), {{str(number): number for number in range(30_000)}}
LARGE, SMALL, before = Large(), Small(), resident()
for number in range({}):
    (LARGE if number % 4 else SMALL).append(make())
print(resident() - before)
"""
FIGURE = """
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
def drawn():
    FigureCanvasAgg(figure := Figure((10, 10))).draw()
    return figure
"""
LIBRARIES = {
    "torch": ("import torch", "torch.ones(2**22)[5:]", 4),
    "torch.nn": (
        "import torch\nfrom torch.nn import Linear, ReLU, Sequential\n"
        "model = Sequential(Linear(256, 256), ReLU(), Linear(256, 256), ReLU())",
        "model(torch.ones(4096, 256)).pow(2).mean()",
        4,
    ),
    "PIL": ("from PIL import Image", "Image.new('RGB', (2000, 2000), 'red')", 4),
    "lxml": (
        "from lxml import etree",
        "etree.fromstring('<a>' + '<b c=\"d\">e</b>' * 40_000 + '</a>').xpath('b/text()')[9]",
        4,
    ),
    "certifi": ("import certifi, ssl", "ssl.create_default_context(cafile=certifi.where())", 40),
    "matplotlib": (FIGURE, "drawn()", 8),
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.one_python
def test_each_holder_gets_its_share(tmp_path, library):
    pytest.importorskip(library)
    why = asking_why(tmp_path, PROGRAM.format(*LIBRARIES[library]))
    rows, truth = why("-n", 30)["rows"], int(why.printed)
    sizes = {row["class"]: row["retained"] for row in rows + why("--class", "Small")["rows"]}
    print(f"{library}: {sizes['Large'] / truth / 0.75:.0%} and {sizes['Small'] / truth / 0.25:.0%}")
    assert sizes["Large"] > 0.8 * truth * 0.75
    assert sizes["Small"] > 0.8 * truth * 0.25
    assert sizes["Large"] == pytest.approx(3 * sizes["Small"], rel=0.2)
    assert rows[0]["path"][:2] == ["__main__", "LARGE"]
    assert "of it is native memory" in why(text=True)


FEW_AND_LARGE = """
{}
def make(size):
    return {}
make(100_000)
LARGE, SMALL = [], []
for _ in range(3):
    LARGE.append(make(30 << 20))
    SMALL.append(make(10 << 20))
"""
DATABASE = """
import sqlite3
def filled(rows):
    (database := sqlite3.connect(":memory:")).execute("create table t(a)")
    database.executemany("insert into t values (randomblob(1000))", [()] * rows)
    return database
"""
TABLES = {
    "polars": (
        "import polars as pl",
        "pl.select(a=pl.int_range(size // 16)).with_columns(b=pl.col('a') * 2)",
    ),
    "pyarrow": (
        "import pyarrow as pa",
        "pa.table({key: pa.repeat(7, size // 16) for key in 'ab'})",
    ),
    "pandas": (
        "import pandas as pd",
        "pd.DataFrame({'a': pd.Series(1, range(size // 8), 'int64[pyarrow]')})",
    ),
    "sqlite3": (DATABASE, "filled(size // 1025)"),
}


@pytest.mark.parametrize("library", TABLES)
@pytest.mark.one_python
def test_a_few_large_objects_get_their_own_memory_or_are_called_unsure(tmp_path, library):
    why = asking_why(tmp_path, FEW_AND_LARGE.format(*TABLES[library]))
    large, small, *_ = rows = why("--variables")["variables"]
    print(library, [(row["name"], row["freed"] >> 20, row["unsure"]) for row in rows])
    # What they seem to share is in the `retained` of both, and in the `freed` of neither.
    assert large["retained"] + small["freed"] == pytest.approx(120 << 20, rel=0.1)
    for row in (large, small):
        truth = {"LARGE": 90 << 20, "SMALL": 30 << 20}[row["name"]]
        assert row["freed"] == pytest.approx(truth, rel=0.1) or row["unsure"]
    assert ("the size is unsure" in why("--variables", text=True)) == large["unsure"]


LINKED = """
import ctypes, threading
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
def chain(count, size):
    head = None
    for _ in range(count):
        block = ctypes.memset(libc.malloc(size), 0, size)
        ctypes.c_void_p.from_address(block).value, head = head, block
    return head
"""


def native_size(node):
    return (node / "(native memory)").size


def test_blocks_are_followed_with_no_sampler_in_every_kind_of_heap(tmp_path):
    source = """
small, mapped = ctypes.c_void_p(chain(10_000, 1000)), ctypes.c_void_p(chain(3, 40_000_000))
inside, of_thread = ctypes.c_void_p(chain(1000, 1000) + 64), ctypes.c_void_p()
thread = threading.Thread(target=lambda: setattr(of_thread, "value", chain(100_000, 1000)))
thread.start(), thread.join()
libc.free(dangling := ctypes.c_void_p(chain(1, 50_000_000)))
"""
    main = snapshot_of(tmp_path, LINKED + source) / "__main__"
    for name, size in {"small": 1e7, "mapped": 12e7, "inside": 1e6, "of_thread": 1e8}.items():
        assert native_size(main / name) == pytest.approx(size, rel=0.01), name
    assert (main / "small" / "(native memory)").name == "c_void_p (native memory, estimated)"
    assert "(native memory)" not in dict((main / "dangling").edges())


def test_what_two_objects_share_is_retained_by_neither(tmp_path):
    source = """
class First(ctypes.c_void_p): ...
class Second(ctypes.c_void_p): ...
class Both(list): ...
both = Both([First(address := chain(100, 100_000)), Second(address)])
"""
    why = asking_why(tmp_path, LINKED + source)
    sizes = {row["class"]: row["retained"] for row in why("-n", 0)["rows"]}
    assert max(sizes["First"], sizes["Second"]) < 1000
    assert sizes["Both"] == pytest.approx(1e7, rel=0.01)


def test_what_an_object_reports_itself_counts_once(tmp_path):
    why = asking_why(tmp_path, "import collections\nqueue = collections.deque([None] * 2_000_000)")
    answer = why()
    assert answer["rows"][0]["retained"] == pytest.approx(2e6 * 8.25, rel=0.02)
    assert sum(row["size"] for row in answer["unowned"]) < 1e6


def test_what_has_no_owner_is_listed_by_its_line(tmp_path):
    source = """
for number in range(20_000):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(b"%0400d" % number))
    libc.malloc(1000)
kept = ctypes.c_void_p(chain(1000, 5000))
"""
    why = asking_why(tmp_path, LINKED + source, "--interval=8k")
    answer = why()
    assert [(row["line"], row["size"]) for row in answer["unowned"][:2]] == [
        (13, pytest.approx(2e7, rel=0.15)),
        (12, pytest.approx(20_000 * 433, rel=0.2)),
    ]
    owned = 1 - sum(row["size"] for row in why("-n", 0)["unowned"]) / answer["live"]
    assert 0.1 < owned < 0.3
    assert f"account for {int(100 * owned)}% of" in why(text=True).splitlines()[0]
    assert "app.py:13" in why("--line", "app.py:13", text=True).partition("no owner")[2]
    assert devheap_json("top", "a.heapsnapshot", cwd=tmp_path)["total"] == answer["live"]
    assert root_of(tmp_path / "a.heapsnapshot").graph.facts.has_native_memory


@pytest.mark.parametrize(
    ("make", "use"),
    [
        ("compile('x = y + 1;' * 400, 'made', 'exec')", "marshal.dumps(each)"),
        ("f'é{number:03000}'", "database.execute('select ?', [each])"),
    ],
    ids=["bytecode", "utf-8"],
)
def test_a_copy_that_an_object_caches_is_not_taken_for_a_leak(tmp_path, make, use):
    source = f"""
import marshal, sqlite3
database, kept = sqlite3.connect(":memory:"), [{make} for number in range(1000)]
for each in kept:
    {use}
"""
    why = asking_why(tmp_path, source, "--interval=2k")
    copies = devheap_json("top", "--view=live", "a.heapsnapshot", cwd=tmp_path)["rows"]
    assert sum(row["self"] for row in copies if row["line"] == 4) > 2e6
    assert sum(row["size"] for row in why("-n", 0)["unowned"] if row["line"] == 4) < 1e5
