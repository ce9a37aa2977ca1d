"""How long a snapshot stops a uvicorn worker of 1 GiB, beside a bare fork of the same worker.

    python -m benchmarks.pause [--items 3000000] [--runs 3]

The pause is the longest gap between the ticks of a task on the worker's event loop.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from benchmarks.commands import devheap
from benchmarks.support import ENVIRONMENT, print_table

SERVICE = """
import asyncio, ctypes, gc, json, os, time
class Item:
    def __init__(self, number):
        self.name, self.price, self.tags = f"item-{number}", number + 0.5, [number]
heap, gaps, tasks, libc = [], [0.0], [], ctypes.PyDLL(None)
async def tick():
    while True:
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        gaps[0] = max(gaps[0], time.perf_counter() - before)
def time_fork():
    before = time.perf_counter()
    if not (child := libc.fork()):
        libc._exit(0)
    seconds = time.perf_counter() - before
    os.waitpid(child, 0)
    return seconds
async def app(scope, receive, send):
    tasks.append(tasks or asyncio.create_task(tick()))
    _, task, pid, count = scope["path"].split("/")
    answer = {"pid": os.getpid()}
    if int(pid) == os.getpid():
        gc.disable()
        heap.extend(map(Item, range(int(count))))
        gc.enable()
        answer["fork"] = time_fork() if task == "fork" else None
        answer["gap"] = gaps[0]
        await asyncio.sleep(0.01)
        gaps[0] = 0
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": json.dumps(answer).encode()})
"""


def ask(url: str, pid: int, task: str = "gap", items: int = 0) -> dict[str, Any]:
    """Any worker may take a request, so ask until that one does. Any will do for pid 0."""
    for _ in range(10_000):
        with build_opener(ProxyHandler({})).open(f"{url}/{task}/{pid}/{items}") as response:
            answer: dict[str, Any] = json.load(response)
        if pid in (0, answer["pid"]):
            return answer
    raise SystemExit(f"worker {pid} has stopped answering")


def mebibytes(pid: object, field: str) -> float:
    with suppress(OSError, TypeError):
        text = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return int(re.search(rf"{field}: +(\d+)", text)[1]) / 1024
    return 0


def watch_copy(worker: int, is_done: Callable[[], object]) -> float:
    """The most memory that the copy had to itself."""
    most = 0.0
    while not is_done():
        time.sleep(0.25)
        for children in Path(f"/proc/{worker}/task").glob("*/children"):
            with suppress(OSError):
                for child in children.read_text().split():
                    most = max(most, mebibytes(child, "Private_Dirty"))
    return most


def snapshot_by(way: str, worker: int, folder: Path) -> float:
    if way == "dump":
        command = devheap("dump", worker, "-o", folder / "a.heapsnapshot")
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as dump:
            copy = watch_copy(worker, lambda: dump.poll() is not None)
    else:
        os.kill(worker, signal.SIGURG)
        copy = watch_copy(worker, lambda: list(folder.glob("*.dump-*.heapprofile")))
    [snapshot] = folder.glob("*.heapsnapshot")
    for path in [snapshot, *folder.glob("*.dump-*.heapprofile")]:
        path.unlink()
    return copy


def measure(url: str, folder: Path, items: int, runs: int) -> list[list[str]]:
    worker, rows = ask(url, 0)["pid"], []
    for _ in range(30):  # In one go, it would miss the supervisor's health check.
        ask(url, worker, items=items // 30)
    for way in ["dump", "signal"] * runs:
        fork, began = ask(url, worker, "fork")["fork"], time.monotonic()
        copy = snapshot_by(way, worker, folder)
        seconds, gap = time.monotonic() - began, ask(url, worker)["gap"]
        times = [f"{1000 * each:.0f} ms" for each in (fork, gap)]
        sizes = [f"{each:.0f} MiB" for each in (mebibytes(worker, "Rss"), copy)]
        rows.append([way, *times, f"{gap / fork:.1f}", f"{seconds:.1f} s", *sizes])
    return rows


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=3_000_000, help="each is five objects")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args(arguments)
    run = devheap("run", "-q", "--signal=URG", "--snapshot=end.heapsnapshot", "--max-disk=4g")
    uvicorn = ["-m", "uvicorn", "--workers=2", "--port=0", "--no-access-log", "--lifespan=off"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "service.py").write_text(SERVICE)
        with subprocess.Popen(
            [*run, sys.executable, *uvicorn, "service:app"],
            cwd=folder,
            env=ENVIRONMENT,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as server:
            try:
                url = re.search(r"http://\S+", server.stderr.readline())[0]
                for _ in range(2):
                    next(line for line in server.stderr if "Started server process" in line)
                time.sleep(0.5)
                rows = measure(url, Path(folder), options.items, options.runs)
            finally:
                os.killpg(server.pid, signal.SIGKILL)
    print_table(["by", "fork", "pause", "ratio", "until written", "worker", "copy"], rows)


if __name__ == "__main__":
    main()
