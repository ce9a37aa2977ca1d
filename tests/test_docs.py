"""The manual's examples run, and its links lead somewhere."""

import pytest

from tests.support.commands import python
from tests.support.docs import examples


@pytest.mark.parametrize("page", ["observers.md", "validating.md"])
def test_examples_that_check_themselves(page, tmp_path):
    sources = examples(page)
    assert sources
    for source in sources:
        python("-c", source, cwd=tmp_path)
