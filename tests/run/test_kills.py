"""A profile outlives its process, and a failure of ours does not end one."""

import os
import resource
import signal

import pytest

import devheap
from tests.support import commands
from tests.support.commands import assert_one_line, devheap_json
from tests.support.lines import MIB, size_at

GROWING = """
    import ctypes, os, resource, signal, sys, time
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    def grow():
        return [b"x" * size for size in [1000] * 40_000]  # growing
    {}
"""
GROWN = 40_000 * 1033
RAISED_AGAIN = (
    "signal.signal({0}, lambda n, _: (signal.signal(n, signal.SIG_DFL), signal.raise_signal(n))); "
    "signal.raise_signal({0})"
)
DEATHS = {
    "SIGKILL": ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, False),
    "a segfault": ("ctypes.string_at(0)", -signal.SIGSEGV, False),
    "abort": ("os.abort()", -signal.SIGABRT, False),
    "SIGTERM": ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM, True),
    "SIGHUP": ("os.kill(os.getpid(), signal.SIGHUP)", -signal.SIGHUP, True),
    **{
        f"{number.name} raised again": (RAISED_AGAIN.format(int(number)), -number, True)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    },
    "os._exit": ("os._exit(9)", 9, True),
    "exit in C": ("ctypes.CDLL(None).exit(5)", 5, True),
}


@pytest.mark.one_python
@pytest.mark.parametrize("death", DEATHS)
def test_the_growing_line_survives(run, death):
    statement, status, is_finished = DEATHS[death]
    run(GROWING.format(f"kept = grow(); {statement}"), status=status)
    top = devheap_json("top", run.output)["rows"][0]
    assert top["line"] == 4
    assert top["self"] == pytest.approx(GROWN, rel=0.12)
    assert run.files() == ["app.py", "out.heapprofile"]
    checked = commands.devheap("validate", run.output.name, cwd=run.folder, status=None)
    assert (checked.returncode == 0) == is_finished
    if not is_finished:
        command = "devheap convert out.heapprofile -o out.heapprofile"
        assert_one_line(checked, command)
        assert command in commands.devheap("top", run.output.name, cwd=run.folder).stderr
        assert "devheap convert" in run.output.read_text("latin-1").splitlines()[0]
        commands.devheap(*command.split()[1:], cwd=run.folder)
        devheap.validate(run.output)


def test_a_whole_group_killed_at_once(run, devtools):
    program = "os.fork(); os.fork(); kept = grow(); os.write(1, b'ready\\n'); time.sleep(600)"
    with run.started(GROWING.format(program)) as process:
        assert [process.stdout.readline() for _ in range(4)] == ["ready\n"] * 4
        os.killpg(process.pid, signal.SIGKILL)
    files = [run.output, *run.children()]
    assert [size_at(file, "growing") > 0.8 * GROWN for file in files] == [True] * 4
    commands.devheap("convert", files[-1], "-o", run.folder / "finished.heapprofile")
    top = devtools.load(run.folder / "finished.heapprofile")["rows"][0]
    assert top["location"].endswith("/app.py:4")


def test_the_parent_finishes_a_killed_child_s_file(run):
    done = run(GROWING.format("os.wait() if os.fork() else (grow(), os.kill(os.getpid(), 9))"))
    [child] = run.children()
    devheap.validate(child)
    assert "(killed)" in done.stderr


def test_a_kill_after_the_tables_have_grown(run):
    many = "[eval(compile('bytes(40000)', f'<{n}>', 'eval')) for n in range(20_000)]"
    run(GROWING.format(f"{many}; kept = grow(); os.kill(os.getpid(), 9)"), status=-9)
    assert size_at(run.output, "growing", "live") > 0.8 * GROWN


def test_the_program_s_own_handlers_work(run):
    done = run("""
        import os, signal
        print(signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
        signal.signal(signal.SIGTERM, lambda *_: print("handled"))
        os.kill(os.getpid(), signal.SIGTERM)
        print("went on")
    """)
    assert done.stdout == "True\nhandled\nwent on\n"


def test_a_deleted_folder_is_reported_once(run):
    (run.folder / "gone").mkdir()
    program = """
        import shutil, time
        shutil.rmtree("gone")
        [eval(compile("bytes(40000)", f"<{n}>", "eval")) for n in range(5000)]
        time.sleep(0.5)
        print("ran on")
    """
    done = run(program, "-o", "gone/out.heapprofile", "--every", "0.1", "--quiet")
    assert done.stdout == "ran on\n"
    assert_one_line(done, "cannot write", "gone/out")


@pytest.mark.parametrize("limit", [1000, 200_000])
def test_a_disk_that_takes_no_more_is_reported_once(run, limit):
    """A limit on file size fails a write as a full disk does, and needs no mount."""
    program = """
        kept = [eval(compile("bytes(40000)", f"<{n}>", "eval")) for n in range(5000)]
        print("ran on")
    """
    done = run(
        program,
        env={"PYTHONDONTWRITEBYTECODE": "1"},  # Python would leave its caches cut short.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2),
    )
    assert done.stdout == "ran on\n"
    assert done.stderr.count("cannot write") == 1
    assert not [name for name in run.files() if name.endswith(".tmp")]


def test_an_earlier_run_s_file_is_replaced_not_cut_short(run):
    with run.started(GROWING.format("print(flush=True); input(); kept = grow()")) as first:
        first.stdout.readline()
        commands.devheap("run", "-o", run.output, "-c", "pass")
        first.communicate("\n", timeout=60)
    assert first.returncode == 0
    assert size_at(run.output, "growing") > 30 * MIB


def test_a_vforked_child_s_death_leaves_its_parent_recording(run, library_path):
    program = """
        import ctypes, sys
        print(ctypes.CDLL(sys.argv[1]).terminate_vforked_child())
        kept = bytearray(8 << 20)  # kept
    """
    assert int(run(program, arguments=[library_path], timeout=60).stdout) == signal.SIGTERM
    assert size_at(run.output, "kept", "live") // MIB == 8


@pytest.mark.may_skip
def test_children_that_are_pid_1_of_a_namespace(run):
    """SIGTERM does not kill one, and its own child may be pid 1 again."""
    program = """
        import ctypes, os, signal, sys
        def fork_as_pid_1():
            if ctypes.CDLL(None).unshare(0x20000000):
                os._exit(77)
            if child := os.fork():
                os.waitpid(child, 0)
                os._exit(0)
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        fork_as_pid_1()
        os.kill(1, signal.SIGTERM) if os.getpid() == 1 else os._exit(1)
        outer = bytearray(32 << 20)  # outer
        fork_as_pid_1()
        inner = bytearray(32 << 20)  # inner
        os._exit(0)
    """
    done = run(program, status=None, timeout=60)
    if done.returncode == 77:
        pytest.skip("may not make a pid namespace")
    held = [[size_at(path, line) >> 25 for line in ("outer", "inner")] for path in run.children()]
    assert sorted(held) == [[0, 1], [1, 0]]
