"""Who may import whom."""

import ast
import graphlib
import re
import sys
from collections import Counter

import pytest

from tests.support.commands import python
from tests.support.profiles import ROOT

FOR_ANYONE = {"columns", "errors", "files", "system", "units"}
MAY_IMPORT = {
    part: set(others.split())
    for part, others in {
        "columns": "_native",
        "errors": "",
        "files": "",
        "system": "_native",
        "units": "",
        "_native": "",
        "model": "",
        "symbols": "model",
        "labels": "_native celery",
        "recording": "model symbols",
        "capture": "_native model recording",
        "processes": "model recording",
        "formats": "_native model recording compression google memray orjson pydantic zstandard",
        "inputs": "formats model processes",
        "questions": "_native model",
        "render": "model questions",
        "outputs": "formats model",
        "api": "formats inputs model questions render",
        "models": "formats model questions pydantic",
        "inspector": "capture formats model recording pydantic websockets",
        "attach": "capture inspector processes",
        "serve": "formats inspector model outputs processes questions render prometheus_client",
        "run": "capture formats inspector model outputs processes questions recording render",
        "integrations": "capture formats model outputs recording render "
        "IPython distributed pytest _pytest",
        "cli": "api attach capture formats inputs inspector model outputs processes questions "
        "recording render run serve",
        "__init__": "api capture formats inspector integrations labels model outputs",
        "__main__": "cli",
        "_boot": "run",
    }.items()
}
PARTS = sorted({path.relative_to(ROOT).parts[1] for path in ROOT.glob("devheap/**/*.py")})


def imported_by(path):
    """Parts of devheap, and packages outside the standard library."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                source = [node.module] if isinstance(node, ast.ImportFrom) else []
                top, *rest = ".".join([*source, alias.name]).split(".")
                if top == "devheap":
                    yield from set(rest[:1]) & set(MAY_IMPORT)
                elif top not in sys.stdlib_module_names:
                    yield top


@pytest.mark.parametrize("part", PARTS)
def test_each_part_imports_only_what_it_may(part):
    place, name = ROOT / "devheap" / part, part.removesuffix(".py")
    for path in place.rglob("*.py") if place.is_dir() else [place]:
        assert set(imported_by(path)) <= {name, *FOR_ANYONE, *MAY_IMPORT[name]}, path


def modules_imported_by(path, modules):
    """Imports for type checking count too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = {f"{node.module}.{alias.name}" for alias in node.names}
            yield from {name if name in modules else node.module for name in names} & set(modules)
        elif isinstance(node, ast.Import):
            yield from {alias.name for alias in node.names} & set(modules)


def test_no_modules_import_each_other_in_a_circle():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.glob("devheap/**/*.py")
    }
    # The package's own `__init__` loads its names on first use, so it closes no circle.
    del modules["devheap"]
    imports = {name: set(modules_imported_by(path, modules)) for name, path in modules.items()}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(modules)


def test_no_two_classes_have_one_name():
    names = Counter(
        node.name
        for path in ROOT.glob("devheap/**/*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_top_of_our_own_file_loads_no_heavy_library():
    file = str(ROOT / "fixtures/heapprofile/devheap-version-2.heapprofile")
    program = f"import sys, devheap; devheap.top({file!r}); print(*sys.modules)"
    assert not set(python("-c", program).stdout.split()) & {"pydantic", "google.protobuf"}


def test_recording_and_saving_load_no_heavy_library(tmp_path):
    program = """if True:
        import sys, devheap
        with devheap.Sampler() as heap, devheap.CpuProfiler() as cpu:
            devheap.write_heap_snapshot("out.heapsnapshot")
        devheap.save(heap.profile(), "out.heapprofile")
        devheap.save(cpu.profile(), "out.cpuprofile")
        print(*sys.modules)
    """
    loaded = set(python("-c", program, cwd=tmp_path).stdout.split())
    assert not loaded & {"pydantic", "websockets", "google.protobuf"}


def test_only_one_folder_includes_cpython_s_internal_headers():
    sources = ROOT.glob("devheap/_native/**/*.[ch]")
    including = {path.parent.name for path in sources if "include <internal/" in path.read_text()}
    assert including == {"cpython"}


SYSTEM_FOLDERS = {
    "basic": set(),
    "posix": set(),
    "linux": {"posix"},
    "other_posix": {"posix", "basic"},
    "windows": {"basic"},
}
C11_HEADERS = """assert errno float inttypes limits math signal stdarg stdatomic stdbool stddef
    stdint stdio stdlib string"""
PYTHON_HEADERS = "Python datetime frameobject opcode structmember"


def c_includes():
    for path in (native := ROOT / "devheap/_native").rglob("*.[ch]"):
        for mark, name in re.findall(r'^#include ([<"])(.*)\.h[>"]', path.read_text(), re.M):
            yield path.relative_to(native), mark, name


def test_the_core_includes_no_header_of_one_system():
    portable = {*C11_HEADERS.split(), *PYTHON_HEADERS.split()}
    for path, mark, name in c_includes():
        own, folder = path.parts[0], name.partition("/")[0]
        if mark == '"' and folder in SYSTEM_FOLDERS:
            assert folder in {own, *SYSTEM_FOLDERS.get(own, ())}, (path, name)
        elif mark == "<" and own not in SYSTEM_FOLDERS.keys() - {"basic"}:
            assert name in portable or folder == "internal", (path, name)
