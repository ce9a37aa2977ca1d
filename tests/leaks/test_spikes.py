"""Spikes and kills, and the verdicts around them, on real runs."""

import os
import random
import re
import shutil
import signal
import time
from datetime import datetime

import jsonschema
import pytest

import devheap as api
from devheap.models import schema
from tests.support.commands import assert_one_line, devheap, devheap_json
from tests.support.lines import MIB
from tests.support.runs import wait_until

WORK = """
    import os, sys, time, devheap
    SEEN = []
    def work(turns):
        for _ in range(turns):
            with devheap.label(task="request"):
                body = [str(n) * 20 for n in range(200)]
                SEEN.append(bytes(5000))
    def blocks(mib):
        return [b"p" * (2**20 + n) for n in range(mib)]
    def objects(mib):
        return [bytes(223) for _ in range(mib * 4096)]
"""
LEAK, BLOCKS, OBJECTS = 7, 9, 11


def near(mib):
    return pytest.approx(mib * MIB, rel=0.1)


def test_each_spike_has_its_time_size_label_and_line(run):
    began = time.time()
    source = """
    for name, make, mib in [("thumbnail", blocks, 80), ("report", objects, 120)]:
        work(500)
        with devheap.label(task=name):
            held = make(mib)
            time.sleep(0.2)
            del held
    work(500)
    """
    assert re.search(r"spiked from .* app.py:11 .* under task report", run(WORK + source).stderr)
    jsonschema.validate(listing := devheap_json("spikes", run.output), schema("spikes"))
    assert listing == api.spikes(run.output).to_json()
    high, low = listing["spikes"]
    for spike, name, line, mib in (high, "report", OBJECTS, 123), (low, "thumbnail", BLOCKS, 80):
        assert (spike["labels"], spike["ended"]) == ({"task": name}, "freed")
        assert (spike["rows"][0]["line"], spike["rows"][0]["self"]) == (line, near(mib))
        assert spike["peak"] - spike["before"] == near(mib) and spike["seconds"] > 0.2
    assert began < datetime.fromisoformat(low["time"]).timestamp() < time.time()
    assert low["time"] < high["time"]

    inside = devheap_json("top", run.output, "--spike=2")
    assert inside["total"] == pytest.approx(low["peak"], rel=0.02)
    assert [row["line"] for row in inside["rows"][:2]] == [BLOCKS, LEAK]
    assert api.tree(run.output, spike=2).total == inside["total"]
    devheap("convert", run.output, "--spike=2", "-o", copy := run.folder / "2.heapprofile")
    assert api.load(copy).total_size == inside["total"]
    assert_one_line(devheap("top", run.output, "--spike=3", status=2), "spikes 1 to 2")
    [chosen] = api.spikes(run.output, label="task=thumbnail").spikes
    assert chosen.peak == near(80)
    assert max(api.load(run.output).profile.history.highest) == high["peak"]


@pytest.mark.parametrize(
    "source",
    [
        "work(3000)",
        "cache = {}\n    for n in range(600): cache[n % 100] = bytes(2**20); work(1)",
        "time.sleep(0.4); cache = {}\n    for n in range(600): cache[n % 60] = bytes(2**20)",
        "def main():\n        model = blocks(80); time.sleep(0.4)\n    main()",
        "def main():\n        held = [(blocks(50), time.sleep(0.1)) for _ in range(4)]\n    main()",
    ],
    ids=["steady", "a cache", "a cache after a wait", "held by main", "a job in steps"],
)
def test_what_is_no_spike(run, source):
    run(f"{WORK}    {source}")
    assert api.spikes(run.output).spikes == []


def test_spikes_on_top_of_what_main_holds_and_one_that_is_kept(run):
    source = """
    def main():
        model = blocks(100)
        for _ in range(2):
            time.sleep(0.5)
            blocks(60)
        time.sleep(0.5)
        SEEN.append(objects(40))
        time.sleep(0.2)
    main()
    """
    run(WORK + source)
    found = [(each.ended, each.rows[0].self) for each in api.spikes(run.output).spikes]
    assert found == [("freed", near(60)), ("freed", near(60)), ("kept", near(41))]


def test_arrow_s_memory_makes_a_spike(run):
    pytest.importorskip("pyarrow")
    run("""
        import time, pyarrow
        time.sleep(0.3)
        table = pyarrow.repeat(1.0, 20 * 2**20)
        del table
        time.sleep(0.4)
    """)
    [spike] = api.spikes(run.output).spikes
    assert (spike.rows[0].line, spike.rows[0].self) == (3, near(160))


def test_of_many_spikes_the_highest_and_the_latest_are_kept(run):
    run("""
        import time
        for turn in range(60):
            held = bytes((200 if turn == 3 else 40 if turn == 59 else 50) * 2**20)
            del held
            time.sleep(0.01)
    """)
    answer = api.spikes(run.output)
    assert len(answer.spikes) < 30 and len(answer.spikes) + answer.dropped == 60
    assert (answer.spikes[0].peak, answer.spikes[-1].peak) == (near(200), near(40))
    assert f"At least {answer.dropped} more were dropped" in devheap("spikes", run.output).stdout


def test_a_killed_process_says_first_what_it_was_doing(run):
    source = """
    work(3000)
    blocks(150)
    with devheap.label(task="upload"):
        held = objects(60)
        os.kill(os.getpid(), 9)
    """
    run(WORK + source, status=-9)
    for command in ("top", "tree", "leaks", "spikes"):
        first = devheap(command, run.output, cwd=run.folder).stdout.splitlines()[0]
        assert re.search(r"was killed .* app.py:11 .* under task upload", first), command
    survived, fatal = api.spikes(run.output).spikes
    assert (survived.ended, fatal.ended, fatal.rows[0].self) == ("freed", "killed", near(61))
    assert api.top(run.output).rows[0].line == OBJECTS
    verdicts = {row.line: row.verdict for row in api.leaks(run.output).rows}
    assert [verdicts[line] for line in (LEAK, BLOCKS, OBJECTS)] == ["growing", "spike", "spike"]
    devheap("convert", run.output, "-o", finished := run.folder / "finished.heapprofile")
    assert api.spikes(finished).to_json() == api.spikes(run.output).to_json()


def test_a_process_that_leaked_until_it_was_killed_has_no_spike(run):
    run(WORK + "    work(9000); os.kill(os.getpid(), 9)", status=-9)
    answer = api.spikes(run.output)
    assert (answer.spikes, answer.kills[0].rows[0].line) == ([], LEAK)
    assert api.leaks(run.output).rows[0].verdict == "growing"


def test_a_kill_from_outside_in_the_middle_of_one_large_block(run):
    source = "    work(500); print(flush=True)\n    held = b'p' * 2**30; time.sleep(60)"
    with run.started(WORK + source) as process:
        process.stdout.readline()
        with open(f"/proc/{process.pid}/statm") as statm:
            wait_until(lambda: statm.seek(0) or int(statm.read().split()[1]) > 25_000)
        process.kill()
        process.wait()
    [kill] = api.spikes(run.output).kills
    assert (kill.spike, kill.rows[0].line, kill.rows[0].self) == (1, 13, near(1024))
    assert api.rss(run.output).parts["untouched"] > -16 * MIB
    assert "The process was killed" in devheap("rss", run.output).stdout


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_from_outside_at_a_random_moment(run, seed):
    source = """
    work(500); time.sleep(0.5); held = []
    for turn in range(1, 400):
        held.append(objects(1)); print(turn, flush=True)
    """
    turns = random.Random(seed).randrange(45, 100)
    with run.started(WORK + source) as process:
        while int(process.stdout.readline()) < turns:
            pass
        process.kill()
        turns = int([turns, *process.stdout.read().split()][-1])
        process.wait()
    [kill] = api.spikes(run.output).kills
    assert (kill.rows[0].line, kill.rows[0].self) == (OBJECTS, near(turns * 1.03))


def test_a_running_process_is_not_called_killed(run):
    with run.started(WORK + "    work(500); print(flush=True); time.sleep(60)") as process:
        process.stdout.readline()
        time.sleep(0.5)
        assert api.spikes(run.output).kills == api.spikes(process.pid).kills == []
        assert "killed" not in devheap("top", run.output).stderr
        assert api.load(run.output).profile.curve.seconds[-1] > 0.5
        process.send_signal(signal.SIGKILL)
        process.wait()
    assert api.spikes(run.output).kills[0].pid == process.pid


def test_heavy_requests_do_not_hide_a_leak(run):
    done = run(WORK + "    work(2700)\n    for _ in range(3): blocks(200); work(100)")
    answer = api.leaks(run.output)
    [leak] = answer.growing
    assert (leak.line, leak.per.label) == (LEAK, "task=request")
    assert (leak.per.bytes, leak.grown) == (pytest.approx(5041, rel=0.2), pytest.approx(15e6, 0.2))
    assert re.search(r"Still growing.*\n.*app.py:7.*\n.*\n.* KiB for each task", done.stderr)
    assert "hour" not in devheap("leaks", run.output).stdout + done.stderr
    assert_one_line(devheap("leaks", run.output, "--fail-above=5MiB", status=3), "above the limit")
    devheap("leaks", run.output, "--fail-above=50MiB")


@pytest.mark.parametrize(("mib", "verdict"), [(60, "spike"), (15, "freed")])
def test_what_was_freed_while_the_program_went_on_is_no_leak(run, mib, verdict):
    assert "Still growing" not in run(f"{WORK}    objects({mib}); time.sleep(0.6)").stderr
    row = api.leaks(run.output).rows[0]
    assert (row.line, row.verdict) == (OBJECTS, verdict)


HOLES = """
    import ctypes
    libc, RECORDS = ctypes.CDLL(None), []
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    def buffer(size):
        libc.posix_memalign(ctypes.byref(address := ctypes.c_void_p()), 64, size)
        ctypes.memset(address, 1, size)
        RECORDS.extend(libc.malloc(record) for record in (24, 40, 56, 72))
        return address
    current = buffer(96_000)
    for _ in range(2000):
        previous, current = current, buffer(96_000)
        libc.free(previous)
"""


@pytest.mark.one_python
def test_free_memory_that_piles_up_in_malloc_leads(run):
    run(HOLES)
    row = devheap_json("leaks", run.output)["rows"][0]
    assert (row["part"], row["verdict"], row["line"]) == ("free", "growing", None)
    assert row["live"] == near(183) and row["survivors"][0]["line"] == 7
    text = " ".join(devheap("rss", run.output).stdout.split())
    assert "It keeps growing" in text and "Not a leak" not in text


def test_the_survivors_that_pin_arenas_are_named(run):
    run("""
        burst, KEPT = [], []
        for n in range(400_000):
            burst.append(bytes(200))
            if n % 100 == 0: KEPT.append(bytes(199))
        del burst
    """)
    assert re.search(r"survive\s+from\s+\S*app.py:4", devheap("rss", run.output).stdout)


THREADED = """
    import threading, time, devheap, flask
    site = flask.Flask("site")
    @site.route("/export")
    def export():
        rows = [{"id": n, "pad": "x" * 400 + str(n)} for n in range(150_000)]
        return "done"
    @site.route("/")
    def index():
        return str([str(n) for n in range(2000)])
    site.wsgi_app = devheap.WSGIMiddleware(site.wsgi_app)
    def browse():
        for _ in range(300): site.test_client().get("/"); time.sleep(0.002)
    threads = [threading.Thread(target=browse) for _ in range(2)]
    for each in threads: each.start()
    time.sleep(0.3)
    site.test_client().get("/export")
    for each in threads: each.join()
    time.sleep(0.5)
"""


@pytest.mark.one_python
def test_a_spike_under_the_middleware_has_its_route_and_its_whole_peak(run):
    pytest.importorskip("flask")
    run(THREADED.replace("site.wsgi_app =", "#"))
    plain = api.top(run.output, view="peak", by="own").rows[0]
    run(THREADED)
    [spike] = api.spikes(run.output).spikes
    assert (spike.labels, spike.rows[0].line) == ({"route": "GET /export"}, 5)
    peak = api.top(run.output, view="peak", by="own").rows[0]
    assert [peak.self, spike.rows[0].self] == [pytest.approx(plain.self, rel=0.08)] * 2


DJANGO = """
    import io, os, sys, threading, time, devheap
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.urls import path
    def export(request, count):
        rows = [bytes(1000) for _ in range(count)]
        time.sleep(0.2); os.kill(os.getpid(), 9)
    urlpatterns = [path("export/<int:count>", export)]
    settings.configure(ROOT_URLCONF="__main__", ALLOWED_HOSTS=["*"])
    site = devheap.WSGIMiddleware(get_wsgi_application())
    environ = {"REQUEST_METHOD": "GET", "PATH_INFO": "/export/90000", "SERVER_NAME": "localhost"}
    call = site, (environ | {"SERVER_PORT": "80", "wsgi.input": io.BytesIO()}, None)
    time.sleep(0.3)
    threading.Thread(target=call[0], args=call[1]).start() if sys.argv[1:] else site(*call[1])
    for _ in range(999): time.sleep(0.01)
"""


@pytest.mark.one_python
@pytest.mark.parametrize("arguments", [[], ["in a thread"]])
def test_a_django_request_that_is_killed_has_its_route(run, arguments):
    pytest.importorskip("django")
    run(DJANGO, arguments=arguments, status=-9)
    [kill] = api.spikes(run.output).kills
    assert (kill.spike, kill.labels) == (1, {"route": "GET /export/<int:count>"})


def test_a_request_that_never_gets_a_route_keeps_its_whole_peak(run):
    run("""
        import devheap
        def app(environ, start_response):
            rows = [bytes(223) for _ in range(300_000)]
            return [b"ok"]
        list(body := devheap.WSGIMiddleware(app)({"REQUEST_METHOD": "GET"}, None))
    """)
    assert api.top(run.output).total == pytest.approx(300_000 * 264, rel=0.08)


RECYCLING = """
    def worker(last):
        table = blocks(10)
        work(600)
        if last == "killed":
            time.sleep(0.2); held = blocks(60); os.kill(os.getpid(), 9)
        if last == "stays":
            print(os.getpid(), flush=True); time.sleep(60)
        os._exit(0)
    for last in ["ends", "ends", "killed", "stays"]:
        if not os.fork(): worker(last)
        os.wait()
"""


def test_a_pid_takes_in_its_workers_that_have_ended(run):
    with run.started(WORK + RECYCLING) as master:
        last = int(master.stdout.readline())
        time.sleep(0.1)
        leaks, top = api.leaks(master.pid), api.top(master.pid)
        [kill] = api.spikes(master.pid).kills
        assert api.spikes(kill.pid).spikes[0].ended == "killed"
        listed, table = devheap_json("ps"), devheap("ps").stdout
        assert api.leaks(last).processes == 1
        alone = devheap("leaks", shutil.copy(run.output, run.output.with_suffix(".copy")))
        os.killpg(master.pid, signal.SIGKILL)
    assert leaks.processes == 5 and top.total == pytest.approx(13 * MIB, rel=0.15)
    [leak] = leaks.growing
    assert (leak.line, len(leak.pids), leak.live) == (LEAK, 4, pytest.approx(3e6, rel=0.4))
    assert leaks.growing_pid == last and "the files of its 4 workers" in alone.stderr
    assert [row["peak"] for row in listed["killed"] if row["pid"] == kill.pid] == [near(73)]
    assert re.search(rf"{kill.pid} .* MiB .* killed; last active", table)
    assert re.search(rf"{last} .*  python\S* app.py", table)
