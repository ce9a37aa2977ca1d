"""Snapshots that a forked copy writes."""

import glob
import os
import signal
import textwrap
from contextlib import suppress

import pytest

from tests.support.commands import devheap_json
from tests.support.runs import wait_until
from tests.support.snapshots import main_of, run_program

SETUP = """
import glob, os, signal, threading, time
from devheap.capture.snapshots import write_snapshot_from_copy as write
def in_thread(path):
    def work():
        try:
            write(path)
        except devheap.Error as error:
            print(error)
    (thread := threading.Thread(target=work)).start()
    return thread
def read(path):
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""
def stopped_copy(is_ready):
    thread = in_thread("a.heapsnapshot")
    while thread.is_alive():
        for stat in map(read, glob.glob("/proc/[0-9]*/stat")):
            if "(devheap-copy)" in stat and int(stat.split()[3]) == os.getpid():
                os.kill(pid := int(stat.split()[0]), signal.SIGSTOP)
                if is_ready(pid):
                    return thread, pid
                os.kill(pid, signal.SIGCONT)
    os.remove("a.heapsnapshot")
    return stopped_copy(is_ready)
"""
LARGE = "heap = [[str(number)] for number in range(400_000)]\n"


def run_with_copy(folder, source, *flags):
    return run_program(folder, SETUP + textwrap.dedent(source), *flags)


def test_the_program_learns_nothing_of_it(tmp_path):
    source = """
    heard = []
    signal.signal(signal.SIGCHLD, lambda *_: heard.append("SIGCHLD"))
    os.register_at_fork(before=lambda: heard.append("fork"))
    thread = in_thread("a.heapsnapshot")
    while thread.is_alive():
        try:
            heard.append(os.waitpid(-1, os.WNOHANG))
        except ChildProcessError:
            time.sleep(0.001)
    print(heard)
    """
    done = run_with_copy(tmp_path, source, "-Werror::DeprecationWarning")
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_the_program_runs_on_and_its_files_are_its_own(tmp_path):
    source = """
    reader, writer = os.pipe()
    thread, copy = stopped_copy(lambda pid: read(f"/proc/{pid}/oom_score_adj") == "1000\\n")
    heap.clear()
    os.close(writer)
    assert os.read(reader, 1) == b""
    os.kill(copy, signal.SIGCONT)
    thread.join()
    """
    run_with_copy(tmp_path, LARGE + textwrap.dedent(source))
    assert len((main_of(tmp_path / "a.heapsnapshot") / "heap").items()) == 400_000
    assert (tmp_path / "a.heapsnapshot").stat().st_mode & 0o777 == 0o600


def test_a_copy_that_is_killed_while_it_writes_leaves_nothing(tmp_path):
    source = """
    def is_writing(pid):
        written = read(f"/proc/{pid}/fdinfo/0").split()[1:2]
        return written and 100_000 < int(written[0]) < 5_000_000
    thread, copy = stopped_copy(is_writing)
    os.kill(copy, signal.SIGKILL)
    thread.join()
    in_thread("missing/a.heapsnapshot").join()
    """
    killed, missing = run_with_copy(tmp_path, LARGE + textwrap.dedent(source)).stdout.splitlines()
    assert "was killed" in killed
    assert missing == "cannot write missing/a.heapsnapshot: No such file or directory"
    assert os.listdir(tmp_path) == ["app.py"]


def test_ids_last_whichever_process_takes_the_snapshot(tmp_path):
    source = """
    class Item: ...
    devheap.Sampler(1024, seed=1).start()
    items = [Item() for _ in range(3000)]
    for number, take in enumerate([write, write, devheap.write_heap_snapshot, write]):
        take(str(number))
        del items[:1000]
        items += [Item() for _ in range(1000)]
    """
    run_with_copy(tmp_path, source)
    for number in range(3):
        [row] = devheap_json("why", number, number + 1, "--class", "Item", cwd=tmp_path)["rows"]
        assert row["count"] == 1000
    assert devheap_json("why", "3", cwd=tmp_path)["live"] > 100_000


def test_threads_that_hold_malloc_s_locks_do_not_hang_it(tmp_path):
    source = """
    import ctypes, zlib
    def churn():
        while not is_done:
            zlib.compress(bytes(2000))
    is_done = False
    devheap.Sampler().start()
    threads = [threading.Thread(target=churn) for _ in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(8):
        write("a.heapsnapshot")
    is_done = True
    """
    assert run_with_copy(tmp_path, source).stderr == ""


def test_a_process_that_is_killed_in_mid_write_leaves_nothing(tmp_path):
    source = """
    import os, signal
    from devheap.files import whole_file
    with whole_file("a.heapsnapshot") as stream:
        stream.write(bytes(100_000))
        os.kill(os.getpid(), signal.SIGKILL)
    """
    run_program(tmp_path, source, status=-9)
    assert os.listdir(tmp_path) == ["app.py"]


def test_it_works_a_few_frames_from_the_recursion_limit(tmp_path):
    source = """
    takers = {"a": write, "b": devheap.write_heap_snapshot}
    def dive(name):
        try:
            dive(name)
        except RecursionError:
            attempts.append(name)
            takers[name](name)
    attempts = []
    dive("a"), dive("b")
    assert len(attempts) <= 8, attempts
    """
    run_with_copy(tmp_path, source)
    assert main_of(tmp_path / "a") / "takers"
    assert main_of(tmp_path / "b") / "takers"


def writers_in(group, folder):
    """The processes of that group that are part of the way through a file in that folder."""
    for link in glob.glob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            pid = int(link.split("/")[2])
            if os.getpgid(pid) == group and os.readlink(link).startswith(f"{folder}/"):
                yield from [pid] * (os.stat(link).st_size > 1_000_000)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["end", "signal"])
def test_a_run_that_is_ended_in_mid_snapshot_leaves_no_part_of_it(run, moment, ending):
    source = LARGE + "print(flush=True); input()"
    with run.started(source, "--snapshot=a.heapsnapshot", "--signal=USR1") as process:
        process.stdout.readline()
        if moment == "signal":
            process.send_signal(signal.SIGUSR1)
        else:
            print(file=process.stdin, flush=True)
        wait_until(lambda: any(writers_in(process.pid, run.folder)) or snapshots_in(run))
        os.killpg(process.pid, ending)
        process.communicate(timeout=60)
    # A snapshot that won the race must be whole.
    for name in snapshots_in(run):
        assert (run.folder / name).read_bytes().rstrip().endswith(b'"]}')
    assert [name for name in run.files() if name.startswith(".")] == []
    assert devheap_json("top", run.output)["total"] > 30e6


def snapshots_in(run):
    return [name for name in run.files() if name.endswith(".heapsnapshot")]


def test_a_run_that_exits_at_the_recursion_limit_has_its_snapshot(run):
    source = """
    import os
    def dive():
        try:
            dive()
        except RecursionError:
            os._exit(0)
    dive()
    """
    run(source, "--snapshot=a.heapsnapshot")
    assert main_of(run.folder / "a.heapsnapshot") / "dive"
