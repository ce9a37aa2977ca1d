"""The size of a report, and how fast Chromium draws and zooms it.

python -m benchmarks.report [--stacks 100000]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.commands import devheap
from benchmarks.converters import make_folded
from tests.support.browser import Browser, launch_chromium

USUAL = Path(__file__).parent / "leak_programs/fastapi_orm_rows.py"

# Each gives the milliseconds until its result is on the screen.
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
_DRAWN = f"""(async () => {{
    while (!document.querySelector(".box")) await {_PAINTED};
    await {_PAINTED};
    return performance.now();
}})()"""
_CLICKS = {"zoom": ".box:nth-child(2)", "reset": "#reset", "invert": "[name=inverted]"}


def _click(selector: str) -> str:
    return f"""(async () => {{
        const began = performance.now();
        document.querySelector("{selector}").click();
        await {_PAINTED};
        return performance.now() - began;
    }})()"""


def measure(browser: Browser, name: str, profile: Path) -> None:
    page, began = profile.with_suffix(".html"), time.perf_counter()
    subprocess.run(devheap("report", profile, "-o", page), check=True, capture_output=True)
    written = f"{page.stat().st_size / 1e6:.2f} MB, written in {time.perf_counter() - began:.1f} s"
    with browser.tab() as tab:
        tab.visit(page.as_uri())
        times = {"drawn": tab.evaluate(_DRAWN)}
        times |= {action: tab.evaluate(_click(target)) for action, target in _CLICKS.items()}
    print(f"{name}: {written};", ", ".join(f"{what} {ms:.0f} ms" for what, ms in times.items()))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stacks", type=int, default=100_000)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder, launch_chromium() as browser:
        usual = Path(folder, "usual.heapprofile")
        subprocess.run(devheap("run", "-q", "-o", usual, USUAL), check=True)
        measure(browser, "a FastAPI and SQLAlchemy service", usual)
        many = make_folded(Path(folder), options.stacks, roots=20)
        measure(browser, f"{options.stacks:,} stacks of 20 frames", many)


if __name__ == "__main__":
    main()
