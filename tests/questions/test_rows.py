from dataclasses import fields

from hypothesis import given
from hypothesis import strategies as st

from devheap.model.run import RunInfo
from devheap.questions.top import heaviest_rows
from tests.support.profiles import make_profile

PROFILE = make_profile(
    {
        "main a.py 1;walk b.py 2": 10,
        "main a.py 1;walk b.py 3;walk b.py 3;walk b.py 2": 5,
        "main a.py 1;walk b.py 3": 1,
        "(other)": -7,
    }
)


def values_of(row):
    return tuple(getattr(row, each.name) for each in fields(row) if each.repr)


def table(profile, by):
    return [values_of(row)[:5] for row in heaviest_rows(profile, by=by)]


def test_groupings_count_recursion_once():
    assert table(PROFILE, "line") == [
        ("walk", "b.py", 2, 15, 15),
        ("(other)", None, None, -7, -7),
        ("walk", "b.py", 3, 1, 6),
        ("main", "a.py", 1, 0, 16),
    ]
    assert table(PROFILE, "function")[0] == ("walk", "b.py", None, 16, 16)
    assert table(PROFILE, "file")[0] == (None, "b.py", None, 16, 16)


STACKS = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=4).map(";".join)


@given(st.dictionaries(STACKS, st.integers(-3, 3)), st.integers(1, 7))
def test_a_limit_only_shortens_the_table(stacks, limit):
    profile = make_profile(stacks)
    assert heaviest_rows(profile, limit=limit) == heaviest_rows(profile)[:limit]


def test_a_library_row_names_its_heaviest_own_caller():
    library = "ones /env/numpy.py 5"
    profile = make_profile(
        {
            f"main /app.py 1;{library}": 10,
            f"main /app.py 2;load /envoy/x.py 7;made <string> 1;full /env/numpy.py 9;{library}": 30,
            "main /app.py 3;load /envoy/x.py 8": 1,
        }
    )
    assert heaviest_rows(profile)[0].caller is None
    profile.run = RunInfo(library_paths=["/env"])
    ones, load, *_ = heaviest_rows(profile)
    assert (values_of(ones.caller)[:3], load.caller) == (("load", "/envoy/x.py", 7), None)


def test_the_caller_comes_with_its_share_and_is_never_generated_code():
    loads = "loads /usr/lib/python3.11/json/x.py 5"
    stacks = {f"a /app.py 1;{loads}": 5, f"b /app.py 2;{loads}": 3, f"made <string> 1;{loads}": 12}
    row = heaviest_rows(make_profile(stacks))[0]
    assert values_of(row.caller) == ("a", "/app.py", 1, 0.25)


MIXED = make_profile(
    {
        "main /app/shop.py 1;query /env/site-packages/orm/query.py 5": 10,
        "main /app/shop.py 1;load /env/site-packages/orm/rows.py 7;__init__ <string> 2": 20,
        "main /app/shop.py 2": 3,
        "run /usr/lib/python3.11/threading.py 9;get /usr/lib/python3.11/queue.py 4": 4,
    }
)


def test_by_own_a_stack_with_no_own_frame_keeps_its_innermost():
    assert [values_of(row)[:4] for row in heaviest_rows(MIXED, by="own")] == [
        ("main", "/app/shop.py", 1, 30),
        ("get", "/usr/lib/python3.11/queue.py", 4, 4),
        ("main", "/app/shop.py", 2, 3),
    ]


def test_by_package_generated_code_counts_for_the_package_that_ran_it():
    rows = heaviest_rows(MIXED, by="package")
    assert [(row.key, row.self, row.total) for row in rows] == [
        ("orm", 30, 30),
        ("queue", 4, 4),
        ("shop", 3, 33),
        ("threading", 0, 4),
    ]
