"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

import devheap
from devheap.cli.main import COMMANDS
from devheap.run.options import OPTIONS
from tests.support.commands import devheap_json, python
from tests.support.docs import examples, write_examples
from tests.support.profiles import ROOT


@pytest.mark.parametrize("page", ["observers.md", "reading.md", "reference.md", "file-format.md"])
def test_examples_that_check_themselves(page, tmp_path):
    sources = examples(page)
    assert sources
    for source in sources:
        python("-c", source, cwd=tmp_path)


def test_the_example_of_labels(tmp_path):
    write_examples("labels.md", tmp_path)
    python("-m", "devheap", "run", "-o", "out.heapprofile", "tenants.py", cwd=tmp_path)
    rows = devheap_json("top", tmp_path / "out.heapprofile", "--by=label:tenant")["rows"]
    assert [(row["key"], row["self"] // 10**6) for row in rows[:2]] == [("acme", 3), ("globex", 1)]


def test_links_lead_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, f"{page.name}: {file}#{anchor}"


def test_the_reference_has_every_command_option_and_name():
    reference = (ROOT / "docs/reference.md").read_text()
    names = [*COMMANDS, *OPTIONS, *devheap.__all__]
    assert [name for name in names if f"`{name}" not in reference] == []
