"""Under `run`, a program does what it does under `python`."""

import os
import signal
import zipfile

import pytest

import devheap
from tests.support import commands
from tests.support.commands import python, write_program
from tests.support.lines import MIB, size_at

SURROUNDINGS = """
    import os, sys, threading, traceback
    print(sys.argv, sys.path, __name__, globals().get("__file__"), __package__, sorted(globals()))
    print(sys.modules["__main__"].__dict__ is globals(), __spec__ and __spec__.name, sys.flags)
    print(len(traceback.extract_stack()), threading.enumerate()[1:], "sitecustomize" in sys.modules)
    print(sys.getprofile(), sys.gettrace(), sorted(os.listdir("/proc/self/fd")))
    print(sys.stdin.read())
"""
ENDINGS = {
    "an exception": "def fail(): raise ValueError('no')\nfail()",
    "a status": "import sys; sys.exit(3)",
    "a message": "raise SystemExit('stopped')",
    "Ctrl-C": "import signal; signal.raise_signal(signal.SIGINT)",
    "os._exit": "import os; os._exit(4)",
    "a failing atexit handler": "import atexit; atexit.register(int, 'x')",
    "closed streams": "import os, sys; sys.stdout.close(); os.close(0); os.close(1); os.close(2)",
    "a changed folder": "import os; os.chdir('/'); os.environ.clear()",
    "a broken import system": "import sys; sys.path.clear(); sys.meta_path.clear()",
}


def both_ways(folder, *arguments, flags=(), **options):
    plain = python(*flags, *arguments, cwd=folder, status=None, **options)
    under_run = ["-m", "devheap", "run", "-q", "-o", "out.heapprofile", *arguments]
    ours = python(*flags, *under_run, cwd=folder, status=None, **options)
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )
    return ours


@pytest.mark.parametrize(
    "program",
    [["app.py"], ["link.py"], ["-m", "app"], ["-m", "package"], ["package"], ["app.zip"], ["-c"]],
    ids=" ".join,
)
def test_it_starts_the_same(tmp_path, program):
    source = write_program(tmp_path, SURROUNDINGS).read_text()
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__main__.py").write_text(source)
    (tmp_path / "link.py").symlink_to("package/__main__.py")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", source)
    program = [*program, source] if program == ["-c"] else program
    done = both_ways(tmp_path, *program, "-o", "--help", "two words", input="typed")
    assert done.returncode == 0
    assert done.stdout.endswith("typed\n")


def test_python_s_own_flags_and_path_reach_the_program(tmp_path):
    (tmp_path / "extra").mkdir()
    write_program(tmp_path / "extra", "print('customised')", "sitecustomize.py")
    program = write_program(tmp_path, SURROUNDINGS + "    print(sys.warnoptions, sys._xoptions)")
    flags = ["-O", "-W", "error", "-Xdev"]
    env = {"PYTHONPATH": str(tmp_path / "extra")}
    plain = python(*flags, program, input="", env=env).stdout
    ours = python(*flags, "-m", "devheap", "run", program, input="", env=env, cwd=tmp_path).stdout
    # Once more for the launcher, which is a Python too.
    assert ours == "customised\n" + plain


@pytest.mark.parametrize("ending", ENDINGS)
def test_it_ends_the_same_and_leaves_a_profile(tmp_path, ending):
    write_program(tmp_path, f"kept = b'x' * (8 << 20 | len(''))  # kept\n{ENDINGS[ending]}")
    both_ways(tmp_path, "app.py")
    output = tmp_path / "out.heapprofile"
    devheap.validate(output)
    assert size_at(output, "kept", "live") // MIB == 8
    assert sorted(os.listdir(tmp_path)) == ["app.py", "out.heapprofile"]


def test_a_syntax_error_is_python_s_own(tmp_path):
    write_program(tmp_path, "def (")
    assert "SyntaxError" in both_ways(tmp_path, "app.py").stderr


def test_setting_a_handler_works_the_same(tmp_path):
    program = """if True:
        import os, signal
        print(signal.signal.__doc__, os._exit.__doc__)
        print(signal.signal(signal.SIGTERM, signal.SIG_IGN))
        os.kill(os.getpid(), signal.SIGTERM)
        print(signal.signal(signal.SIGTERM, signal.SIG_DFL), signal.getsignal(signal.SIGTERM))
        for wrong in (999, signal.SIG_DFL), (signal.SIGKILL, print), (signal.SIGTERM, "text"):
            try:
                signal.signal(*wrong)
            except Exception as error:
                print(repr(error))
    """
    assert both_ways(tmp_path, "-c", program).returncode == 0


def test_live_is_after_threads_and_before_atexit(run):
    done = run("""
        import atexit, threading, time
        size = 8 << 20
        kept = [b"x" * size]  # global
        def late():
            threading.main_thread().join()
            kept.append(b"x" * size)  # thread
        def last():
            kept[:] = [b"x" * size]  # atexit
            print("atexit ran")
        threading.Thread(target=late).start()
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        atexit.register(last)
    """)
    assert done.stdout == "atexit ran\n"
    lines = ("global", "thread", "atexit")
    assert [size_at(run.output, line, "live") // MIB for line in lines] == [8, 8, 0]


def test_ctrl_c_for_the_whole_group_still_writes(run):
    # Short sleeps: Python misses a signal that comes just before one, until it ends.
    program = """
        import time
        kept = bytearray(8 << 20)  # kept
        while True: print(flush=True); time.sleep(1)
    """
    with run.started(program) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT
    assert errors.index("KeyboardInterrupt") < errors.index("devheap: peak")
    assert size_at(run.output, "kept") // MIB == 8


def test_the_program_s_own_modules_do_not_reach_our_writer(run):
    for name in ("json", "orjson", "struct", "typing", "shlex"):
        write_program(run.folder, "print('imported')", f"{name}.py")
    done = commands.devheap("run", "-o", run.output, write_program(run.folder, "pass"))
    assert done.stdout == ""
    devheap.validate(run.output)


def test_the_launcher_imports_next_to_nothing():
    program = "import sys; print(*sys.modules)"
    loaded = python("-c", f"import devheap.cli.main, devheap.cli.run; {program}").stdout.split()
    added = set(loaded) - set(python("-c", program).stdout.split())
    assert {name for name in added if not name.startswith("devheap")} <= {"atexit", "errno"}


def test_little_is_imported_before_the_program(run):
    program = "import sys; print(*sys.modules)"
    added = set(run(program).stdout.split()) - set(python("-c", program).stdout.split())
    needed = set(python("-c", f"import threading; {program}").stdout.split()) | {"atexit"}
    assert {name for name in added if not name.startswith("devheap")} <= needed
