import gzip
import shutil
import subprocess

import pytest

import devheap
from devheap.formats.support.pprof_messages import ProfileMessage
from devheap.model.frames import CallFrame
from tests.support.profiles import FIXTURES, make_profile, named_stacks

needs_go = pytest.mark.skipif(not shutil.which("go"), reason="needs Go")


def go_top(path, *options):
    """Each name's flat value, as the real pprof prints it."""
    command = ["go", "tool", "pprof", "-top", "-nodefraction=0", *options, path]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    rows = done.stdout.partition("cum%\n")[2].splitlines()
    return {row.split(None, 5)[5]: row.split()[0] for row in rows}


@needs_go
def test_go_reads_every_view_that_we_write(tmp_path):
    stacks = {
        "<module> app.py 9;load app.py 4": (2**33, 10, 2**34),
        ("<module> app.py 9", CallFrame("caf\udce9")): (1, -5, 3),
    }
    devheap.save(make_profile(stacks, ["peak", "live", "allocated"]), out := tmp_path / "a.pb.gz")
    assert go_top(out, "-unit=B") == {"load": f"{2**33}B", "caf\\xe9": "1B", "<module>": "0"}
    assert go_top(out, "-unit=B", "-inuse_space")["caf\\xe9"] == "-5B"
    assert go_top(out, "-unit=B", "-alloc_space", "-lines")["load app.py:4"] == f"{2**34}B"


@needs_go
@pytest.mark.parametrize(
    ("file", "option"), [("queue-heap.pb.gz", "-alloc_objects"), ("queue-cpu.pb.gz", "-unit=ms")]
)
def test_go_sees_its_own_profile_unchanged(tmp_path, file, option):
    devheap.save(devheap.load(FIXTURES / "pprof" / file), out := tmp_path / "out.pb.gz")
    original = go_top(FIXTURES / "pprof" / file, option, "-symbolize=none")
    assert len(original) > 3
    assert go_top(out, option) == {k.removesuffix(" (inline)"): v for k, v in original.items()}


def profile_of(*types, default=""):
    """One sample at a bare address, with the values 100, 200 and so on."""
    strings = ["", "/bin/app", *(word for kind in types for word in kind.split("/"))]
    message = ProfileMessage(string_table=[text.encode() for text in strings])
    message.default_sample_type = strings.index(default)
    for index in range(len(types)):
        message.sample_type.add(type=2 + 2 * index, unit=3 + 2 * index)
    message.mapping.add(id=5, memory_start=0x1000, file_offset=0x200, filename=1)
    message.location.add(id=77, mapping_id=5, address=0x1010)
    message.sample.add(location_id=[77], value=[100 * (i + 1) for i in range(len(types))])
    return message


@pytest.mark.parametrize(
    ("types", "default", "unit", "expected"),
    [
        (["space/bytes", "objects/count"], "objects", None, ("bytes", "", 100)),
        (["alloc_space/bytes", "inuse_space/bytes"], "", None, ("bytes", "live", 200)),
        (
            ["alloc_space/bytes", "inuse_space/bytes", "alloc_objects/count"],
            "alloc_objects",
            None,
            ("bytes", "allocated", 100),
        ),
        (["heap-space/bytes", "wall/milliseconds"], "", None, ("bytes", "live", 100)),
        (["heap-space/bytes", "wall/milliseconds"], "", "1us", ("microseconds", "", 200_000)),
        (["cpu/seconds", "heap-space/bytes"], "cpu", None, ("microseconds", "", 100_000_000)),
        (["samples/count"], "", "10ms", ("microseconds", "", 1_000_000)),
    ],
)
def test_the_column_is_chosen_by_its_unit(read, types, default, unit, expected):
    profile = read(profile_of(*types, default=default).SerializeToString(), unit=unit)
    assert (profile.unit, profile.choose_view()) == expected[:2]
    assert named_stacks(profile) == {"app+0x210": expected[2]}


def test_faults_are_named(read):
    dangling, short = profile_of("space/bytes"), profile_of("space/bytes")
    dangling.sample[0].location_id.append(78)
    short.sample.add()
    whole = gzip.decompress((FIXTURES / "pprof/queue-heap.pb.gz").read_bytes())
    for content, message in [
        (dangling.SerializeToString(), "location 78 is used but missing"),
        (short.SerializeToString(), "sample 1 has 0 values"),
        (profile_of("goroutine/count").SerializeToString(), "neither bytes nor time"),
        (whole[:-3], "cut off"),
    ]:
        with pytest.raises(devheap.InvalidProfile, match=message):
            read(content)


def test_unlabelled_numbers_take_the_view_that_the_user_names(tmp_path):
    out = tmp_path / "out.pb.gz"
    for view, name in ((None, b"inuse_space"), ("allocated", b"alloc_space")):
        devheap.save(make_profile({"a": 1}), out, view=view)
        message = ProfileMessage.FromString(gzip.decompress(out.read_bytes()))
        assert [message.string_table[kind.type] for kind in message.sample_type] == [name]
