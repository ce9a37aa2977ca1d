"""Which files a run keeps, and what they hold."""

import os
import signal
import sys

import pytest

from devheap.capture import facts
from tests.support.commands import devheap, python, write_program
from tests.support.lines import MIB, size_at

KILLED = """
    import os, sys
    kept = bytearray(int(sys.argv[1]) << 20)  # kept
    os.kill(os.getpid(), 9) if sys.argv[2:] else print(flush=True) or sys.stdin.read()
"""


def kept_by_file(folder):
    return {path.name: size_at(path, "kept") // MIB for path in folder.glob("*.heapprofile")}


@pytest.mark.parametrize("command", [[], ["env", sys.executable]], ids=["script", "command"])
def test_a_restart_keeps_the_killed_run_s_recording(tmp_path, command):
    write_program(tmp_path, KILLED)
    start = ["run", "-q", "-o", "out.heapprofile", *command, "app.py"]
    devheap(*start, 8, "die", cwd=tmp_path, status=-signal.SIGKILL)
    done = devheap(*start, 16, cwd=tmp_path, input="")
    kept = kept_by_file(tmp_path)
    assert kept.pop("out.heapprofile") == 16
    [(name, size)] = kept.items()
    assert size == 8
    assert name in done.stderr


def test_dump_and_attach_do_not_overwrite_a_killed_run_s_recording(run):
    run(KILLED, arguments=["8", "die"], status=-signal.SIGKILL)
    killed = run.output.rename(run.folder / "killed.heapprofile")
    with run.started(KILLED, arguments=["16"]) as process:
        process.stdout.readline()
        for command in ("dump", "attach"):
            assert "was killed" in devheap(command, process.pid, "-o", killed, status=2).stderr
    assert size_at(killed, "kept") // MIB == 8


def test_a_second_run_leaves_a_running_one_its_file(run):
    with run.started(KILLED, "-q", arguments=["8"]) as first:
        first.stdout.readline()
        assert f"process {first.pid} is recording" in run(KILLED, arguments=["16"], input="").stderr
        first.communicate(timeout=60)
    kept = kept_by_file(run.folder)
    assert (kept["out.heapprofile"], sorted(kept.values())) == (8, [8, 16])


def test_the_files_of_running_and_killed_workers_go_last(run):
    program = """
        import glob, os, signal, time
        def worker(end):
            ready, tell = os.pipe()
            if not (pid := os.fork()):
                kept = bytearray(8 << 20)
                os.write(tell, b"x")
                end()
            os.read(ready, 1)
            return pid
        def has_file(pid): return bool(glob.glob(f"out.{pid}.*"))
        die = lambda: os.kill(os.getpid(), signal.SIGKILL)
        running = worker(lambda: time.sleep(120))
        killed = [os.waitpid(worker(die), 0)[0] for _ in range(12)]
        print(has_file(killed[0]), has_file(killed[-1]))
        ended = [os.waitpid(worker(lambda: os._exit(0)), 0)[0] for _ in range(3)]
        print(has_file(running), has_file(killed[-1]))
        print(sum(map(os.path.getsize, glob.glob("out.*.*"))) <= 1 << 20)
        os.kill(running, signal.SIGKILL)
    """
    assert run(program, "-q", "--max-disk=1MiB").stdout == "False True\nTrue True\nTrue\n"


def test_the_limit_covers_earlier_runs_and_a_loop_of_kills(tmp_path):
    write_program(tmp_path, KILLED)
    for name in ("out.5.heapprofile", "out-6.heapprofile", "out-all.heapprofile"):
        (tmp_path / name).write_bytes(bytes(MIB))
    place = {"cwd": tmp_path, "env": {"DEVHEAP_OPTIONS": "-o out.heapprofile --max-disk 300k"}}
    for size in range(1, 9):
        python("app.py", size, "die", status=-signal.SIGKILL, **place)
    (tmp_path / "out-all.heapprofile").unlink()  # Not a name of ours, so it is still there.
    kept = sorted(kept_by_file(tmp_path).values())
    assert (kept[0], kept[-2:]) == (1, [7, 8])
    assert len(kept) < 6


def test_a_health_check_leaves_nothing(tmp_path):
    (tmp_path / "out.heapprofile").write_text("the service's")
    options = {"DEVHEAP_OPTIONS": "-o out.heapprofile --child-floor 1MiB"}
    done = python("-c", "import urllib.request, asyncio", cwd=tmp_path, env=options)
    assert (done.stderr, os.listdir(tmp_path)) == ("", ["out.heapprofile"])


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"])
def test_no_file_holds_the_program_s_arguments(run, ending):
    options = ["--cpu=a.cpuprofile", "--trace=a.json"]
    run(f"import os; {ending}", *options, arguments=["--password=hunter2"], status=None)
    assert not [name for name in run.files() if b"hunter2" in (run.folder / name).read_bytes()]
    assert b"app.py" in run.output.read_bytes()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python app.py secret", "app.py"),
        ("python -u -X dev -Werror -W ignore app.py -m secret", "app.py"),
        ("python -Bm celery --broker=secret", "-m celery"),
        ("python -mcelery secret", "-m celery"),
        ("python -ucsecret", "-c"),
        ("python --check-hash-based-pycs always - secret", "-"),
    ],
)
def test_what_names_the_program(monkeypatch, command, expected):
    monkeypatch.setattr(sys, "orig_argv", command.split())
    assert facts.program_name() == expected.split()
