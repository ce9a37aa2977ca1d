"""What a program can notice of `dump`, and of the commands that only read."""

import os
import signal
import sys

import pytest

from devheap.errors import Error
from devheap.processes import mailboxes
from devheap.processes.asking import asking
from devheap.processes.finding import find_process, read_doorbell
from tests.support.commands import assert_one_line, devheap
from tests.support.runs import wait_until


def ask(pid, wanted=mailboxes.SNAPSHOT, seconds=30):
    with asking(find_process(pid), wanted, seconds) as answer:
        assert answer.read(1)


def is_in_system_call(pid):
    with open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(")")[2].split()[0] == "S"


@pytest.mark.parametrize("way", ["dump", "--signal"])
def test_finalizers_stay_on_the_program_s_thread(run, way):
    program = """
        import gc, os, threading
        threads, before = [], gc.get_threshold()
        class Dialog:
            def __init__(self): self.me = self
            def __del__(self): threads.append(threading.get_ident())
        print(end="", flush=True)
        gc.collect()
        Dialog()
        padding = []
        while gc.get_count()[0] < gc.get_threshold()[0] - 8:
            padding.append([])
        os.write(1, b"ready\\n")
        os.read(0, 1)
        gc.collect()
        print(threads == [threading.get_ident()], gc.isenabled(), flush=True)
        while gc.get_threshold() != before:
            pass
    """
    options = ["--signal=USR1", "--snapshot=end.heapsnapshot"] * (way == "--signal")
    with run.started(program, "-q", *options) as process:
        process.stdout.readline()
        if way == "dump":
            ask(process.pid)
        else:
            process.send_signal(signal.SIGUSR1)
            wait_until((run.folder / "out.dump-1.heapprofile").exists)
        assert process.communicate("\n", timeout=60) == ("True True\n", "")


TAKES_SIGNALS = """
    import ctypes, signal
    seen = []
    {}
    print(flush=True)
    input()
    print(len(seen))
"""
HANDLE = "for number in {}: signal.signal(number, lambda *_: seen.append(1))"


@pytest.mark.parametrize(
    "statement",
    [
        HANDLE.format("[signal.SIGRTMAX - 11]"),
        "for number in range(64, 33, -1): signal.signal(number, signal.SIG_DFL)",
        "import subprocess; subprocess.run('true')",
    ],
    ids=["handles ours", "resets all", "a vforked child resets all"],
)
def test_dump_moves_to_a_signal_that_is_free(run, statement):
    with run.started(TAKES_SIGNALS.format(statement), "-q") as process:
        process.stdout.readline()
        ask(process.pid, mailboxes.RECORDING)
        assert process.communicate("\n", timeout=60) == ("0\n", "")


def test_a_program_that_handles_every_signal_gets_none(run):
    with run.started(TAKES_SIGNALS.format(HANDLE.format("range(34, 65)")), "-q") as process:
        process.stdout.readline()
        done = devheap("dump", process.pid, "-o", run.folder / "a.heapsnapshot", status=1)
        assert_one_line(done, "has its own handler")
        devheap("dump", process.pid, "-o", run.folder / "a.heapprofile")
        assert process.communicate("\n", timeout=60) == ("0\n", "")


@pytest.mark.real_allocator
def test_a_handler_that_was_set_behind_our_back_gets_one_signal_at_most(run):
    statement = (
        "ctypes.CDLL(None).signal(signal.SIGRTMAX - 11, "
        "handler := ctypes.CFUNCTYPE(None, ctypes.c_int)(seen.append))"
    )
    with run.started(TAKES_SIGNALS.format(statement), "-q") as process:
        process.stdout.readline()
        wait_until(lambda: is_in_system_call(process.pid))
        with pytest.raises(Error, match="does not answer"):
            ask(process.pid, seconds=0.3)
        assert process.communicate("\n", timeout=60) == ("1\n", "")


@pytest.mark.real_allocator
def test_a_program_that_waits_inside_malloc_is_left_alone_until_it_comes_out(run):
    program = """
        import ctypes, fcntl, os, threading
        (thread := threading.Thread()).start()  # From here on, malloc takes its locks.
        while len(os.listdir("/proc/self/task")) > 1:
            thread.join()
        os.write(2, bytes(fcntl.fcntl(2, fcntl.F_GETPIPE_SZ)))
        print(flush=True)
        ctypes.CDLL(None).malloc_stats()
        print("done", flush=True)
        input()
    """
    with run.started(program, "-q") as process:
        process.stdout.readline()
        wait_until(lambda: is_in_system_call(process.pid))
        with pytest.raises(Error, match="lock of the C library"):
            ask(process.pid, seconds=0.3)
        assert len(os.listdir(f"/proc/{process.pid}/task")) == 1
        os.read(process.stderr.fileno(), 1 << 20)
        assert process.stdout.readline() == "done\n"
        ask(process.pid, mailboxes.RECORDING)


@pytest.mark.real_allocator
def test_no_thread_starts_while_libc_has_called_back_into_the_program(run):
    program = """
        import ctypes, os
        def visit(*arguments):
            print(flush=True)
            return len(os.read(0, 1))
        ctypes.CDLL(None).dl_iterate_phdr(ctypes.CFUNCTYPE(ctypes.c_int)(visit), None)
    """
    with run.started(program, "-q") as process:
        process.stdout.readline()
        with pytest.raises(Error, match="lock of the C library"):
            ask(process.pid, seconds=0.3)
        assert process.communicate("\n", timeout=60) == ("", "")


def test_a_fork_during_a_dump_draws_no_warning_and_the_child_collects(run):
    program = """
        import gc, os, sys, time
        class Slow:
            def __sizeof__(self):
                time.sleep(0.3)
                return 16
        slow, before = Slow(), gc.get_threshold()
        print(flush=True)
        while len(os.listdir("/proc/self/task")) == 1:
            time.sleep(0.001)
        for _ in range(5):
            if not os.fork():
                os._exit(gc.get_threshold() != before)
            assert os.wait()[1] == 0
        input()
    """
    with run.started(program, "-q") as process:
        process.stdout.readline()
        ask(process.pid)
        assert process.communicate("\n", timeout=60) == ("", "")


@pytest.mark.may_skip
@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs a later Python")
def test_a_fork_beside_the_program_s_own_thread_still_draws_its_warning(run):
    program = """
        import os, threading, time
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        os.wait() if os.fork() else os._exit(0)
    """
    assert "DeprecationWarning" in run(program, "--every=600", "-q").stderr


@pytest.mark.real_allocator
def test_dumps_do_not_use_up_a_limited_address_space(run):
    program = """
        import os, resource
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (300 << 20),) * 2)
        print(flush=True)
        input()
        print(len(bytes(288 << 20)) >> 20)
    """
    with run.started(program, "-q") as process:
        process.stdout.readline()
        for _ in range(3):
            ask(process.pid)
        wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 1)
        assert process.communicate("\n", timeout=60) == ("288\n", "")


def test_commands_that_read_never_signal(run):
    program = """
        import os
        if os.fork():
            kept = b"x" * (32 << 20)
            os.wait()
        else:
            print(os.getpid(), flush=True)
            input()
    """
    with run.started(program, "-q") as process:
        worker = int(process.stdout.readline())
        before = [read_doorbell(pid) for pid in (process.pid, worker)]
        for command in ("rss", "leaks"):
            devheap(command, process.pid, status=None)
        assert_one_line(devheap("top", worker, status=1), f"devheap dump {worker}")
        assert [read_doorbell(pid) for pid in (process.pid, worker)] == before
        devheap("dump", worker, "-o", run.folder / "worker.heapprofile")
        assert read_doorbell(worker) != before[1]
