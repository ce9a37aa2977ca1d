"""`ps`, `dump`, and a pid in place of a file."""

import os
import signal
import subprocess
import sys

import pytest

import devheap
from devheap.errors import Error
from devheap.processes.finding import find_process, list_processes
from devheap.processes.reading import read_from_outside
from tests.support import commands
from tests.support.commands import assert_one_line, devheap_json
from tests.support.lines import MIB, size_at
from tests.support.runs import in_own_group, wait_until

SERVICE = """
    import ctypes, os, signal, sys, threading
    class Kept: pass
    def serve():
        kept = Kept()
        kept.data = b"x" * (size << 20)  # kept
        print(os.getpid(), flush=True)
        {}
    size = 32
    {}
"""
IDLE = "print(os.read(0, 100).decode(), end='')"
STATES = {
    "idle": (IDLE, "serve()"),
    "busy": ("while True: [str(n) for n in range(1000)]", "serve()"),
    "in a worker": (IDLE, "os.wait() if os.fork() else serve()"),
    "in a thread": (IDLE, "threading.Thread(target=serve).start()"),
}
HOLDING_THE_GIL = "ctypes.PyDLL(None).pause()"
NOBODY = 65534


@pytest.mark.parametrize("state", STATES)
def test_a_dump_needs_no_flag_and_the_process_runs_on(run, state):
    with run.started(SERVICE.format(*STATES[state])) as process:
        pid = int(process.stdout.readline())
        done = commands.devheap("dump", pid, "-o", "now.heapprofile", cwd=run.folder)
        assert done.stdout.endswith("devheap top now.heapprofile\n")
        done = commands.devheap("dump", pid, "-o", "now.heapsnapshot", cwd=run.folder)
        assert done.stdout.endswith("devheap why now.heapsnapshot\n")
        if state != "busy":
            assert process.communicate("unharmed", timeout=60)[0] == "unharmed"
    devheap.validate(run.folder / "now.heapprofile")
    assert size_at(run.folder / "now.heapprofile", "kept") // MIB == 32
    holder = devheap_json("why", run.folder / "now.heapsnapshot")["rows"][0]
    assert holder["retained"] // MIB == 32


@pytest.mark.parametrize("options", [[], ["--signal=USR2"]])
def test_only_the_program_s_own_signal_ends_its_pause(run, options):
    waiting = "signal.signal(signal.SIGUSR1, lambda *_: print('own')); signal.pause()"
    with run.started(SERVICE.format(waiting, "serve()"), "-q", *options) as process:
        pid = int(process.stdout.readline())
        commands.devheap("dump", pid, "-o", run.folder / "now.heapsnapshot")
        if options:
            process.send_signal(signal.SIGUSR2)
            wait_until((run.folder / "out.dump-1.heapprofile").exists)
        process.send_signal(signal.SIGUSR1)
        assert process.communicate(timeout=60) == ("own\n", "")


def test_a_program_that_waits_for_every_signal_does_not_get_the_request(run):
    program = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        print(os.getpid(), flush=True)
        input()
        print(signal.sigpending(), signal.sigtimedwait(signal.valid_signals(), 0))
    """
    with run.started(program) as process:
        pid = int(process.stdout.readline())
        os.kill(pid, find_process(pid).doorbell.signal)
        assert process.communicate("\n", timeout=60)[0] == "set() None\n"


def test_ps_lists_a_process_and_its_worker(run):
    with run.started(SERVICE.format(*STATES["in a worker"])) as process:
        worker = int(process.stdout.readline())
        rows = {row["pid"]: row for row in devheap_json("ps")["processes"]}
        assert str(worker) in commands.devheap("ps").stdout
    assert os.getpid() not in rows
    assert rows[worker]["parent"] == process.pid
    assert rows[worker]["command"].endswith("app.py")
    assert rows[worker]["live"] // MIB == 32
    assert 32 * MIB < rows[worker]["private"] < rows[worker]["rss"]
    assert rows[process.pid]["live"] < 4 * MIB


@pytest.mark.parametrize("stopped", [False, True], ids=["holding the GIL", "stopped"])
def test_a_stuck_process_is_read_from_outside(run, stopped):
    waiting = f"while True: {HOLDING_THE_GIL}" if stopped else "ctypes.PyDLL(None).read(0, b'.', 1)"
    with run.started(SERVICE.format(waiting, "serve()")) as process:
        pid = int(process.stdout.readline())
        if stopped:
            process.send_signal(signal.SIGSTOP)
        assert devheap_json("top", pid)["rows"][0]["self"] // MIB == 32
        assert "serve" in commands.devheap("tree", pid).stdout
        assert devheap_json("rss", pid)["parts"]["python"] >= 32 * MIB
        commands.devheap("report", pid, "-o", run.folder / "report.html")
        assert process.poll() is None


def test_a_reading_never_sees_half_an_update(run):
    """Each block is sampled, and the tables grow and move meanwhile."""
    program = """
        import itertools, os
        size, kept = 1 << 20, []
        print(os.getpid(), flush=True)
        for turn in itertools.count():
            kept.append(bytes(size))  # churn
            del kept[: 8 * (len(kept) > 16)]
            if turn % 50 == 0 and turn < 100_000:
                eval(compile("bytes(size)", f"<{turn}>", "eval"))
    """
    block = sys.getsizeof(bytes(MIB))
    with run.started(program) as process:
        pid = int(process.stdout.readline())
        for _ in range(60):
            profile = read_from_outside(find_process(pid))
            for view in profile.views.values():
                pairs = zip(view.values, view.counts, strict=True)
                assert all(size == count * block for size, count in pairs if size % block == 0)
                assert min(view.values, default=0) >= 0


def test_what_cannot_be_read_is_one_line(run):
    assert_one_line(commands.devheap("top", 2**22 + 1, status=1), "no file or process")
    assert_one_line(commands.devheap("top", os.getpid(), status=1), "devheap attach")
    with run.started(SERVICE.format(*STATES["idle"])) as process:
        pid = int(process.stdout.readline())
        for path, status, words in [
            (run.output, 2, "is recording"),
            (run.folder / "missing/x.heapsnapshot", 1, "cannot write"),
            (run.folder / "x.cpuprofile", 2, "cannot hold memory"),
        ]:
            assert_one_line(commands.devheap("dump", pid, "-o", path, status=status), words)


def test_a_dump_of_a_process_that_dies_leaves_no_file(run):
    with run.started(SERVICE.format(f"while True: {HOLDING_THE_GIL}", "serve()")) as process:
        pid = int(process.stdout.readline())
        process.send_signal(signal.SIGSTOP)
        command = [sys.executable, "-m", "devheap", "dump", str(pid), "-o", "x.heapsnapshot"]
        with in_own_group(command, cwd=run.folder) as dump:
            wait_until(lambda: any(f"request-{pid}-" in name for name in os.listdir("/tmp")))
            process.kill()
            assert "ended" in dump.communicate(timeout=60)[1]
    assert run.files() == ["app.py", "out.heapprofile"]
    assert not any(f"request-{pid}-" in name for name in os.listdir("/tmp"))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_another_user_can_neither_list_nor_read_it(run):
    with run.started(SERVICE.format(*STATES["idle"])) as process:
        pid = int(process.stdout.readline())
        os.seteuid(NOBODY)
        try:
            assert pid not in [each.pid for each in list_processes()]
            with pytest.raises(Error, match="not yours to read"):
                find_process(pid)
        finally:
            os.seteuid(0)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
@pytest.mark.parametrize(("user", "mode"), [(NOBODY, 0o700), (0, 0o777)])
def test_a_request_that_another_user_could_have_made_is_ignored(run, user, mode):
    with run.started(SERVICE.format(*STATES["idle"])) as process:
        pid = int(process.stdout.readline())
        folder = f"/tmp/devheap-request-{pid}-other"
        subprocess.run(["install", "-d", f"-o{user}", f"-m{mode:o}", folder], check=True)
        try:
            with open(f"{folder}/wanted", "w") as request:
                request.write("recording")
            commands.devheap("dump", pid, "-o", run.folder / "now.heapsnapshot")
            assert os.listdir(folder) == ["wanted"]
        finally:
            subprocess.run(["rm", "-r", folder], check=True)
