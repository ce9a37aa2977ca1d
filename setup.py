"""The C extension and the dependencies; everything else is in pyproject.toml."""

import os
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py

# The bounds are loose because devheap shares the application's environment.
DEPENDENCIES = [
    "prometheus-client>=0.16",
    "protobuf>=4.22",
    "pydantic>=2.6",
    "websockets>=15",
    "zstandard>=0.19; python_version < '3.14'",
]
# orjson does not support free-threading, and no marker can say that.
if not sysconfig.get_config_var("Py_GIL_DISABLED"):
    DEPENDENCIES.append("orjson>=3.9.15")

# For each system: the folders that it adds to the core, compiler flags, and linker flags.
SYSTEMS = {
    # The hooks find the real allocator through this library's own, eagerly bound, PLT slots.
    "linux": ("posix linux", "-D_GNU_SOURCE -fplt", "-Wl,-z,now -lm -ldl"),
    "other_posix": ("posix other_posix basic", "", "-lm"),
    "windows": ("windows basic", "-DMS_WIN64 -DNO_OLDNAMES", "-lntdll -lpsapi -lws2_32"),
}
NATIVE = "devheap/_native"


def choose_system():
    """DEVHEAP_SYSTEM builds for another, to cross-compile or to test the portable core."""
    platform = sysconfig.get_platform()
    if platform.startswith("linux") and platform.endswith(("x86_64", "aarch64")):
        return os.environ.get("DEVHEAP_SYSTEM", "linux")
    return "windows" if platform.startswith("win") else "other_posix"


def extension():
    folders, compile_flags, link_flags = SYSTEMS[choose_system()]
    others = {name for each, _, _ in SYSTEMS.values() for name in each.split()} - {*folders.split()}
    sources = sorted(Path(NATIVE).rglob("*.c"))
    return Extension(
        "devheap._native.core",
        sources=[path.as_posix() for path in sources if path.parts[2] not in others],
        depends=sorted(path.as_posix() for path in Path(NATIVE).rglob("*.h")),
        include_dirs=[NATIVE],
        extra_compile_args=f"-std=gnu11 -O2 -fvisibility=hidden -Wall {compile_flags}".split(),
        extra_link_args=link_flags.split(),
    )


class BuildWithStartHook(build_py):
    """Puts devheap.pth at the top of the wheel, where Python runs it at each start."""

    def run(self):
        super().run()
        # An editable wheel is packed from the folder that is installed into, not the one built in.
        installing = self.get_finalized_command("install")
        top = installing.install_lib if self.editable_mode else self.build_lib
        self.mkpath(top)
        self.copy_file("devheap/_boot/devheap.pth", os.path.join(top, "devheap.pth"))


setup(
    install_requires=DEPENDENCIES,
    cmdclass={"build_py": BuildWithStartHook},
    ext_modules=[extension()],
)
