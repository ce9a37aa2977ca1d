"""A real Celery worker, on a real Redis."""

import shutil
import signal
import subprocess
import sys

import pytest

import devheap
from tests.support.commands import python, write_program
from tests.support.lines import MIB
from tests.support.runs import in_own_group, wait_until

TASKS = """
    import time, celery, devheap
    app = celery.Celery("shop", broker="redis+socket://{0}", backend="redis+socket://{0}")
    devheap.label_celery_tasks()
    SEEN = []
    @app.task
    def mail():
        SEEN.append(bytes(200_000))
    @app.task
    def export():
        rows = [bytes(1000) for _ in range(100_000)]
        raise ValueError(len(rows.clear() or ""))
"""
CLIENT = """
import shop
sent = [(shop.export if n == 60 else shop.mail).delay() for n in range(200)]
sent[-1].get(timeout=60)
"""


@pytest.mark.one_python
def test_each_task_has_its_label(tmp_path, tmp_path_factory):
    pytest.importorskip("celery"), pytest.importorskip("redis")
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    socket = tmp_path_factory.mktemp("r") / "s"
    write_program(tmp_path, TASKS.format(socket), "shop.py")
    redis = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    command = [sys.executable, "-m", "devheap", "run", "-o", "shop.heapprofile", "-m", "celery"]
    command += ["-A", "shop", "worker", "-c1", "--without-mingle", "--without-gossip"]
    with in_own_group(redis, cwd=tmp_path):
        wait_until(socket.exists)
        with in_own_group(command, cwd=tmp_path) as worker:
            python("-c", CLIENT, cwd=tmp_path, stdin=subprocess.DEVNULL)
            [spike] = devheap.spikes(worker.pid).spikes
            leak = devheap.leaks(worker.pid).growing[0]
            worker.send_signal(signal.SIGTERM)
            summary = worker.communicate(timeout=60)[1]
    assert (spike.labels, spike.rows[0].line) == ({"task": "shop.export"}, 10)
    assert spike.rows[0].self == pytest.approx(99 * MIB, rel=0.1)
    assert (leak.line, leak.per.label) == (7, "task=shop.mail")
    assert leak.per.bytes == pytest.approx(200_000, rel=0.1)
    assert "under task shop.mail" in summary
