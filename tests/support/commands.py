"""Running devheap and Python as a user does: in a real subprocess."""

import json
import os
import subprocess
import sys
import textwrap


def python(*arguments, cwd=None, env=None, status=0, timeout=120, **options):
    """Run Python, and check its exit status unless `status` is None."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        errors="surrogateescape",
        timeout=timeout,
        **options,
    )
    assert status in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def devheap(*arguments, **options):
    return python("-m", "devheap", *arguments, **options)


def devheap_json(*arguments, **options):
    return json.loads(devheap(*arguments, "--json", encoding="utf-8", **options).stdout)


def write_program(folder, source, name="app.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source).lstrip("\n"))
    return path


def assert_one_line(done, *words):
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert all(word in done.stderr for word in words), done.stderr
