"""Turning it on around any command: with `devheap run COMMAND`, or with DEVHEAP_OPTIONS."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.commands import assert_one_line, devheap, python, write_program
from tests.support.lines import MIB, size_at
from tests.support.runs import in_own_group

APP = """
    import sys
    kept = bytearray(int(sys.argv[1]) << 20)  # kept
    print("ready", flush=True)
    sys.exit(int(sys.stdin.readline() or 0))
"""
RUN = ["run", "-o", "out.heapprofile"]
NO_INPUT = {"stdin": subprocess.DEVNULL}


@pytest.fixture
def folder(tmp_path):
    write_program(tmp_path, APP)
    return tmp_path


def write_script(folder, body):
    write_program(folder, f"#!/bin/sh\n{body}\n", "entry.sh").chmod(0o755)
    return "./entry.sh"


def kept_by_file(folder):
    return {path.name: size_at(path, "kept") // MIB for path in folder.glob("*.heapprofile")}


@pytest.mark.parametrize("before", [[], ["env", "A=1"], ["sh", "-c", '"$@"; exit $?', "sh"]])
def test_a_command_s_python_is_profiled_and_its_status_is_its_own(folder, before):
    done = devheap(*RUN, *before, sys.executable, "app.py", 8, cwd=folder, input="7", status=7)
    assert kept_by_file(folder) == {"out.heapprofile": 8}
    assert "app.py:2" in done.stderr


def test_the_python_that_a_script_becomes_gets_the_name(folder):
    entry = write_script(folder, f"{sys.executable} app.py 8\nexec {sys.executable} app.py 16")
    devheap(*RUN, entry, cwd=folder, **NO_INPUT)
    kept = kept_by_file(folder)
    assert (kept["out.heapprofile"], sorted(kept.values())) == (16, [8, 16])


def test_a_script_s_own_trap_gets_the_signal(folder):
    entry = write_script(folder, "trap 'exit 9' TERM\necho $$\nwhile :; do sleep 0.05; done")
    with in_own_group([sys.executable, "-m", "devheap", *RUN, entry], cwd=folder) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
        assert process.wait(60) == 9


def test_a_command_finds_the_signals_as_a_shell_leaves_them(folder):
    command = ["grep", "^Sig[IB]", "/proc/self/status"]
    plain = subprocess.run(command, capture_output=True, text=True).stdout
    assert devheap(*RUN, *command, cwd=folder).stdout == plain


@pytest.mark.may_skip
def test_as_pid_1(folder):
    """There SIGTERM does nothing unless the program has a handler."""
    namespace = ["unshare", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("may not make a pid namespace")
    entry = write_script(folder, f"exec {sys.executable} app.py 8")
    command = [*namespace, sys.executable, "-m", "devheap", *RUN, entry]
    with in_own_group(command, cwd=folder) as process:
        process.stdout.readline()
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            os.kill(int(children.read()), signal.SIGTERM)
        process.communicate("5\n", timeout=60)
    assert (process.returncode, kept_by_file(folder)) == (5, {"out.heapprofile": 8})


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (["no-such-command"], 1, "no such file or command"),
        (["./entry.sh"], 1, "chmod +x"),
        ([sys.executable, "-I", "app.py"], 2, "-I keeps devheap out"),
    ],
)
def test_a_command_that_cannot_be_followed_is_one_line(folder, command, status, words):
    write_program(folder, "#!/bin/sh\n", "entry.sh")
    assert_one_line(devheap(*RUN, *command, cwd=folder, status=status), words)


def with_options(options):
    return {"DEVHEAP_OPTIONS": options}


def test_the_environment_turns_it_on_for_a_program_and_its_children(folder):
    parent = "import subprocess, sys; subprocess.run([sys.executable, 'app.py', '8'])"
    done = python("-c", parent, cwd=folder, env=with_options("-o 'my out.heapprofile'"), **NO_INPUT)
    kept = kept_by_file(folder)
    assert (kept["my out.heapprofile"], sorted(kept.values())) == (0, [0, 8])
    assert done.stderr.count("devheap: peak") == 1


def test_processes_that_share_one_value_each_keep_their_file(folder):
    environment = {**os.environ, **with_options("-q -o out.heapprofile")}
    options = {"cwd": folder, "env": environment}
    with (
        in_own_group([sys.executable, "app.py", "8"], **options) as first,
        in_own_group([sys.executable, "app.py", "16"], **options) as second,
    ):
        assert [each.stdout.readline() for each in (first, second)] == ["ready\n"] * 2
        assert [each.communicate("", timeout=60) for each in (first, second)] == [("", "")] * 2
    python("app.py", 24, **options, **NO_INPUT)
    python("app.py", 0, **options, **NO_INPUT)  # Such as a health check.
    assert sorted(kept_by_file(folder).values()) == [8, 16, 24]


@pytest.mark.parametrize(
    "options", ["--evry 5", "--every soon", "app.py", "-o 'open", "-o /missing/x.heapprofile", "-h"]
)
def test_wrong_options_give_one_line_and_the_program_runs_on(folder, options):
    parent = "import subprocess, sys; subprocess.run([sys.executable, 'app.py', '8'])"
    done = python("-c", parent, cwd=folder, env=with_options(options), **NO_INPUT)
    assert (done.stdout, kept_by_file(folder)) == ("ready\n", {})
    assert_one_line(done, "devheap: running without a profile")


def test_our_own_commands_are_not_profiled(folder):
    script = os.path.join(os.path.dirname(sys.executable), "devheap")
    for command in (["-m", "devheap"], [script]):
        done = python(*command, "ps", cwd=folder, env=with_options("-o out.heapprofile"))
        assert (done.stderr, kept_by_file(folder)) == ("", {})


def test_the_options_of_run_win_over_the_environment(folder):
    devheap(*RUN, "app.py", 8, cwd=folder, env=with_options("-o other.heapprofile"), **NO_INPUT)
    assert kept_by_file(folder) == {"out.heapprofile": 8}


def test_without_the_variable_nothing_is_imported():
    assert python("-c", "import sys; print('devheap' in sys.modules)").stdout == "False\n"
