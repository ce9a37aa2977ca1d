import pytest
from hypothesis import given
from hypothesis import strategies as st

import devheap
from devheap.model.combining import PEAK_NOTE, difference, merge
from devheap.model.frames import CallFrame, CodeType
from devheap.model.notes import Note
from tests.support.profiles import make_profile, named_stacks

STACKS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(";".join)
PROFILES = st.dictionaries(STACKS, st.integers(0, 2**40)).map(make_profile)


@given(PROFILES, PROFILES)
def test_a_difference_undoes_a_merge(one, other):
    assert named_stacks(difference(one, merge([other, one]))) == named_stacks(other)


def test_frames_match_by_function_file_and_line_alone():
    old = make_profile({(CallFrame("f", "a.py", 1, 9, "a", CodeType.NATIVE),): 5, "f a.py 2": 1})
    new = make_profile({"f b.py 1": 2, "f a.py 1": 5})
    change = difference(old, new)
    assert named_stacks(change, places=True) == {"f a.py 2": -1, "f b.py 1": 2}
    assert len(change.frames) == 3


def test_only_shared_views_are_kept():
    full = make_profile({"a": (3, 2, 9)}, ["peak", "live", "allocated"])
    merged = merge(
        [full, make_profile({"a": (1, 1)}, ["live", "allocated"]), make_profile({"a": 100})]
    )
    assert {name: view.values for name, view in merged.views.items()} == {
        "live": [103],
        "allocated": [110],
    }
    assert (merged.notes, merge([full, full]).notes) == ([], [PEAK_NOTE])
    with pytest.raises(devheap.Error, match="share no view: profile 2 has live"):
        merge([make_profile({"a": 1}, ["peak"]), make_profile({"a": 1}, ["live"])])


def test_a_merge_keeps_counts_or_drops_each_note_by_its_code():
    one, other = make_profile({"main": 1}), make_profile({"main": 2})
    one.notes = [Note("unfinished", "killed"), Note("unexplained", "RSS is high"), "cut short"]
    other.notes = ["cut short"]
    assert merge([one, other]).notes == ["in 1 of 2 profiles: killed", "cut short"]


def test_a_note_with_one_files_sizes_does_not_speak_for_a_merge():
    one, other = make_profile({"main": 1}), make_profile({"main": 2})
    one.notes = [Note("folded", "(other) has 1 B")]
    assert merge([one, other]).notes == ["in 1 of 2 profiles: (other) has 1 B"]
