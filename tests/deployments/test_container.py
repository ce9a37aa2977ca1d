"""As root in a container: a pid namespace, and only Docker's default capabilities."""

import json
import os
import sys

from tests.support.commands import write_program
from tests.support.lines import MIB, size_at
from tests.support.runs import in_own_group

CAPABILITIES = (
    "chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw "
    "sys_chroot mknod audit_write setfcap"
)
CONTAINER = [
    *("unshare", "--pid", "--fork", "--mount-proc", "setpriv"),
    "--bounding-set=-all," + ",".join(f"+{name}" for name in CAPABILITIES.split()),
]
# It is pid 1, and runs what `docker exec` would.
SERVICE = """
    import json, os, re, subprocess, sys, time, urllib.request
    def worker(size, is_early):
        ready, tell = os.pipe()
        if not (pid := os.fork()):
            early = is_early and b"x" * size
            os.setgid(65534)
            os.setuid(65534)
            kept = early or b"x" * size  # kept
            os.write(tell, b"x")
            time.sleep(600)
        os.read(ready, 1)
        return pid
    def devheap(*words):
        command = [sys.executable, "-m", "devheap", *map(str, words)]
        return subprocess.Popen(command, stdout=-1, stderr=-1, text=True, cwd="/")
    workers = [worker(16 << 20, True), worker(32 << 20, False), worker(0, False)]
    server = devheap("serve", "--port=0")
    url = re.search(r"http://\\S+", server.stdout.readline())[0]
    metrics = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
    server.kill()
    said = {
        "ps": devheap("ps", "--json").communicate(),
        "top": devheap("top", workers[1], "--json").communicate(),
        "dump": devheap("dump", workers[1], "-o", os.path.abspath("a.heapsnapshot")).communicate(),
    }
    print(json.dumps({"workers": workers, "metrics": metrics.decode(), **said}))
    for pid in workers:
        os.kill(pid, 9)
        os.waitpid(pid, 0)
"""


def in_container(folder, *arguments):
    environment = os.environ | {"DEVHEAP_OPTIONS": f"-q -o {folder}/out.heapprofile"}
    command = [*CONTAINER, sys.executable, *arguments]
    with in_own_group(command, cwd=folder, env=environment) as process:
        printed, said = process.communicate(timeout=120)
    assert (process.returncode, said) == (0, "")
    return printed


def test_workers_that_changed_user_are_listed_read_and_served(tmp_path):
    found = json.loads(in_container(tmp_path, write_program(tmp_path, SERVICE)))
    early, late, small = found["workers"]
    live = {row["pid"]: row["live"] // MIB for row in json.loads(found["ps"][0])["processes"]}
    assert (live.keys(), live[early], live[late]) == ({1, early, late}, 16, 32)
    assert f"cannot inspect {small}," in found["ps"][1]
    assert json.loads(found["top"][0])["rows"][0]["self"] // MIB == 32
    assert "CAP_SYS_PTRACE" in found["dump"][1]
    assert found["metrics"].count("devheap_live_bytes{") == 3
    assert "devheap_unread_processes 1.0" in found["metrics"]
    assert size_at(tmp_path / f"out.{late}.heapprofile", "kept") // MIB == 32


def test_a_first_process_that_changed_user_is_found_by_devheap_options(tmp_path):
    program = """
        import os, subprocess, sys
        ps = f"read go; cd /; exec {sys.executable} -m devheap ps --json"
        asker = subprocess.Popen(["sh", "-c", ps], stdin=subprocess.PIPE)
        os.chmod(".", 0o777)
        os.setresuid(65534, 65534, 0)
        asker.communicate(b"\\n")
        os.setresuid(0, 0, 0)
    """
    printed = in_container(tmp_path, write_program(tmp_path, program))
    assert [row["pid"] for row in json.loads(printed)["processes"]] == [1]
