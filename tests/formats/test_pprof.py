import gzip
import re
import shutil
import subprocess

import pytest

import devheap
from devheap.formats.loading import read_profile
from devheap.formats.support.pprof_messages import ProfileMessage
from devheap.model.frames import CallFrame
from tests.support.commands import python
from tests.support.profiles import FIXTURES, full_profile, make_profile, named_stacks

needs_go = pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
TCMALLOC = ["objects/count", "space/bytes", "resident_space/bytes", "locked_space/bytes"]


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


def go_raw(path):
    """All that the real pprof knows of a file, with each location in place of its number."""
    command = ["go", "tool", "pprof", "-raw", "-symbolize=none", path]
    text = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    before, locations, mappings = re.split(r"^(?:Locations|Mappings)\n", text, flags=re.M)
    places = dict(re.findall(r"^ +(\d+): (.*\n(?: {13}.*\n)*)", locations, re.M))
    header, *samples = re.split(r"^(?= *-?\d[-\d ]*:)", before, flags=re.M)
    totals = {}
    for sample in samples:
        values, numbers, labels = re.fullmatch(r"(.*?):(.*?)\n(.*)", sample, re.S).groups()
        key = tuple(places[number] for number in numbers.split()), labels
        totals.setdefault(key, []).append(list(map(int, values.split())))
    sums = {key: list(map(sum, zip(*rows, strict=True))) for key, rows in totals.items()}
    return header, {key: values for key, values in sums.items() if any(values)}, mappings


@needs_go
@pytest.mark.parametrize("path", sorted((FIXTURES / "pprof").iterdir()), ids=lambda path: path.name)
def test_pprof_to_pprof_loses_nothing(tmp_path, path):
    devheap.save(devheap.load(path), out := tmp_path / "out.pb.gz")
    original = go_raw(path)
    assert len(original[1]) > 2
    assert go_raw(out) == original


@needs_go
def test_labels_addresses_and_build_ids_travel_both_ways(tmp_path):
    devheap.save(profile := full_profile(), out := tmp_path / "out.pb.gz")
    header, samples, mappings = go_raw(out)
    assert "0x7000/0x9000/0x1000 /lib/libz.so ab12" in mappings
    assert "Duration" not in header and "Comment: mind the gap" in header
    assert any("route:[GET /]" in labels for _, labels in samples)
    back = devheap.load(out).profile
    assert back.labels == profile.labels
    assert back.frames[back.stacks[2][-1]] == profile.frames[2]


def test_a_time_profile_gets_a_duration(tmp_path):
    devheap.save(devheap.load(FIXTURES / "cpuprofile/cart.cpuprofile"), out := tmp_path / "a.pb.gz")
    assert ProfileMessage.FromString(gzip.decompress(out.read_bytes())).duration_nanos > 8e8


@needs_go
def test_drop_frames_cuts_where_pprof_does(tmp_path):
    stacks = {"main;load;tc_malloc(int);inner": 5, "tc_start;main;tc_keep": 7, "main;malloc2": 9}
    path = tmp_path / "a.pb.gz"
    devheap.save(make_profile(stacks), path)
    message = ProfileMessage.FromString(gzip.decompress(path.read_bytes()))
    message.drop_frames, message.keep_frames = (
        len(message.string_table),
        len(message.string_table) + 1,
    )
    message.string_table.extend([b"malloc|tc_.*", b"tc_keep"])
    path.write_bytes(message.SerializeToString())
    kept = {"main;load": 5, "tc_start;main;tc_keep": 7, "main;malloc2": 9}
    assert named_stacks(devheap.load(path).profile) == kept
    assert go_top(path, "-unit=B")["load"] == "5B"

    message.string_table[-2] = b"(a*)*b"
    path.write_bytes(message.SerializeToString())
    profile = devheap.load(path).profile
    assert named_stacks(profile) == stacks and "drop_frames" in profile.notes[0]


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
        (TCMALLOC, "space", None, ("bytes", "", 200)),
        (TCMALLOC, "resident_space", None, ("bytes", "", 300)),
        (TCMALLOC, "", None, ("bytes", "", 200)),
        (["inuse_space/bytes", "inuse_other/bytes"], "inuse_space", None, ("bytes", "live", 100)),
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
        (profile_of("goroutine/count").SerializeToString(), "not bytes or time"),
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


def test_reading_again_after_a_collection():
    """protobuf before 4.25 crashes if a message's class has been collected."""
    source = "import devheap, gc, sys\nfor _ in range(3): devheap.load(sys.argv[1]); gc.collect()"
    python("-c", source, FIXTURES / "pprof/queue-heap.pb.gz")


def test_each_place_has_an_address_of_its_own_that_stays(tmp_path):
    """Pyroscope's agent tells stacks apart by their addresses, from one scrape to the next."""

    def addresses(*lines):
        (tmp_path / "a.folded").write_text("".join(f"{line} 10\n" for line in lines))
        devheap.save(devheap.load(tmp_path / "a.folded"), tmp_path / "a.pb.gz")
        frames = read_profile(tmp_path / "a.pb.gz").frames
        return {(frame.function_name, frame.line): frame.address for frame in frames}

    first = addresses("main (a.py:1);f (a.py:5)", "main (a.py:1);f (a.py:6)")
    later = addresses("g (b.py:2)", "main (a.py:1);f (a.py:6)", "main (a.py:1);f (a.py:5)")
    assert len({0, *later.values()}) == 5
    assert first.items() < later.items()
