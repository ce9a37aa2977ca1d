"""`diff` of two runs between which the program was edited."""

from devheap.model.source_lines import without_strings
from tests.support.commands import assert_one_line, devheap, devheap_json

BEFORE = """
    def load():
        moved = bytearray(30_000_000)
        backup = bytes(moved), "hunter2"
        edited = bytearray(20_000_000)
        return moved, backup, edited
    kept = load()
"""
AFTER = """
    # A new line.
    def load():
        moved = bytearray(30_000_000)
        edited = bytearray(15_000_000)
        return moved, edited
    kept = load()
"""


def test_a_fix_is_one_row_and_quotes_its_own_version(run):
    run(BEFORE)
    old = run.output.rename(run.folder / "old.heapprofile")
    assert "hunter2" not in old.read_text()
    run(AFTER)
    rows = devheap_json("diff", old, run.output)["rows"]
    assert [(row["line"], round(row["self"], -5)) for row in rows if abs(row["self"]) > 10**6] == [
        (3, -30_000_000),
        (4, -5_000_000),
    ]
    text = devheap("diff", old, run.output).stdout
    assert (
        'app.py:3 in load (old version)\n                    backup = bytes(moved), "..."' in text
    )
    assert "backup = " in devheap("top", old).stdout

    devheap("diff", old, run.output, "--fail-above=0%")
    devheap("diff", run.output, old, "--fail-above=80%")
    assert (
        "above the limit" in devheap("diff", run.output, old, "--fail-above=75%", status=3).stderr
    )
    assert_one_line(devheap("diff", old, old, "--fail-above=x%", status=2), "like 10%")


def test_no_string_or_comment_is_kept():
    line = r"""f('a\'b', "c#d", e)  # 'secret"""
    assert without_strings(line) == 'f("...", "...", e)'
    assert "secret" not in without_strings('x = """secret')


def test_a_peak_inside_a_library_leads_with_the_users_line(run):
    source = "import json\nrows = json.loads('[' + '[1.5],' * 200_000 + '1]')"
    lines = run(source).stderr.splitlines()
    assert lines[1].startswith("app.py:2 in <module> took ")
    assert lines[3].endswith("through JSONDecoder.raw_decode in json/decoder.py")
