"""An extension that was built for other private structures than this Python has."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import devheap
from tests.support.commands import python, write_program
from tests.support.lines import MIB, size_at

SOURCE = Path(os.environ.get("DEVHEAP_TEST_SOURCE") or Path(__file__).parents[2])
FRAME = ["_PyInterpreterFrame"]
OTHERS = ["_is", "_gc_runtime_state", "_dictkeysobject", "_pycontextobject", "_Py_freelist"]
PROGRAM = """
    import contextvars, gc, os, threading, devheap
    with devheap.label(job="keep"):
        kept = [{"number": str(n)} for n in range(200_000)]  # kept
    (thread := threading.Thread(target=contextvars.copy_context().run, args=[gc.collect])).start()
    thread.join()
    if not os.fork():
        os._exit(len([(n, [n]) for n in range(100_000)]) % 10)
    print(os.wait()[1], len(kept))
"""


def build_with_padding(folder, structures):
    """Returns the folder of a devheap that expects 64 more bytes at the start of each."""
    include = shutil.copytree(sysconfig.get_path("include"), folder / "include")
    opening = re.compile(rf"^((?:typedef )?struct (?:{'|'.join(structures)}) \{{)$", re.MULTILINE)
    for header in include.glob("internal/*.h"):
        header.write_text(opening.sub(r"\1 char moved[64];", header.read_text()))
    native = shutil.copytree(SOURCE / "devheap", folder / "devheap") / "_native"
    others = {"basic", "other_posix", "windows"}
    sources = [path for path in native.rglob("*.c") if path.parent.name not in others]
    flags = [
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-DNDEBUG",
        "-D_GNU_SOURCE",
        "-Wl,-z,now",
        "-lm",
        "-ldl",
    ]
    library = native / f"core{sysconfig.get_config_var('EXT_SUFFIX')}"
    subprocess.run(
        ["cc", f"-I{include}", f"-I{native}", *sources, *flags, "-o", library], check=True
    )
    return folder


@pytest.mark.parametrize("structures", [FRAME, OTHERS], ids=["frames", "others"])
def test_what_fails_its_proof_stays_off_and_says_so(tmp_path, structures):
    folder = build_with_padding(tmp_path, structures)
    program = write_program(folder, PROGRAM)
    options = ["-o", "out.heapprofile", "--snapshot", "out.heapsnapshot"]
    done = python("-m", "devheap", "run", *options, program, cwd=folder)
    assert done.stdout == python(program, cwd=folder).stdout
    assert "Traceback" not in done.stderr
    assert "this build of Python" in done.stderr
    profile = devheap.load(folder / "out.heapprofile", "live")
    assert profile.total_size > 40 * MIB
    if structures == OTHERS:
        assert size_at(profile, "kept") > 40 * MIB
