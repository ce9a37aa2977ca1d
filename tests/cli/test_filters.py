"""Reading a profile in the user's terms, `tree`, and `diff` as a gate."""

import pytest

import devheap as library
from devheap.model.profile import make_labels
from tests.support.commands import assert_one_line, devheap, devheap_json
from tests.support.profiles import full_profile, make_profile, named_stacks

ORM = "/env/site-packages/orm"


def shop(root, rows=3000):
    profile = make_profile(
        {
            f"main {root}/shop.py 1;report {root}/shop.py 5;load {ORM}/rows.py 7": rows,
            f"main {root}/shop.py 1;search {root}/shop.py 9;load {ORM}/rows.py 7": 500,
            f"main {root}/shop.py 2": 100,
        }
    )
    profile.labels = [make_labels({"route": "GET /report"}), make_labels({"route": "GET /"}), ()]
    return profile


@pytest.fixture(autouse=True)
def two_checkouts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library.save(shop("/ci/base"), "old.heapprofile")
    library.save(shop("/ci/head", rows=5000), "new.heapprofile")


@pytest.mark.parametrize(
    ("options", "total"),
    [
        (["--focus", "^rep"], 3000),
        (["--focus", "orm/", "--ignore", "report"], 500),
        (["--focus", "report", "--focus", "search"], 3500),
        (["--label", "route=GET /"], 500),
        (["--label", "route=GET /", "--label", "route=GET /report"], 3500),
        (["--label", "route=PUT"], 0),
    ],
)
def test_filters_keep_whole_stacks_in_every_reader(options, total):
    assert devheap_json("top", "old.heapprofile", *options)["total"] == total
    assert devheap_json("tree", "old.heapprofile", *options)["total"] == total
    done = devheap("convert", "old.heapprofile", "-o", "part.pb.gz", *options)
    assert_one_line(done, "of 3.5 KiB" if total else "no stack passes")
    assert library.load("part.pb.gz").total_size == total


def test_filtering_keeps_each_column_with_its_stack():
    library.save(full_profile(), "full.heapprofile")
    devheap("convert", "full.heapprofile", "--focus", "libz", "-o", "part.heapprofile")
    part = library.load("part.heapprofile").profile
    assert named_stacks(part, "live") == {"main;grow": 500}
    assert (part.views["live"].variances, part.history.levels) == ([4], {0: [0, 500]})


def test_rows_by_label_and_by_own_code():
    rows = devheap_json("top", "old.heapprofile", "--by", "label:route")["rows"]
    assert {row["key"]: row["self"] for row in rows} == {
        "GET /report": 3000,
        "GET /": 500,
        None: 100,
    }
    own = ["top", "old.heapprofile", "--by", "own"]
    assert devheap_json(*own)["rows"][0]["function"] == "report"
    assert devheap_json(*own, "--own", ORM)["rows"][0]["function"] == "load"


def test_a_row_says_what_kind_of_memory_it_is():
    library.save(full_profile(), "full.heapprofile")
    row = devheap_json("top", "full.heapprofile")["rows"][0]
    assert (row["memory"], row["count"]) == ({"pages": 4096, "python": 1000}, None)
    assert "count resident pages" in devheap("top", "full.heapprofile").stdout


def test_diff_gates_a_build_across_two_checkouts():
    both = ["diff", "old.heapprofile", "new.heapprofile", "--map-path", "/ci/base=/ci/head"]
    rows = devheap_json(*both, "--by", "own", "--fail-above", "2000")["rows"]
    assert [(row["file"], row["self"]) for row in rows] == [("/ci/head/shop.py", 2000)]
    assert_one_line(devheap(*both, "--fail-above", "1999", status=3), "grew by 2.0 KiB")
    devheap(*both, "--fail-above", "0", "--ignore", "report")


def drawn(*options):
    lines = devheap("tree", *options).stdout.splitlines()
    return [line[lines[2].index("location") :] for line in lines[3:]]


def test_tree():
    assert drawn("old.heapprofile", "--smallest", "5") == [
        "├─ /ci/base/shop.py:1 in main",
        "│  ├─ /ci/base/shop.py:5 in report",
        "│  │  orm/rows.py:7 in load",
        "│  └─ /ci/base/shop.py:9 in search",
        "│     orm/rows.py:7 in load",
        "└─ (smaller)",
    ]
    rows = devheap_json("tree", "old.heapprofile", "--inverted")["rows"]
    assert [(row["function"], row["depth"], row["total"]) for row in rows[:3]] == [
        ("load", 0, 3500),
        ("report", 1, 3000),
        ("main", 2, 3000),
    ]


def test_tree_folds_a_run_of_library_frames():
    between = ";".join(f"step{n} {ORM}/steps.py {n}" for n in range(1, 2000))
    library.save(make_profile({f"main /a.py 1;{between};keep /a.py 2": 9}), "deep.heapprofile")
    assert drawn("deep.heapprofile") == [
        "/a.py:1 in main",
        "(1999 frames in orm)",
        "/a.py:2 in keep",
    ]
    assert len(drawn("deep.heapprofile", "--all-frames")) == 2001


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--focus", "("], "'(' is not a regular expression"),
        (["--label", "route"], "should be KEY=VALUE"),
        (["--label", "tenant=a"], "no label 'tenant'; it has route"),
        (["--by", "label:tenant"], "no label 'tenant'"),
        (["--by", "label:"], "or label:KEY"),
        (["--own", "/nowhere"], "no file in the profile is under /nowhere"),
        (["--map-path", "/ci/bas=/x"], "no file in the profile is under /ci/bas"),
        (["--map-path", "/ci"], "should be OLD=NEW"),
    ],
)
def test_a_slip_is_one_line(options, words):
    assert_one_line(devheap("top", "old.heapprofile", *options, status=2), words)
