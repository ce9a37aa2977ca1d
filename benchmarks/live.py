"""The live server: its cost while idle, discovery under load, and a snapshot to a slow client."""

import http.client
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from websockets.sync.client import connect

from benchmarks.support import instructions_of, peak_mebibytes, print_table

# Both import the server, so that the collector has the same objects to visit.
IDLE = """
import os, sys, devheap
from benchmarks.workloads import WORKLOADS
listen = devheap.listen
if sys.argv[1] == "listening": listen(0)
for job in list(WORKLOADS.values())[:int(sys.argv[2])]: job()
os._exit(0)
"""
BUSY = """
import devheap
class Item:
    def __init__(self, n): self.name, self.number, self.parts = f"item-{n}", n + 0.5, [n + 1000]
kept = [Item(n) for n in range(400_000)]
print(devheap.listen(0).url, flush=True)
while True: sum(range(100))
"""


@contextmanager
def busy_program() -> Iterator[tuple[int, str]]:
    command, pipe = [sys.executable, "-c", BUSY], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            assert process.stdout
            yield process.pid, process.stdout.readline().strip()
        finally:
            process.kill()


def discovery_seconds(url: str) -> float:
    began = time.perf_counter()
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", "/json/list")
        connection.getresponse().read()
    return time.perf_counter() - began


def stream_snapshot(pause: float) -> str:
    with busy_program() as (pid, url), connect(url, max_size=None, proxy=None) as socket:
        before, size = peak_mebibytes(pid), 0
        socket.send('{"id": 1, "method": "HeapProfiler.takeHeapSnapshot"}')
        while not (message := str(socket.recv())).startswith('{"id"'):
            size += len(message)
            time.sleep(pause)
        return f"{size / 2**20:.0f} MiB sent, with {peak_mebibytes(pid) - before:.0f} MiB more RSS"


def main() -> None:
    rows = []
    if shutil.which("valgrind"):
        plain, listening = (
            instructions_of("-c", IDLE, mode, 3) - instructions_of("-c", IDLE, mode, 0)
            for mode in ("plain", "listening")
        )
        rows.append(("instructions while nobody is connected", f"{listening / plain:.4f}"))
    with busy_program() as (_, url):
        slowest = max(discovery_seconds(url) for _ in range(50))
    rows.append(("slowest of 50 discovery requests, program flat out", f"{slowest * 1000:.0f} ms"))
    rows.append(("snapshot of 2 million objects, fast client", stream_snapshot(0)))
    rows.append(("the same, pausing 40 ms after each chunk", stream_snapshot(0.04)))
    print_table(["what", "measured"], rows)
