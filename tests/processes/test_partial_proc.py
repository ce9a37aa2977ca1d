"""Under a kernel whose /proc lacks what gVisor's does."""

import json
import re

import pytest

from devheap.cli import dump, ps
from devheap.processes import procfs
from devheap.processes.reading import read_process
from devheap.serve.family import Family
from tests.support.lines import MIB

SERVICE = "kept = b'x' * (32 << 20); print(flush=True); input()"
LACKING = re.compile(rb"^(Sig|Shd|VmHWM|Rss|NSpid).*\n", re.MULTILINE)


@pytest.fixture
def pid(run, monkeypatch):
    def read(pid, name, read=procfs.read):
        if name == "smaps_rollup":
            raise FileNotFoundError
        return LACKING.sub(b"", read(pid, name)) if name == "status" else read(pid, name)

    monkeypatch.setattr(procfs, "read", read)
    with run.started(SERVICE) as process:
        process.stdout.readline()
        yield process.pid


def test_ps_lists_it_and_says_what_is_missing(pid, capsys):
    ps.main(["--json"])
    [row] = [row for row in json.loads(capsys.readouterr().out)["processes"] if row["pid"] == pid]
    assert (row["live"] // MIB, row["private"]) == (32, None)
    ps.main([])
    assert "/proc does not give that figure" in capsys.readouterr().out


def test_it_can_be_read_dumped_and_served(pid, tmp_path):
    profile = read_process(pid)
    assert profile.run.peak_rss is None
    assert any("does not give the peak RSS" in note for note in profile.notes)
    assert dump.main([str(pid), "-o", str(tmp_path / "a.heapsnapshot")]) == 0
    assert sum(Family(pid).read().total.views["live"].values) // MIB == 32
