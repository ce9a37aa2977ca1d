"""CPython's and numpy's own tests, with and without `devheap run`. Prints each difference.

python -m benchmarks.regression_suites [SUITE...]
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

CPYTHON = (
    *("threading", "gc", "signal", "ctypes", "sqlite3", "json", "generators", "tracemalloc"),
    *("weakref", "subprocess", "asyncio", "multiprocessing_fork", "multiprocessing_spawn"),
)
SUITES = {name: ["-m", "test", "--timeout=900", f"test_{name}"] for name in CPYTHON}
SUITES["numpy"] = [
    *("-m", "pytest", "-q", "-m", "not slow", "--pyargs"),
    *(f"numpy.{part}" for part in ("lib", "linalg", "fft", "random", "ma")),
    *(f"numpy._core.tests.test_{part}" for part in ("multiarray", "mem_policy", "ufunc", "nditer")),
]


def outcomes(arguments: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, *arguments, f"--junit-xml={report}"]
        quiet = subprocess.DEVNULL
        subprocess.run(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet)
        if not report.exists():
            return {}
        return {
            f"{case.get('classname', '')}{case.get('name')}": next(
                (part.tag for part in case if part.tag in ("failure", "error", "skipped")), "passed"
            )
            for case in ElementTree.parse(report).iter("testcase")
        }


def main() -> None:
    for name in sys.argv[1:] or SUITES:
        both = [SUITES[name], ["-m", "devheap", "run", *SUITES[name]]]
        with ThreadPoolExecutor() as pool:
            plain, ours = pool.map(outcomes, both)
        if not plain:
            print(f"{name}: it does not run on this Python, even without devheap", flush=True)
            continue
        different = sorted(test for test in {*plain, *ours} if plain.get(test) != ours.get(test))
        print(f"{name}: {len(plain):,} tests, {len(different)} differ", flush=True)
        for test in different[:20]:
            print(f"  {test}: {plain.get(test)}, but {ours.get(test)} under devheap", flush=True)


if __name__ == "__main__":
    main()
