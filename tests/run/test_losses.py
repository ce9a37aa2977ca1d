"""Nothing is lost without a word: after an exec, a change of user, or a failure of ours."""

import os
import shlex
import sys
from urllib.request import urlopen

import pytest

import devheap
from tests.support import commands
from tests.support.lines import MIB, size_at
from tests.support.runs import in_own_group, wait_until

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")


def test_each_program_that_a_process_ran_keeps_its_profile(run):
    program = """
        import os, sys
        kept = bytearray(len(sys.argv) * 8 << 20)  # kept
        if len(sys.argv) < 3:
            os.execv(sys.executable, [sys.executable, *sys.argv, "again"])
    """
    done = run(program)
    earlier = run.children()
    assert sorted(size_at(path, "kept") // MIB for path in earlier) == [8, 16]
    assert size_at(run.output, "kept") // MIB == 24
    assert all(path.name in done.stderr for path in earlier)
    assert "(before an exec)" in done.stderr


def test_an_exec_of_something_else_finishes_the_files_first(run):
    program = """
        import os, time
        kept = bytearray(8 << 20)  # kept
        end = time.process_time() + 0.05
        while time.process_time() < end:
            pass
        os.execvp("sh", ["sh", "-c", "echo replaced; exit 4"])
    """
    assert run(program, "--cpu", "out.cpuprofile", status=4).stdout == "replaced\n"
    devheap.validate(run.output)
    devheap.validate(run.folder / "out.cpuprofile")
    assert size_at(run.output, "kept", "live") // MIB == 8


def test_an_exec_that_fails_ends_the_sampling_only_with_a_word(run):
    program = """
        import contextlib, os
        with contextlib.suppress(OSError):
            os.execvp("missing", ["missing"])
        kept = bytearray(8 << 20)  # kept
        open("junk", "w").close(); os.chmod("junk", 0o755)
        with contextlib.suppress(OSError):
            os.execv("junk", ["junk"])
        print("ran on")
    """
    done = run(program, "-q")
    assert done.stdout == "ran on\n"
    commands.assert_one_line(done, "an exec that failed")
    assert size_at(run.output, "kept", "live") // MIB == 8


@needs_root
@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_the_profile_of_a_worker_that_became_another_user_arrives(run, ending):
    program = f"""
        import os
        if not os.fork():
            os.setgid({NOBODY}); os.setuid({NOBODY})
            kept = bytearray(32 << 20)  # kept
            {ending}
        os.wait()
        print(os.environ["DEVHEAP_RUN_SPARE"])
    """
    done = run(program)
    [child] = run.children()
    devheap.validate(child)
    assert size_at(child, "kept") // MIB == 32
    assert child.name in done.stderr
    assert not os.path.exists(f"{done.stdout.strip()}-{NOBODY}")


def test_a_finisher_that_cannot_start_is_reported(tmp_path):
    python = tmp_path / "python"
    python.symlink_to(os.path.realpath(sys.executable))
    program = "import os; os.unlink('python'); kept = bytearray(8 << 20)"
    home = os.path.dirname(os.path.dirname(devheap.__file__))
    starter = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
    command = [python, "-m", "devheap", "run", "-o", "out.heapprofile", "-c", program]
    done = commands.python("-c", starter, *command, cwd=tmp_path, env={"PYTHONPATH": home})
    commands.assert_one_line(done, "devheap convert", "out.heapprofile")
    assert commands.devheap_json("top", tmp_path / "out.heapprofile")["total"] >= 8 * MIB


def test_a_killed_child_s_file_says_so_once_it_is_finished(run):
    run("""
        import os
        if not os.fork():
            kept = bytearray(32 << 20)
            os.kill(os.getpid(), 9)
        os.wait()
    """)
    [child] = run.children()
    devheap.validate(child)
    assert "was killed" in commands.devheap("top", child).stderr


def test_the_user_s_own_files_of_a_like_name_neither_count_nor_go(run):
    program = """
        import os
        for name in "out.db", "out.dump", "out.1.csv", "out.dump-1.txt":
            open(name, "wb").write(bytes(1 << 20))
        if not os.fork():
            kept = bytearray(8 << 20)  # kept
            os.kill(os.getpid(), 9)
        os.wait()
    """
    run(program, "--max-disk=900k")
    [child] = run.folder.glob("out.*.heapprofile")
    assert size_at(child, "kept") // MIB == 8
    assert len(run.files()) == 7


def test_the_printed_command_works_where_the_run_began(run):
    done = run("import os; os.mkdir('elsewhere'); os.chdir('elsewhere')")
    [line] = [line for line in done.stderr.splitlines() if line.startswith("Open it")]
    assert (run.folder / shlex.split(line)[4]).samefile(run.output)


@pytest.mark.one_python
def test_the_summary_of_a_preloading_server_is_about_its_worker(tmp_path):
    pytest.importorskip("gunicorn")
    commands.write_program(
        tmp_path,
        """
        table, kept = bytearray(16 << 20), []
        def app(environment, respond):
            kept.append(b"x" * int(environment["QUERY_STRING"]))  # leak
            respond("200 OK", [])
            return []
        """,
    )
    server = ["gunicorn", "--preload", "--bind=127.0.0.1:0", "--error-logfile=log", "app:app"]
    command = [sys.executable, "-m", "devheap", "run", "--seed=1", "-o", "out.heapprofile", *server]
    with in_own_group(command, cwd=tmp_path) as process:
        log = tmp_path / "log"
        wait_until(lambda: log.exists() and "Booting worker" in log.read_text())
        url = log.read_text().partition("Listening at: ")[2].split()[0]
        for _ in range(600):
            urlopen(f"{url}/?100000").close()
        process.terminate()
        summary = process.communicate(timeout=60)[1]
    assert "Heaviest lines of the child" in summary
    assert "app.py:3" in summary.partition("Still growing")[2].splitlines()[1]
