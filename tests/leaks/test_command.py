"""`devheap leaks`, and the summary of `run`, on real runs."""

import os
import re
import signal
import socket
import sys
import textwrap
import urllib.request
from dataclasses import replace

import pytest

from benchmarks import leaks as benchmark
from devheap.formats.loading import read_profile
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame
from devheap.model.history import History
from devheap.model.profile import make_labels
from devheap.model.run import RunInfo, RunKind
from devheap.outputs import save
from devheap.questions.leaks.answer import find_leaks
from tests.support.commands import assert_one_line, devheap, devheap_json, write_program
from tests.support.lines import MIB, assert_estimates
from tests.support.profiles import ROOT
from tests.support.runs import in_own_group, wait_until

SHOP = """
    import collections, os, sys, time
    TABLE = [bytes(1000) for _ in range(3000)]
    CACHE, LEAK = collections.deque(maxlen=1000), []
    began = time.monotonic()
    for turn in range(4000):
        CACHE.append(bytes(10_000))
        LEAK.append(bytes(2000))
        scratch = bytes(30_000)
        # An even pace, however busy the machine is.
        time.sleep(max(0, began + turn / 4000 - time.monotonic()))
    print(len(LEAK) * sys.getsizeof(LEAK[0]) / (time.monotonic() - began))
"""


def verdicts(listing):
    return {row["line"]: row["verdict"] for row in listing["rows"] if row["live"] > MIB}


def test_one_default_run_tells_the_leak_from_the_cache_and_from_start_up(run):
    done = run(SHOP + "    time.sleep(1.5)")
    listing = devheap_json("leaks", run.output)
    assert verdicts(listing) == {7: "growing", 6: "levelled", 2: "startup"}
    leak = listing["rows"][0]
    assert leak["line"] == 7 and listing["seconds"] > 2.4
    # The idle time at the end would halve it.
    assert leak["rate"] == pytest.approx(float(done.stdout), rel=0.35)
    assert 0.04 < leak["error"] / leak["rate"] < 0.2

    text = devheap("leaks", run.output, cwd=run.folder).stdout
    assert re.search(r"app.py:7 in <module> grew by [\d.]+ MiB in [\d.]+ s", text)
    assert re.search(r"growing .* ▁.*█  app.py:7.*\n +LEAK.append", text)
    assert "A cache that has not filled yet looks like a leak" in text
    assert re.search(r"Still growing.*\n.*app.py:7 in <module>\n +LEAK", done.stderr)
    assert "devheap leaks out.heapprofile" in done.stderr
    plain = devheap("leaks", run.output, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "growing" in plain and "\\u" not in plain


def test_a_killed_process_has_its_history(run):
    run(SHOP + "    os.kill(os.getpid(), 9)", status=-9)
    assert verdicts(devheap_json("leaks", run.output))[7] == "growing"


def test_what_is_freed_as_the_program_ends_was_still_a_leak(run):
    done = run(SHOP + "    LEAK.clear()")
    row = devheap_json("leaks", run.output)["rows"][0]
    assert (row["line"], row["verdict"], row["remark"], row["live"]) == (7, "growing", "freed", 0)
    assert re.search(r"Still growing.*\n.*app.py:7(.*\n)+.*freed as the program ended", done.stderr)


def test_a_levelled_row_that_was_freed_says_what_it_held(run):
    run("""
        def main():
            table = [b"%01000d" % number for number in range(20_000)]
            for _ in range(10):
                sum(len(each + b"!") for each in table)
        main()
    """)
    row = devheap_json("leaks", run.output)["rows"][0]
    assert (row["verdict"] != "growing", row["remark"], row["live"]) == (True, "freed", 0)
    held = re.search(r"it held ([\d.]+) MiB, and was freed", devheap("leaks", run.output).stdout)
    assert_estimates(float(held[1]) * MIB, 20_000 * 1033, 1033, slack=0.02)


@pytest.mark.parametrize("source", ["print('hello')", "import asyncio, decimal, unittest"])
def test_too_short_a_run_gets_a_plain_message(run, source):
    assert "Still growing" not in run(source).stderr
    done = devheap("leaks", run.output)
    assert_one_line(done, "too short")
    assert devheap_json("leaks", run.output)["rows"] == []


@pytest.mark.parametrize(
    ("file", "status", "words"),
    [
        ("heapprofile/devheap-version-1.heapprofile", 0, "no history"),
        ("pprof/queue-heap.pb.gz", 0, "or more dumps of one process"),
        ("cpuprofile/cart.cpuprofile", 1, "cannot show a leak"),
    ],
)
def test_a_file_with_no_history_gets_a_plain_message(file, status, words):
    assert_one_line(devheap("leaks", ROOT / "fixtures" / file, status=status), words)


def two_lines(leak, cache):
    builder = ProfileBuilder(["live"])
    for line, size, route in [(1, leak, "POST /orders"), (2, cache, "GET /")]:
        frame = builder.frame(CallFrame("handle", "/app.py", line))
        builder.add([frame], size, labels=make_labels({"route": route}))
    return builder.build()


def test_a_series_of_dumps_from_another_tool_in_any_order(tmp_path):
    for number in range(6):
        dump = two_lines(number * MIB, min(number, 2) * 9 * MIB)
        save(replace(dump, start_ns=10**18 + number * 60 * 10**9), tmp_path / f"{number}.pb.gz")
    files = sorted(tmp_path.iterdir(), reverse=True)
    leak, cache = devheap_json("leaks", *files)["rows"]
    assert (leak["line"], leak["verdict"], cache["verdict"]) == (1, "growing", "levelled")
    assert leak["rate"] == pytest.approx(MIB / 60)
    assert "60.0 MiB an hour, under route POST /orders." in devheap("leaks", *files).stdout
    assert devheap_json("leaks", *files, "--by=label:route")["rows"][0]["key"] == "POST /orders"


def worker(begins, rss_gain=0):
    """It leaks 1 MiB a second for 40 seconds."""
    points = list(range(41))
    levels = {0: [at * MIB for at in points], 1: [MIB] * 41}
    rss = [at * (MIB + rss_gain) for at in points]
    history = History(points, [at * 9 * MIB for at in points], levels[0], rss, levels, levels)
    times = {"start_ns": (10**9 + begins) * 10**9, "duration_ns": 40 * 10**9}
    return replace(two_lines(40 * MIB, MIB), history=history, **times)


@pytest.mark.parametrize(("begins", "rate"), [((0, 0, 0), 3), ((0, 40, 80), 1)])
def test_workers_add_up_only_if_they_ran_side_by_side(begins, rate):
    [leak] = find_leaks(list(map(worker, begins))).growing
    assert (leak.rate, leak.processes) == (pytest.approx(rate * MIB), 3)


def test_a_worker_is_not_the_master_of_one_that_started_later():
    first, second = (
        replace(worker(at), run=RunInfo(RunKind.PROCESS, pid=at, parent=7)) for at in (1, 40)
    )
    assert find_leaks([first, second]).growing[0].processes == 2


def test_a_worker_s_empty_first_dump_is_no_other_process(tmp_path):
    last = replace(worker(0), run=RunInfo(pid=1))
    save(last, tmp_path / "last.heapprofile")
    first = replace(two_lines(0, 0), run=last.run, start_ns=last.start_ns, duration_ns=1)
    save(first, tmp_path / "first.heapprofile")
    listing = devheap_json("leaks", *tmp_path.iterdir())
    assert (listing["processes"], listing["notes"]) == (1, [])


def test_rss_that_grows_beyond_the_rows_is_a_row():
    assert [row.part for row in find_leaks([worker(0)]).growing] == [None]
    first, _ = find_leaks([worker(0, 5 * MIB)]).growing
    assert (first.part, first.rate) == ("unexplained", pytest.approx(5 * MIB))


def test_among_many_workers_a_few_need_more_evidence():
    def one(pid, gain):
        levels = {0: [at * gain // 40 for at in range(41)], 1: [MIB] * 41}
        history = replace(worker(0).history, levels=levels, floors=levels)
        return replace(worker(0), history=history, run=RunInfo(pid=pid, interval=2**15))

    def service(gain):
        calm = [replace(one(pid, 0), history=swinging) for pid in range(4, 21)]
        return [one(pid, gain + 999 * pid) for pid in (1, 2, 3)] + calm

    swings = {0: [at % 3 * 2**17 for at in range(41)], 1: [MIB] * 41}
    swinging = replace(worker(0).history, levels=swings, floors=swings)
    assert find_leaks([one(1, 2**19)]).growing and not find_leaks(service(2**19)).growing
    assert find_leaks(service(4 * MIB)).growing[0].pids == [3, 2, 1]


def test_garbage_that_comes_and_goes_in_each_worker_does_not_add_up_to_a_leak():
    def one(pid, swing):
        sizes = [at * 2**13 + (at + pid) % 5 * swing for at in range(41)]
        levels = {0: sizes, 1: [MIB] * 41}
        history = replace(worker(0).history, levels=levels, floors=levels)
        return replace(worker(0), history=history, run=RunInfo(pid=pid, interval=2**17))

    assert not find_leaks([one(1, 0)]).growing
    assert find_leaks([one(pid, 0) for pid in range(1, 21)]).growing
    assert not find_leaks([one(pid, 2**14) for pid in range(1, 21)]).growing


def test_the_rows_of_start_up_fold_into_one(run):
    run("import decimal, json\n" + textwrap.dedent(SHOP))
    folded, listed = (devheap("leaks", run.output, *more).stdout for more in ([], ["--startup"]))
    assert folded.count("\nstartup") == 1 < listed.count("\nstartup") and "TABLE" in listed


def test_our_own_dumps_count_once(run):
    run(SHOP, "--every=0.2")
    assert len(files := list(run.folder.glob("out.*"))) > 1
    assert devheap_json("leaks", *files) == devheap_json("leaks", run.output)


PRELOADED = """
    def create():
        table = [bytes(1000) for _ in range(40_000)]
        seen = []
        def app(environ, start_response):
            seen.append(bytes(60_000))
            start_response("200 OK", [])
            return [b"%d" % len(table)]
        return app
"""


def test_under_gunicorn_preload_the_summary_is_of_the_workers(tmp_path):
    pytest.importorskip("gunicorn")
    write_program(tmp_path, PRELOADED, "shop.py")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}/", listener.fileno()
        command = [sys.executable, "-m", "devheap", "run", "-o", "shop.heapprofile", "--seed=1"]
        command += ["--every=0.3", "gunicorn", "--preload", "-w2", f"-bfd://{number}"]
        with in_own_group([*command, "shop:create()"], cwd=tmp_path, pass_fds=[number]) as server:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(400):
                opener.open(url, timeout=60).read()
            wait_until(lambda: list(tmp_path.glob("shop.[0-9]*.dump-*")))
            running = devheap("leaks", server.pid).stdout
            of_master = devheap_json("top", server.pid, "--by=own")
            os.kill(server.pid, signal.SIGTERM)
            summary = server.communicate(timeout=60)[1]
    worker = re.search(r"shop.py:5 in .* grew(?s:.*)devheap dump (\d+) -o S.heapsnapshot", running)[
        1
    ]
    assert (tmp_path / f"shop.{worker}.heapprofile").exists()
    assert [row["line"] for row in of_master["rows"][:2]] == [2, 5]
    assert re.search(r"Heaviest lines of the child shop.\d+.heapprofile.*\n.*shop.py:5", summary)
    assert re.search(r"Still growing.*\n.*shop.py:5", summary) and "shop.py:2" not in summary
    assert re.search(r"dumps: devheap \w+ shop.\d+.dump", summary)
    files = re.search(r"devheap leaks (.*)", summary)[1].split()
    listing = devheap_json("leaks", *files, cwd=tmp_path)
    rows = {row["line"]: row for row in listing["rows"] if row["live"] > MIB}
    assert (rows[5]["verdict"], rows[2]["verdict"], rows[2]["rate"]) == ("growing", "startup", 0)
    assert read_profile(tmp_path / "shop.heapprofile").history


@pytest.mark.one_python
@pytest.mark.parametrize(
    "name", ["asyncio_then_idle", "batch_flushes", "django_late_feature", "fastapi_validation"]
)
def test_some_programs_of_the_benchmark(name, tmp_path):
    pytest.importorskip("django"), pytest.importorskip("fastapi")
    [program] = [each for each in benchmark.PROGRAMS if each.stem == name]
    assert benchmark.judge(program, 1, tmp_path)[:3] == (
        True,
        bool(benchmark.leaking_lines(program)),
        [],
    )


def test_the_foot_of_a_spike_is_no_table_that_doubles(tmp_path):
    [program] = [each for each in benchmark.PROGRAMS if each.stem == "django_heavy_exports"]
    pytest.importorskip("django")
    assert benchmark.judge(program, 202, tmp_path)[:3] == (True, True, [])


@pytest.mark.parametrize(
    ("setup", "turn", "verdict"),
    [
        ("kept = ''", "kept += 'x' * 500", "growing"),
        ("kept = []", "kept.extend([None] * 100)", "growing"),
        ("kept = {}", "kept.update((turn * 30 + n, None) for n in range(30))", "growing"),
        ("kept = [bytes(1000) for _ in range(90_000)]", "kept.append(bytes(1500))", "growing"),
        ("kept = []", "kept += ({'a': n} for n in range(40)); kept += [0] * 200", "growing"),
        ("kept = {}", "kept[turn % 150] = bytes(20_000)", "levelled"),
        ("kept = {}", "if turn % 40 == 0: kept[turn % 160] = bytes(2**20)", "levelled"),
    ],
    ids=[
        "a string",
        "a list",
        "a dict",
        "after a long load",
        "a list and its items",
        "a small cache",
        "large blocks",
    ],
)
def test_shapes_of_growth(run, setup, turn, verdict):
    run(f"{setup}\nfor turn in range(4000):\n    {turn}\n    scratch = bytes(8000)")
    rows = devheap_json("leaks", run.output)["rows"]
    assert {row["verdict"] for row in rows if row["line"] == 3 and row["live"] > MIB} == {verdict}


def test_what_came_at_the_very_end_is_not_called_settled(run):
    run("for _ in range(9000): bytes(30_000)\nkept = [bytes(1000) for _ in range(9000)]")
    assert devheap_json("leaks", run.output)["rows"][0]["remark"] == "unsure"
    assert "rose too late to tell" in devheap("leaks", run.output).stdout


def test_a_leak_in_main_that_is_most_of_the_work_is_not_explained_away(run):
    run(
        "def main():\n kept = []\n for _ in range(30_000): kept.append(bytes(2000))\n"
        " return bytes(2000)\npin = main()"
    )
    row = devheap_json("leaks", run.output)["rows"][0]
    assert (row["line"], row["verdict"], row["remark"]) == (3, "growing", "freed")
    advice = devheap("rss", run.output).stdout
    assert "freed it as it ended" in advice and "Not a leak" not in advice


HELD = """
    import collections, functools, gc
    gc.disable()
    BY_TOKEN, RING = {"secret-token": []}, collections.deque(maxlen=50_000)
    @functools.lru_cache(maxsize=500)
    def page(number):
        return bytes(8000)
    def handle(turn):
        BY_TOKEN["secret-token"].append(bytes(4000))
        RING.append(bytes(1000) + page(turn)[:1])
        cycle = [bytes(1000)]
        cycle.append(cycle)
    for turn in range(3000):
        handle(turn)
"""


def test_a_snapshot_names_holders_bounds_and_garbage(run):
    summary = run(HELD, "--snapshot=out.heapsnapshot").stderr
    assert "devheap leaks out.heapprofile --snapshot out.heapsnapshot" in summary
    given = ["leaks", run.output, "--snapshot", run.folder / "out.heapsnapshot"]
    for more in ([], ["--map-path", f"{run.folder}=/elsewhere"]):
        rows = {row["line"]: row for row in devheap_json(*given, *more)["rows"]}
        found = {
            n: (row["verdict"], row["holder"][1], row["bound"])
            for n, row in rows.items()
            if n in (6, 8, 9)
        }
        assert found == {
            8: ("growing", "BY_TOKEN", None),
            9: ("growing", "RING", 50_000),
            6: ("levelled", "page", 500),
        }
        assert (rows[10]["verdict"], rows[10]["remark"]) == ("levelled", "garbage")
    assert (
        "held as __main__.RING[*], which keeps at most 50,000 items and has 3,000"
        in devheap(*given).stdout
    )
    assert devheap_json(*given, "--by=package")["rows"][0]["holder"][1] == "BY_TOKEN"
    old = ROOT / "fixtures/heapprofile/cart.heapprofile"
    assert_one_line(devheap("leaks", run.output, "--snapshot", old, status=1), "snapshot")


# A young collection frees most cycles. Those in use at the time get old, and wait for a full one.
CYCLES = """
    import collections, gc
    OLD, RECENT, KEPT = [[] for _ in range(400_000)], collections.deque(maxlen=400), []
    gc.collect()
    for turn in range(60_000):
        cycle = [bytes(600)]
        cycle.append(cycle)
        if turn % 10 == 0:
            {}.append(cycle)
        if turn % 2000 == 0:
            gc.collect({})
"""


@pytest.mark.one_python
@pytest.mark.parametrize(
    ("holder", "generation", "alone", "with_snapshot"),
    [
        ("RECENT", 1, ("levelled", "uncollected"), ("levelled", "garbage")),
        ("KEPT", 1, ("levelled", "uncollected"), ("growing", None)),
        ("KEPT", 2, ("growing", None), ("growing", None)),
    ],
)
def test_cycles_are_a_leak_once_a_full_collection_or_a_snapshot_says_so(
    run, holder, generation, alone, with_snapshot
):
    run(CYCLES.format(holder, generation), "--snapshot=out.heapsnapshot")
    snapshot = ["--snapshot", run.folder / "out.heapsnapshot"]
    for more, expected in ([], alone), (snapshot, with_snapshot):
        [row] = [r for r in devheap_json("leaks", run.output, *more)["rows"] if r["line"] == 5]
        assert (row["verdict"], row["remark"]) == expected
    assert ("may be garbage" in devheap("report", run.output).stdout) == (generation == 1)
    devheap("leaks", run.output, "--fail-above=1MiB", status=3)


@pytest.mark.parametrize(("most", "growing"), [(200, True), (40, False)], ids=["no end", "a pool"])
def test_threads_that_pile_up_are_counted(run, most, growing):
    program = f"""
        import threading
        for turn in range(200):
            if turn < {most}:
                threading.Thread(target=threading.Event().wait, daemon=True).start()
            for _ in range(50): bytes(30_000)
    """
    summary = run(program).stderr
    answer = devheap_json("leaks", run.output)
    threads = answer["threads"]
    assert threads["growing"] == growing
    assert threads["first"] < 20 and 0.95 * most < threads["last"] <= most + 1
    for text in summary, devheap("leaks", run.output).stdout, devheap("report", run.output).stdout:
        assert ("The number of threads keeps growing" in text) == growing
    assert "(frame stacks of threads)" in [row["function"] for row in answer["rows"]]
