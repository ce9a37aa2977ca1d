"""The manual's stories, with the programs and commands that their pages show."""

import http.client
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest

from tests.support.commands import devheap, devheap_json
from tests.support.docs import examples, write_examples
from tests.support.lines import MIB
from tests.support.runs import in_own_group, wait_until


def test_a_leak_in_a_gunicorn_service(tmp_path):
    pytest.importorskip("gunicorn")
    write_examples("service.md", tmp_path)
    command = shlex.split(examples("service.md", "sh")[0].replace(":8000", ":0"))
    env = {**os.environ, "HOME": str(tmp_path)}
    with in_own_group([sys.executable, "-m", *command], cwd=tmp_path, env=env) as service:
        log = ""
        while log.count("Booting worker") < 2:
            assert service.poll() is None, log
            log += service.stderr.readline()
        port = int(re.search(r"127.0.0.1:(\d+)", log)[1])
        workers = re.findall(r"worker with pid: (\d+)", log)
        for number in (1, 2):
            for item in range(300):
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
                connection.request("GET", f"/item/{item:03}")
                page = connection.getresponse().read()
                connection.close()
            for pid in workers:
                os.kill(int(pid), signal.SIGURG)
                wait_until((tmp_path / f"shop.{pid}.dump-{number}.heapprofile").exists)
        service.terminate()
        summary = service.communicate(timeout=90)[1]
    assert service.returncode == 0
    grown = [
        row["self"]
        for pid in workers
        for row in devheap_json("diff", *sorted(tmp_path.glob(f"shop.{pid}.dump-*")))["rows"]
        if (row["function"], row["line"]) == ("app", 6)
    ]
    assert sum(grown) == pytest.approx(300 * len(page), rel=0.07)
    assert re.search(r"MiB  shop\.\d+\.heapprofile  shop.py:6", summary)


def test_the_peak_of_a_pandas_job(tmp_path):
    pytest.importorskip("pandas")
    write_examples("peak.md", tmp_path)
    summary = devheap("run", "-o", "sales.heapprofile", "sales.py", cwd=tmp_path).stderr
    assert summary.splitlines()[1].startswith("sales.py:7 in <module> took ")
    assert "called from sales.py:7 in <module>" in summary

    def size_of_merge(view):
        rows = devheap_json("top", tmp_path / "sales.heapprofile", "-n0", "--view", view)["rows"]
        ours = [row for row in rows if row["file"] == str(tmp_path / "sales.py")]
        return sum(row["total"] for row in ours if row["line"] == 7)

    assert size_of_merge("peak") > 3_000_000 * 3 * 8
    assert size_of_merge("live") < MIB


def test_a_process_killed_for_memory(tmp_path):
    """The test does what the kernel does: SIGKILL, once the process has passed a limit."""
    write_examples("killed.md", tmp_path)
    command = [sys.executable, "-m", "devheap", "run", "-o", "crawler.heapprofile", "crawler.py"]
    with in_own_group(command, cwd=tmp_path) as crawler:

        def resident():
            return int(Path(f"/proc/{crawler.pid}/statm").read_text().split()[1]) * 4096

        wait_until(lambda: resident() > 300 * MIB)
    assert crawler.returncode == -signal.SIGKILL
    top = devheap_json("top", tmp_path / "crawler.heapprofile")["rows"][0]
    assert (top["function"], top["line"]) == ("<genexpr>", 7)
    assert top["self"] > 0.8 * 300 * MIB
