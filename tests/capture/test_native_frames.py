"""C and C++ frames among Python's."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import devheap
from tests.support.commands import devheap as command
from tests.support.commands import devheap_json, python, write_program
from tests.support.lines import MIB, marked_stacks, names_at

SOURCE = Path(__file__).with_name("frames.cpp")
OURS = (
    "outer",
    "shop::Basket::fill(unsigned long)",
    "grab(unsigned long)",
    "callback",
    "through",
    "in_thread",
)


def build(path, *flags):
    options = ["-shared", "-fPIC", "-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls"]
    subprocess.run(["c++", *options, "-pthread", *flags, SOURCE, "-o", path], check=True)
    return path


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not shutil.which("c++") or not shutil.which("addr2line"):
        pytest.skip("needs a C++ compiler and binutils")
    return build(tmp_path_factory.mktemp("frames") / "libframes.so", "-g")


def ours_at(source, marker):
    return [name for name in names_at(source, marker) if name.endswith(OURS)]


def test_frames_are_named_demangled_and_inlined_with_their_lines(built):
    library = ctypes.CDLL(built)
    with devheap.Sampler(native_frames=True) as sampler, devheap.Sampler() as plain:
        library.outer(4 * MIB)  # native
    [frames] = [frames for frames, size in marked_stacks(sampler.profile(), "native") if size > MIB]
    assert [frame.function_name for frame in frames[-3:]] == list(OURS[:3])
    lines = SOURCE.read_text().splitlines()
    assert "malloc(size)" in lines[frames[-1].line - 1]
    assert "grab(size)" in lines[frames[-2].line - 1]
    assert frames[-1].mapping.build_id
    assert not [frame for frame in frames if "PyEval" in frame.function_name]
    assert names_at(plain.profile(), "native")[-1].startswith("test_frames_are_named")


def test_the_order_is_kept_through_callbacks(built):
    library, kept = ctypes.CDLL(built), []

    @ctypes.CFUNCTYPE(None, ctypes.c_int)
    def callback(depth):
        if depth:
            library.through(callback, depth - 1)
        else:
            library.outer(4 * MIB)  # innermost
            kept.append(bytes(2 * MIB))  # object

    with devheap.Sampler(native_frames=True) as sampler:
        library.through(callback, 1)
    names = [name.rpartition(".")[2] for name in ours_at(sampler.profile(), "innermost")]
    assert names == ["through", "callback", "through", "callback", *OURS[:3]]
    assert ours_at(sampler.profile(), "object")[-1].endswith("callback")


def test_a_thread_with_no_python_frame(built):
    with devheap.Sampler(native_frames=True) as sampler:
        ctypes.CDLL(built).by_thread(4 * MIB)  # waits
    assert ours_at(sampler.profile(), "waits") == ["in_thread", *OURS[:3]]


def test_a_stripped_library_names_only_what_it_exports(tmp_path):
    library = ctypes.CDLL(build(tmp_path / "libbare.so", "-s"))
    with devheap.Sampler(native_frames=True) as sampler:
        library.outer(4 * MIB)  # native
    exported, private = names_at(sampler.profile(), "native")[-2:]
    assert exported == "outer"
    assert private.startswith("libbare.so+0x")


KILLED = """
    import ctypes, os
    ctypes.CDLL("./libframes.so").outer(8 << 20)  # native
    os.kill(os.getpid(), 9)
"""


def test_a_killed_process_gets_names_unless_the_library_has_changed(run, built):
    shutil.copy(built, run.folder)
    run(KILLED, "--native-frames", status=-9)
    assert ours_at(run.output, "native") == list(OURS[:3])
    build(run.folder / "libframes.so", "-g", "-O1")
    assert names_at(run.output, "native")[-1].startswith("libframes.so+0x")
    assert "libframes.so have no names" in command("top", run.output).stderr


def test_pprof_keeps_addresses_and_build_ids(run, built):
    run(f"import ctypes; ctypes.CDLL('{built}').outer(8 << 20)  # native", "--native-frames")
    command("convert", run.output, "-o", converted := run.folder / "out.pb.gz")
    frames = [devheap.load(path).profile.frames for path in (run.output, converted)]
    # In pprof, Python's frames have made-up addresses and a mapping that is no file.
    places = [
        {(f.address, f.mapping.build_id) for f in each if f.mapping and "/" in f.mapping.path}
        for each in frames
    ]
    assert places[0] == places[1]
    assert len(places[0]) >= 2


@pytest.mark.real_allocator
def test_a_real_wheel(run):
    run("import numpy\nkept = numpy.ones(2 << 20) + 1  # array", "--native-frames")
    frames, _ = max(marked_stacks(run.output, "array", "live"), key=lambda pair: pair[1])
    native = [frame for frame in frames if frame.mapping]
    assert len(native) >= 3
    assert all("numpy" in frame.mapping.path for frame in native)
    assert devheap_json("top", run.output, "--by", "own")["rows"][0]["line"] == 2


@pytest.mark.parametrize("forks", [0, 20], ids=["unforked", "forking"])
def test_unwinding_beside_loading_signals_exceptions_and_generated_code(tmp_path, built, forks):
    program = """
        import _ctypes, ctypes, os, shutil, sys, threading, warnings, devheap
        warnings.simplefilter("ignore")
        library = ctypes.CDLL(sys.argv[1])
        def load():
            for n in range(150):
                copy = ctypes.CDLL(shutil.copy(sys.argv[1], f"./copy{n}.so"))
                copy.churn(20)
                _ctypes.dlclose(copy._handle)
        def awkward():
            for _ in range(150):
                library.throw_and_catch(20)
                library.in_signal_handler()
                library.from_generated_code()
                library.on_another_stack()
        def fork():
            for _ in range(int(sys.argv[2])):
                if not os.fork():
                    os._exit(len([bytes(5000) for _ in range(50)]) - 50)
                assert os.wait()[1] == 0
        with devheap.Sampler(2048, native_frames=True) as sampler:
            threads = [threading.Thread(target=work) for work in (load, awkward, fork)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
        print(*{frame.function_name for frame in sampler.profile().profile.frames})
    """
    done = python(write_program(tmp_path, program), built, forks, cwd=tmp_path)
    assert {"throw_and_catch", "churn"} <= set(done.stdout.split())
    assert "Traceback" not in done.stderr


@pytest.mark.one_python
def test_greenlets(tmp_path, built):
    pytest.importorskip("greenlet")
    program = """
        import ctypes, greenlet, sys, devheap
        library, main = ctypes.CDLL(sys.argv[1]), greenlet.getcurrent()
        @ctypes.CFUNCTYPE(None, ctypes.c_int)
        def callback(turns):
            for _ in range(turns):
                library.churn(5)
                main.switch()
            library.outer(1 << 20)  # last
        with devheap.Sampler(2048, native_frames=True) as sampler:
            workers = [greenlet.greenlet(lambda: library.through(callback, 50)) for _ in range(20)]
            while workers := [worker for worker in workers if not worker.dead]:
                [worker.switch() for worker in workers]
        devheap.save(sampler.profile(), sys.argv[2])
    """
    python(write_program(tmp_path, program), built, output := tmp_path / "out.heapprofile")
    assert ours_at(output, "last") == ["through", "callback", *OURS[:3]]


def test_without_binutils_frames_are_offsets_and_a_note_says_why(run, built):
    program = f"import ctypes; ctypes.CDLL('{built}').outer(8 << 20)  # native"
    done = run(program, "--native-frames", env={"PATH": str(Path(sys.executable).parent)})
    assert names_at(run.output, "native")[-1].startswith("libframes.so+0x")
    assert "binutils is not installed" in done.stderr
