"""`top`, `validate`, `convert`, `diff` and `merge`, as a user runs them."""

import os
import pty
import subprocess
import sys
from select import select

import pytest

import devheap as library
from devheap.model.frames import CallFrame
from tests.support.commands import assert_one_line, devheap, devheap_json
from tests.support.profiles import FIXTURES, make_profile

GO_HEAP = FIXTURES / "pprof/queue-heap.pb.gz"
CPU = FIXTURES / "cpuprofile/cart.cpuprofile"
NODES = FIXTURES / "heapprofile/cart.heapprofile"


@pytest.fixture(autouse=True)
def two_profiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, leak, cache in (("old", 1000, 5000), ("new", 4000, 500)):
        stacks = {"main a.py 1;leak a.py 5": (leak, 1), "main a.py 2;cache a.py 9": (cache, 1)}
        library.save(make_profile(stacks, ["peak", "live"]), f"{name}.heapprofile")


def test_top_json():
    unknown = dict.fromkeys(["line", "key", "count", "error", "caller", "memory"])
    assert devheap_json("top", "old.heapprofile", "--by", "function", "-n", "0") == {
        "unit": "bytes",
        "view": "peak",
        "total": 6000,
        "error": None,
        "rows": [
            {"function": "cache", "file": "a.py", "self": 5000, "total": 5000, **unknown},
            {"function": "leak", "file": "a.py", "self": 1000, "total": 1000, **unknown},
            {"function": "main", "file": "a.py", "self": 0, "total": 6000, **unknown},
        ],
    }


def test_top_shows_callers_and_notes_and_keeps_names_as_text():
    leaf = CallFrame("[red]\x1b[2J\n🐍", "/env/site-packages/x.py", 3)
    profile = make_profile({(f"main {os.getcwd()}/app.py 7", leaf): 2048})
    profile.notes.append("mind the gap")
    library.save(profile, "odd.heapprofile")
    done = devheap("top", "odd.heapprofile", "-n", "1", env={"PYTHONIOENCODING": "ascii"})
    assert_one_line(done, "odd.heapprofile: mind the gap")
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "total: 2.0 KiB",
        "",
        "self % total location",
        r"2.0 KiB 100.0% 2.0 KiB x.py:3 in [red]\x1b[2J\n\U0001f40d",
        "called from app.py:7 in main",
    ]


def test_standard_input_to_standard_output():
    with open(GO_HEAP) as file:
        done = devheap("convert", "-", "-o", "-", "--to", "folded", stdin=file)
    assert "main.enqueue (./queue.go:32);main.buffer (./queue.go:24) 18638293\n" in done.stdout


def test_converting_in_place():
    devheap("convert", "old.heapprofile", "-o", "old.heapprofile", "--view", "live")
    assert library.load("old.heapprofile").total_size == 2
    assert library.load("old.heapprofile", "peak").total_size == 6000


def test_diff_keeps_signs_and_writes_the_growth():
    done = devheap("diff", "old.heapprofile", "new.heapprofile", "-o", "growth.heapprofile")
    assert_one_line(done, "4.4 KiB that shrank is left out")
    assert done.stdout.startswith("peak: -1.5 KiB\n") and "+2.9 KiB" in done.stdout
    assert library.load("growth.heapprofile").total_size == 3000

    change = devheap_json("diff", "old.heapprofile", "new.heapprofile", "-o", "signed.pb.gz")
    assert [row["self"] for row in change["rows"]] == [-4500, 3000, 0, 0]
    assert devheap_json("top", "signed.pb.gz") == change


def test_merge():
    done = devheap("merge", "old.heapprofile", "-o", "all.heapprofile", "new.heapprofile")
    assert_one_line(done, "upper bound")
    assert library.load("all.heapprofile").total_size == 10_500


def test_validate_goes_on_after_a_bad_file(tmp_path):
    (tmp_path / "bad").write_text(NODES.read_text().replace('"selfSize":0', '"selfSize":-1', 2))
    done = devheap("validate", "bad", NODES, CPU, status=1)
    assert [line.split(": ")[2] for line in done.stderr.splitlines()] == [
        "$.head.selfSize",
        "$.head.children[0].selfSize",
    ]
    assert done.stdout == f"{NODES}: a valid heapprofile\n{CPU}: a valid cpuprofile\n"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["convert", "cut", "-o", "old.heapprofile"], 1, "cut: line 1, column"),
        (["convert", CPU, "-o", "old.heapprofile"], 1, "write a .cpuprofile"),
        (["convert", NODES, "-o", "a.cpuprofile"], 1, "write a .heapprofile"),
        (["convert", NODES, "-o", "gone/a.folded"], 1, "cannot write gone/a.folded"),
        (["convert", NODES, "-o", "a.txt"], 2, "end it in .heapprofile"),
        (["merge", NODES, CPU, "-o", "old.heapprofile"], 1, "cannot be combined"),
        (["top", GO_HEAP, "--view", "peak"], 1, "no peak view; it has allocated, live"),
        (["top", NODES, "--unit", "10"], 2, "'10' names no unit"),
        (["top", NODES, "-n", "-1"], 2, "not a number of rows"),
        (["validate", "cut"], 1, "the JSON is cut off"),
        (["validate", GO_HEAP], 1, "this is pprof data"),
        (["validate", "raw"], 1, "`devheap convert raw -o raw"),
    ],
)
def test_a_failure_is_one_line_and_changes_nothing(tmp_path, arguments, status, words):
    (tmp_path / "cut").write_bytes(NODES.read_bytes()[:3000])
    (tmp_path / "raw").write_bytes(b"devheap recording" + bytes(100))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = devheap(*arguments, status=status)
    assert_one_line(done, words)
    assert done.stdout == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_slow_work_shows_a_bar_on_a_terminal():
    terminal, its_end = pty.openpty()
    command = [sys.executable, "-m", "devheap", "top", "-", "--unit", "bytes"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": its_end}
    with subprocess.Popen(command, env={**os.environ, "TERM": "xterm"}, **pipes) as process:
        os.close(its_end)
        shown = b""
        while b"reading standard input" not in shown and select([terminal], [], [], 60)[0]:
            shown += os.read(terminal, 4096)
        output, _ = process.communicate(b"main 5\n", timeout=60)
    os.close(terminal)
    assert b"reading standard input" in shown
    assert output.startswith(b"total: 5 B\n")


def test_another_format_s_ending_draws_a_warning():
    done = devheap("convert", NODES, "-o", "a.heapsnapshot", "--to", "heapprofile")
    assert_one_line(done, "end the name in .heapprofile")
    assert devheap("convert", NODES, "-o", "a.out", "--to", "heapprofile").stderr == ""


def test_a_name_that_is_not_utf_8_is_spelt_one_way(tmp_path):
    name = b"caf\xe9"
    tree = b'{"head":{"children":[{"callFrame":{"functionName":"%b"},"selfSize":5}]}}' % name
    (tmp_path / "a").write_bytes(tree)
    (tmp_path / "b").write_bytes(name + b" 5\n")
    for file in "ab":
        assert r"caf\xe9" in devheap("top", file).stdout
        assert devheap_json("top", file)["rows"][0]["function"] == r"caf\xe9"
    assert devheap_json("diff", "a", "b")["rows"] == []
    assert_one_line(devheap("top", os.fsdecode(name), status=1), r"caf\xe9")
