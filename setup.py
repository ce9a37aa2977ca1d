"""The C extension and the dependencies; everything else is in pyproject.toml."""

import os
import sysconfig
from glob import glob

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

# The hooks find the real allocator through this library's own, eagerly bound, PLT slots.
COMPILE = ["-std=gnu11", "-O2", "-fplt", "-fvisibility=hidden", "-Wall"]
LINK = ["-Wl,-z,now"]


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
        )
    ],
)
