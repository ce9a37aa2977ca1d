"""Each way of breaking a snapshot is a fault with its JSON path, and never a traceback."""

import json
from contextlib import suppress

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import devheap
from devheap import models
from devheap.cli.main import main
from devheap.formats.devtools.string_table import StringTable
from tests.snapshots.test_why import VERSION_1
from tests.support.faults import damage
from tests.support.texts import random_texts


def document():
    return json.loads(VERSION_1.read_text())


def test_our_file_fits_the_model_and_the_schema():
    devheap.validate(VERSION_1)
    jsonschema.validate(document(), models.schema("heapsnapshot"))
    assert models.HeapSnapshotFile.model_validate(document()).snapshot.devheap.version == 1


@pytest.mark.parametrize(
    ("path", "value", "stops_why"),
    [
        ("snapshot.node_count", 9999, True),
        ("snapshot.edge_count", 1, True),
        ("snapshot.trace_function_count", 9999, False),
        ("snapshot.meta.node_fields", ["type"], True),
        ("snapshot.devheap.version", 2, True),
        ("strings", None, True),
        ("strings[1]", 5, True),
        ("nodes[0]", 99, True),
        ("nodes[1]", 9999, True),
        ("nodes[3]", -1, True),
        ("nodes[5]", 9999, True),
        ("edges[1]", 9999, True),
        ("edges[2]", 7, True),
        ("edges[2]", 60_000, True),
        ("trace_tree", [1, 9999, 0, 0, []], True),
        ("nodes[8]", 1, False),
        ("nodes[9]", 2**32, False),
        ("samples", None, False),
    ],
)
def test_a_fault_comes_with_its_path(tmp_path, capsys, path, value, stops_why):
    broken = document()
    damage(broken, path, value)
    (tmp_path / "broken").write_text(json.dumps(broken))
    with pytest.raises(devheap.InvalidProfile) as caught:
        devheap.validate(tmp_path / "broken")
    assert f": $.{path}: " in str(caught.value)
    assert main(["why", str(tmp_path / "broken")]) == stops_why
    assert len(capsys.readouterr().err.splitlines()) == stops_why


def test_keys_must_come_in_the_order_that_devtools_reads():
    with pytest.raises(devheap.InvalidProfile, match="must come before"):
        devheap.validate(dict(sorted(document().items())))
    with pytest.raises(devheap.InvalidProfile, match="nothing may follow `strings`"):
        devheap.validate(document() | {"extra": []})


VALUES = st.integers(0, 40) | st.sampled_from(
    [None, True, -1, 1.5, 2**32, 2**53, 2**64, "", "type", [], [[]], [1], {}]
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), VALUES, st.sampled_from([[], ["--json"], ["--class", "Order"]]))
def test_no_damage_gives_a_traceback(tmp_path, capsys, data, value, options):
    broken = holder = document()
    while True:
        key = data.draw(
            st.sampled_from(list(holder) if type(holder) is dict else range(len(holder)))
        )
        if type(holder[key]) not in (dict, list) or not holder[key] or data.draw(VALUES) is None:
            break
        holder = holder[key]
    holder[key] = value
    path = tmp_path / "broken"
    path.write_text(json.dumps(broken))
    status = main(["why", str(path), *options])
    assert len(capsys.readouterr().err.splitlines()) == 1 or status == 0
    assert main(["validate", str(path)]) >= status, "what validates can be read"
    capsys.readouterr()


def test_strings_left_as_text_read_as_json_does():
    for text in random_texts(
        [*'"\\,] \nu0a/\x7f\x01é', '","', "\\ud83d", "\\u00e9", '\\"'], 20_000
    ):
        text = f'["{text}"]'.encode()
        if table := StringTable.at(bytearray(text), 1):
            assert list(table) == json.loads(text[: table.end + 1])
        elif text.isascii():
            with suppress(ValueError):
                assert {*map(type, json.loads(text))} != {str}
