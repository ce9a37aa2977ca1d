import shlex
import shutil

import pytest

import devheap
from tests.support import commands
from tests.support.lines import MIB, size_at

WORK = """
    import multiprocessing, os, subprocess, sys, time
    from concurrent.futures import ProcessPoolExecutor
    kept = []
    def work(megabytes=8):
        kept.append(b"x" * (megabytes << 20))  # child
        return os.getpid()
    if sys.argv[1:]:
        print(work())
    elif __name__ == "__main__":
        own = bytearray(16 << 20)  # parent
        {}
"""
STARTS = {
    "fork": "os.wait() if os.fork() else print(work())",
    "fork, then _exit": "os.wait() if os.fork() else (print(work(), flush=True), os._exit(0))",
    "subprocess": "subprocess.run([sys.executable, 'app.py', 'child'])",
    "a shell": "os.system(f'cd /; {sys.executable} {__file__} child')",
    "executor": "with ProcessPoolExecutor(1) as pool: print(pool.submit(work).result())",
    **{
        f"{method} pool": f"with multiprocessing.get_context({method!r}).Pool(1) as pool: "
        "print(pool.apply(work))"
        for method in ("fork", "spawn", "forkserver")
    },
}


@pytest.mark.parametrize("start", STARTS)
def test_a_child_writes_what_it_allocated_itself(run, start):
    done = run(WORK.format(STARTS[start]))
    child = run.folder / f"out.{int(done.stdout)}.heapprofile"
    devheap.validate(child)
    assert [size_at(child, line) // MIB for line in ("child", "parent")] == [8, 0]
    assert [size_at(run.output, line) // MIB for line in ("child", "parent")] == [0, 16]
    assert done.stderr.count("devheap: peak") == 1
    assert child.name in done.stderr


@pytest.mark.parametrize("start", ["fork", "subprocess"])
def test_no_children_follows_none(run, start):
    run(WORK.format(STARTS[start]), "--no-children")
    assert run.files() == ["app.py", "out.heapprofile"]


def test_the_summary_s_command_merges_them_all(run):
    done = run(
        WORK.format(
            "for size in range(5, 12): os.wait() if os.fork() else os._exit(work(size) * 0)"
        )
    )
    assert "7 child processes, the heaviest by peak:\n   11.0 MiB" in done.stderr
    [command] = [line for line in done.stderr.splitlines() if line.startswith("Merge them all")]
    words = shlex.split(command.partition(": devheap ")[2])
    words = [found for word in words for found in list(run.folder.glob(word)) or [word]]
    commands.devheap(*words, cwd=run.folder)
    merged = run.folder / words[-1]
    assert [size_at(merged, line) // MIB for line in ("child", "parent")] == [sum(range(5, 12)), 16]


def test_a_thousand_small_children_write_nothing(run):
    run(WORK.format("for _ in range(1000): os.wait() if os.fork() else os._exit(work(1) * 0)"))
    assert run.files() == ["app.py", "out.heapprofile"]


def test_a_reused_pid_overwrites_nothing(run):
    earlier = "open(f'out.{os.getpid()}.heapprofile', 'w').write('earlier')"
    done = run(WORK.format(f"os.wait() if os.fork() else ({earlier}, print(work()))"))
    pid = int(done.stdout)
    assert (run.folder / f"out.{pid}.heapprofile").read_text() == "earlier"
    assert size_at(run.folder / f"out.{pid}-2.heapprofile", "child") // MIB == 8


def test_the_disk_limit_covers_children(run):
    start = "for _ in range(8): os.wait() if os.fork() else os._exit(work() * 0)"
    run(WORK.format(start), "--max-disk", "6k")
    sizes = [child.stat().st_size for child in run.children()]
    assert 0 < len(sizes) < 8
    assert sum(sizes) <= 6 * 1024


def test_other_programs_run_undisturbed(run, tmp_path):
    commands.python("-m", "venv", "--without-pip", tmp_path / "bare")
    big = "print(len(bytearray(8 << 20)))"
    lines = [f"cd /; {tmp_path}/bare/bin/python -c '{big}'", f"{shutil.which('echo')} plain"]
    lines += [f"{{sys.executable}} {flag} -c '{big}'" for flag in ("-I", "-E", "-S")]
    done = run(f"import os, sys; os.system(f{'; '.join(lines)!r})", "--quiet")
    assert (done.stdout.split(), done.stderr) == (["8388608", "plain", *["8388608"] * 3], "")
    assert run.children() == []


def test_a_program_that_replaces_itself_is_still_followed(run):
    run(WORK.format("os.execv(sys.executable, [sys.executable, 'app.py', 'again'])"))
    assert size_at(run.output, "child") // MIB == 8


def test_nothing_of_ours_shows_to_a_program_that_forks(run):
    done = run(
        """
        import os, threading, warnings
        warnings.simplefilter("error")
        pid = os.fork()
        if not pid:
            kept = bytearray(8 << 20)
            os._exit(7)
        assert os.wait() == (pid, 7 << 8)
        try:
            os.wait()
        except ChildProcessError:
            print(len(threading.enumerate()), len(os.listdir("/proc/self/task")))
        """,
        "-q",
    )
    assert (done.stdout, done.stderr) == ("1 1\n", "")
