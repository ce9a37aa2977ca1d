"""Builds the C extension; everything else is in pyproject.toml."""

import os
from glob import glob

from setuptools import Extension, setup

# The hooks find the real allocator through this library's own, eagerly bound, PLT slots.
COMPILE = ["-std=gnu11", "-O2", "-fplt", "-fvisibility=hidden", "-Wall"]
LINK = ["-Wl,-z,now"]

setup(
    ext_modules=[
        Extension(
            "devheap._native.core",
            sources=sorted(glob("devheap/_native/**/*.c", recursive=True)),
            depends=sorted(glob("devheap/_native/**/*.h", recursive=True)),
            include_dirs=["devheap/_native"],
            define_macros=[("_GNU_SOURCE", "1")],
            libraries=["m", "dl"],
            extra_compile_args=COMPILE,
            extra_link_args=LINK,
            # Without the extension, reading and converting files still works.
            optional=not os.environ.get("DEVHEAP_REQUIRE_EXTENSION"),
        )
    ]
)
