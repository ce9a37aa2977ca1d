"""Applications that embed Debian's Python, under DEVHEAP_OPTIONS."""

import os
import re
import signal
import subprocess
import sys

import pytest

import devheap
from tests.support.commands import write_program
from tests.support.lines import MIB, size_at
from tests.support.live import fetch
from tests.support.runs import in_own_group

APPLICATION = r"""
    #include <Python.h>
    int main(int count, char **words) {
        if (count != 2 || strcmp(words[1], "secret") != 0) { /* So that a fault cannot recurse. */
            fputs("started again\n", stderr);
            return 0;
        }
        PyConfig config;
        PyConfig_InitPythonConfig(&config);
        config.parse_argv = 0;
        PyConfig_SetBytesArgv(&config, count, words);
        Py_InitializeFromConfig(&config);
        PyRun_SimpleString("kept = b'x' * (8 << 20)");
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


def test_an_application_is_not_started_again_to_finish_its_profile(tmp_path):
    flags = subprocess.check_output(
        ["/usr/bin/python3-config", "--includes", "--ldflags", "--embed"]
    )
    program = os.path.join(sys.prefix, "bin", "application")
    source = write_program(tmp_path, APPLICATION, "application.c")
    subprocess.run(["cc", source, *flags.split(), "-o", program], check=True)
    done = subprocess.run(
        [program, "secret"], cwd=tmp_path, env=with_options(), capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    devheap.validate(output := tmp_path / "out.heapprofile")
    assert devheap.load(output).total_size // MIB == 8
    assert b"secret" not in output.read_bytes()


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("--wsgi-file=shop.py", ""),
        ("--wsgi-file=shop.py --master --processes=2", "--every=600"),
        ("--wsgi-file=shop.py --master --processes=2 --lazy-apps --threads=2", ""),
        ("--mount=/first=shop.py --mount=/shop=shop.py --manage-script-name", ""),
    ],
    ids=["one process", "forked workers", "threads", "subinterpreters"],
)
def test_uwsgi(tmp_path, layout, options):
    write_program(tmp_path, SHOP, "shop.py")
    command = ["uwsgi", "--plugin=python3", f"--home={sys.prefix}", "--http-socket=127.0.0.1:0"]
    with in_own_group(
        [*command, *layout.split()], cwd=tmp_path, env=with_options(options)
    ) as server:
        address = next(
            found[0] for line in server.stderr if (found := re.search(r"127.0.0.1:[1-9]\d*", line))
        )
        assert [fetch(f"http://{address}", "/shop")[2] for _ in range(3)] == [b"ok"] * 3
        server.send_signal(signal.SIGINT)
        assert "devheap:" not in server.communicate(timeout=30)[1]
    devheap.validate(tmp_path / "out.heapprofile")
    assert sum(size_at(path, "kept") // MIB for path in tmp_path.glob("out.*")) == 24
