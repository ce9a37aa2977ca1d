"""The questions from Python: the same answers as the commands', and true to their schemas."""

import gc
import shutil
import sys
import tracemalloc
from dataclasses import replace

import jsonschema
import pytest

import devheap as library
from devheap import models
from devheap.model.run import RunInfo, RunKind
from tests.support.commands import devheap, devheap_json, write_program
from tests.support.profiles import FIXTURES, full_profile, make_profile
from tests.support.runs import in_own_group

PROGRAM = """
    import devheap, gc, json
    LEAK = []
    for turn in range(3000):
        with devheap.label(route="POST /orders"):
            LEAK.append(json.loads('"%s"' % ("x" * 4000)))
        scratch = bytes(20_000)
    gc.collect()
"""
OURS, SNAPSHOT = "out.heapprofile", "out.heapsnapshot"
THEIRS = str(FIXTURES / "pprof/queue-heap.pb.gz")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_program(folder := tmp_path_factory.mktemp("answers"), PROGRAM)
    outputs = ["-o", OURS, "--snapshot", SNAPSHOT, "--trace", "trace.json"]
    devheap("run", "--seed=1", *outputs, "app.py", cwd=folder)
    return folder


def assert_valid(command, document):
    jsonschema.validate(document, models.schema(command))
    parsed = models.MODELS[command].model_validate(document)
    assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == document


@pytest.mark.parametrize(
    ("command", "files", "flags", "keywords"),
    [
        ("top", [OURS], [], {}),
        ("top", [OURS], ["--label=route=POST /orders"], {"label": {"route": "POST /orders"}}),
        ("top", [THEIRS], ["--by=function", "-n3"], {"by": "function", "n": 3}),
        ("tree", [OURS], ["--inverted", "--focus=loads"], {"inverted": True, "focus": "loads"}),
        ("diff", [OURS, THEIRS], ["--view=live"], {"view": "live"}),
        ("leaks", [OURS], ["--snapshot", SNAPSHOT], {"snapshot": SNAPSHOT}),
        ("rss", [OURS], [], {}),
        ("why", [SNAPSHOT], [], {}),
        ("why", [SNAPSHOT], ["--line=app.py:5"], {"line": "app.py:5"}),
    ],
)
def test_python_and_the_command_agree(folder, monkeypatch, command, files, flags, keywords):
    monkeypatch.chdir(folder)
    printed = devheap_json(command, *files, *flags)
    assert getattr(library, command)(*files, **keywords).to_json() == printed
    assert printed.get("rows") or printed["parts"]
    assert_valid(command, printed)
    assert gc.isenabled()


def test_classes_fits_its_schema(folder):
    printed = devheap_json("classes", folder / "trace.json")
    assert printed["snapshots"][0]["classes"]
    assert_valid("classes", printed)


def test_a_schema_refuses_a_wrong_answer(folder):
    document = library.leaks(folder / OURS).to_json()
    document["rows"][0]["verdict"] = "shrinking"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, models.schema("leaks"))


def test_attributes_are_the_keys(folder):
    leak = library.leaks(folder / OURS, snapshot=folder / SNAPSHOT).rows[0]
    assert (leak.line, leak.verdict, leak.holder[:2]) == (5, "growing", ["__main__", "LEAK"])
    assert leak.labels["route"].value == "POST /orders"


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"by": "colour"}, library.Error),
        ({"n": -1}, library.Error),
        ({"view": "dead"}, library.Error),
        ({"focuss": "x"}, TypeError),
    ],
)
def test_a_wrong_keyword_is_refused(keywords, error):
    with pytest.raises(error):
        library.top(THEIRS, **keywords)


def save_process(path, pid, size, seconds=1, stacks=1):
    profile = make_profile({f"main /app.py 1;work /app.py {2 + n}": size for n in range(stacks)})
    run = RunInfo(RunKind.PROCESS, pid=pid)
    library.save(replace(profile, run=run, start_ns=10**18, duration_ns=seconds * 10**9), path)


def test_a_folder_counts_each_process_once(tmp_path):
    save_process(tmp_path / "a.heapprofile", pid=1, size=100, seconds=9)
    save_process(tmp_path / "a.dump-1.heapprofile", pid=1, size=70)
    save_process(tmp_path / "a.2.heapprofile", pid=2, size=20)
    files = sorted(tmp_path.iterdir())
    assert library.top(*files).total == 120
    devheap("merge", tmp_path, "-o", tmp_path / "all.heapprofile")
    assert library.load(tmp_path / "all.heapprofile").total_size == 120
    (tmp_path / "server.log").write_text("started\n")
    for answer in library.top(tmp_path), library.tree(tmp_path):
        assert answer.total == 120
        assert answer.warnings[0].endswith("all.heapprofile, server.log")
    assert library.diff(files[1], tmp_path).total == 120 - 70


def test_a_damaged_file_is_left_out_of_a_folder_but_fails_if_named(tmp_path):
    save_process(tmp_path / "a.heapprofile", pid=1, size=100)
    save_process(cut := tmp_path / "b.heapprofile", pid=2, size=20)
    cut.write_bytes(cut.read_bytes()[:-30])
    answer = library.top(tmp_path)
    assert answer.total == 100 and "b.heapprofile" in answer.warnings[0]
    with pytest.raises(library.InvalidProfile, match="cut off"):
        library.top(*tmp_path.iterdir())


def test_a_folder_of_other_tools_files(tmp_path):
    with pytest.raises(library.Error, match="no files"):
        library.top(tmp_path)
    (tmp_path / "notes.txt").write_text("nothing")
    with pytest.raises(library.Error, match=r"notes\.txt: it is not a profile"):
        library.top(tmp_path)
    for name in "ab":
        shutil.copy(THEIRS, tmp_path / name)
    assert library.top(tmp_path).total == 2 * library.top(THEIRS).total


def test_a_filter_need_match_only_one_of_several_files(tmp_path):
    library.save(full_profile(), tmp_path / "labelled.heapprofile")
    library.save(make_profile({"main /other.py 1": 5}), tmp_path / "plain.heapprofile")
    files = sorted(tmp_path.iterdir())
    assert library.top(*files, label="route=GET /", own="/other.py").total == 1000


@pytest.mark.parametrize("question", [library.top, library.leaks])
def test_memory_does_not_grow_with_the_number_of_files(tmp_path, question):
    for pid in range(1, 25):
        save_process(tmp_path / f"{pid}.heapprofile", pid, size=1000, stacks=300)
    files, peaks = sorted(tmp_path.iterdir()), []
    for count in (4, 4, 24):  # The first call also imports.
        tracemalloc.start()
        question(*files[:count])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.25 * peaks[1]


WORKER = """
    import os, time
    kept = bytearray(30_000_000)
    os.write(1, b"ready\\n")
    time.sleep(60)
"""


def test_a_pid_includes_workers_behind_a_shell(tmp_path):
    write_program(tmp_path, WORKER, "worker.py")
    shell = f"{sys.executable} worker.py & {sys.executable} worker.py; wait"
    write_program(tmp_path, f"import os; os.system({shell!r})")
    command = [sys.executable, "-m", "devheap", "run", "-q", "-o", OURS, "app.py"]
    with in_own_group(command, cwd=tmp_path) as master:
        master.stdout.readline(), master.stdout.readline()
        assert library.top(master.pid).rows[0].self == pytest.approx(60_000_000, rel=0.001)
        assert library.leaks(master.pid).processes == 3
