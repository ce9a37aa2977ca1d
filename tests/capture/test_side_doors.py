"""Memory that does not come through the usual hooks."""

import ctypes.util
import subprocess

import pytest

from tests.support.commands import python, write_program
from tests.support.lines import MIB, size_at


@pytest.mark.parametrize("options", [[], ["--no-native"]])
def test_frame_stacks_count_once_and_go_when_the_calls_return(run, options):
    done = run(
        """
        import itertools, sys
        sys.setrecursionlimit(10**6)
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        more = itertools.chain(itertools.repeat(1, 400_000), [0])
        def down(go, a=0, b=0, c=0):
            return down(next(more)) if go else resident()  # deep
        print(-resident() + down(1))
        """,
        *options,
    )
    assert size_at(run.output, "deep", "peak") == pytest.approx(int(done.stdout), rel=0.15)
    assert size_at(run.output, "deep", "live") < MIB / 4


def test_a_greenlet_s_frame_stack_is_charged_to_the_function_that_it_runs(run):
    pytest.importorskip("greenlet")
    run("""
        import greenlet
        def handle():  # entered
            greenlet.getcurrent().parent.switch()
        parked = [greenlet.greenlet(handle) for _ in range(3000)]
        for each in parked:
            each.switch()
    """)
    assert size_at(run.output, "entered") == pytest.approx(3000 * 16 * 1024, rel=0.1)


EARLY = {
    "ctypes": """
        import ctypes
        libc = ctypes.CDLL("libc.so.6")
        libc.strdup.restype = libc.malloc.restype = ctypes.c_void_p
        libc.free.argtypes = [ctypes.c_void_p]
    """,
    "cffi": """
        import cffi
        ffi = cffi.FFI()
        ffi.cdef("void *malloc(size_t); char *strdup(char *); void free(void *);")
        libc = ffi.dlopen("libc.so.6")
    """,
}


@pytest.mark.real_allocator
@pytest.mark.parametrize("caller", ["ctypes", pytest.param("cffi", marks=pytest.mark.one_python)])
def test_functions_that_were_looked_up_before_the_start(run, caller):
    pytest.importorskip(caller)
    rest = """
        import devheap, sys
        malloc, strdup, free, text = libc.malloc, libc.strdup, libc.free, b"x" * (4 << 20)
        with devheap.Sampler() as sampler:
            malloc(8 << 20)  # leaked
            free(strdup(text))  # freed
        free(malloc(100))
        devheap.save(sampler.profile(), sys.argv[1])
    """
    python(write_program(run.folder, EARLY[caller] + rest), run.output)
    assert size_at(run.output, "leaked") // MIB == 8
    assert size_at(run.output, "freed", "allocated") // MIB == 4
    assert size_at(run.output, "freed") // MIB == 0


HOST = """
static void (*operation)(void *);
void enrol(void (*function)(void *)) { operation = function; }
void call(long size) { operation(size ? memset(malloc(size), 1, size) : 0); }
void *load(const char *name) { void *volatile handle = dlopen(name, RTLD_NOW); return handle; }
"""
PLUGIN = """
void enrol(void (*)(void *));
void *volatile kept;
static void operation(void *block) { if (block) free(block); else kept = malloc(6 << 20); }
__attribute__((constructor)) static void start(void) { enrol(operation); }
"""


@pytest.mark.real_allocator
@pytest.mark.parametrize(
    "loading",
    [
        "ctypes.CDLL('./plugins/libplugin.so')",
        "assert host.load(b'libplugin.so')",  # Found only through the caller's RUNPATH.
        "assert host.load(b'$ORIGIN/plugins/libplugin.so')",
    ],
)
def test_a_library_that_registers_itself_and_is_never_asked_for_a_symbol(run, loading):
    (run.folder / "plugins").mkdir()
    for path, source, links in [
        ("libhost.so", HOST, ["-Wl,-rpath,$ORIGIN/plugins"]),
        ("plugins/libplugin.so", PLUGIN, ["-L.", "-lhost", f"-Wl,-rpath,{run.folder}"]),
    ]:
        headers = "".join(f"#include <{name}.h>\n" for name in ("dlfcn", "stdlib", "string"))
        command = ["cc", "-shared", "-fPIC", "-o", path, "-xc", "-", *links]
        subprocess.run(command, input=headers + source, text=True, cwd=run.folder, check=True)
    run(f"""
        import ctypes
        host = ctypes.CDLL("./libhost.so")
        call = host.call
        {loading}
        call(0)  # leaked
        call(9 << 20)  # freed
    """)
    assert size_at(run.output, "leaked", "live") // MIB == 6
    assert size_at(run.output, "freed", "live") // MIB == 0


@pytest.mark.real_allocator
@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal"])
def test_new_and_delete_under_a_preloaded_allocator(run, library_path, allocator):
    preloaded = ctypes.util.find_library(allocator) or pytest.skip(f"needs lib{allocator}")
    program = f"""
        import ctypes
        library = ctypes.CDLL("{library_path}")
        library.by_new.restype = ctypes.c_void_p
        library.by_new(5 << 20)  # kept
        library.to_delete(ctypes.c_void_p(library.by_new(7 << 20)), 0)  # deleted
        print(library.catches_bad_alloc())
        library.by_malloc(3 << 20)  # after
    """
    assert run(program, env={"LD_PRELOAD": preloaded}).stdout == "1\n"
    live = [size_at(run.output, line, "live") // MIB for line in ("kept", "deleted", "after")]
    assert live == [5, 0, 3]
    assert size_at(run.output, "deleted", "allocated") // MIB == 7
