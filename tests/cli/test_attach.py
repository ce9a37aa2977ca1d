import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from devheap.attach import gdb, waking
from devheap.errors import Error
from tests.support.commands import assert_one_line, devheap, devheap_json, python, write_program
from tests.support.live import client_of, ids_named
from tests.support.runs import in_own_group, wait_until

uses_gdb = not hasattr(sys, "remote_exec")
pytestmark = pytest.mark.skipif(uses_gdb and not shutil.which("gdb"), reason="needs gdb")
only_with_gdb = [
    pytest.mark.may_skip,
    pytest.mark.skipif(not uses_gdb, reason="needs an older Python"),
]

TARGET = """
import select, sys
class Old: pass
kept, paths, leak = [Old() for _ in range(77)], sys.path.copy(), []
print(flush=True)
while not select.select([0], [], [], {})[0]: leak.append(bytes(100_000))
print(sys.path == paths, "devheap" in sys.modules)
"""
ALLOCATORS = """
import ctypes
def allocators():
    found = [(ctypes.c_void_p * 5)() for _ in range(3)]
    for domain, each in enumerate(found):
        ctypes.pythonapi.PyMem_GetAllocator(domain, each)
    return list(map(list, found))
__import__("atexit").register(lambda before=allocators(): print(before == allocators()))
"""


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """One that lacks devheap and its libraries."""
    folder = tmp_path_factory.mktemp("bare")
    python("-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def footprint(pid):
    return [sorted(os.listdir(f"/proc/{pid}/{folder}")) for folder in ("task", "fd")]


def attaching(pid, *options, before=(), **keywords):
    command = [*before, sys.executable, "-m", "devheap", "attach", str(pid), *options]
    return in_own_group(command, **keywords)


@contextmanager
def target(executable=sys.executable, nap=0.02, first="", **options):
    with in_own_group([executable, "-I", "-c", first + TARGET.format(nap)], **options) as process:
        process.stdout.readline()
        yield process


def test_a_profile_and_a_snapshot_leave_nothing_behind(tmp_path, bare_python):
    with target(bare_python, first=ALLOCATORS) as process:
        before, place = footprint(process.pid), {"cwd": tmp_path, "env": {"TMPDIR": str(tmp_path)}}
        done = devheap("attach", process.pid, "-o", "a.heapprofile", "--duration=0.5", **place)
        assert "Next: devheap top a.heapprofile" in done.stdout
        devheap("attach", process.pid, "-o", "a.heapsnapshot", **place)
        devheap("attach", process.pid, "-o", "b.heapsnapshot", "--duration=0.5", **place)
        wait_until(lambda: footprint(process.pid) == before)
        assert process.communicate("\n", timeout=60) == ("True True\nTrue\n", "")
    assert sorted(os.listdir(tmp_path)) == ["a.heapprofile", "a.heapsnapshot", "b.heapsnapshot"]
    leaking_line = (ALLOCATORS + TARGET).count("\n") - 1
    assert devheap_json("top", "a.heapprofile", cwd=tmp_path)["rows"][0]["line"] == leaking_line
    [row] = devheap_json("why", "a.heapsnapshot", "--class", "Old", cwd=tmp_path)["rows"]
    assert row["count"] == 77
    answer = devheap_json("why", "b.heapsnapshot", f"--line=<string>:{leaking_line}", cwd=tmp_path)
    assert answer["holders"][0]["path"][:2] == ["__main__", "leak"]
    assert (tmp_path / "a.heapsnapshot").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("ending", ["interrupt", "exit", "kill"])
def test_either_side_may_end_first(tmp_path, ending):
    place = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with target() as process:
        before = footprint(process.pid)
        with attaching(process.pid, "-o", "a.heapprofile", "--duration=10m", **place) as attach:
            wait_until(lambda: list(tmp_path.glob("*/started")))
            if ending == "interrupt":
                os.killpg(attach.pid, signal.SIGINT)
                wait_until(lambda: footprint(process.pid) == before)
            if ending == "kill":
                process.kill()
            else:
                assert process.communicate("\n", timeout=60) == ("True True\n", "")
            [said] = attach.communicate(timeout=60)[1].splitlines()
    words, status = {
        "interrupt": ("runs on", 130),
        "exit": ("has ended", 0),
        "kill": ("ended before", 1),
    }[ending]
    assert words in said
    assert attach.returncode == status
    assert os.listdir(tmp_path) == ["a.heapprofile"] * (ending == "exit")


@pytest.mark.skipif(not shutil.which("gdb") or os.uname().machine != "x86_64", reason="needs gdb")
@pytest.mark.parametrize("wait", ["worker.join()", "worker.join(600)", "sys.exit()"])
def test_a_main_thread_that_only_waits_for_another_is_woken(tmp_path, wait):
    source = f"""if True:
        import atexit, sys, threading
        (worker := threading.Thread(target=input)).start()
        atexit.register(lambda: print("at exit", worker.is_alive()))
        print(flush=True)
        {wait}
        assert not worker.is_alive()
    """
    with in_own_group([sys.executable, "-I", "-c", source]) as process:
        process.stdout.readline()
        wait_until(lambda: waking.is_waiting_on_lock(process.pid))
        devheap("attach", process.pid, "-o", tmp_path / "a.heapsnapshot")
        assert process.communicate("\n", timeout=60) == ("at exit False\n", "")


@pytest.mark.may_skip
@pytest.mark.skipif(uses_gdb, reason="needs a later Python")
def test_gdb_is_no_way_into_a_process_that_forbids_remote_debugging():
    source = "import threading; threading.Thread(target=input).start(); print(flush=True)"
    with in_own_group([sys.executable, "-Xdisable-remote-debug", "-c", source]) as process:
        process.stdout.readline()
        wait_until(lambda: waking.is_waiting_on_lock(process.pid))
        assert_one_line(devheap("attach", process.pid, "--inspect=0", status=1), "is not enabled")


def test_a_wait_in_other_code_than_python_s_is_not_interrupted(tmp_path):
    source = """if True:
        import ctypes, threading
        libc, semaphore = ctypes.CDLL(None), ctypes.create_string_buffer(64)
        libc.sem_init(semaphore, 0, 0)
        threading.Thread(target=lambda: (input(), libc.sem_post(semaphore))).start()
        print(flush=True)
        print(libc.sem_wait(semaphore))
    """
    with in_own_group([sys.executable, "-I", "-c", source]) as process:
        process.stdout.readline()
        env = {"TMPDIR": str(tmp_path)}
        devheap("attach", process.pid, "--inspect=0", "--timeout=0.2", status=1, env=env)
        assert process.communicate("\n", timeout=60) == ("0\n", "")


SERVER = """
import socketserver
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(str(sum(map(int, self.rfile.readline().split()))).encode())
with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
    print(server.server_address[1], flush=True)
    server.serve_forever()
"""


@pytest.mark.one_python
def test_a_busy_threaded_server_loses_no_request(tmp_path):
    """DEVHEAP_TEST_ATTACHES=100 is the full measure."""
    answers, is_done = [], threading.Event()

    def ask(port):
        for number in range(1_000_000):
            if is_done.wait(0.002):
                return
            try:
                with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
                    connection.sendall(b"%d " % number * 500 + b"\n")
                    answers.append(connection.recv(100) == b"%d" % (number * 500))
            except OSError:
                answers.append(False)

    with in_own_group([sys.executable, "-I", "-c", SERVER]) as process:
        port = int(process.stdout.readline())
        clients = [threading.Thread(target=ask, args=[port]) for _ in range(3)]
        try:
            for client in clients:
                client.start()
            for number in range(int(os.environ.get("DEVHEAP_TEST_ATTACHES", 6))):
                path = tmp_path / ("a.heapprofile" if number % 3 else "a.heapsnapshot")
                devheap("attach", process.pid, "-o", path, "--duration=50ms")
        finally:
            is_done.set()
            for client in clients:
                client.join()
        process.terminate()
        assert process.communicate(timeout=60) == ("", "")
    print(len(answers), "requests")
    assert len(answers) > 20
    assert all(answers)


def test_the_live_server_explains_what_was_allocated_before(bare_python):
    with target(bare_python) as process:
        first, again = (devheap("attach", process.pid, "--inspect=0").stderr for _ in range(2))
        with client_of(re.search(r"ws://\S+(?=;)", first)[0]) as client:
            assert len(ids_named(client.snapshot(), "Old")) == 77
        assert process.communicate("\n", timeout=60) == ("True True\n", "")
    assert first == again


def test_the_live_server_names_an_old_library_of_the_target_s(tmp_path):
    (tmp_path / "websockets.py").write_text("__version__ = '12.0'")
    with target(first=f"import sys; sys.path.insert(0, {str(tmp_path)!r})") as process:
        done = devheap("attach", process.pid, "--inspect=0", status=1)
        assert_one_line(done, "needs websockets 15.0 or later, and this process has 12.0")
        assert process.communicate("\n", timeout=60) == ("True True\n", "")


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=only_with_gdb) for name in ("gdb", "version")]
)
def test_what_gdb_needs_is_named(monkeypatch, case):
    if case == "gdb":
        monkeypatch.setenv("PATH", "")
    else:
        monkeypatch.setattr(
            gdb, "sys", SimpleNamespace(hexversion=0x03630000, version_info=(3, 99))
        )
    words = (
        "needs gdb" if case == "gdb" else "is Python {}.{}, and this is".format(*sys.version_info)
    )
    with target() as process:
        with pytest.raises(Error, match=words):
            gdb.add_pending_call(process.pid, "print('ran')", 60)
        assert process.communicate("\n", timeout=60) == ("True False\n", "")


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["-o", "a.txt2"], 2, "does not tell the format"),
        (["-o", "a.cpuprofile"], 2, "cannot hold memory"),
        (["-o", "missing/a.heapsnapshot"], 1, "cannot write"),
        (["--duration", "5"], 2, "needs -o"),
    ],
)
def test_a_bad_option_is_refused_before_the_target_is_touched(tmp_path, options, status, words):
    with target() as process:
        assert_one_line(
            devheap("attach", process.pid, *options, status=status, cwd=tmp_path), words
        )
        assert process.communicate("\n", timeout=60) == ("True False\n", "")


def test_a_process_that_does_not_answer_is_left_as_it_was(tmp_path):
    with target(nap=600, first="import atexit, time; atexit.register(time.sleep, 1)") as process:
        env = {"TMPDIR": str(tmp_path)}
        done = devheap("attach", process.pid, "--inspect=0", "--timeout=0.2", status=1, env=env)
        assert_one_line(done, "did not answer")
        assert process.communicate("\n", timeout=60) == ("True False\n", "")
    assert list(tmp_path.iterdir()) == []


def test_a_stopped_process_is_not_touched():
    with target() as process:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        assert_one_line(devheap("attach", process.pid, "--inspect=0", status=1), "is stopped")
        process.send_signal(signal.SIGCONT)
        assert process.communicate("\n", timeout=60) == ("True False\n", "")


def test_other_processes_are_named_as_such():
    with in_own_group(["sleep", "60"]) as process:
        assert_one_line(devheap("attach", process.pid, status=1), "It must be Python")
    assert_one_line(devheap("attach", process.pid, status=1), "no process")


def test_no_permission():
    """Even its owner may not trace a process that has asked not to be dumped."""
    guard = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print(flush=True); input()"
    without_rights = ["setpriv", "--bounding-set=-sys_ptrace"] * (os.geteuid() == 0)
    with in_own_group([sys.executable, "-c", guard]) as process:
        process.stdout.readline()
        with attaching(process.pid, before=without_rights) as attach:
            assert "no permission" in attach.communicate(timeout=60)[1]


REFUSES_EXTENDED_STATE = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <errno.h>
    long ptrace(int request, int pid, void *address, void *data) {
        long (*real)(int, int, void *, void *) = dlsym(RTLD_NEXT, "ptrace");
        if (request != 0x4205 /* PTRACE_SETREGSET */ || (long)address != 0x202 /* NT_X86_XSTATE */)
            return real(request, pid, address, data);
        errno = EFAULT;
        return -1;
    }
"""


@pytest.mark.skipif(not shutil.which("gdb") or os.uname().machine != "x86_64", reason="needs gdb")
def test_a_gdb_that_cannot_restore_the_registers_calls_nothing(tmp_path, monkeypatch):
    """As the kernel treats a gdb that is older than the processor."""
    source = write_program(tmp_path, REFUSES_EXTENDED_STATE, "refuses.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "refuses.so"], check=True)
    wrapper = f'#!/bin/sh\nLD_PRELOAD={tmp_path}/refuses.so exec {shutil.which("gdb")} "$@"'
    write_program(tmp_path, wrapper, "gdb").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with target(nap=600) as process:
        with pytest.raises(Error, match="cannot restore the registers"):
            gdb.add_pending_call(process.pid, "print('ran')", 60)
        assert process.communicate("\n", timeout=60) == ("True False\n", "")


def test_finalizers_stay_on_the_program_s_thread(tmp_path):
    source = """if True:
        import gc, select, threading
        threads, before = set(), gc.get_threshold()
        class Dialog:
            def __init__(self): self.me = self
            def __del__(self): threads.add(threading.get_ident())
        print(flush=True)
        while not select.select([0], [], [], 0.01)[0]: Dialog()
        while gc.get_threshold() != before: pass
        gc.collect()
        print(threads == {threading.get_ident()})
    """
    with in_own_group([sys.executable, "-I", "-c", source]) as process:
        process.stdout.readline()
        devheap("attach", process.pid, "-o", tmp_path / "a.heapsnapshot", "--duration=0.1")
        assert process.communicate("\n", timeout=60) == ("True\n", "")


@pytest.mark.may_skip
@pytest.mark.skipif("DEVHEAP_TEST_OTHER_PATCH" not in os.environ, reason="needs a second Python")
def test_a_target_on_another_patch_release(tmp_path):
    with target(os.environ["DEVHEAP_TEST_OTHER_PATCH"]) as process:
        devheap("attach", process.pid, "-o", "a.heapprofile", "--duration=0.5", cwd=tmp_path)
        devheap("attach", process.pid, "-o", "a.heapsnapshot", cwd=tmp_path)
        assert process.communicate("\n", timeout=60) == ("True True\n", "")
    assert devheap_json("top", "a.heapprofile", cwd=tmp_path)["rows"][0]["line"] == 6
