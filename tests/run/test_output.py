"""The file that `run` writes, its summary, and what it says of a wrong call."""

import json
import os
import re

import pytest

import devheap
from tests.support import commands
from tests.support.commands import assert_one_line, devheap_json
from tests.support.lines import MIB, names_at, size_at
from tests.support.profiles import ROOT

VIEWS = """
    size = 1 << 20
    def load():
        return b"x" * (6 * size)
    spike = b"x" * (20 * size)
    del spike
    kept = load()
    for _ in range(50):
        b"x" * size
"""


@pytest.mark.parametrize(
    ("view", "name", "line", "megabytes"),
    [("peak", "<module>", 4, 20), ("live", "load", 3, 6), ("allocated", "<module>", 8, 50)],
)
def test_devtools_shows_the_allocating_line_first(run, devtools, view, name, line, megabytes):
    run(VIEWS, "--view", view)
    top = devtools.load(run.output)["rows"][0]
    assert (top["name"], top["location"]) == (name, f"{run.folder}/app.py:{line}")
    assert top["self_size"] // MIB == megabytes


def test_one_file_holds_every_view_and_the_run_s_facts(run):
    run(VIEWS, "--interval", "64k")
    assert run.files() == ["app.py", "out.heapprofile"]
    devheap.validate(run.output)
    lines = [
        devheap_json("top", run.output, *view)["rows"][0]["line"]
        for view in ([], ["--view", "live"], ["--view", "allocated"])
    ]
    assert lines == [4, 3, 8]
    facts = devheap.load(run.output).profile.run.to_json()
    assert (facts["interval"], facts["command"]) == (65536, ["python", "app.py"])
    assert facts["peak_rss"] > 20 * MIB


def test_the_default_name_has_the_program_and_its_pid(tmp_path):
    program = commands.write_program(tmp_path, "import os; print(os.getpid())", "shop.py")
    pid = commands.devheap("run", program, cwd=tmp_path).stdout.strip()
    devheap.validate(tmp_path / f"devheap-shop-{pid}.heapprofile")


def test_the_extension_chooses_the_format(run):
    run(VIEWS, "-o", "out.pb.gz")
    assert (run.folder / "out.pb.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert devheap_json("top", run.folder / "out.pb.gz")["rows"][0]["line"] == 4


def test_the_summary_gives_totals_lines_and_the_user_s_caller(run):
    done = run("""
        import numpy
        def grid():
            return numpy.ones(5 << 20)
        kept = grid()
        print("only this")
    """)
    assert done.stdout == "only this\n"
    lines = [line.strip() for line in done.stderr.splitlines()]
    assert re.fullmatch(r"devheap: peak 4\d\.\d MiB \(RSS .*\), live at the end 4.*", lines[0])
    assert re.fullmatch(r"40\.0 MiB +\d+% +numpy/.*numeric.py:\d+ in ones  \(native\)", lines[5])
    assert lines[1].startswith("app.py:3 in grid took 40.0 MiB")
    assert lines[7:9] == ["called from app.py:3 in grid", "return numpy.ones(5 << 20)"]
    assert "devheap open out.heapprofile" in lines[-1]


def test_the_summary_says_what_was_never_touched(run):
    done = run("import numpy\nkept = numpy.zeros(1 << 28)")
    assert "never touched, so it took no memory" in done.stderr


def test_no_gap_gets_no_note(run):
    assert "Note" not in run("kept = bytearray(b'x') * (80 << 20)").stderr


def test_stacks_2000_deep_save_load_and_validate(run, devtools):
    run(
        """
        import sys
        sys.setrecursionlimit(3000)
        def descend(levels):
            return descend(levels - 1) if levels else bytearray(8 << 20)
        kept = descend(1998)  # deep
        """,
        "--depth=2000",
    )
    devheap.validate(run.output)
    assert names_at(run.output, "deep") == ["<module>", *["descend"] * 1999]
    assert devtools.load(run.output)["rows"][0]["name"] == "descend"


def test_odd_names_give_a_file_that_loads(tmp_path, devtools):
    name = os.fsdecode('it\'s "😀"\n\x1b'.encode() + b"\xff.py")
    source = """
        def make(): return bytearray(8 << 20)
        make.__code__ = make.__code__.replace(co_qualname='<b>"\\\\\\n😀\\udcff')
        kept = make()
    """
    done = commands.devheap("run", commands.write_program(tmp_path, source, name), cwd=tmp_path)
    assert "\x1b" not in done.stderr
    [output] = tmp_path.glob("*.heapprofile")
    devheap.validate(output)
    json.loads(output.read_bytes().decode())
    assert devtools.load(output)["rows"][0]["name"].startswith('<b>"\\\n😀')
    assert "😀" in devheap_json("top", output)["rows"][0]["file"]


def test_no_native_leaves_out_malloc(run):
    program = "import ctypes; ctypes.CDLL(None).malloc(8 << 20)  # native"
    run(program)
    assert size_at(run.output, "native") // MIB == 8
    run(program, "--no-native")
    assert size_at(run.output, "native") // MIB == 0


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["missing.py"], 1, "missing.py: no such file"),
        (["-m", "missing"], 1, "no such module"),
        (["-o", "no/folder/out.heapprofile", "app.py"], 1, "cannot write"),
        (["-o", "/proc/out.heapprofile", "app.py"], 1, "cannot write"),
        (["-o", ".", "app.py"], 1, "Is a directory"),
        (["-o", "out.txt", "app.py"], 2, "out.txt"),
        (["-o", "app.py", "app.py"], 2, "app.py"),
        (["--interval", "0", "app.py"], 2, "'0' is not a size"),
        (["--interval", "12 parsecs", "app.py"], 2, "'12 parsecs'"),
        (["--interval=nan", "app.py"], 2, "'nan'"),
        (["--depth", "99999", "app.py"], 2, "99999"),
        (["--view", "best", "app.py"], 2, "'best'"),
        (["--every", "-1", "app.py"], 2, "'-1'"),
        (["--signal", "KILL", "app.py"], 2, "'KILL'"),
        (["--colour", "app.py"], 2, "no option --colour"),
        (["--seed"], 2, "needs N"),
        ([], 2, "needs a program"),
    ],
)
def test_a_wrong_call_is_one_line_before_the_program_starts(run, arguments, status, words):
    commands.write_program(run.folder, "print('started')")
    done = commands.devheap("run", *arguments, cwd=run.folder, status=status)
    assert_one_line(done, words)
    assert (done.stdout, run.files()) == ("", ["app.py"])


def test_the_demo_names_its_leak(tmp_path):
    done = commands.devheap("run", ROOT / "examples/leaky_shop.py", cwd=tmp_path)
    assert "leaky_shop.py" in done.stderr.splitlines()[2]


def test_a_command_of_this_environment_runs_by_name(tmp_path):
    done = commands.devheap("run", "pytest", "--help", cwd=tmp_path)
    assert done.stdout.startswith("usage: pytest")
    # No code is the user's, so a line without source gets its nearest caller that has some.
    assert re.search(r"\(importing modules\)\n +(\d+% )?called from [\w/]+\.py:\d+", done.stderr)
    [profile] = tmp_path.glob("*.heapprofile")
    assert "(importing modules)" in commands.devheap("top", profile).stdout


def test_a_snapshot_to_a_device_is_not_missed(run):
    done = run("kept = [() + (n,) for n in range(600_000)]", "--snapshot", os.devnull)
    assert "No snapshot" not in done.stderr


def test_a_snapshot_that_a_signal_prevented_is_owned_up_to(run):
    done = run("import os; os.kill(os.getpid(), 15)", "--snapshot", "a.heapsnapshot", status=-15)
    assert "No snapshot was written" in done.stderr
    assert run.files() == ["app.py", "out.heapprofile"]
