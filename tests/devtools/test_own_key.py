import copy
import json
import math

import pytest

import devheap
from devheap.formats.loading import read_profile
from devheap.model.combining import merge
from devheap.model.notes import code_of
from devheap.model.run import RunInfo, RunKind
from tests.support.profiles import FIXTURES, full_profile


def test_every_part_of_a_profile_survives_saving(tmp_path):
    devheap.save(profile := full_profile(), path := tmp_path / "out.heapprofile")
    devheap.validate(path)
    for back in (
        read_profile(path),
        read_profile(FIXTURES / "heapprofile/devheap-version-2.heapprofile"),
    ):
        assert back == profile
        assert list(map(code_of, copy.deepcopy(back.notes))) == ["unfinished", "unexplained", ""]


def test_a_merge_keeps_labels_apart_and_treats_notes_by_their_code():
    merged = merge([full_profile(), full_profile()])
    assert merged.labels == full_profile().labels
    assert merged.views["live"].variances == [2e6, 0, 8]
    assert merged.notes[:2] == ["in 2 of 2 profiles: it was killed", "mind the gap"]
    assert list(map(code_of, merged.notes)) == ["unfinished", "", "peak-sum"]
    assert merged.run == RunInfo(RunKind.MERGED, interval=1024, pid=7) and merged.history is None


def test_version_1_gains_codes_and_variances(tmp_path):
    document = json.loads((FIXTURES / "heapprofile/devheap-version-1.heapprofile").read_text())
    key = document["devheap"]
    key["notes"] = ["RSS is still 1 GiB"]
    key["facts"] = {"interval": 10**6, "rss": 5}
    (path := tmp_path / "old.heapprofile").write_text(json.dumps(document))
    profile = read_profile(path)
    assert code_of(profile.notes[0]) == "unexplained"
    view = profile.views["allocated"]
    assert math.sqrt(sum(view.variances)) == pytest.approx(math.sqrt(5700 * 10**6), rel=0.01)
    del key["facts"]["rss"]  # As in a merge or a difference.
    path.write_text(json.dumps(document))
    assert read_profile(path).views["allocated"].variances is None


@pytest.mark.parametrize(
    "change",
    [
        lambda key: key["labels"].pop(),
        lambda key: key["labelSets"].pop(),
        lambda key: key["mappings"].pop(),
        lambda key: key["noteCodes"].pop(),
        lambda key: key["history"]["levels"][0].pop(),
        lambda key: key["history"]["floors"].pop(),
        lambda key: key["history"].update(stacks=[0, 99]),
        lambda key: key["views"]["live"]["variances"].pop(),
    ],
)
def test_tables_that_do_not_fit_each_other_are_refused(change, tmp_path):
    devheap.save(full_profile(), path := tmp_path / "out.heapprofile")
    document = json.loads(path.read_text())
    change(document["devheap"])
    path.write_text(json.dumps(document))
    with pytest.raises(devheap.InvalidProfile, match=r"\$\.devheap\."):
        read_profile(path)


@pytest.mark.parametrize(
    "file", ["recording/version-3.gz", "heapprofile/devheap-version-3.heapprofile"]
)
def test_version_3_has_its_spikes_curve_and_counts(file):
    found = [
        (each.labels, each.ended, each.rows[0].self)
        for each in devheap.spikes(FIXTURES / file).spikes
    ]
    assert found == [
        ({"task": "export"}, "freed", pytest.approx(90e6, rel=1e-4)),
        ({"task": "upload"}, "killed", pytest.approx(60e6, rel=1e-4)),
    ]
    profile = read_profile(FIXTURES / file)
    assert profile.history.counts["task=request"][-1] == 20
    assert max(profile.curve.highest) == pytest.approx(100e6, rel=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda key: key["curve"]["rss"].pop(),
        lambda key: key["curve"]["seconds"].reverse(),
        lambda key: key["history"]["highest"].pop(),
        lambda key: key["history"]["counts"]["task=request"].pop(),
        lambda key: key["spikes"]["kept"][0]["added"].pop(),
        lambda key: key["spikes"]["kept"][0]["stacks"].__setitem__(0, 99),
        lambda key: key["facts"].update(ending="vanished"),
    ],
)
def test_spikes_and_curves_that_do_not_fit_are_refused(change, tmp_path):
    document = json.loads((FIXTURES / "heapprofile/devheap-version-3.heapprofile").read_text())
    change(document["devheap"])
    (path := tmp_path / "out.heapprofile").write_text(json.dumps(document))
    with pytest.raises(devheap.InvalidProfile, match=r"\$\.devheap\."):
        read_profile(path)
