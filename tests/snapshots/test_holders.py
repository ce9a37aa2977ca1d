"""Every holder, the line that keeps, what waits, the interpreter's roots, and leaked references."""

import pytest

import devheap as library
from tests.support.commands import devheap, write_program

PROGRAM = """
import asyncio, atexit, codecs, collections, ctypes, functools, os, signal, sys, threading
LISTENERS, RECENT, ERRORS, FIRST = [], collections.deque(maxlen=5000), {}, []
@functools.lru_cache(maxsize=4096)
def inspect(function):
    return 1
def subscribe(function):
    inspect(function)
    LISTENERS.append((1, [2, (function, "padding" * 9 + str(id(function)))]))  # subscribes
def checkout():
    cart = bytes(6000)  # twice
    subscribe(lambda: cart)
def fails():
    body = bytes(6000)  # failed
    raise KeyError  # raises
class Exporter:
    def __init__(self, register):
        self.queue = bytes(1_000_000)
        register(self.restart)
    def restart(self, *_): ...
class Client:
    def __init__(self):
        self.buffer, self.stopped = bytearray(30_000), threading.Event()  # buffered
        threading.Thread(target=self.poll, daemon=True).start()  # started
    def poll(self):
        self.stopped.wait()  # waits
async def receive(never):
    await never.wait()  # awaits
async def handle(never):
    body = bytes(20_000)
    await receive(never)
async def accept(never):
    return [asyncio.create_task(handle(never)) for _ in range(300)]  # spawned
for turn in range(1000):
    checkout()
    RECENT.append(bytes(6000))  # bounded
    try:
        fails()
    except KeyError as error:
        ERRORS[turn] = error  # stores
    name = f"{turn:06000}"  # orphaned
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(name))
    if turn % 10 == 0:
        Client()
    scratch = [bytes(3000) for _ in range(5)]
loop, never = asyncio.new_event_loop(), asyncio.Event()
loop.run_until_complete(accept(never))
Exporter(lambda hook: os.register_at_fork(after_in_child=hook))
Exporter(atexit.register)
Exporter(codecs.register)
Exporter(lambda hook: signal.signal(signal.SIGUSR1, hook))
Exporter(sys.addaudithook)
FIRST.append(bytearray(3_000_000))  # aliased
SECOND = FIRST[0]
"""


def line_of(mark):
    lines = PROGRAM.lstrip("\n").splitlines()
    return next(at for at, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holders")
    write_program(folder, PROGRAM)
    options = "--seed=1", "--interval=4k", "-o", "a.heapprofile", "--snapshot=a.heapsnapshot"
    devheap("run", *options, "app.py", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def rows(folder):
    answer = library.leaks(folder / "a.heapprofile", snapshot=folder / "a.heapsnapshot", n=0)
    return {row.line: row for row in answer.rows}


def test_a_cache_that_has_it_too_gives_no_bound(rows):
    row = rows[line_of("twice")]
    assert [(way.path[1], way.bound, way.items) for way in row.holders] == [
        ("LISTENERS", None, None),
        ("inspect", 4096, 1000),
    ]
    assert (row.holder[1], row.bound) == ("LISTENERS", None)


def test_a_sole_holder_gives_its_bound(rows):
    row = rows[line_of("bounded")]
    assert (row.bound, [way.items for way in row.holders]) == (5000, [1000])


@pytest.mark.parametrize(
    ("made", "kept"), [("twice", "subscribes"), ("failed", "stores"), ("buffered", "started")]
)
def test_the_line_that_keeps(rows, made, kept):
    assert rows[line_of(made)].kept_at.line == line_of(kept)


def test_one_object_with_two_names(folder):
    [holder] = library.why(folder / "a.heapsnapshot", line=("app.py", line_of("aliased"))).holders
    assert [way.path[1] for way in (holder, *holder.others)] == ["SECOND", "FIRST"]


def test_what_waits_is_grouped(folder):
    found = {row.kind: row for row in library.why(folder / "a.heapsnapshot").waiting}
    places = {kind: (row.count, row.line, row.started_at.line) for kind, row in found.items()}
    assert places == {
        "thread": (100, line_of("waits"), line_of("started")),
        "task": (300, line_of("awaits"), line_of("spawned")),
    }
    assert 100 * 30_000 < found["thread"].retained < 100 * 55_000, "with their stacks of frames"
    assert found["task"].retained == pytest.approx(300 * 21_000, rel=0.05)


@pytest.mark.one_python
def test_waiting_greenlets(run):
    source = """
        import gevent.event
        def serve():
            body = bytes(20_000)
            never.wait()
        never = gevent.event.Event()
        for _ in range(300):
            gevent.spawn(serve)
        gevent.spawn(int).join()  # It runs after all those.
    """
    run(source, "--snapshot=a.heapsnapshot", "--interval=4k")
    [row] = library.why(run.folder / "a.heapsnapshot").waiting
    assert (row.kind, row.count, row.line, row.started_at.line) == ("greenlet", 300, 4, 7)
    assert row.retained > 300 * 20_000


def test_the_interpreters_roots_and_bound_methods_have_names(folder):
    holders = library.why(folder / "a.heapsnapshot", class_="Exporter").holders
    assert {each.path[0] for each in holders} == {
        "(hooks of os.register_at_fork)",
        "(hooks of atexit.register)",
        "(registry of codecs)",
        "(handlers of signal.signal)",
        "(hooks of sys.addaudithook)",
    }
    assert {each.path[-1] for each in holders} == {"<method Exporter.restart>.__self__"}


def test_objects_that_nothing_refers_to_have_a_class(folder):
    rows = library.why(folder / "a.heapsnapshot").to_json()["unowned"]
    assert (line_of("orphaned"), "str", 1) in [
        (r["line"], r["class"], r["references"]) for r in rows
    ]
    text = devheap("leaks", "a.heapprofile", "--snapshot=a.heapsnapshot", cwd=folder).stdout
    assert "`str` objects, each with 1 reference that nothing accounts for" in text
