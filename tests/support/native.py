"""Builds and loads `allocating.cpp`. Tests get its path as the `library_path` fixture."""

import ctypes
import subprocess
from pathlib import Path


def build_library(folder):
    path = folder / "liballocating.so"
    source = Path(__file__).with_name("allocating.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", "-O0", "-pthread", source, "-o", path], check=True)
    return path


def call(library, name, *arguments):
    """Every argument and result is one word. ctypes releases the GIL for the call."""
    function = getattr(library, name)
    function.restype = ctypes.c_void_p
    return function(*map(ctypes.c_void_p, arguments))
