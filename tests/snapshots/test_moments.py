"""`--snapshot-at`, and snapshots that do not match their profile."""

import os
import re

import pytest

import devheap as library
from devheap.run.agent.memory_limit import MemoryLimit
from tests.support.commands import assert_one_line, devheap, devheap_json
from tests.support.runs import wait_until

MIB = 2**20
AT = "--snapshot=a.heapsnapshot", "--snapshot-at"

TWO_HILLS = """
    def hill(count):
        kept = []
        for _ in range(count):
            kept.append(bytes(10_000))
    hill(3000)
    hill(6000)
    hill(2000)
"""


def why(run, name="a.heapsnapshot"):
    return library.why(run.folder / name, variables=True)


def test_the_peak_is_within_a_tenth_of_the_highest(run):
    assert "why a.heapsnapshot --variables" in run(TWO_HILLS, *AT, "peak").stderr
    answer = why(run)
    assert 0.9 * library.top(run.output).total <= answer.live
    assert (answer.variables[0].name, answer.misses_the_peak) == ("kept", False)
    assert run.files() == ["a.heapsnapshot", "app.py", "out.heapprofile"]


def test_a_size_takes_one_as_it_is_first_reached(run):
    run(TWO_HILLS, *AT, "20MiB")
    assert why(run).live == pytest.approx(20 * MIB, rel=0.05)


def test_a_size_that_is_never_reached_leaves_the_end(run):
    run(TWO_HILLS, *AT, "1GiB")
    text = devheap("why", "a.heapsnapshot", cwd=run.folder).stdout
    assert text.startswith("This snapshot came too late")
    assert "devheap run --snapshot a.heapsnapshot --snapshot-at peak app.py" in text


def test_a_peak_on_another_thread_while_the_main_one_waits(run):
    source = """
        import threading, time
        def work():
            blocks = [bytearray(10_000_000)]
            for _ in range(4):
                blocks.append(bytearray(10_000_000))
                time.sleep(0.05)
        (worker := threading.Thread(target=work)).start()
        worker.join()
    """
    run(source, *AT, "peak")
    assert (why(run).variables[0].name, why(run).live // 10**7) == ("blocks", 5)


def test_a_worker_takes_its_own_and_the_program_sees_no_child(run):
    source = """
        import os
        if (pid := os.fork()) == 0:
            kept = [bytes(10_000) for _ in range(5000)]
            os._exit(0)
        assert os.wait() == (pid, 0)
        print(pid)
    """
    done = run(source, *AT, "30MiB")
    name = f"out.{int(done.stdout)}.dump-0.heapsnapshot"
    assert why(run, name).live >= 30 * MIB
    assert f"devheap why {name}" in done.stderr


def test_it_outlives_the_kill_that_it_waited_for(run):
    source = """
        import os
        kept = [bytes(10_000) for _ in range(4000)]
        os.kill(os.getpid(), 9)
    """
    run(source, *AT, "30MiB", status=-9)
    wait_until((run.folder / "a.heapsnapshot").exists)
    assert why(run).live >= 30 * MIB


# The container's usage is this process's RSS, as a kernel would count it.
IN_A_CONTAINER = """
    import gc, time
    from devheap.run.agent.snapshot_trigger import SnapshotTrigger
    [trigger] = [each for each in gc.get_objects() if type(each) is SnapshotTrigger]
    trigger._limit.size = {} << 20
    trigger._limit.used = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
    trigger._check(may_hold=False)
    def main():
        kept = []
        while trigger._limit.used() < trigger._limit.size * 0.99:
            kept.append(b"x" * 100_000)
        print(trigger._copy is None, trigger.has_written)
    main()
"""


def test_a_share_of_the_limit_is_written_before_a_racing_program_gets_there(run):
    assert run(IN_A_CONTAINER.format(400), *AT, "70%").stdout == "True True\n"
    assert why(run).rss == pytest.approx(0.7 * 400 * MIB, rel=0.06)


def test_no_copy_is_made_where_it_could_cause_the_kill(run):
    done = run(IN_A_CONTAINER.format(100), *AT, "95%")
    assert done.stdout == "True False\n"
    assert "too little memory left" in done.stderr


@pytest.mark.parametrize(
    ("cgroup", "files", "size", "used"),
    [
        (
            "0::/pod/app",
            {
                "pod/memory.max": "5000",
                "pod/memory.current": "900",
                "pod/memory.stat": "anon 1\ninactive_file 200\nactive_file 100",
                "pod/app/memory.max": "max",
            },
            5000,
            600,
        ),
        (
            "4:memory:/docker/abc\n1:cpu:/",
            {
                "memory/memory.limit_in_bytes": "7000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "total_inactive_file 50",
            },
            7000,
            850,
        ),
        ("0::/", {"memory.max": "max"}, 1024 * 1000, 1024 * 400),
    ],
    ids=["v2", "v1", "no limit"],
)
def test_the_limit_is_read_from_the_cgroup(tmp_path, cgroup, files, size, used):
    files |= {"self/cgroup": cgroup, "meminfo": "MemTotal: 1000 kB\nMemAvailable: 600 kB"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    limit = MemoryLimit(os.fspath(tmp_path), os.fspath(tmp_path))
    assert (limit.size, limit.used()) == (size, used)


@pytest.mark.parametrize("options", [(*AT, "soon"), (*AT, "100%"), (*AT, "nan%"), (AT[1], "peak")])
def test_bad_moments_are_refused(run, options):
    assert_one_line(run("print('ran')", *options, status=2), "--snapshot-at")


def test_a_snapshot_changes_no_figure_and_sets_off_no_collection(run):
    source = """
        import atexit, gc, os
        kept = [[n] for n in range(400_000)]
        gc.collect()
        gc.set_threshold(50)
        gc.callbacks.append(lambda phase, _: os.write(1, b"collection "))
        atexit.register(gc.callbacks.clear)
    """
    figures = []
    for options in ((), ("--snapshot=a.heapsnapshot",)):
        assert run(source, *options).stdout == ""
        figures.append(devheap_json("rss", run.output)["peak_rss"])
    assert figures[1] == pytest.approx(figures[0], rel=0.05)


HELD_BY_MAIN = """
    INNOCENT = {n: str(n) for n in range(20_000)}
    def main():
        kept = []
        for turn in range(4000):
            kept.append(bytes(10_000))
            scratch = bytes(10_000)
        INNOCENT["some"] = kept[:20]
    main()
"""


def test_leaks_says_when_the_snapshot_is_the_wrong_one(run):
    def ask(snapshot):
        answer = devheap_json("leaks", run.output, "--snapshot", run.folder / snapshot)
        return answer["rows"][0]["holder"], " ".join(answer["notes"])

    run(HELD_BY_MAIN, "--snapshot=late.heapsnapshot")
    holder, notes = ask("late.heapsnapshot")
    assert holder is None
    assert re.search("came too late.*--snapshot-at peak app.py", notes)
    devheap("run", "--snapshot=other.heapsnapshot", "-c", "kept = bytes(10**6)", cwd=run.folder)
    assert "another program" in ask("other.heapsnapshot")[1]
    run(HELD_BY_MAIN, *AT, "peak")
    assert ask("a.heapsnapshot") == (["<thread MainThread>", "main", "kept", "[*]"], "")
    assert "another process" in ask("late.heapsnapshot")[1]
