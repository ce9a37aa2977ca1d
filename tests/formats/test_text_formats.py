"""What each text format allows, and how it breaks, beyond what the fixtures show."""

import gzip
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devheap import InvalidProfile
from devheap.formats.loading import read_profile
from devheap.formats.support.symbols import parse_frame, valgrind_frame
from tests.support.profiles import FIXTURES, named_stacks


def fixture(name):
    return (FIXTURES / name).read_bytes()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("load (app.py:12)", ("load", "app.py", 12)),
        ("<module> (<frozen os>:3)", ("<module>", "<frozen os>", 3)),
        ("f (C:\\Program Files (x86)\\a.py:3)", ("f", "C:\\Program Files (x86)\\a.py", 3)),
        ("Pool::operator()(int) const (pool.h)", ("Pool::operator()(int) const", "pool.h", None)),
        ("run(void (*)(int))", ("run(void (*)(int))", "", None)),
        ("call (std::string)", ("call (std::string)", "", None)),
        ("app::main (src/main.rs:10:5)", ("app::main", "src/main.rs", 10)),
        ("(below main) (in /lib/libc.so.6)", ("(below main)", "/lib/libc.so.6", None)),
    ],
)
def test_frames_are_split_from_the_right(text, expected):
    assert parse_frame(text)[:3] == expected


def test_valgrind_frames_without_names():
    assert valgrind_frame("0x4D32: ??? (in /usr/bin/app)").function_name == "app+0x4d32"
    assert valgrind_frame("0x4D32: ???").function_name == "0x4d32"


def test_folded_names_and_numbers(read):
    text = b"#private;caf\xe9 4294967297\na b;c\t2\na b;c; 3\n# made in 2024\nhalf 0.5\nhalf 1.5\n"
    assert named_stacks(read(text)) == {"#private;caf\\xe9": 2**32 + 1, "a b;c": 5, "half": 2}


def test_folded_units(read):
    assert "--unit" in read("a 3").notes[0]
    assert read("a 3", unit="bytes").notes == []
    time = read("a 3", unit="10ms")
    assert (time.unit, named_stacks(time), time.notes) == ("microseconds", {"a": 30_000}, [])
    assert "two numbers" in read("a 1 2\nb 3 4", unit="bytes").notes[0]


def test_go_keeps_inlined_frames_in_order():
    for file in ("pprof-legacy/queue-debug1.txt", "pprof/queue-heap.pb.gz"):
        stacks = named_stacks(read_profile(FIXTURES / file), "live")
        assert max(stacks, key=stacks.get) == "main.main.func1;main.enqueue;main.buffer"


def test_heaptrack_and_massif_keep_inlined_frames_in_order():
    for file in ("heaptrack/heaptrack.catalog.zst", "massif/massif.out.catalog"):
        stacks = named_stacks(read_profile(FIXTURES / file), "live")
        assert max(stacks, key=stacks.get).endswith("main;shop::load_pages();raw_page")


GPERFTOOLS = """heap profile: 3: 300 [ 4: 900] @ heapprofile
  1: 100 [ 2: 700] @ 0x7010 0x1020 0x9000
MAPPED_LIBRARIES:
1000-2000 r-xp 00003000 00:00 1  /opt/my app
7000-8000 r-xp 00000000 00:00 2  /lib/libtcmalloc.so.4
"""


def test_a_dump_that_gperftools_cut_is_read_with_a_warning(read):
    profile = read(GPERFTOOLS)
    assert named_stacks(profile, "allocated") == {"0x9000;my app+0x3020": 700}
    assert "cut this dump at 1 MiB: 200 B live" in profile.notes[0]


def test_names_in_front_of_a_gperftools_dump(read):
    table = "--- symbol\nbinary=app\n0x101f outer--It::operator--<00001000>\n---\n--- heap\n"
    assert named_stacks(read(table + GPERFTOOLS)) == {"0x9000;outer;It::operator--": 100}


@pytest.mark.parametrize(
    ("kind", "size", "views"),
    [
        ("heap/1048576", 524_304, ["live", "allocated"]),
        ("heapz_v2/524288", 524_304, ["live"]),
        ("heap/2", 32, ["live", "allocated"]),
        ("growthz", 32, [""]),
    ],
)
def test_each_kind_is_unsampled_at_its_own_rate(read, kind, size, views):
    profile = read(f"heap profile: 1: 32 [1: 32] @ {kind}\n1: 32 [1: 32] @ 0x1\n")
    assert (named_stacks(profile), list(profile.views)) == ({"0x1": size}, views)


def test_java(read):
    text = "--- heapz 1 ---\nformat = java\n 32 1 @ 0x3 0x4\n 0x3 a.B.c (B.java:7)\n 0x4 GC\n"
    assert named_stacks(read(text), places=True) == {"GC;a.B.c B.java 7": 524_304}


MASSIF = fixture("massif/massif.out.lexer")
JEMALLOC = fixture("jemalloc/lexer.f.heap")
HEAPTRACK = "v 10400 3\nX app\nI 1000 1\ns 3 app\ns 1 f\ni a 1 2\nt 1 0\na 10 1\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("--- contentionz 1 ---\ncycles/second = 1\n", "holds no allocations"),
        (GPERFTOOLS[:62], "line 2: this should be a record"),
        (GPERFTOOLS.partition("MAPPED")[0], "cut off"),
        (fixture("pprof-legacy/queue-debug1.txt")[:100], "cut off"),
        (JEMALLOC[: JEMALLOC.index(b"@") + 9], "cut off in the middle of a stack"),
        ("--- symbol\n0x10 main\n---\n--- heap\n", "no heap profile follows"),
        (MASSIF[: MASSIF.rindex(b" n0:")], "tree ends early"),
        (MASSIF[: MASSIF.rindex(b"heap_tree")], "snapshot 69 is incomplete"),
        (MASSIF.replace(b": 4194304 0x", b": 94194304 0x"), "callers hold more bytes"),
        (HEAPTRACK + "t 1 2\n", "line 9: this `t` record"),
        (HEAPTRACK + "+ 0\n+ 1\n", "line 10: this `\\+` record"),
        (HEAPTRACK + "- 0\n", "freed more often"),
        ("v 10400 3\nx 3 app\nX app\nI 1 1\nm 1 -\n", "heaptrack_interpret"),
        ("v 20000 9\nX app\n", "version 9"),
        ("My stacks\na;b 1\nc 2\n", "line 1: 'My stacks' does not end in a number"),
        ("a;b 1\nc 2\nd 1,234\n", "line 3"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InvalidProfile, match=message):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "heap profile: 0: 0 [0: 0] @ heap/1048576\n",
        "heap_v2/524288\n  t*: 0: 0 [0: 0]\nMAPPED_LIBRARIES:\n",
        "desc: (none)\ncmd: true\ntime_unit: i\nsnapshot=0\nmem_heap_B=0\nheap_tree=empty\n",
        HEAPTRACK + "c 1\n",
        "main 0\n",
    ],
)
def test_no_samples_is_an_empty_profile_with_a_note(read, content):
    profile = read(content)
    assert named_stacks(profile) == {}
    assert "empty" in profile.notes[-1]


def test_a_killed_heaptrack_is_read_with_a_warning(read):
    whole = (HEAPTRACK + "+ 0\n" * 3 + "c 5\nR 1\n\n# strings: 2\n").encode()
    assert read(whole).notes == []
    for cut in (gzip.compress(whole)[:-4], (HEAPTRACK + "+ 0\n" * 3 + "+ 0").encode()):
        profile = read(cut)
        assert named_stacks(profile) == {"f": 48}
        assert "stops early" in profile.notes[0]
    assert "stops early" in read(fixture("heaptrack/heaptrack.killed.zst")).notes[0]


def test_heaptrack_commands_can_span_lines(read):
    log = HEAPTRACK.replace("X app", "X python -c \na = 1\nt = 2") + "+ 0\nc 1\n"
    assert named_stacks(read(log)) == {"f": 16}


def test_heaptracks_peak_matches_a_plain_replay(read, monkeypatch):
    monkeypatch.setattr("devheap.formats.source._CHUNK", 16)
    monkeypatch.setattr("devheap.formats.source._HEAD", 32)
    sizes = {"f": 16, "g": 7}

    @given(st.lists(st.tuples(st.sampled_from("fg"), st.sampled_from([1, -1])), max_size=40))
    def check(events):
        log, live, peak = HEAPTRACK + "s 1 g\ni b 1 3\nt 2 0\na 7 2\n", dict.fromkeys(sizes, 0), {}
        for name, sign in events:
            if sign > 0 or live[name]:
                log += f"{'+' if sign > 0 else '-'} {'fg'.index(name)}\n"
                live[name] += sign * sizes[name]
                if sum(live.values()) > sum(peak.values()):
                    peak = {name: size for name, size in live.items() if size}
        assert named_stacks(read(log), "peak") == peak

    check()


@pytest.mark.skipif(not shutil.which("heaptrack"), reason="needs heaptrack")
def test_a_fresh_heaptrack_recording(tmp_path):
    compile = ["cc", "-g", "-O1", FIXTURES / "programs/lexer.c", "-o", "lexer"]
    for command in (compile, ["heaptrack", "-o", "log", "./lexer"]):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    profile = read_profile(next(tmp_path.glob("log.*")))
    assert profile.notes == []
    for view, size in (("live", 1800 * 700), ("allocated", 9000 * 700)):
        stacks = named_stacks(profile, view)
        assert [stacks[stack] for stack in stacks if stack.endswith("main;tokens")] == [size]


def test_gperftools_negative_counts_leave_the_bytes_good(read):
    profile = read(
        "heap profile: -1: 4096 [1: 8192] @ heapprofile\n-1: 4096 [1: 8192] @ 0x2\n"
        "MAPPED_LIBRARIES:\n"
    )
    assert (profile.views["live"].values, profile.views["live"].counts) == ([4096], None)
