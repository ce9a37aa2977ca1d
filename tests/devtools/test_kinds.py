import json

import jsonschema
import pytest

import devheap
from devheap import models
from devheap.models import MODELS, generate_schema
from tests.support.faults import assert_fault_at, damage
from tests.support.profiles import FIXTURES, ROOT, make_profile

NODES = FIXTURES / "heapprofile/cart.heapprofile"


@pytest.mark.parametrize("kind", MODELS)
def test_schemas_are_current(kind):
    committed = json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
    assert committed == generate_schema(kind), "run `python -m devheap.models schemas`"
    assert models.schema(kind) == committed
    jsonschema.Draft202012Validator.check_schema(committed)


@pytest.fixture
def ours(tmp_path):
    path = tmp_path / "ours.heapprofile"
    devheap.save(make_profile({"a x.py 1;b x.py 2": 5, "c": 1}, ["live"]), path)
    return json.loads(path.read_text())


def test_our_files_and_nodes_pass(ours):
    for document in (ours, json.loads(NODES.read_text())):
        jsonschema.validate(document, models.schema("heapprofile"))
        devheap.validate(document)
        assert models.HeapProfileFile.model_validate(document).head.children


@pytest.mark.parametrize(
    ("path", "value", "schema_sees_it"),
    [
        ("head.children[0].selfSize", -1, True),
        ("head.children[0].children[0].children", None, True),
        ("head.children[1].callFrame.lineNumber", "3", True),
        ("head.children[1]", 7, True),
        ("samples[0].size", -5, True),
        ("devheap.version", 4, True),
        ("devheap.facts.library_paths", 3, True),
        ("head.children[1].id", 2, False),
        ("samples[1].nodeId", 99, False),
        ("devheap.stacks[0]", [0, 9], False),
        ("devheap.views.live.values", [1], False),
        ("devheap.view", "peak", False),
    ],
)
def test_a_fault_comes_with_its_path(ours, path, value, schema_sees_it):
    damage(ours, path, value)
    assert_fault_at(path, ours, "heapprofile", schema_sees_it)


def test_a_tree_that_holds_itself_is_a_fault(ours):
    ours["head"]["children"].append(ours["head"])
    with pytest.raises(devheap.InvalidProfile, match="twice"):
        devheap.validate(ours)


@pytest.mark.parametrize(("index", "node"), [(0, 999_999), (1, 66), (0, 0)])
def test_only_v8s_last_samples_may_lack_a_node(index, node):
    document = json.loads(NODES.read_text())
    assert document["samples"][0]["nodeId"] == 66  # The tree ends at 60.
    document["samples"][index]["nodeId"] = node
    with pytest.raises(devheap.InvalidProfile, match=f"no node has id {node}"):
        devheap.validate(document)
