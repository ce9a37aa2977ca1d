import gc
import hashlib
import json
import os
import random
import signal
import sys
import textwrap
import threading
import time
from itertools import groupby

import pytest
from pytest import approx

import devheap
from devheap.capture.extension import unobserved
from tests.support.commands import python, write_program
from tests.support.cpu import SPIN, TICK, seconds_under, share_error, spin, stack
from tests.support.profiles import ROOT


def sample_now():
    signal.raise_signal(signal.SIGURG)


def node_named(profile, name):
    [node] = [n for n in profile.nodes if n.call_frame.function_name.endswith(name)]
    return node


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    return thread


def test_releasing_the_gil_does_not_attract_samples():
    chance = random.Random(1)

    def work(units):
        for _ in range(int(units * chance.uniform(20_000, 40_000))):
            pass

    def steady():
        work(3)

    def statting():
        work(1)
        os.stat(".")

    start = time.thread_time()
    with devheap.CpuProfiler() as profiler:
        for _ in range(500):
            steady()
            statting()
    spent, profile = time.thread_time() - start, profiler.profile()
    seconds, error = seconds_under(profile), share_error(0.25, profile.facts["sample_count"])
    share = seconds["statting"] / (seconds["statting"] + seconds["steady"])
    assert share == approx(0.25, abs=error)
    assert profile.facts["cpu_time"] / 1e6 == approx(spent, rel=0.05)
    assert profile.facts["interval"] == 1000 <= profile.facts["achieved_interval"]


def test_sleeping_is_idle_and_one_call_is_one_bar():
    def works():
        return spin(0.1) + spin(0.1)

    def sleeps():
        time.sleep(0.3)

    with devheap.CpuProfiler() as profiler:
        spent = works()
        sleeps()
    profile = profiler.profile()
    seconds = seconds_under(profile)
    assert seconds["works"] == approx(spent, abs=2 * TICK)
    assert seconds["sleeps"] <= TICK and seconds["(idle)"] >= 0.3 - TICK
    assert node_named(profile, "works").call_frame.line == works.__code__.co_firstlineno
    bars = groupby(works.__qualname__ in stack(profile, node) for node in profile.samples)
    assert sum(is_inside for is_inside, _ in bars) == 1
    assert sum(node.hit_count for node in profile.nodes) == len(profile.samples)


def test_time_in_c_goes_to_the_calling_line():
    def hashing():
        start = time.thread_time()
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 500_000)
        return time.thread_time() - start

    with devheap.CpuProfiler() as profiler:
        spent = hashing()
    profile = profiler.profile()
    assert seconds_under(profile)["hashing"] == approx(spent, abs=2 * TICK)
    node = node_named(profile, "hashing")
    assert node.position_ticks[hashing.__code__.co_firstlineno + 2] >= node.hit_count - 1


def test_comprehensions_have_a_frame_on_every_version():
    def build():
        return [
            {spin(0.001) and sample_now() for _ in range(1)}  #
            for _ in range(1)
        ]

    with devheap.CpuProfiler("1us") as profiler:
        build()
    profile, name = profiler.profile(), build.__qualname__
    inner = f"{name}.<locals>.<listcomp>.<setcomp>"
    expected = [name, f"{name}.<locals>.<listcomp>", inner, "sample_now"]
    assert expected in [stack(profile, node)[-4:] for node in profile.samples]
    assert node_named(profile, inner).call_frame.line == build.__code__.co_firstlineno + 2


def test_collections_are_the_collectors_time():
    kept = [[] for _ in range(300_000)]
    with devheap.CpuProfiler() as profiler:
        start = time.thread_time()
        while time.thread_time() < start + 0.2:
            gc.collect()
        spent = time.thread_time() - start
    seconds = seconds_under(profiler.profile())
    assert kept and seconds["(garbage collector)"] > 0.8 * spent


def test_a_thread_that_works_while_a_finaliser_waits_is_not_the_collector():
    def bystander():
        spin(0.3)

    class Waits:
        def __del__(self):
            in_thread(bystander).join()

    gc.collect()
    with devheap.CpuProfiler() as profiler:
        knot = Waits()
        knot.me = knot
        del knot
        gc.collect(0)
    # It is mistaken only until it is seen at a second instruction.
    assert seconds_under(profiler.profile())["bystander"] > 0.1


def test_threads_from_before_and_after_the_start_and_none_of_ours():
    go, started = threading.Event(), threading.Event()
    profiler = devheap.CpuProfiler()

    def early():
        started.set()
        go.wait()
        spin(0.1)

    def late():
        spin(0.2)

    def ours():
        with unobserved():
            spin(0.1)

    crew = [in_thread(early)]
    started.wait()
    in_thread(profiler.start).join()
    go.set()
    for thread in [*crew, in_thread(late), in_thread(ours)]:
        thread.join()
    in_thread(profiler.stop).join()
    seconds = seconds_under(profiler.profile())
    assert seconds["early"] == approx(0.1, abs=4 * TICK)
    assert seconds["late"] == approx(0.2, abs=4 * TICK)
    assert "ours" not in seconds


def test_threads_too_short_for_a_sample_still_count():
    with devheap.CpuProfiler("1s") as profiler:
        for _ in range(50):
            in_thread(spin, 0.001).join()
    assert seconds_under(profiler.profile())["(program)"] >= 0.05


def test_the_time_after_the_last_sample_is_kept_when_our_own_code_stops_it():
    profiler = devheap.CpuProfiler("100ms").start()
    spin(0.18)
    with unobserved():
        profiler.stop()
    assert profiler.profile().facts["cpu_time"] >= 180_000


def test_several_profilers_and_a_sampler_at_once():
    def first():
        return spin(0.1)

    def second():
        return spin(0.3)

    with devheap.Sampler(interval=1) as sampler, devheap.CpuProfiler() as fine:
        in_first = first()
        with devheap.CpuProfiler("30ms", record_samples=False) as coarse:
            in_second = second()
            assert seconds_under(fine.profile())["first"] == approx(in_first, abs=2 * TICK)
    tree = coarse.profile()
    assert not tree.samples and tree.facts["achieved_interval"] > 25_000
    assert "first" not in seconds_under(tree)
    assert seconds_under(tree)["second"] == approx(in_second, abs=0.03 + 4 * TICK)
    assert seconds_under(fine.profile())["second"] == approx(in_second, abs=2 * TICK)
    own_folder = os.path.dirname(devheap.__file__)
    frames = [*sampler.profile("allocated").profile.frames]
    frames += [node.call_frame for node in fine.profile().nodes]
    assert not [frame for frame in frames if frame.url.startswith(own_folder + os.sep)]


def test_an_instruction_that_cannot_be_specialised_is_named():
    class Plain:
        def __init__(self):
            self.value = 1

    class Guarded(Plain):
        __setattr__ = slice  # Any callable that adds no Python frame.

    def slow(thing):
        for _ in range(2000):
            thing.value = 2

    def fast(thing):
        for _ in range(2000):
            thing.value = 2

    with devheap.CpuProfiler() as profiler:
        for function, thing in [(slow, Guarded()), (fast, Plain())]:
            end = time.thread_time() + 0.2
            while time.thread_time() < end:
                function(thing)
    profile, line = profiler.profile(), slow.__code__.co_firstlineno + 2
    reason = f"STORE_ATTR on line {line} failed to specialise"
    assert node_named(profile, ".slow").deopt_reason == reason
    assert not node_named(profile, ".fast").deopt_reason


def test_a_stack_too_deep_is_cut_and_marked():
    def down(depth):
        return down(depth - 1) if depth else spin(0.03)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        with devheap.CpuProfiler() as profiler:
            down(1500)
    finally:
        sys.setrecursionlimit(limit)
    profile = profiler.profile()
    deepest = max((stack(profile, node) for node in set(profile.samples)), key=len)
    assert (deepest[0], len(deepest)) == ("(truncated)", 1025)


@pytest.mark.one_python
def test_a_long_recording_is_thinned_without_bias(tmp_path):
    source = """
        import json, signal, time, devheap
        from tests.support.cpu import seconds_under
        def common(count):
            for _ in range(count): signal.raise_signal(signal.SIGURG)
        def rare(count):
            for _ in range(count): signal.raise_signal(signal.SIGURG)
        with devheap.CpuProfiler("1us") as whole, devheap.CpuProfiler("1us", record_samples=False) as tree:
            for _ in range(90_000):
                common(2)
                rare(1)
        profile = whole.profile()
        found = [seconds_under(each) for each in (profile, tree.profile())]
        print(json.dumps([len(profile.samples), profile.facts, profile.notes, found]))
    """  # noqa: E501
    done = python(write_program(tmp_path, source), env={"PYTHONPATH": str(ROOT)})
    kept, facts, notes, (thinned, exact) = json.loads(done.stdout)
    assert kept < 2**18 + 100_000 and facts["sample_count"] > 2**18
    assert facts["sample_count"] - facts["merged_samples"] <= 2**18
    assert f"{facts['merged_samples']:,} of {facts['sample_count']:,}" in notes[0]
    assert thinned["rare"] / thinned["common"] == approx(exact["rare"] / exact["common"], rel=0.05)


def run_beside_profiler(tmp_path, source):
    return python(write_program(tmp_path, SPIN + textwrap.dedent(source))).stdout.split()


def test_the_programs_signals_timers_and_system_calls_are_left_alone(tmp_path):
    source = """
        import ctypes, signal, threading, devheap
        seen, failures, libc = [], [], ctypes.CDLL(None)
        timers = {signal.SIGPROF: signal.ITIMER_PROF, signal.SIGALRM: signal.ITIMER_REAL,
                  signal.SIGVTALRM: signal.ITIMER_VIRTUAL}
        for number in [*timers, signal.SIGURG]:
            signal.signal(number, lambda number, frame: seen.append(number))
        def doze():
            for _ in range(300):
                spin(0.0005)
                failures.append(libc.poll(None, 0, 1))  # Never restarted after a signal.
        with devheap.CpuProfiler() as profiler:
            dozer = threading.Thread(target=doze)
            dozer.start()
            while dozer.is_alive(): spin(0.001); time.sleep(0)
            for timer in timers.values(): signal.setitimer(timer, 0.01)
            while len(seen) < 3: spin(0.01)
        print(sorted(seen) == sorted(timers), any(failures), profiler.profile().facts["sample_count"] > 5)
    """  # noqa: E501
    assert run_beside_profiler(tmp_path, source) == ["True", "False", "True"]


@pytest.mark.parametrize("handler", ["lambda *_: seen.append(1)", "signal.SIG_DFL"])
def test_a_program_may_take_our_signal(tmp_path, handler):
    source = f"""
        import signal, devheap
        seen = []
        with devheap.CpuProfiler() as profiler:
            signal.signal(signal.SIGURG, {handler})
            spin(0.1)
        with devheap.CpuProfiler() as second:
            spin(0.1)
        print(len(seen) <= 1, "took our signal" in profiler.profile().notes[0])
        print(second.profile().facts["sample_count"] > 5)
    """
    assert run_beside_profiler(tmp_path, source) == ["True"] * 3


def test_a_forked_child_starts_its_own_and_exec_is_unharmed(tmp_path):
    source = """
        import os, sys, devheap
        profiler = devheap.CpuProfiler().start()
        if os.fork() == 0:
            try:
                profiler.profile()
            except devheap.Error as error:
                print("parent" in str(error), not profiler.running)
            profiler.start()
            spin(0.1)
            print(profiler.profile().facts["sample_count"] > 5, flush=True)
            os.execv(sys.executable, ["python", "-c", "print(sum(range(5_000_000)) > 0)"])
        print(os.wait()[1] == 0)
    """
    assert run_beside_profiler(tmp_path, source) == ["True"] * 5


def test_a_daemon_thread_may_be_sampled_as_python_exits(tmp_path):
    source = """
        import hashlib, sys, threading, devheap
        devheap.CpuProfiler().start()
        print(not {"pydantic", "orjson", "rich", "dataclasses"} & set(sys.modules))
        threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha1", b"", b"", 10**9), daemon=True).start()
        spin(0.05)
    """  # noqa: E501
    assert run_beside_profiler(tmp_path, source) == ["True"]


def test_faults():
    done = python("-m", "tests.capture.cpu_faults", 2, 7, cwd=ROOT)
    counts = json.loads(done.stdout)
    assert counts["samples"] > 20 and counts["unresolved"] <= 1 + counts["samples"] / 50


@pytest.mark.parametrize("interval", [0, -1, 5, "fast", None, float("nan")])
def test_a_senseless_interval_is_refused(interval):
    with pytest.raises(devheap.Error, match="interval"):
        devheap.CpuProfiler(interval)


def test_calls_out_of_order_are_explained():
    profiler = devheap.CpuProfiler()
    profiler.stop()
    with pytest.raises(devheap.Error, match="not been started"):
        profiler.profile()
    with profiler, pytest.raises(devheap.Error, match="running already"):
        profiler.start()


@pytest.mark.parametrize("record_samples", [True, False])
def test_devtools_shows_a_saved_profile(tmp_path, devtools, record_samples):
    with devheap.CpuProfiler(record_samples=record_samples) as profiler:
        spin(0.2)
        time.sleep(0.1)
    devheap.save(profiler.profile(), path := tmp_path / "work.cpuprofile")
    devheap.validate(path)
    rows = {row["name"]: row for row in devtools.load(path)["rows"]}
    assert rows["spin"]["self_ms"] == approx(200, abs=3000 * TICK)
    assert rows["spin"]["location"] == "<spin>:2"
