"""Any larger collection of files: DEVHEAP_CORPUS names a folder laid out as `fixtures/` is."""

import os
from pathlib import Path

import pytest

from tests.formats.expectations import check_entry, check_in_devtools, entries, entry_id

CORPUS = os.environ.get("DEVHEAP_CORPUS")
pytestmark = [
    pytest.mark.may_skip,
    pytest.mark.parametrize(
        "entry", entries(Path(CORPUS)) if CORPUS else [], ids=entry_id if CORPUS else None
    ),
]


def test_numbers(entry):
    check_entry(entry)


def test_in_devtools(entry, devtools, tmp_path):
    if profile := check_entry(entry):
        check_in_devtools(entry, profile, devtools, tmp_path)
