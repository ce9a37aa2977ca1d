import os
import re
import sys
from contextlib import contextmanager

import pytest

from tests.support.commands import assert_one_line, devheap, python
from tests.support.live import client_of, ids_named
from tests.support.runs import in_own_group

can_attach = hasattr(sys, "remote_exec")
pytestmark = pytest.mark.may_skip
needs_3_14 = pytest.mark.skipif(not can_attach, reason="needs Python 3.14")

TARGET = """
import select, sys
class Old: pass
kept, paths = [Old() for _ in range(77)], sys.path.copy()
print(flush=True)
while not select.select([0], [], [], {})[0]: pass
print(sys.path == paths, "devheap" in sys.modules)
"""


@contextmanager
def target(executable=sys.executable, nap=0.02, **options):
    with in_own_group([executable, "-I", "-c", TARGET.format(nap)], **options) as process:
        process.stdout.readline()
        yield process


@pytest.mark.skipif(can_attach, reason="needs an older Python")
def test_an_older_python_says_what_to_do():
    assert_one_line(devheap("attach", os.getpid(), status=1), "3.14", "run --inspect")


@needs_3_14
def test_a_snapshot_explains_what_a_process_without_devheap_allocated_before(tmp_path):
    python("-m", "venv", "--without-pip", tmp_path)
    with target(tmp_path / "bin/python") as process:
        first, again = (devheap("attach", process.pid, "--inspect=0").stderr for _ in range(2))
        with client_of(re.search(r"ws://\S+(?=;)", first)[0]) as client:
            assert len(ids_named(client.snapshot(), "Old")) == 77
        assert process.communicate("\n", timeout=60) == ("True True\n", "")
    assert first == again


@needs_3_14
def test_a_process_that_does_not_answer_is_left_as_it_was(tmp_path):
    with target(nap=600) as process:
        env = {"TMPDIR": str(tmp_path)}
        done = devheap("attach", process.pid, "--inspect=0", "--timeout=0.2", status=1, env=env)
        assert_one_line(done, "did not answer")
        assert process.communicate("\n", timeout=60) == ("True False\n", "")
    assert list(tmp_path.iterdir()) == []


@needs_3_14
def test_other_processes_are_named_as_such():
    with in_own_group(["sleep", "60"]) as process:
        assert_one_line(devheap("attach", process.pid, status=1), "It must be Python")
    assert_one_line(devheap("attach", process.pid, status=1), "no process")


@needs_3_14
def test_no_permission():
    """Even its owner may not trace a process that has asked not to be dumped."""
    guard = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print(flush=True); input()"
    without_rights = ["setpriv", "--bounding-set=-sys_ptrace"] * (os.geteuid() == 0)
    with in_own_group([sys.executable, "-c", guard]) as process:
        process.stdout.readline()
        command = [*without_rights, sys.executable, "-m", "devheap", "attach", str(process.pid)]
        with in_own_group(command) as attach:
            assert "no permission" in attach.communicate(timeout=60)[1]
