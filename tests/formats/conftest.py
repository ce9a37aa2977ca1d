import json

import pytest

from devheap.formats.loading import read_profile


@pytest.fixture
def read(tmp_path):
    """Reads bytes, text or a JSON value as the content of a file."""

    def read_content(content, **options):
        if isinstance(content, dict | list):
            content = json.dumps(content)
        path = tmp_path / "input"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_profile(path, **options)

    return read_content
