"""A damaged file gives a profile that every writer takes, or a one-line devheap.Error.

DEVHEAP_FUZZ_EXAMPLES=20000 makes a longer run, with new random choices each time.
"""

import io
import json
import os
import re
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import devheap
from devheap.formats.class_statistics import read_class_history
from devheap.formats.loading import read_profile
from devheap.formats.object_graphs import load_object_graph
from devheap.outputs import WRITABLE, write_profile
from devheap.questions.top import heaviest_rows
from tests.formats.expectations import entries, unpacked
from tests.support.profiles import FIXTURES

LONG_RUN = int(os.environ.get("DEVHEAP_FUZZ_EXAMPLES", 0))
SLOW = ("memray", "heaptrack.catalog", "heaptrack.killed")  # memray's reader is not ours.
FILES = sorted({e["file"] for e in entries(FIXTURES) if not any(s in e["file"] for s in SLOW)})
NUMBERS = [b"0", b"1", b"-1", b"7", b"1.5", b"1e99", b"9" * 19, b"9" * 400, b"ffffffff", b""]
VALUES = [None, True, -1, 0, 1, 2, 1.5, 1e300, 2**63, "", "x", "\ud800", [], [[]], [1], {}]


def damage_bytes(data, random):
    at = random.randrange(len(data) + 1)
    end = at + random.choice([1, 2, 10, 200])
    number = re.compile(rb"\d+").search(data, at)
    match random.randrange(6):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + data[end:]
        case 2:
            return data[:end] + data[at:]
        case 3 if number:
            return data[: number.start()] + random.choice(NUMBERS) + data[number.end() :]
        case _:
            return data[:at] + random.randbytes(1) + data[at + 1 :]


def damage_json(data, random):
    """Byte damage seldom gets past the JSON parser."""
    parent = document = json.loads(data)
    while True:
        key = random.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and random.random() < 0.9):
            break
        parent = parent[key]
    if random.random() < 0.2:
        del parent[key]
    else:
        parent[key] = random.choice(VALUES)
    return json.dumps(document).encode()


@contextmanager
def capped(cpu_seconds=20, more_memory=2**30):
    """Past either, the reader is interrupted by an error that is not ours."""

    def give_up(*_):
        pytest.fail("reading took too long")

    limits = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    handler = signal.signal(signal.SIGVTALRM, give_up)
    resource.setrlimit(resource.RLIMIT_AS, (in_use + more_memory, limits[1]))
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGVTALRM, handler)


def use(path):
    profile = read_profile(path)
    heaviest_rows(profile, limit=3)
    for format in WRITABLE.values():
        if format.only_unit in (None, profile.unit):
            write_profile(profile, None, format, written := io.BytesIO())
            if format.only_unit:
                path.write_bytes(written.getvalue())
                try:
                    devheap.validate(path)
                except devheap.Error as error:
                    pytest.fail(f"we wrote an invalid file: {error}")


@pytest.mark.parametrize("file", FILES)
def test_damage_gives_a_profile_or_our_error(file, tmp_path):
    original, path = unpacked(FIXTURES / file), tmp_path / "damaged"

    @settings(
        max_examples=LONG_RUN or 25, derandomize=not LONG_RUN, suppress_health_check=HealthCheck
    )
    @given(st.randoms(use_true_random=True))
    def check(random):
        data = original
        if data.startswith(b"{") and random.random() < 0.8:
            data = damage_json(data, random)
        else:
            for _ in range(random.randint(1, 3)):
                data = damage_bytes(data, random)
        for action in (devheap.validate, use, read_class_history, load_object_graph):
            path.write_bytes(data)
            try:
                with capped():
                    action(path)
            except devheap.Error as error:
                assert len(str(error)) < 20_000

    check()
