"""The leak in docs/snapshots.md is found as the page says, and its fix works."""

import shlex

from tests.support.commands import devheap, devheap_json
from tests.support.docs import examples, write_examples


def test_the_leak_is_found_and_fixed(tmp_path):
    write_examples("snapshots.md", tmp_path)
    run, why = (shlex.split(line)[1:] for line in examples("snapshots.md", "sh")[0].splitlines())
    total = devheap(*run, cwd=tmp_path).stdout
    said, shown = devheap(*why, cwd=tmp_path).stdout, examples("snapshots.md", "text")[0]
    for words in (
        "400  Report",
        "400  __main__.Report.total.<dict>.<key>[*]",
        "allocated at reports.py:7 in Report.__init__.<locals>.<listcomp>",
    ):
        assert words in said
        assert words in shown

    program = tmp_path / "reports.py"
    fixed = program.read_text().replace(".cache", ".cached_property").replace(".total()", ".total")
    program.write_text(fixed)
    assert devheap(*run, cwd=tmp_path).stdout == total
    assert devheap_json(*why, cwd=tmp_path)["rows"] == []
