"""Garbage, leaks, and what hides from the collector. The truth is what a collection then frees."""

import json
import sysconfig

import pytest

from tests.support.commands import devheap, devheap_json
from tests.support.snapshots import asking_why, run_program

PROGRAM = """
import ctypes, gc, sys, weakref, numpy
gc.disable()
watched = {}
def make(name):
    made = type(name, (), {"__del__": lambda self: print(name, file=sys.stderr)})()
    made.data, watched[name] = bytes(1_000_000), weakref.ref(made)
    return made
def in_array(item):
    array = numpy.empty(1, object)
    array[0] = item
    return array
new_capsule = ctypes.PYFUNCTYPE(*[ctypes.py_object] * 2, *[ctypes.c_void_p] * 2)(
    ("PyCapsule_New", ctypes.pythonapi))
def in_capsule(item):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))
    return new_capsule(item, None, None)
def fill():
    frozen = make("Frozen"); frozen.self = frozen
    gc.freeze()
    plain = make("Plain"); plain.self = plain
    plain.below = in_array([in_array(make("BelowGarbage"))])
    array = make("ThroughArray"); array.self = in_array(array); array.below = [make("BelowLeak")]
    capsule = make("ThroughCapsule"); capsule.self = in_capsule(capsule)
    held = make("HeldByC"); held.self = held
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))
    ctypes.c_void_p.from_buffer(SLOT).value = id(held)
    for _ in range(50):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(Forgotten([bytes(100_000)])))
    return in_capsule([make("Hidden")])
class Forgotten(list): ...
SLOT = bytearray(8)
CAPSULE = fill()
devheap.write_heap_snapshot("a.heapsnapshot")
print("collecting", file=sys.stderr)
gc.collect()
print(*(name for name, reference in watched.items() if reference() is None))
"""


@pytest.fixture(scope="module")
def strays(tmp_path_factory):
    pytest.importorskip("numpy")
    folder = tmp_path_factory.mktemp("strays")
    done = run_program(folder, PROGRAM)
    assert done.stderr.startswith("collecting"), "no finalizer ran"
    rows = devheap_json("why", "-n", 0, "a.heapsnapshot", cwd=folder)["rows"]
    return folder, {row["class"]: row for row in reversed(rows)}, set(done.stdout.split())


@pytest.mark.parametrize(
    ("name", "state", "root", "closed_by"),
    [
        ("Plain", "garbage", "(cycles with no root)", None),
        ("BelowGarbage", "garbage", "(cycles with no root)", None),
        ("ThroughArray", "leaked", "(cycles with no root)", "ndarray"),
        ("BelowLeak", "leaked", "(cycles with no root)", "ndarray"),
        ("ThroughCapsule", "leaked", "(cycles with no root)", "PyCapsule"),
        ("HeldByC", "reachable", "(held by C code)", None),
        pytest.param(
            "Forgotten", "leaked", "(held by C code)", None, marks=pytest.mark.real_allocator
        ),
        ("Hidden", "reachable", "__main__", None),
    ],
)
def test_each_has_its_state(strays, name, state, root, closed_by):
    _, rows, freed = strays
    assert (rows[name]["state"], rows[name]["path"][0]) == (state, root)
    assert rows[name]["closed_by"] == closed_by
    assert (name in freed) == (state == "garbage")


def test_frozen_garbage_is_not_promised_to_the_collector(strays):
    _, rows, freed = strays
    assert "Frozen" not in freed
    if sysconfig.get_config_var("Py_GIL_DISABLED"):  # There, the collector does not list it.
        assert "Frozen" not in rows
    else:
        assert (rows["Frozen"]["state"], rows["Frozen"]["path"][0]) == (
            "leaked",
            "(cycles with no root)",
        )


def test_the_text_tells_them_apart(strays):
    text = devheap("why", "-n", 40, "a.heapsnapshot", cwd=strays[0]).stdout
    assert "MiB is garbage, which the next collection frees" in text
    assert "leaked: ndarray closes the cycle" in text
    assert "held as __main__.CAPSULE" in text


@pytest.mark.one_python
def test_a_suspended_greenlet_holds_its_locals(tmp_path):
    pytest.importorskip("greenlet")
    source = """
    import greenlet
    def wait(_):
        main.switch()
    def upload():
        body = bytearray(400_000)
        return list(map(wait, [0])), body
    main, PARKED = greenlet.getcurrent(), [greenlet.greenlet(upload) for _ in range(50)]
    for each in PARKED:
        each.switch()
    del each
    """
    answer = asking_why(tmp_path, source)("--class", "bytearray")
    holder = answer["holders"][0]
    assert (holder["path"], holder["count"]) == (["__main__", "PARKED", "[*]", "body"], 50), (
        json.dumps(answer)
    )
