"""`devheap serve`, as Go's pprof and Prometheus see it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from devheap.inspector.address import Address
from devheap.processes import procfs
from devheap.serve import server as scraping
from tests.support.commands import assert_one_line, devheap, write_program
from tests.support.live import fetch
from tests.support.runs import in_own_group, wait_until

pytestmark = pytest.mark.one_python
MIB = 2**20

# Blocks this large are always sampled, so each size is exact.
SERVICE = """
import multiprocessing, os, sys, time
kept = []
def first(): kept.append(b"x" * (40 << 20))
def worker(size):
    kept.append(b"x" * size)
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)
def later(): kept.append(b"x" * (8 << 20))
def passing(): bytearray(16 << 20)
first()
passing()
for size in 10 << 20, 20 << 20:
    multiprocessing.get_context("fork").Process(target=worker, args=[size]).start()
for line in sys.stdin:
    later()
    print(flush=True)
"""


@contextmanager
def serving(pid, *options):
    command = [sys.executable, "-m", "devheap", "serve", str(pid), "--port=0", *options]
    with in_own_group(command) as server:
        yield server, re.search(r"(http://\S+)/metrics", server.stdout.readline())[1]


@pytest.fixture
def service(tmp_path):
    """Under a shell, which is not recorded itself, and with a name that needs escaping."""
    program = write_program(tmp_path, SERVICE, name='a "b\\.py')
    command = ["sh", "-c", '"$@"; :', "sh", sys.executable, "-m", "devheap", "run", program]
    with in_own_group(command, cwd=tmp_path) as shell:
        workers = [int(shell.stdout.readline()) for _ in range(2)]
        with serving(shell.pid, "-n=3", "--allow-host=Shop") as (server, url):
            yield SimpleNamespace(**locals())


def metrics(url):
    status, _, body = fetch(url, "/metrics")
    assert status == 200, body
    found = {}
    for family in text_string_to_metric_families(body.decode()):
        for sample in family.samples:
            found.setdefault(sample.name, []).append((sample.labels, sample.value))
    return found


def pprof(tmp_path, url, *options):
    command = ["go", "tool", "pprof", "-top", "-unit=B", "-nodefraction=0", *options, url]
    return in_own_group(command, env=os.environ | {"PPROF_TMPDIR": str(tmp_path)})


def megabytes(process):
    """By function, in whole MiB."""
    with process as running:
        table, said = running.communicate(timeout=120)
    assert running.returncode == 0, said
    rows = re.findall(r"^ *(-?\d+)B .*% +(first|worker|later|passing)$", table, re.MULTILINE)
    return {name: size for text, name in rows if (size := round(int(text) / MIB))}


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_pprof_sums_the_workers_and_allocations_never_fall(service, tmp_path):
    heap, allocs = (f"{service.url}/debug/pprof/{name}" for name in ("heap", "allocs"))
    assert megabytes(pprof(tmp_path, heap)) == {"first": 40, "worker": 30}
    for pid in service.workers:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(metrics(service.url)["devheap_live_bytes"]) == 1)
    assert megabytes(pprof(tmp_path, heap)) == {"first": 40}
    assert megabytes(pprof(tmp_path, allocs)) == {"first": 40, "worker": 30, "passing": 16}
    with pprof(tmp_path, f"{heap}?debug=1") as refused:
        assert "no text form" in refused.communicate(timeout=120)[1]


def test_seconds_gives_the_change(service, tmp_path, monkeypatch):
    def grow(seconds):
        print(file=service.shell.stdin, flush=True)
        service.shell.stdout.readline()

    monkeypatch.setattr(scraping, "time", SimpleNamespace(sleep=grow))
    family = scraping.Family(service.shell.pid)
    with scraping.ScrapeServer(Address(port=0).listen(), family, 0, []) as server:
        change = server.change_over(5)
    for view in change.views.values():
        sizes = zip(change.stacks, view.values, strict=True)
        large = [(change.frames[stack[-1]], size) for stack, size in sizes if abs(size) > MIB]
        assert [(frame.function_name, size // MIB) for frame, size in large] == [("later", 8)]
    if shutil.which("go"):
        assert megabytes(pprof(tmp_path, f"{service.url}/debug/pprof/heap", "-seconds=1")) == {}


def test_metrics_come_from_stopped_processes_and_signal_none(service):
    pids = [int(procfs.status(service.workers[0])["PPid"]), *service.workers]
    os.killpg(service.shell.pid, signal.SIGSTOP)
    wait_until(lambda: all(procfs.status(pid)["State"][0] == "T" for pid in pids))
    found = metrics(service.url)
    assert not any(int(procfs.status(pid)["ShdPnd"], 16) >> signal.SIGRTMIN - 1 for pid in pids)
    lines = found["devheap_line_live_bytes"]
    assert len(lines) == 3
    assert [(labels, size // MIB) for labels, size in lines[:2]] == [
        ({"file": str(service.program), "line": "3", "function": "first"}, 40),
        ({"file": str(service.program), "line": "5", "function": "worker"}, 30),
    ]
    assert {int(labels["pid"]) for labels, _ in found["devheap_live_bytes"]} == set(pids)
    for process, rss in found["devheap_rss_bytes"]:
        parts = [s for each, s in found["devheap_rss_part_bytes"] if each["pid"] == process["pid"]]
        assert sum(parts) == rss == int(procfs.status(process["pid"])["VmRSS"].split()[0]) * 1024


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
def test_prometheus_scrapes_it(service, tmp_path):
    subprocess.run(
        ["promtool", "check", "metrics"], input=fetch(service.url, "/metrics")[2], check=True
    )
    job = {"job_name": "shop", "static_configs": [{"targets": [service.url.split("//")[1]]}]}
    settings = {"global": {"scrape_interval": "2s"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    command = ["prometheus", "--config.file=prometheus.yml", "--web.listen-address=127.0.0.1:0"]
    with in_own_group([*command, "--storage.tsdb.path=data"], cwd=tmp_path) as prometheus:
        listening = next(line for line in prometheus.stderr if "Listening on" in line)
        url = "http://" + re.search(r"address=(\S+)", listening)[1]
        query = "/api/v1/query?query=" + quote("topk(1, devheap_line_live_bytes)")

        def results():
            status, _, body = fetch(url, query)
            return status == 200 and json.loads(body)["data"]["result"]

        [heaviest] = wait_until(results)
    assert heaviest["metric"]["file"] == str(service.program)
    assert int(heaviest["value"][1]) // MIB == 40


def test_it_refuses_bad_requests_and_ends_with_the_process(service):
    hosts = {"localhost": 200, "shop:6060": 200, "shop.example": 403, "0.0.0.0": 403, "[::]": 403}
    assert {host: fetch(service.url, "/metrics", Host=host)[0] for host in hosts} == hosts
    for seconds in "0", "-1", "1.5", "nan", "3601", "9" * 5000:
        assert fetch(service.url, f"/debug/pprof/heap?seconds={seconds}")[0] == 400
    assert fetch(service.url, "/debug/pprof/goroutine")[0] == 404
    taken = f"--port={service.url.rpartition(':')[2]}"
    assert_one_line(devheap("serve", service.shell.pid, taken, status=1), "port is in use")
    os.killpg(service.shell.pid, signal.SIGKILL)
    said = service.server.communicate(timeout=60)[1]
    assert said == f"devheap: process {service.shell.pid} has ended\n"
    assert service.server.returncode == 0
    service.shell.wait()
    assert_one_line(devheap("serve", service.shell.pid, status=1), "no file or process")


def test_it_waits_for_a_process_that_is_not_recorded_yet():
    with in_own_group(["sleep", "600"]) as process, serving(process.pid) as (server, url):
        assert "is not recording" in server.stderr.readline()
        status, _, body = fetch(url, "/metrics")
    assert status == 503
    assert b"devheap attach" in body
