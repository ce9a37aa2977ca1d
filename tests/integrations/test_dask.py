"""On a real cluster of processes, on loopback."""

import os
import signal

import pytest

import devheap
from tests.support.commands import devheap_json, python
from tests.support.docs import write_examples
from tests.support.lines import MIB, size_at
from tests.support.runs import wait_until

distributed = pytest.importorskip("distributed")
KEPT = []


def keep(megabytes):
    KEPT.append(bytearray(megabytes * MIB))  # kept
    return os.getpid()


def start_cluster(**options):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, **options}
    return distributed.Client(**options)


def test_workers_that_join_retire_and_die():
    with start_cluster(n_workers=2) as client:
        with devheap.ClusterSampler(client) as cluster:
            dying, retiring = client.nthreads()
            client.cluster.scale(3)
            client.wait_for_workers(3, timeout=90)
            [late] = set(client.nthreads()) - {dying, retiring}
            pids = [
                client.submit(keep, size, workers=[address]).result()
                for size, address in [(4, dying), (8, retiring), (16, late)]
            ]
            assert size_at(cluster.profile(), "kept") // MIB == 28
            client.retire_workers([retiring], close_workers=True)
            wait_until(lambda: not os.path.exists(f"/proc/{pids[1]}"))
            os.kill(pids[0], signal.SIGKILL)
        sizes = {
            name: size_at(info, "kept") // MIB for name, info in cluster.worker_profiles().items()
        }
    assert {name: size for name, size in sizes.items() if size} == {retiring: 8, late: 16}
    merged = cluster.profile()
    assert size_at(merged, "kept") // MIB == 24
    assert any(dying in note for note in merged.profile.notes)


def test_workers_that_share_a_process_count_once():
    with start_cluster(n_workers=2, processes=False, protocol="tcp://") as client:
        with devheap.ClusterSampler(client) as cluster:
            client.submit(keep, 8).result()
        assert size_at(cluster.profile(), "kept") // MIB == 8


def test_the_page_s_example(tmp_path):
    write_examples("dask.md", tmp_path)
    assert len(python("cluster.py", cwd=tmp_path).stdout.splitlines()) == 2
    rows = devheap_json("top", tmp_path / "cluster.heapprofile")["rows"]
    assert [row["self"] // 10**6 for row in rows if row["function"] == "load"] == [80]
