"""`devheap open` starts a real Chromium, and we look into it through a port of the test's own."""

import gzip
import json
import os
import sys
from contextlib import contextmanager

import pytest

import devheap
from tests.support import commands
from tests.support.browser import FLAGS, find_chromium
from tests.support.live import client_of, fetch
from tests.support.profiles import FIXTURES
from tests.support.runs import in_own_group, wait_until

ALL_TEXT = """(function text(node) {
    if (['STYLE', '#comment'].includes(node.nodeName)) return '';
    const children = [...node.shadowRoot?.childNodes ?? [], ...node.childNodes];
    return node.data ?? children.map(text).join(' ');
})(document.body)"""
MASSIF = FIXTURES / "massif/massif.out.lexer"


@contextmanager
def opened(what, folder):
    """A function that gives the text of the browser's one page."""
    if not find_chromium():
        pytest.skip("needs Chromium")
    (scratch := folder / "scratch").mkdir()
    env = {
        **os.environ,
        "TMPDIR": str(scratch),
        "DEVHEAP_BROWSER": " ".join([find_chromium(), *FLAGS]),
    }
    with in_own_group([sys.executable, "-m", "devheap", "open", what], env=env) as process:
        assert "DevTools is open" in process.stderr.readline()
        [port_file] = scratch.glob("*/browser/DevToolsActivePort")
        listing = json.loads(fetch(f"//127.0.0.1:{port_file.read_text().split()[0]}", "/json")[2])
        [page] = [each for each in listing if each["url"].startswith("devtools://")]
        with client_of(page["webSocketDebuggerUrl"]) as client:
            yield lambda: client.call("Runtime.evaluate", expression=ALL_TEXT)["result"].get(
                "value", ""
            )
            client.socket.send('{"id": 0, "method": "Page.close"}')
            assert process.wait(60) == 0
    assert list(scratch.glob("devheap-open-*/*.heapprofile")) == []


@pytest.mark.one_python
def test_another_tool_s_file_opens_in_the_memory_panel(tmp_path_factory):
    with opened(MASSIF, tmp_path_factory.mktemp("a")) as text:
        wait_until(lambda: "read_source" in text())


@pytest.mark.one_python
def test_a_packed_cpu_profile_opens_in_the_performance_panel(tmp_path_factory):
    packed = (folder := tmp_path_factory.mktemp("b")) / "misnamed.txt"
    packed.write_bytes(gzip.compress((FIXTURES / "cpuprofile/cart.cpuprofile").read_bytes()))
    with opened(packed, folder) as text:
        wait_until(lambda: "Scripting" in text())


@pytest.mark.one_python
def test_an_address_opens_the_running_program(tmp_path_factory):
    with (
        devheap.listen(0) as server,
        opened(f"localhost:{server.port}", tmp_path_factory.mktemp("c")) as text,
    ):
        wait_until(lambda: "Heap snapshot" in text() and "MB" in text())


@pytest.mark.one_python
def test_a_snapshot_with_sorted_keys_is_put_in_order(tmp_path_factory):
    document = json.loads((FIXTURES / "heapsnapshot/devheap-version-1.heapsnapshot").read_text())
    path = (folder := tmp_path_factory.mktemp("d")) / "sorted.heapsnapshot"
    path.write_text(json.dumps(document, sort_keys=True))
    assert "jq -c '{snapshot, nodes, edges," in by_hand(path)
    with opened(path, folder) as text:
        wait_until(lambda: "Order" in text())


def by_hand(*arguments, **env):
    env = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "DEVHEAP_BROWSER": "", **env}
    return commands.devheap("open", *arguments, env=env).stdout


def test_without_a_display_it_prints_the_steps():
    steps = by_hand(MASSIF, "--view", "live")
    assert f"{MASSIF.name} --view live -o massif.out-converted.heapprofile" in steps
    assert "In the Memory panel" in steps
    assert "In the Performance panel" in by_hand(FIXTURES / "cpuprofile/cart.cpuprofile")
    with devheap.listen(0) as server:
        assert f"ssh -L {server.port}:127.0.0.1:{server.port} " in by_hand(server.port)


def test_a_browser_that_fails_gives_the_steps_too():
    assert "false did not open DevTools" in by_hand(MASSIF, DEVHEAP_BROWSER="false")


def test_what_cannot_be_opened_is_one_line(tmp_path):
    with devheap.listen(0) as server:
        pass
    for what, words in [
        ("missing", "cannot read"),
        (__file__, "not a profile"),
        (server.port, "no program"),
    ]:
        commands.assert_one_line(commands.devheap("open", what, status=1), words)
