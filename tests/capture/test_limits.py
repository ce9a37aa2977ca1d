"""Our memory and our files follow the distinct stacks and live samples, not the run's length."""

import os
import re

import pytest

import devheap
from tests.support.commands import python, write_program
from tests.support.lines import MIB, size_at

CHURN = """
    import collections, sys
    recent = collections.deque(maxlen=2000)
    def descend(levels):
        return descend(levels - 1) if levels else b"x" * size
    size = 4000
    for turn in range(int(sys.argv[1])):
        recent.append(descend(turn % 20))
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.real_allocator
@pytest.mark.one_python
def test_ten_times_the_churn_takes_no_more_memory_or_disk(run):
    def cost(turns):
        resident = int(run(CHURN, arguments=[str(turns)]).stdout)
        return resident, run.output.stat().st_size

    (memory, disk), (more_memory, more_disk) = cost(50_000), cost(500_000)
    assert more_memory < 1.1 * memory
    assert more_disk < 1.5 * disk  # The history has between 32 and 64 points.


EVER_NEW_STACKS = """
    import devheap, sys
    def resident():
        return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
    template = compile("len(b'x' * size)", "", "eval")
    before, scope = resident(), {"size": 1 << 16}
    with devheap.Sampler(interval=4096) as sampler:
        kept = bytearray(8 << 20)  # kept
        for number in range(150_000):
            eval(template.replace(co_filename=f"<made {number}>"), scope)
        late = bytearray(4 << 20)  # late
        print(resident() - before)
    devheap.save(sampler.profile(), sys.argv[1])
"""


def test_past_the_cap_dead_stacks_fold_and_keep_their_bytes(tmp_path):
    output = tmp_path / "out.heapprofile"
    grown = int(python(write_program(tmp_path, EVER_NEW_STACKS), output).stdout)
    # Free-threaded Python keeps every file name for good, and a sanitizer every freed block.
    is_sanitized = "ASAN_OPTIONS" in os.environ
    assert is_sanitized or grown - devheap.load(output, "live").total_size < 48 * MIB
    info = devheap.load(output, "allocated")
    assert info.total_size == pytest.approx(150_000 * 2**16, rel=0.02)
    assert len(info.profile.frames) < 2**16
    assert "(other)" in {frame.function_name for frame in info.profile.frames}
    [note] = [note for note in info.profile.notes if "more distinct stacks" in note]
    assert re.search(r"\d GiB of the allocated view", note)
    assert [size_at(info, line, "live") // MIB for line in ("kept", "late")] == [8, 4]
