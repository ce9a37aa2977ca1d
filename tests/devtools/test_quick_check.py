import json

from hypothesis import given, settings
from hypothesis import strategies as st

from devheap._native import core
from devheap.formats.devtools.heap_profile_models import own_key_shape_faults
from devheap.formats.devtools.quick_check import surely_fits
from tests.support.profiles import FIXTURES
from tests.support.texts import random_texts

TEXT = (FIXTURES / "heapprofile/devheap-version-2.heapprofile").read_text()
ODD = [None, True, -1, 0, 1.5, 2**63, 2**70, "", "x", [], [[]], [-1], [None], {}, {"x": 1}]


def places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


@given(st.randoms(use_true_random=True))
@settings(max_examples=600, derandomize=True)
def test_it_accepts_nothing_that_pydantic_refuses(random):
    key = json.loads(TEXT)["devheap"]
    assert surely_fits(key, "heapprofile", "DevheapKey")
    holder, name = random.choice(list(places(key)))
    if random.random() < 0.2:
        del holder[name]
    else:
        holder[name] = random.choice(ODD)
    if surely_fits(key, "heapprofile", "DevheapKey"):
        assert list(own_key_shape_faults(key)) == []


def test_stacks_parsed_in_c_are_those_of_json():
    for text in random_texts([*"[],019 -.", "],[", "[[", "]]", "12"], 20_000):
        if found := core.parse_stacks((text := f"[[{text}]]").encode(), 0, list(range(100))):
            assert list(map(list, found[0])) == json.loads(text[: found[1] + 1])
    assert core.parse_stacks(b"[[1,0],[99]]", 0, list(range(100))) == ([(1, 0), (99,)], 11)
