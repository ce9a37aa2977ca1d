"""`%%devheap` in a real Jupyter kernel."""

import pytest

import devheap
from tests.support.docs import examples

manager = pytest.importorskip("jupyter_client.manager")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def execute(folder):
    kernel, client = manager.start_new_kernel(cwd=folder)

    def execute(cell):
        """The status, and what the cell showed by kind of message."""
        shown = {}
        reply = client.execute_interactive(
            cell, timeout=120, output_hook=lambda m: shown.update({m["msg_type"]: m["content"]})
        )
        return reply["content"]["status"], shown

    try:
        assert execute(examples("notebooks.md")[0])[0] == "ok"
        yield execute
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_a_cell_runs_and_shows_its_heaviest_lines(execute, folder):
    status, shown = execute(examples("notebooks.md")[1])
    assert (status, shown["execute_result"]["data"]["text/plain"]) == ("ok", "200000")
    table = shown["display_data"]["data"]
    heaviest, source = table["text/plain"].splitlines()[1:3]
    assert "this cell, line 2" in heaviest
    assert source.strip().startswith("rows = [str(n)")
    assert "<code>index = dict.fromkeys(rows)</code>" in table["text/html"]
    saved = devheap.load(folder / table["text/plain"].split()[-1])
    assert {frame.function_name for frame in saved.head.children} == {"<module>"}
    assert execute("len(rows)")[1]["execute_result"]["data"]["text/plain"] == "200000"


def test_names_and_source_are_escaped(execute):
    execute("def make():\n    return bytearray(8 << 20), '<script>alert(1)</script>'")
    execute("make.__code__ = make.__code__.replace(co_qualname='<img src=x>')")
    _, shown = execute("%%devheap -o '<b>.heapprofile' --interval '64 KiB'\nkept = make()")
    html = shown["display_data"]["data"]["text/html"]
    assert not any(tag in html for tag in ("<script", "<img", "<b>"))
    assert all(text in html for text in ("&lt;script&gt;", "&lt;img src=x&gt;", "&lt;b&gt;", "In["))


def test_a_cell_that_raises_fails_and_still_shows_its_table(execute):
    status, shown = execute("%%devheap --view live\n\nkept = bytearray(8 << 20)\n1 / 0")
    assert (status, shown["error"]["ename"]) == ("error", "ZeroDivisionError")
    assert "this cell, line 3" in shown["display_data"]["data"]["text/plain"]
    assert "run_user_code" not in "".join(shown["error"]["traceback"])


def test_a_bad_option_is_one_line_and_the_cell_does_not_run(execute):
    status, shown = execute("%%devheap --interval lots\nprint('ran')")
    assert status == "error"
    assert shown["stream"]["text"].startswith("UsageError: interval 'lots' is not a size")


def test_one_magic_says_what_holds_the_kernel(execute):
    execute("named = bytearray(90 << 20)")
    execute("iter(bytes(60 << 20))")
    status, shown = execute("%devheap_why")
    text = shown["stream"]["text"]
    assert status == "ok"
    assert "   90.0 MiB     90.0 MiB  named\n" in text
    assert all(f"   60.0 MiB          0 B  {name}\n" in text for name in ("Out", "_"))
    assert "%reset -f out" in text
