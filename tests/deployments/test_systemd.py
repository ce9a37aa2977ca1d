"""Every feature, under the filter of system calls that hardened services have."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import devheap
from tests.support import commands
from tests.support.commands import write_program
from tests.support.lines import MIB, size_at
from tests.support.live import client_of
from tests.support.runs import in_own_group, wait_until

FILTERED = [sys.executable, Path(__file__).with_name("killing_filter.py"), sys.executable]
SERVICE = """
    import mmap, os, subprocess, sys, threading, numpy
    kept = b"x" * (64 << 20)  # kept
    others = [numpy.ones(4 << 20), numpy.zeros(4 << 20), mmap.mmap(-1, 8 << 20)]
    others += [str(n) for n in range(100_000)]
    (thread := threading.Thread(target=bytes, args=[1 << 20])).start()
    thread.join()
    if not os.fork():
        own = b"x" * (8 << 20)
        os._exit(0)
    assert os.wait()[1] == 0
    subprocess.run([sys.executable, "-c", "own = b'x' * (8 << 20)"], check=True)
    print("ready", flush=True)
    input()
"""


def started(folder, *options):
    write_program(folder, SERVICE)
    command = [*FILTERED, "-m", "devheap", "run", "-o", "out.heapprofile", *options, "app.py"]
    return in_own_group(command, cwd=folder)


def test_the_filter_kills():
    code = "import ctypes; ctypes.CDLL(None).mincore(0, 0, 0)"
    assert subprocess.run([*FILTERED, "-c", code]).returncode == -signal.SIGSYS


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--native-frames --max-disk=1k",
        "--snapshot=a.heapsnapshot --signal=USR1",
        "--snapshot=a.heapsnapshot --snapshot-at=peak",
        "--cpu=a.cpuprofile --trace=a.json",
    ],
)
def test_run_and_dump(tmp_path, options):
    with started(tmp_path, *options.split()) as process:
        assert process.stdout.readline() == "ready\n", process.wait()
        for name in ("now.heapprofile", "now.heapsnapshot"):
            commands.devheap("dump", process.pid, "-o", name, cwd=tmp_path)
        if "--signal" in options:
            process.send_signal(signal.SIGUSR1)
            wait_until((tmp_path / "out.dump-1.heapprofile").exists)
        said = process.communicate("\n", timeout=60)[1]
    assert (process.returncode, "cannot" in said) == (0, False), said
    for name in ["out.heapprofile", *re.findall(r"=(a\.\w+)", options)]:
        devheap.validate(tmp_path / name)
    assert size_at(tmp_path / "out.heapprofile", "kept") // MIB == 64


def test_sigterm(tmp_path):
    with started(tmp_path) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    devheap.validate(tmp_path / "out.heapprofile")


def test_the_live_server(tmp_path):
    with started(tmp_path, "--inspect=127.0.0.1:0") as process:
        url = re.search(r"ws://[^\s;]+", process.stderr.readline())[0]
        process.stdout.readline()
        with client_of(url) as client:
            assert client.snapshot()
        process.communicate("\n", timeout=60)
    assert process.returncode == 0


def test_attach(tmp_path):
    code = "import select\nprint(flush=True)\nwhile not select.select([0], [], [], 0.02)[0]: pass"
    with in_own_group([*FILTERED, "-c", code]) as process:
        process.stdout.readline()
        for name in ("a.heapprofile", "a.heapsnapshot"):
            commands.devheap("attach", process.pid, "-o", tmp_path / name, "--duration=0.1")
        process.communicate("\n", timeout=60)
    assert process.returncode == 0


def test_the_library(tmp_path):
    code = """if True:
        import devheap
        with devheap.Sampler(interval=1) as heap, devheap.CpuProfiler() as cpu:
            with devheap.observe("1MiB", lambda event: None), devheap.label(job="a"):
                kept = [b"x" * (8 << 20) for _ in range(8)]
            devheap.write_heap_snapshot("a.heaptimeline")
        devheap.save(heap.profile(), "a.heapprofile")
        devheap.save(cpu.profile(), "a.cpuprofile")
    """
    assert subprocess.run([*FILTERED, "-c", code], cwd=tmp_path).returncode == 0
