"""Applications that embed Debian's Python, under DEVHEAP_OPTIONS."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import devheap
from tests.support.commands import write_program
from tests.support.lines import MIB, size_at
from tests.support.live import fetch
from tests.support.runs import in_own_group, wait_until

EPOLL_WAIT, FUTEX = "232", "202"
APPLICATION = r"""
    #include <Python.h>
    #include <signal.h>
    int main(int count, char **words) {
        if (count != 2 || strcmp(words[1], "secret") != 0) { /* So that a fault cannot recurse. */
            fputs("started again\n", stderr);
            return 0;
        }
        PyConfig config;
        PyConfig_InitPythonConfig(&config);
        config.parse_argv = config.install_signal_handlers = 0;
        PyConfig_SetBytesArgv(&config, count, words);
        Py_InitializeFromConfig(&config);
        PyRun_SimpleString("kept = b'x' * (8 << 20)");
        if (getenv("INTERRUPT"))
            raise(SIGINT);
        return Py_FinalizeEx();
    }
"""
SHOP = """
    KEPT = []
    def application(environ, start_response):
        KEPT.append(b"x" * (8 << 20))  # kept
        start_response("200 OK", [("Content-Length", "2")])
        return [b"ok"]
"""


def with_options(options=""):
    return os.environ | {"DEVHEAP_OPTIONS": f"-q -o out.heapprofile {options}"}


@pytest.mark.parametrize("status", [0, -signal.SIGINT])
def test_an_application_ends_as_it_would_and_is_not_started_again(tmp_path, status):
    environment = with_options() | ({"INTERRUPT": "1"} if status else {})
    flags = subprocess.check_output(
        ["/usr/bin/python3-config", "--includes", "--ldflags", "--embed"]
    )
    program = os.path.join(sys.prefix, "bin", "application")
    source = write_program(tmp_path, APPLICATION, "application.c")
    subprocess.run(["cc", source, *flags.split(), "-o", program], check=True)
    done = subprocess.run([program, "secret"], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (status, b"")
    devheap.validate(output := tmp_path / "out.heapprofile")
    assert devheap.load(output).total_size // MIB == 8
    assert b"secret" not in output.read_bytes()


def workers_are_idle(master, count):
    """One that is still starting ignores the signal to end."""
    workers = Path(f"/proc/{master}/task/{master}/children").read_text().split()
    calls = [Path(f"/proc/{pid}/syscall").read_text().split()[0] for pid in [master, *workers]]
    return len(workers) == count and set(calls) <= {EPOLL_WAIT, FUTEX}


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("--wsgi-file=shop.py", ""),
        ("--wsgi-file=shop.py --master --processes=2", "--every=600"),
        ("--wsgi-file=shop.py --master --processes=2 --lazy-apps --threads=2", ""),
        # uWSGI itself aborts if it shuts Python down while there are subinterpreters.
        (
            "--mount=/a=shop.py --mount=/shop=shop.py --manage-script-name --skip-atexit-teardown",
            "",
        ),
    ],
    ids=["one process", "forked workers", "threads", "subinterpreters"],
)
def test_uwsgi(tmp_path, layout, options):
    layout = layout.replace("shop.py", str(write_program(tmp_path, SHOP, "shop.py")))
    command = ["uwsgi", "--plugin=python3", f"--home={sys.prefix}", "--http-socket=127.0.0.1:0"]
    with in_own_group(
        [*command, *layout.split()], cwd=tmp_path, env=with_options(options)
    ) as server:
        address = next(
            found[0] for line in server.stderr if (found := re.search(r"127.0.0.1:[1-9]\d*", line))
        )
        assert [fetch(f"http://{address}", "/shop")[2] for _ in range(3)] == [b"ok"] * 3
        wait_until(lambda: workers_are_idle(server.pid, 2 * ("--master" in layout)))
        server.send_signal(signal.SIGINT)
        assert "devheap:" not in server.communicate(timeout=30)[1]
    devheap.validate(tmp_path / "out.heapprofile")
    files = list(tmp_path.glob("out.*"))
    if "--mount" in layout and sys.version_info < (3, 12):  # It hides a subinterpreter's frames.
        assert [devheap.load(path).total_size >= 24 * MIB for path in files] == [True]
    else:
        assert sum(size_at(path, "kept") // MIB for path in files) == 24
