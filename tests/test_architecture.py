"""Who may import whom."""

import ast
import graphlib
import sys

import pytest

from tests.support.commands import python
from tests.support.profiles import ROOT

FOR_ANYONE = {"columns", "errors", "files", "units"}
MAY_IMPORT = {
    "columns": {"_native"},
    "errors": set(),
    "files": set(),
    "units": set(),
    "_native": set(),
    "model": set(),
    "inputs": {"formats", "model", "processes"},
    "questions": {"_native", "model", "render"},
    "render": {"model", "questions"},
    "outputs": {"formats", "model"},
    "processes": {"model", "recording"},
    "labels": {"_native"},
    "symbols": {"model"},
    "recording": {"model", "symbols"},
    "capture": {"_native", "model", "recording"},
    "run": {
        "processes",
        "capture",
        "formats",
        "model",
        "recording",
        "outputs",
        "questions",
        "render",
        "inspector",
    },
    "attach": {"capture", "inspector"},
    "serve": {
        "formats",
        "model",
        "processes",
        "outputs",
        "questions",
        "render",
        "inspector",
        "prometheus_client",
    },
    "models": {"formats"},
    "formats": {
        "model",
        "recording",
        "google",
        "orjson",
        "pydantic",
        "memray",
        "compression",
        "zstandard",
    },
    "inspector": {"capture", "formats", "model", "recording", "websockets", "pydantic"},
    "integrations": {
        "capture",
        "formats",
        "model",
        "recording",
        "outputs",
        "questions",
        "render",
        "IPython",
        "distributed",
        "pytest",
        "_pytest",
    },
    "cli": {
        "processes",
        "attach",
        "recording",
        "capture",
        "formats",
        "model",
        "outputs",
        "questions",
        "render",
        "run",
        "inspector",
        "serve",
        "rich",
    },
    "__init__": {"capture", "formats", "integrations", "labels", "model", "outputs", "inspector"},
    "__main__": {"cli"},
    "_boot": {"run"},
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
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
    for node in ast.walk(tree):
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
    assert not loaded & {"pydantic", "rich", "websockets", "google.protobuf"}


def test_only_one_folder_includes_cpython_s_internal_headers():
    sources = ROOT.glob("devheap/_native/**/*.[ch]")
    including = {path.parent.name for path in sources if "include <internal/" in path.read_text()}
    assert including == {"cpython"}
