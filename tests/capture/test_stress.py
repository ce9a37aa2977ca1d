"""The program neither crashes nor hangs, whatever it does while we start, sample and stop."""

import shutil

import pytest

from tests.support.commands import python, write_program
from tests.support.lines import MIB, size_at

STARTING_AND_STOPPING = """
    import _ctypes, ctypes, importlib, os, random, sys, threading, warnings, zlib
    import devheap
    warnings.simplefilter("ignore", DeprecationWarning)
    sys.setswitchinterval(1e-4)
    done = threading.Event()

    def allocate():
        zlib.compress(b"".join([bytes(n) for n in range(300)]))

    def load():
        library = ctypes.CDLL(sys.argv[1])
        library.chain.restype = ctypes.c_void_p
        library.unchain(ctypes.c_void_p(library.chain(ctypes.c_size_t(200), ctypes.c_size_t(900))))
        _ctypes.dlclose(library._handle)

    extensions = ["_sqlite3", "_decimal", "_ssl", "_lzma", "pyexpat", "unicodedata", "_csv"]
    def import_one():
        importlib.import_module(extensions.pop()) if extensions else done.wait()

    def fork():
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
        else:
            with devheap.Sampler(interval=64):
                allocate()
            os._exit(0)

    def come_and_go():
        thread = threading.Thread(target=allocate)
        thread.start()
        thread.join()

    def repeat(job):
        while not done.wait(0.001):
            job()

    jobs = [allocate, load, import_one, fork, come_and_go]
    threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
    devheap.Sampler
    [thread.start() for thread in threads]
    choose = random.Random(1).choice
    for _ in range(int(sys.argv[2])):
        with devheap.Sampler(interval=choose([1, 512, 32768]), native=choose([True, True, False])):
            allocate()
    done.set()
    [thread.join() for thread in threads]
    print("done")
"""


@pytest.mark.parametrize("starts", [100, pytest.param(1000, marks=pytest.mark.one_python)])
def test_starting_while_threads_allocate_fork_and_load(tmp_path, library_path, starts):
    program = write_program(tmp_path, STARTING_AND_STOPPING)
    done = python(program, shutil.copy(library_path, tmp_path), starts, timeout=400)
    assert (done.stdout, done.stderr) == ("done\n", "")


def test_exit_while_daemon_threads_allocate_without_the_gil():
    program = """if True:
        import devheap, threading, time, zlib
        def work():
            while True:
                zlib.compress(bytes(100_000))
        devheap.Sampler(interval=1).start()
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
    """
    assert [python("-c", program).stderr for _ in range(5)] == [""] * 5


def test_a_forked_child_s_sampler_has_only_its_own(tmp_path):
    program = """
        import devheap, os, sys
        with devheap.Sampler() as sampler:
            inherited = bytearray(8 << 20)  # parent
            if os.fork():
                sys.exit(os.wait()[1])
            own = bytearray(4 << 20)  # child
            del inherited
        devheap.save(sampler.profile("peak"), sys.argv[1])
    """
    output = tmp_path / "child.heapprofile"
    python(write_program(tmp_path, program), output)
    assert [size_at(output, line) // MIB for line in ("parent", "child")] == [0, 4]


def test_signal_handlers_collections_and_monitoring_under_every_allocation(run):
    program = """
        import cProfile, gc, signal, sys, threading
        gc.set_threshold(5)
        signal.signal(signal.SIGALRM, lambda *_: [str(n) for n in range(5)])
        signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
        class Cycle:
            def __init__(self): self.me = [self for _ in range(3)]
            def __del__(self): bytes(600)
        def numbers():
            try:
                yield from (Cycle() for _ in range(20))
            finally:
                {n: [m for m in range(n)] for n in range(9)}
        def work():
            for _ in range(1500):
                next(numbers())
        threading.stack_size(256 * 1024)
        small = threading.Thread(target=work)
        small.start()
        cProfile.Profile().runcall(work)
        sys.settrace(lambda *_: sys.gettrace())
        work()
        small.join()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print("done")
    """
    done = run(program, "--interval=1", "-q")
    assert (done.stdout, done.stderr) == ("done\n", "")


SUBINTERPRETERS = """
    import sys, threading
    if sys.version_info >= (3, 13):
        import _interpreters as interpreters
    else:
        import _xxsubinterpreters as interpreters
    def work():
        for _ in range(4):
            child = interpreters.create()
            assert not interpreters.run_string(child, "kept = [str(n) * 9 for n in range(30_000)]")
            interpreters.destroy(child)
    threads = [threading.Thread(target=work) for _ in range(1 if sys.version_info < (3, 13) else 3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    kept = bytearray(8 << 20)  # kept
    print("done")
"""


@pytest.mark.parametrize("interval", [256, 32768])
def test_subinterpreters(run, interval):
    done = run(SUBINTERPRETERS, "--interval", interval, "-q")
    assert (done.stdout, done.stderr) == ("done\n", "")
    assert size_at(run.output, "kept", "live") // MIB == 8


def test_saving_leaves_the_gil_as_it_was(tmp_path):
    program = """if True:
        import devheap, sys
        has_gil = getattr(sys, "_is_gil_enabled", lambda: True)
        before = has_gil()
        devheap.save(devheap.Sampler().start().profile(), "out.heapprofile")
        devheap.load("out.heapprofile")
        print(has_gil() == before)
    """
    assert python("-c", program, cwd=tmp_path).stdout == "True\n"


LISTING_LIBRARIES = """
    import ctypes, devheap, os, signal, threading, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    libc, sampler = ctypes.CDLL(None), devheap.Sampler()
    inside, leave = threading.Event(), threading.Event()
    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
    def visit(*_):
        inside.set()
        return leave.wait()
    def fork_and_stop():
        if os.fork() == 0:
            signal.alarm(20)
            sampler.stop()
            os._exit(0)
        assert os.wait()[1] == 0
    {}
    threading.Thread(target=libc.dl_iterate_phdr, args=[visit, None]).start()
    inside.wait()
    threading.Timer(0.2, leave.set).start()
    {}
    print("done")
"""


@pytest.mark.parametrize(
    ("before", "meanwhile"),
    [
        ("", "sampler.start()"),
        ("sampler.start()", "sampler.stop()"),
        ("sampler.start()", "libc.getpid"),
        ("sampler.start()", "fork_and_stop()"),
        ("sampler.start()", "threading.Timer(0.05, fork_and_stop).start(); sampler.stop()"),
    ],
)
def test_a_thread_may_run_python_under_the_loader_s_lock(tmp_path, before, meanwhile):
    """As threadpoolctl does."""
    program = write_program(tmp_path, LISTING_LIBRARIES.format(before, meanwhile))
    done = python(program, timeout=60)
    assert (done.stdout, done.stderr) == ("done\n", "")
