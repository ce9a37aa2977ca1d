"""The examples in `docs/`, so that tests run what the pages show."""

import re

from tests.support.profiles import ROOT


def examples(page, language="python"):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def write_examples(page, folder):
    """Saves each example that opens with its file's name, as in `# app.py`."""
    for source in examples(page):
        if name := re.match(r"# (\w+\.py)\n", source):
            (folder / name[1]).write_text(source)
