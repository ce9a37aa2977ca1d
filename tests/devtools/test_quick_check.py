import json

from hypothesis import given, settings
from hypothesis import strategies as st

from devheap.formats.devtools.heap_profile_models import own_key_shape_faults
from devheap.formats.devtools.quick_check import surely_fits
from tests.support.profiles import FIXTURES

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
