"""What we share with the program: its threads, descriptors, signals, clocks and symbols."""

import shutil
import signal
import subprocess
import sys

import pytest

import devheap
from tests.support.commands import python, write_program
from tests.support.lines import MIB, size_at

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def compile_library(folder, name, source, *options):
    command = ["cc", "-fno-builtin", "-shared", "-fPIC", "-x", "c", "-", "-o", f"lib{name}.so"]
    subprocess.run([*command, *options], input=source, text=True, cwd=folder, check=True)


@pytest.mark.parametrize("option", ["--every=5", "--signal=URG", "--cpu=out.cpuprofile"])
@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit(0)", 0), ("return", 0), ("os.kill(os.getpid(), 15); time.sleep(600)", -15)],
)
def test_a_child_that_was_forked_from_a_thread_ends(run, option, ending, status):
    program = f"""
        import os, sys, threading, time, warnings
        warnings.simplefilter("ignore")
        def job():
            if not (pid := os.fork()):
                {ending}
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        threading.Thread(target=job).start()
    """
    assert int(run(program, option, timeout=60).stdout) == status


@pytest.mark.parametrize("option", ["--every=0.05", "--cpu=out.cpuprofile", "--trace=out.json"])
def test_files_that_took_every_descriptor_hold_only_the_program_s_data(run, option):
    program = """
        import os, time, warnings
        warnings.simplefilter("ignore")  # Python warns of a fork that falls within a dump.
        os.closerange(2, 65536)
        files = [os.open(f"{n}.log", os.O_WRONLY | os.O_CREAT) for n in range(8)]
        time.sleep(0.2)
        child = os.fork()
        kept = bytearray(8 << 20)  # kept
        for file in files:
            os.write(file, b"x")
        if child:
            os.wait()
    """
    run(program, option)
    assert [path.read_text() for path in run.folder.glob("?.log")] == ["xx"] * 8
    assert [size_at(path, "kept") // MIB for path in [run.output, *run.children()]] == [8, 8]


@pytest.mark.parametrize(
    "look",
    [
        "signal.sigtimedwait(signal.valid_signals(), 0.1)",
        "signal.sigpending()",
        "os.kill(os.getpid(), signal.SIGRTMIN + 1) or "
        "signal.sigwait(signal.valid_signals()) != signal.SIGRTMIN + 1",
    ],
)
def test_a_program_that_waits_for_signals_gets_none_of_ours(run, look):
    program = f"""
        import os, signal, time
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        end = time.process_time() + 0.1
        while time.process_time() < end:
            pass
        print(bool({look}))
    """
    assert run(program, "--cpu", "out.cpuprofile").stdout == "False\n"


@pytest.mark.one_python
def test_dumps_go_on_under_a_frozen_clock_and_after_it(run):
    pytest.importorskip("freezegun")
    program = """
        import glob, time, freezegun
        def wait_for_dumps():
            wanted = len(glob.glob("*.dump-*")) + 2
            while len(glob.glob("*.dump-*")) < wanted:
                time.sleep(0.02)
        with freezegun.freeze_time("2020-01-01"):
            wait_for_dumps()
        wait_for_dumps()
        print("went on")
    """
    assert run(program, "--every=0.1").stdout == "went on\n"


@needs_compiler
@pytest.mark.real_allocator
def test_a_library_keeps_the_allocator_that_it_was_linked_with(run):
    own = """
        static char pool[4096]; int frees;
        void *malloc(unsigned long size) { return pool + 64; }
        void free(void *block) { frees++; }
    """
    user = """
        #include <stdlib.h>
        extern int frees; void *volatile block;
        __attribute__((constructor)) static void start(void) { block = malloc(64); }
        int release(void) { free(block); return frees; }
    """
    (run.folder / "versions").write_text("OWN_1 { global: malloc; free; };")
    compile_library(run.folder, "own", own, "-Wl,--version-script=versions")
    compile_library(run.folder, "user", user, "-L.", "-lown", f"-Wl,-rpath,{run.folder},-z,lazy")
    program = """
        import ctypes, os
        dlopen = ctypes.CDLL(None).dlopen
        dlopen.restype = ctypes.c_void_p
        print(ctypes.CDLL("user", handle=dlopen(b"./libuser.so", os.RTLD_LAZY)).release())
    """
    assert run(program).stdout == "1\n"


@needs_compiler
def test_a_first_sampler_in_a_child_that_was_forked_under_the_loader_s_lock(run):
    holding = """
        #define _GNU_SOURCE
        #include <link.h>
        #include <unistd.h>
        static int hold(struct dl_phdr_info *library, size_t size, void *pipes) {
            char byte = 0;
            return write(((int *)pipes)[0], &byte, 1) + read(((int *)pipes)[1], &byte, 1);
        }
        void hold_lock(int told, int released) { dl_iterate_phdr(hold, (int[]){told, released}); }
    """
    compile_library(run.folder, "holding", holding)
    program = """
        import ctypes, os, signal, threading, devheap
        # Such a child can load no extension module, with or without us.
        import devheap.capture.extension, devheap.model.sampling_info, devheap.recording.heap
        Sampler, told, released = devheap.Sampler, os.pipe(), os.pipe()
        hold_lock = ctypes.CDLL("./libholding.so").hold_lock
        threading.Thread(target=hold_lock, args=(told[1], released[0])).start()
        os.read(told[0], 1)
        if not os.fork():
            signal.alarm(50)
            with Sampler() as sampler:
                kept = bytearray(8 << 20)
            os._exit(sum(sampler.profile().profile.views["live"].values) >> 20)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        os.write(released[1], b"x")
        print(status)
    """
    assert python("-Wignore", write_program(run.folder, program), cwd=run.folder).stdout == "8\n"


def test_a_program_that_closed_standard_error_still_gets_its_profile(run):
    program = """
        import os
        os.close(2)
        os.write(os.open("data.csv", os.O_WRONLY | os.O_CREAT), b"a,b")
        kept = bytearray(8 << 20)  # kept
    """
    run(program)
    devheap.validate(run.output)
    assert (run.folder / "data.csv").read_text() == "a,b"


FILLS_STANDARD_ERROR = """
    import fcntl, os
    os.write(2, bytes(fcntl.fcntl(2, fcntl.F_GETPIPE_SZ)))
    print(flush=True)
    input()
"""


def test_a_full_pipe_on_standard_error_does_not_hold_up_sigterm(run):
    with run.started(FILLS_STANDARD_ERROR) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(20) == -signal.SIGTERM
    assert run.output.read_bytes().startswith(b"{")


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)", "devheap.write_heap_snapshot('own')"])
def test_a_limit_on_file_size_does_not_kill_the_program(run, ending):
    program = f"""
        import contextlib, os, resource, signal, devheap
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        with contextlib.suppress(devheap.Error):
            {ending}
    """
    assert "cannot write" in run(program, "--snapshot=a.heapsnapshot", "--cpu=a.cpuprofile").stderr


@pytest.mark.parametrize(
    "statement",
    [
        "atexit.register(kept.clear)",
        "import threading; atexit.register(kept.clear)",
        "atexit.register(kept.clear); import threading",
        "atexit._clear()",
        "atexit._run_exitfuncs()",
    ],
)
def test_the_profile_ends_after_the_last_line_and_before_exit_handlers(run, statement):
    program = f"""
        import atexit, sys
        kept = []
        print("threading" in sys.modules)
        {statement}
        kept.append(bytes(8 << 20))  # kept
    """
    assert run(program, "--view=live").stdout == python("-c", ALREADY_THREADING).stdout
    assert size_at(run.output, "kept") // MIB == 8


ALREADY_THREADING = "import sys; print('threading' in sys.modules)"


def test_a_subinterpreter_under_devheap_options_says_nothing(tmp_path):
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    program = f"import {name} as m; m.run_string(one := m.create(), 'print(1)'); m.destroy(one)"
    done = python("-c", program, cwd=tmp_path, env={"DEVHEAP_OPTIONS": "-q -o out.heapprofile"})
    assert (done.stdout, done.stderr) == ("1\n", "")
    assert [path.name for path in tmp_path.iterdir()] == ["out.heapprofile"]


def test_a_fork_that_runs_no_handlers_leaves_the_parent_s_recording_alone(run):
    program = """
        import ctypes, os
        libc = ctypes.PyDLL(None)
        kept = [bytes(967) for _ in range(20_000)]  # parent
        if (pid := libc._Fork()) == 0:
            del kept
            other = [bytes(967) for _ in range(100_000)]  # child
            libc._exit(0)
        os.waitpid(pid, 0)
        os.kill(os.getpid(), 9)
    """
    run(program, status=-9)
    assert size_at(run.output, "parent", "live") == pytest.approx(20e6, rel=0.15)
    assert size_at(run.output, "child", "peak") == 0 and not run.children()


@pytest.mark.parametrize("size", [0, 5000])
def test_a_recording_that_is_cut_short_is_written_again(run, size):
    program = f"""
        import os
        before = [bytes(967) for _ in range(20_000)]  # before
        assert os.stat("out.heapprofile").st_mode & 0o777 == 0o400
        os.chmod("out.heapprofile", 0o600)
        os.truncate("out.heapprofile", {size})
        after = [bytes(967) for _ in range(20_000)]  # after
        os.kill(os.getpid(), 9)
    """
    run(program, status=-9)
    for line in "before", "after":
        assert size_at(run.output, line, "live") == pytest.approx(20e6, rel=0.15)


@pytest.mark.real_allocator
@needs_compiler
def test_a_library_that_binds_deeply_and_lazily_keeps_its_neighbour_s_allocator(run):
    pool = """
        static char pool[1 << 20] __attribute__((aligned(16)));
        void *malloc(unsigned long size) { return pool + 64; }
        void free(void *block) {}
        char *own_string(void) { return malloc(32); }
    """
    user = """
        #include <stdlib.h>
        void *own_string(void);
        int work(void) { free(own_string()); return 1; }
    """
    compile_library(run.folder, "pool", pool, "-Wl,-Bsymbolic")
    compile_library(run.folder, "user", user, "-Wl,-z,lazy")
    linked = ["-Wl,--no-as-needed", "-L.", "-lpool", "-luser", f"-Wl,-rpath,{run.folder}"]
    compile_library(run.folder, "top", "int top;", *linked)
    program = """
        import ctypes, os
        dlopen = ctypes.CDLL(None).dlopen
        dlopen.restype = ctypes.c_void_p
        handle = dlopen(b"./libtop.so", os.RTLD_LAZY | os.RTLD_DEEPBIND)
        print(ctypes.CDLL("./libtop.so", handle=handle).work())
    """
    assert run(program).stdout == "1\n"
