"""Damage to any section of a recording gives what every writer takes, or a devheap.Error.

DEVHEAP_FUZZ_EXAMPLES=20000 makes a longer run, with new random choices each time.
"""

import io
import math
import struct
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import devheap
from devheap.formats.devtools.trace_writer import write_trace
from devheap.questions.rss import find_rss
from devheap.recording.cpu import CpuRecording
from devheap.recording.heap import read_recording
from devheap.recording.sections import listings
from devheap.recording.tables import Kind
from devheap.recording.trace import read_trace
from devheap.render.text.leaks import leaks_as_text
from devheap.render.text.rss import rss_as_text
from devheap.render.text.spikes import spikes_as_text
from tests.formats.test_fuzzing import LONG_RUN, capped, use
from tests.support.commands import python, write_program

pytestmark = pytest.mark.one_python

PROGRAM = """
import gc, pathlib, zlib
import devheap
from devheap.capture.tracer import Tracer

kept = []
with devheap.Sampler(seed=1, native_frames=True) as sampler:
    for number in range(400):
        with devheap.label(parity=number % 2):
            kept.append((bytes(50_000), zlib.compressobj() if number % 40 == 0 else None))
        if number == 200:
            with devheap.label(task="export"):
                bytes(40 * 2**20)
    sampler._recorder.measure_rss(True)
pathlib.Path("heap").write_bytes(sampler._image())

with devheap.Sampler(seed=1) as sampler, Tracer(sampler) as tracer:
    while len(tracer.trace().runs) < 5:
        sum(range(500_000))
        gc.collect()
pathlib.Path("cpu").write_bytes(tracer.recorder.image())
"""
OF_CPU = (Kind.CPU_SUMMARY, Kind.CPU_LOG, Kind.TRACE)
CASES = [
    *(("heap", kind) for kind in Kind if kind not in OF_CPU),
    *(("cpu", kind) for kind in (Kind.FRAMES, Kind.NODES, Kind.FACTS, *OF_CPU)),
]
WORDS = [
    *(struct.pack("<I", number) for number in (0, 1, 2, 7, 1000, 2**31, 2**32 - 1)),
    *(struct.pack("<Q", number) for number in (0, 1, 2**40, 2**63, 2**64 - 1)),
    *(struct.pack(f"<{size}", number) for size in "fd" for number in (-1, 3e38, math.nan)),
]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    python(write_program(folder, PROGRAM), cwd=folder)
    return {name: (folder / name).read_bytes() for name in ("heap", "cpu")}


def damage(image, kind, random):
    size, offset, count = listing = listings(image)[kind]
    damaged = bytearray(image)
    for _ in range(random.randint(1, 3)):
        if random.random() < 0.15:
            at = image.index(struct.pack("<IIQQ", kind, *listing)) + 4 * random.randrange(6)
        else:
            at = offset + 4 * random.randrange(size * count // 4)
            # Most of a trace is unused room, so go on to where something is written.
            at += (len(image) - at - len(image[at:].lstrip(b"\0"))) // 4 * 4 * (kind is Kind.TRACE)
        word = random.choice([*WORDS, random.randbytes(1), random.randbytes(4)])
        damaged[at : at + len(word)] = word
    return bytes(damaged)


def use_heap(image, path):
    path.write_bytes(image)
    use(path)
    if answer := find_rss(read_recording(image)):
        rss_as_text(answer)
    spikes_as_text(devheap.spikes(path))
    leaks_as_text(devheap.leaks(path))
    if devheap.spikes(path).spikes:
        devheap.top(path, spike=1)


def use_cpu(image, path):
    recording = CpuRecording(image)
    devheap.save(recording.profile(), path, format="cpuprofile")
    write_trace(read_trace(recording), io.BytesIO())


@pytest.mark.parametrize(("name", "kind"), CASES, ids=[f"{n}-{k.name}" for n, k in CASES])
def test_damage_gives_a_profile_or_our_error(images, name, kind, tmp_path, monkeypatch):
    if kind is not Kind.TEXT:  # Naming frames starts programs, and only the text says which.
        monkeypatch.setenv("PATH", "")
    image = images[name]
    action = use_heap if name == "heap" else use_cpu
    action(image, tmp_path / "whole")

    @settings(
        max_examples=LONG_RUN or 20, derandomize=not LONG_RUN, suppress_health_check=HealthCheck
    )
    @given(st.randoms(use_true_random=True))
    def check(random):
        with suppress(devheap.Error), capped():
            action(damage(image, kind, random), tmp_path / "damaged")

    check()
