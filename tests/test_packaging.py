"""What users install, used from outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
import zipfile

import pytest

from tests.support.commands import python
from tests.support.profiles import ROOT

pytest.importorskip("setuptools")


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    built = shutil.ignore_patterns(
        ".*", "build", "*.egg-info", "*.so", "__pycache__", "node_modules"
    )
    shutil.copytree(ROOT, folder / "tree", symlinks=True, ignore=built)
    python("-c", "import setuptools.build_meta as b; b.build_sdist('..')", cwd=folder / "tree")
    return next(folder.glob("*.tar.gz"))


def install(sdist, folder, **environment):
    """Builds a wheel and installs it. Its dependencies are ours, so nothing is downloaded."""
    pip = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
    build = ["wheel", "--no-deps", "--no-build-isolation", "--no-cache-dir", "-w", folder, sdist]
    python(*pip, *build, env=environment, timeout=600)
    [wheel] = folder.glob("*.whl")
    python("-m", "venv", "--without-pip", folder / "venv")
    python(*pip, "--python", folder / "venv/bin/python", "install", "--no-deps", wheel)
    [packages] = folder.glob(f"venv/lib/python3.{sys.version_info.minor}*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    def command(*arguments):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        line = [folder / "venv/bin/devheap", *arguments]
        return subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True)

    return set(zipfile.ZipFile(wheel).namelist()), command


def test_a_wheel_from_the_sdist_is_whole_and_samples(sdist, tmp_path):
    files, command = install(sdist, tmp_path, CFLAGS="-O1")
    schemas = {f"devheap/schemas/{path.name}" for path in (ROOT / "schemas").iterdir()}
    assert files >= {"devheap/py.typed", "devheap/_native/core.pyi", *schemas}
    assert not [name for name in files if name.endswith((".c", ".h")) or name.startswith("tests")]
    done = command("run", "-c", "import devheap; print(devheap.__file__); x = bytearray(8 << 20)")
    assert done.stdout.startswith(str(tmp_path))
    assert "<string>:1 in <module>" in done.stderr
