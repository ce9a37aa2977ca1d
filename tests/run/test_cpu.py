import json
import signal

import pytest
from pytest import approx

from tests.support.commands import assert_one_line, devheap, devheap_json, write_program
from tests.support.cpu import SPIN, TICK


def run(folder, ending, *options, **settings):
    program = write_program(folder, f"{SPIN}import os, signal\nspin(0.2)\n{ending}\n")
    return devheap("run", "-o", "a.heapprofile", *options, program, cwd=folder, **settings)


def milliseconds(path, function):
    rows = devheap_json("top", path, "-n", 0)["rows"]
    return sum(row["self"] for row in rows if row["function"] == function) / 1000


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        ("1 / 0", 1),
        ("os._exit(3)", 3),
        ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM),
        ("os.fork() and os.wait() or spin(0.2)", 0),
    ],
)
def test_the_profile_is_written_however_the_program_ends(tmp_path, ending, status):
    done = run(tmp_path, ending, "--cpu", "a.cpuprofile", status=status)
    assert done.stderr.count("Wrote a.cpuprofile") == 1 and "(asked for 1.0 ms)" in done.stderr
    # The first sample may carry Python's start as well. With the child's time, it would be 400.
    assert 200 - 2000 * TICK < milliseconds(tmp_path / "a.cpuprofile", "spin") < 300
    nodes = json.loads((tmp_path / "a.cpuprofile").read_text())["nodes"]
    assert not [node for node in nodes if "/devheap/cli/" in node["callFrame"]["url"]]


def test_the_interval_and_the_format_can_be_chosen(tmp_path):
    done = run(tmp_path, "", "-q", "--cpu", "a.speedscope.json", "--cpu-interval", "20ms")
    assert done.stderr == ""
    assert milliseconds(tmp_path / "a.speedscope.json", "spin") == approx(200, abs=20 + 2000 * TICK)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--cpu", "missing/a.cpuprofile"], 1, "cannot write"),
        (["--cpu", "b.heapprofile"], 2, "cannot hold time"),
        (["--cpu", "a.heapprofile"], 2, "two outputs"),
        (["--cpu", "a.what"], 2, ".cpuprofile"),
        (["--cpu", "a.cpuprofile", "--cpu-interval", "5"], 2, "from 1us to 1s"),
        (["--cpu-interval", "5ms"], 2, "needs --cpu"),
    ],
)
def test_a_wrong_call_is_refused_before_the_program_starts(tmp_path, options, status, words):
    assert_one_line(run(tmp_path, "print('ran')", *options, status=status), words)
    assert [path.name for path in tmp_path.iterdir()] == ["app.py"]
