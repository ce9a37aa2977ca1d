"""`why --variables`. A variable is called unused only if deleting it changes nothing."""

import json
import re
import textwrap

import pytest

import devheap as library
from tests.support.commands import assert_one_line, devheap, devheap_json, write_program
from tests.support.profiles import FIXTURES
from tests.support.snapshots import run_program

MIB = 2**20

# Each function stops at its `yield`. A variable's name begins with its right verdict.
FLOWS = """
import array, asyncio, contextlib, threading
from other import evaluates, reflects
def big():
    return bytearray(200_000)
def straight():
    dead_first, live_second = big(), big()
    len(dead_first)  # dead_first
    yield
    return live_second
def overwritten():
    dead_old = big()  # dead_old
    dead_deleted = big()  # dead_deleted
    yield
    dead_old = 1
    del dead_deleted
    return dead_old
def loop():
    live_each_turn, dead_after_loop = big(), big()
    for _ in range(50):
        len(dead_after_loop)
        abs(1)  # dead_after_loop
    for turn in range(99):
        len(live_each_turn)
        dead_reloaded = big()
        len(dead_reloaded)  # dead_reloaded
        if turn == 90:
            yield
def branches(flag=False):
    live_maybe_set, dead_other_branch = big(), big()
    if flag:
        return dead_other_branch  # dead_other_branch
    yield
    if flag:
        live_maybe_set = None
    return live_maybe_set
def handlers():
    live_in_except, live_in_finally, live_suppressed = big(), big(), big()
    try:
        with contextlib.suppress(KeyError):
            yield
            live_suppressed = live_in_except = {}[1]
        return live_suppressed
    except ValueError:
        return live_in_except
    finally:
        len(live_in_finally)
def closures():
    unsure_enclosed, live_enclosed_later = big(), big()
    callback = lambda: unsure_enclosed
    yield
    return callback, [live_enclosed_later for _ in range(3)]
def iterates():
    dead_iterated = [big(), 1]
    for _ in dead_iterated:
        del _
        yield
def aliases():
    dead_alias = live_original = big()  # dead_alias
    yield
    return live_original
def views():
    dead_viewed = bytearray(4_000_000)
    live_view = memoryview(dead_viewed)[:10]  # dead_viewed
    yield
    return live_view
async def awaits():
    dead_in_coroutine = big()  # dead_in_coroutine
    live_in_coroutine = big()
    await asyncio.sleep(0)
    return live_in_coroutine
def in_thread():
    dead_in_thread = big()  # dead_in_thread
    ready.set()
    threading.Event().wait()
def reads_global():
    return unsure_global
def running():
    live_argument = big()
    return max(live_argument, b"", key=lambda _: devheap.write_heap_snapshot("a.heapsnapshot") or 0)
dead_global = array.array("b", bytes(200_000))  # dead_global
unsure_global, live_global, ready = big(), big(), threading.Event()
STOPPED = [f() for f in (straight, overwritten, loop, branches, handlers, closures, reflects,
                         evaluates, iterates, aliases, views, awaits)]
for each in STOPPED:
    each.send(None)
threading.Thread(target=in_thread, daemon=True).start()
ready.wait()
running()
len(live_global), STOPPED, each
"""


# In the same file, these would make every global unsure.
REFLECTION = """
unsure_in_other_module = bytearray(200_000)
def reflects():
    unsure_by_locals = bytearray(200_000)
    yield
    return locals()
def evaluates():
    unsure_by_eval = bytearray(200_000)
    yield
    return eval("unsure_by_eval")
"""


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flows")
    write_program(folder, REFLECTION, "other.py")
    run_program(folder, FLOWS)
    return folder, library.why(folder / "a.heapsnapshot", variables=True, n=0)


def test_each_variable_gets_its_verdict(flows):
    verdicts = {row.name: row.read_later for row in flows[1].variables}
    right = {"dead": False, "live": True, "unsure": None}
    expected = {
        name: right[kind]
        for name, kind in re.findall(r"\b((dead|live|unsure)_\w+)", FLOWS + REFLECTION)
    }
    assert {name: verdicts.get(name, "missing") for name in expected} == expected


def test_the_line_after_which_it_can_go(flows):
    lines = (flows[0] / "app.py").read_text().splitlines()
    marked = {line.rpartition("# ")[2]: at for at, line in enumerate(lines, 1) if "# dead" in line}
    assert {row.name: row.last_used for row in flows[1].variables if row.name in marked} == marked


def test_nothing_is_promised_for_what_something_else_holds(flows):
    answer = flows[1]
    assert {"dead_alias", "dead_iterated", "dead_viewed"}.isdisjoint(answer.unused.names)
    assert {"dead_first", "dead_global"} <= set(answer.unused.names)
    assert answer.unused.freed == pytest.approx(200_000 * len(answer.unused.names), rel=0.01)
    [view] = answer.views
    assert (view.path[-1], view.visible, view.retained // 10**6) == ("live_view", 10, 4)


def test_what_it_cannot_answer(flows):
    old = FIXTURES / "heapsnapshot/devheap-version-1.heapsnapshot"
    assert_one_line(devheap("why", old, "--variables", status=1), "does not list its frames")
    path = flows[0] / "a.heapsnapshot"
    assert_one_line(devheap("why", path, "--variables", "--class=A", status=2), "whole snapshot")
    library.validate(path)


def test_a_damaged_table_is_one_line(flows, tmp_path):
    document = json.loads((flows[0] / "a.heapsnapshot").read_text())
    document["snapshot"]["devheap"]["frames"][2] = 10**9
    (path := tmp_path / "b.heapsnapshot").write_text(json.dumps(document))
    assert_one_line(devheap("why", path, "--variables", status=1), "frames", "string")


JOBS = {
    "numpy": """
        import numpy as np
        def main():
            raw = np.arange(8_000_000, dtype=float)
            backup = raw.copy()
            scaled = raw * 1.5
            ordered = np.sort(scaled)
            both = np.concatenate([ordered, scaled])
            print(both.sum(), ordered[5], scaled[7])
        main()
    """,
    "pandas": """
        import numpy as np, pandas as pd
        orders = pd.DataFrame({"shop": np.arange(3_000_000) % 7, "amount": np.arange(3_000_000.0)})
        renamed = orders.rename(columns={"shop": "store"})
        large = renamed * 2
        doubled = pd.concat([large] * 4, ignore_index=True)
        print(doubled.amount.iloc[-1], len(large))
    """,
    "polars": """
        import polars as pl
        def main():
            raw = pl.select(a=pl.int_range(5_000_000), b=pl.int_range(5_000_000) * 3)
            cleaned = raw.select(pl.col("a") + 1, pl.col("b") - 1)
            wide = cleaned.select(**{f"c{n}": pl.col("a") * (n + 2) for n in range(5)})
            print(wide.row(9), cleaned.row(9))
        main()
    """,
    "torch": """
        import numpy as np, torch
        def main():
            pixels = np.ones((4000, 4000), np.float32)
            shared = torch.from_numpy(pixels)
            inputs = shared * 2
            hidden = inputs.relu()
            stacked = torch.cat([hidden, hidden, hidden])
            print(stacked[-1, -1].item(), hidden[0, 0].item(), shared[0, 0].item())
        main()
    """,
}
UNUSED = {
    "numpy": {"raw", "backup"},
    "pandas": {"orders", "renamed"},
    "polars": {"raw"},
    "torch": {"inputs"},
}


@pytest.mark.one_python
@pytest.mark.real_allocator
@pytest.mark.parametrize("name", JOBS)
def test_the_advice_lowers_the_peak_by_what_it_promised(run, name):
    def peak_without_imports():  # Their sampling error would be most of the tolerance.
        return devheap_json("top", run.output, "--ignore=frozen importlib")["total"]

    before = run(JOBS[name], "--snapshot=a.heapsnapshot", "--snapshot-at=peak")
    peak = peak_without_imports()
    answer = devheap_json("why", "--variables", run.folder / "a.heapsnapshot")
    assert set(answer["unused"]["names"]) == UNUSED[name]
    lines = textwrap.dedent(JOBS[name]).lstrip("\n").splitlines()
    for row in answer["variables"]:
        if row["name"] in UNUSED[name]:
            lines[row["last_used"] - 1] += f"; del {row['name']}"
    assert run("\n".join(lines)).stdout == before.stdout
    fall = peak - peak_without_imports()
    print(f"{name}: promised {answer['unused']['freed'] / MIB:.1f} MiB, fell {fall / MIB:.1f} MiB")
    assert fall > 40 * MIB
    assert fall > 0.9 * answer["unused"]["freed"]
    if not any(row["unsure"] for row in answer["variables"] if row["name"] in UNUSED[name]):
        assert fall < 1.1 * answer["unused"]["freed"]


@pytest.mark.one_python
def test_a_library_that_reads_its_callers_variables_makes_them_unsure(tmp_path):
    source = """
    import numpy as np, pandas as pd
    def main():
        wanted, table = np.arange(100_000), pd.DataFrame({"a": [1]})
        head = np.ones(1_000_000)[:10]
        devheap.write_heap_snapshot("a.heapsnapshot", redact=True)
        return table.query("a in @wanted"), head
    main()
    """
    run_program(tmp_path, source)
    text = devheap("why", "--variables", "a.heapsnapshot", cwd=tmp_path).stdout
    assert re.search(r"wanted, .*\n.*unsure .* `query` may look it up", text)
    assert "head is a view of 80 B that keeps 7.6 MiB alive" in text
