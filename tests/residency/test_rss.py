"""`devheap rss`: each part against what the program is known to have done, and each advice."""

import json
import os
import textwrap

import pytest

from tests.support.commands import assert_one_line, devheap, devheap_json, python
from tests.support.lines import MIB
from tests.support.profiles import ROOT

PRIVATE = """
def private():
    lines = open("/proc/self/smaps_rollup").read().split("Private_Dirty:")
    return int(lines[1].split()[0]) * 1024
"""
SMALL_SURVIVORS = "kept = [bytes(100) for _ in range(10**6)][::1000]"
LARGE_SURVIVORS = "kept = [b'x' * 20_000 for _ in range(6000)][99::100]"
THREADS_IN_TURN = """
import threading
turn, done = threading.Lock(), threading.Barrier(9)
def work():
    with turn:
        kept.append([b"x" * 20_000 for _ in range(800)][99::100])
    done.wait()
kept = []
for _ in range(8):
    threading.Thread(target=work).start()
done.wait()
"""
DEEP_THREADS = """
import ctypes, threading
done = threading.Barrier(101)
def work():
    ctypes.CDLL(LIBRARY).use_stack(1 << 20)
    done.wait()
    threading.Event().wait()
for _ in range(100):
    threading.Thread(target=work, daemon=True).start()
done.wait()
"""
AFTER_A_FILE = """
import ctypes, mmap, sys
kept, file = mmap.mmap(-1, 50 << 20, mmap.MAP_PRIVATE), open(sys.executable)
kept.write(b"x" * len(kept))
start, fixed = ctypes.byref(ctypes.c_char.from_buffer(kept)), mmap.MAP_PRIVATE | 0x10
ctypes.CDLL(None).mmap(start, ctypes.c_long(1), 0, fixed, file.fileno(), ctypes.c_long(0))
"""
# The program, the part that should have its memory, and about how many MiB.
CASES = {
    "objects": ("kept = [bytes(95) for _ in range(10**6)]", "python", 132),
    "array": ("import numpy\nkept = numpy.ones(100 << 17)", "native", 100),
    "fragmented pools": (SMALL_SURVIVORS, "free", 137),
    "fragmented heap": (LARGE_SURVIVORS, "free", 113),
    "threads' heaps": (THREADS_IN_TURN, "free", 121),
    "untouched": ("import numpy\nkept = numpy.zeros(1 << 27)", "untouched", -1024),
    "only read": ("kept = bytes(1 << 30); kept.find(b'x')", "untouched", -1024),
    "many untouched": ("kept = [bytes(1 << 20) for _ in range(300)]", "untouched", -300),
    "mapped file": (
        "import mmap\nfile = open('data', 'w+b'); file.truncate(160 << 20)\n"
        "kept = mmap.mmap(file.fileno(), 0); kept.find(b'x')",
        "files",
        170,
    ),
    "no stack, though after a closed page": (AFTER_A_FILE, "native", 52),
    "stacks": (DEEP_THREADS, "stacks", 100),
}


@pytest.mark.one_python
@pytest.mark.parametrize("case", CASES)
def test_the_right_part_has_it_and_little_is_unexplained(run, library_path, case):
    program, part, size = CASES[case]
    run(program.replace("LIBRARY", repr(str(library_path))))
    answer = devheap_json("rss", run.output)
    assert answer["parts"][part] / MIB == pytest.approx(size, rel=0.15)
    assert abs(answer["unexplained"]) <= answer["rss"] / 10
    assert sum(answer["parts"].values()) + answer["unexplained"] == answer["rss"]
    assert answer["rss"] <= answer["peak_rss"] + MIB


def test_memory_that_nothing_measures_is_called_unexplained(run):
    run("""
        import ctypes, platform
        libc = ctypes.CDLL(None)
        libc.syscall.restype = ctypes.c_void_p
        number = {"x86_64": 9, "aarch64": 222}[platform.machine()]
        arguments = map(ctypes.c_long, [number, 0, 100 << 20, 3, 0x22, -1, 0])
        ctypes.memset(libc.syscall(*arguments), 1, 100 << 20)
    """)
    assert devheap_json("rss", run.output)["unexplained"] / MIB == pytest.approx(100, abs=10)


def test_the_summary_has_a_line_only_when_the_profile_explains_too_little(run):
    assert "freed but kept by an allocator" in run(SMALL_SURVIVORS).stderr
    assert "RSS was" not in run("kept = bytearray(b'x') * (120 << 20)").stderr


@pytest.mark.real_allocator
def test_a_snapshot_does_not_count_as_the_program_s_memory(run):
    program = "kept = [(n,) for n in range(1_500_000)]"
    run(program)
    plain = devheap_json("rss", run.output)["rss"]
    assert "RSS was" not in run(program, "--snapshot", os.devnull).stderr
    assert devheap_json("rss", run.output)["rss"] == pytest.approx(plain, rel=0.03)


@pytest.mark.real_allocator
def test_a_killed_process_has_its_last_known_parts(run):
    program = """
        import os, time
        kept = []
        for _ in range(40):
            kept += [bytes(95) for _ in range(25_000)]
            time.sleep(0.01)
        os.kill(os.getpid(), 9)
    """
    run(program, status=-9)
    answer = devheap_json("rss", run.output)
    assert answer["parts"]["python"] > 0.6 * answer["rss"] > 30 * MIB
    assert "as last known" in devheap("rss", run.output).stdout


def test_a_worker_that_only_copies_pages_gets_its_file_and_its_line(run):
    done = run(
        PRIVATE
        + textwrap.dedent("""
        import multiprocessing
        CAPTIONS = [f"caption {n:040}" for n in range(600_000)]
        def read():
            any(map(str.isspace, CAPTIONS))
            print(private())
        for work in (read, int):
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
        """),
        "--child-floor=16MiB",
    )
    [child] = run.children()
    answer = devheap_json("rss", child)
    assert answer["parts"]["copied"] == pytest.approx(int(done.stdout), rel=0.1)
    assert abs(answer["unexplained"]) <= answer["rss"] / 10
    assert f"{child.name} " in done.stderr
    assert "copied from its parent" in done.stderr


def test_a_file_without_parts_gets_one_line():
    done = devheap("rss", ROOT / "fixtures/recording/version-1.gz", status=1)
    assert_one_line(done, "does not say what RSS was made of")


TRIM = "import ctypes; ctypes.CDLL(None).malloc_trim(0)"
ARROW_BURST = "import pyarrow\nkept = [pyarrow.repeat(1, 10**5) for _ in range(600)][::50]"
POLARS_BURST = """
import polars
kept = [polars.int_range(0, 200_000, eager=True) for _ in range(300)][::50]
"""
COLLECTING_CHILD = """
import gc, os
kept = [[] for _ in range(10**6)]
FREEZE
if os.fork():
    os.wait()
    os._exit(0)
gc.collect()
"""
# By what `rss` must advise: the program, then the program and environment that take the advice.
ADVICE = {
    "malloc_trim": (LARGE_SURVIVORS, f"{LARGE_SURVIVORS}\n{TRIM}", {}),
    "PYTHONMALLOC=malloc": (
        SMALL_SURVIVORS,
        f"{SMALL_SURVIVORS}\n{TRIM}",
        {"PYTHONMALLOC": "malloc"},
    ),
    "MALLOC_ARENA_MAX=2": (THREADS_IN_TURN, THREADS_IN_TURN, {"MALLOC_ARENA_MAX": "2"}),
    "release_unused": (
        ARROW_BURST,
        f"{ARROW_BURST}\npyarrow.default_memory_pool().release_unused()",
        {},
    ),
    "_RJEM_MALLOC_CONF": (
        POLARS_BURST,
        POLARS_BURST,
        {"_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"},
    ),
    "gc.freeze()": (
        COLLECTING_CHILD.replace("FREEZE", ""),
        COLLECTING_CHILD.replace("FREEZE", "gc.freeze()"),
        {},
    ),
}


@pytest.mark.one_python
@pytest.mark.parametrize("advice", ADVICE)
def test_each_piece_of_advice_is_given_and_halves_the_memory(run, advice):
    program, advised, environment = ADVICE[advice]
    for library in {"pyarrow", "polars"} & set(program.split()):
        pytest.importorskip(library)
    run(program)
    assert advice in devheap("rss", (run.children() or [run.output])[0]).stdout
    before, after = (
        int(python("-c", f"{source}\n{PRIVATE}\nprint(private())", env=variables).stdout)
        for source, variables in [(program, {}), (advised, environment)]
    )
    assert after < before / 2


@pytest.mark.one_python
@pytest.mark.real_allocator
@pytest.mark.parametrize("case", ["objects", "array", "fragmented pools", "fragmented heap"])
def test_the_quick_reading_of_a_running_process_agrees_with_the_exact_one(tmp_path, case):
    program = f"""
        import json, devheap
        with devheap.Sampler(seed=1) as sampler:
            exec({CASES[case][0]!r})
            quick = sampler.profile().profile.run.rss_parts
        print(json.dumps([quick.parts, sampler.profile().profile.run.rss_parts.parts]))
    """
    quick, exact = json.loads(python("-c", textwrap.dedent(program)).stdout)
    part = CASES[case][1]
    assert quick[part] == pytest.approx(exact[part], rel=0.08)
