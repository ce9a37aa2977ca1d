"""Damaging a DevTools document, and checking who notices."""

import jsonschema
import pytest

import devheap
from devheap import models


def damage(document, path, value):
    *steps, last = [
        int(s) if s.isdigit() else s for s in path.replace("[", ".").replace("]", "").split(".")
    ]
    for step in steps:
        document = document[step]
    if value is None:
        del document[last]
    else:
        document[last] = value


def assert_fault_at(path, document, kind, schema_sees_it):
    with pytest.raises(devheap.InvalidProfile) as caught:
        devheap.validate(document)
    assert str(caught.value).startswith(f"$.{path}: ")
    validator = jsonschema.Draft202012Validator(models.schema(kind))
    assert validator.is_valid(document) != schema_sees_it
