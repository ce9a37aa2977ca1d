"""tracemalloc's and memray's files, fresh from the tools."""

import os
import pickle
import sys
import tracemalloc

import pytest

import devheap
from devheap.formats.loading import read_profile
from devheap.questions.top import heaviest_rows
from tests.support.commands import python, write_program
from tests.support.profiles import FIXTURES, named_stacks

DUMP = (FIXTURES / "tracemalloc/report-25frames.tracemalloc").read_bytes()


def test_a_dump_matches_tracemallocs_own_statistics(tmp_path):
    program = "import tracemalloc as t; t.start(3); import decimal; t.take_snapshot().dump('d')"
    python("-c", program, cwd=tmp_path)
    statistics = tracemalloc.Snapshot.load(tmp_path / "d").statistics("lineno")
    theirs = {(s.traceback[0].filename, s.traceback[0].lineno or None): s.size for s in statistics}
    rows = heaviest_rows(read_profile(tmp_path / "d"))
    assert len(theirs) > 50
    assert {(row.file, row.line): row.self for row in rows if row.self} == theirs


def test_big_blocks_cut_stacks_and_odd_paths(read):
    frames = (("caf\udce9.py", 70_000), ("main.py", 1))
    snapshot = tracemalloc.Snapshot([(0, 2**33 + 1, frames, 9), (0, 5, frames, 2)], 2)
    assert named_stacks(read(pickle.dumps(snapshot, 5)), places=True) == {
        "(truncated);main.py 1;caf\udce9.py 70000": 2**33 + 1,
        "main.py 1;caf\udce9.py 70000": 5,
    }


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_no_code_in_a_pickle_runs(read, tmp_path, protocol):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for value in (Payload(), tracemalloc.Snapshot([Payload()], 1), {"a": 1}):
        with pytest.raises(devheap.InvalidProfile, match="nothing in it was run"):
            read(pickle.dumps(value, protocol))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DUMP[:5000], "is cut off"),
        (b"\x80\x04K\x01r\xff\xff\xff\x7f.", "byte 4: "),  # A memo of 2**31 entries.
        (b"\x80\x04})" + b"\x85" * 200_000 + b"K\x01s.", "not a tracemalloc"),  # A deep key.
    ],
    ids=["cut", "memo", "deep"],
)
def test_harmful_pickles_are_refused(read, content, message):
    with pytest.raises(devheap.InvalidProfile, match=message):
        read(content)


def test_a_killed_memray_is_read_with_a_warning(tmp_path):
    pytest.importorskip("memray")
    source = "kept = [bytes(10**6) for _ in range(20)]\nimport os; os.kill(os.getpid(), 9)"
    program = write_program(tmp_path, source)
    python("-m", "memray", "run", "-q", "-o", tmp_path / "out.bin", program, status=-9)
    profile = read_profile(tmp_path / "out.bin")
    (row,) = heaviest_rows(profile, "live", limit=1)
    assert (row.line, row.self) == (1, pytest.approx(20e6, rel=0.01))
    assert "stops early" in profile.notes[0]


def test_memray_s_c_frames_are_kept_on_request_and_rows_name_their_memory(tmp_path):
    pytest.importorskip("memray")
    source = """
        from sqlite3 import connect
        names = [str(n) for n in range(100_000)]
        table = connect(":memory:").execute("create table t as select randomblob(20000000)")
    """
    flags = ["-q", "--native", "--trace-python-allocators", "--aggregate", "-o", "out.bin"]
    python("-m", "memray", "run", *flags, write_program(tmp_path, source), cwd=tmp_path)
    plain, mixed = (read_profile(tmp_path / "out.bin", native_frames=on) for on in (False, True))
    assert sum(plain.views["peak"].values) == sum(mixed.views["peak"].values)
    kinds = {row.line: next(iter(row.memory)) for row in heaviest_rows(plain, by="own", limit=2)}
    assert kinds == {2: "python", 3: "native"}
    heaviest = max(stacks := named_stacks(mixed), key=stacks.get)
    assert "<module>" in heaviest and "sqlite3_step" in heaviest
    assert "_PyEval_EvalFrameDefault" not in heaviest
    assert not any("sqlite3_step" in stack for stack in named_stacks(plain))


def test_a_damaged_memray_file(read):
    pytest.importorskip("memray")
    with pytest.raises(devheap.InvalidProfile, match="memray cannot read it"):
        read((FIXTURES / "memray/report.bin").read_bytes()[:300])


def test_without_memray_we_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "memray", None)
    with pytest.raises(devheap.Error, match=r"pip install 'devheap\[memray\]'"):
        devheap.load(FIXTURES / "memray/report.bin")
