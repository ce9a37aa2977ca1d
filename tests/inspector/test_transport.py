"""Discovery, who may connect, and what a bad client costs the program."""

import json
import os
import signal
import socket
import struct
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import devheap
from devheap.inspector.address import Address
from tests.support.commands import assert_one_line
from tests.support.live import client_of, fetch
from tests.support.runs import wait_until

RECORDINGS = "from devheap.capture.sampler import _running; print(len(_running), end='')"


@pytest.fixture
def server():
    with devheap.listen(0) as server:
        yield server


def test_discovery(capsys, server):
    assert server.url in capsys.readouterr().err
    status, headers, body = fetch(server.url, "/json/list")
    assert (status, headers.get_content_type()) == (200, "application/json")
    assert int(headers["Content-Length"]) == len(body)
    assert not [name for name in headers if name.lower().startswith("access-control")]
    [target] = json.loads(body)
    assert (target["type"], target["webSocketDebuggerUrl"]) == ("node", server.url)
    assert json.loads(fetch(server.url, "/json/version")[2])["Browser"].startswith("devheap/")
    [tunnelled] = json.loads(fetch(server.url, "/json", Host="localhost:1234")[2])
    assert tunnelled["devtoolsFrontendUrl"].endswith(f"ws=127.0.0.1:1234/{target['id']}")
    with devheap.listen(0) as other:
        assert urlsplit(other.url).path != urlsplit(server.url).path


@pytest.mark.parametrize(
    "host",
    [
        *["rebound.example", "localhost.example:1", "127.0.0.1.example", "a@127.0.0.1", "[", ""],
        *["0.0.0.0", "0.1.2.3:9229", "[::]", "[::ffff:0.0.0.0]"],
    ],
)
def test_a_host_that_a_web_page_could_own_is_refused(server, host):
    assert fetch(server.url, "/json", Host=host)[0] == 400


@pytest.mark.parametrize(
    ("origin", "is_allowed"),
    [
        ("devtools://devtools", True),
        ("http://127.0.0.1:9222", True),
        ("https://page.example", False),
        ("http://127.0.0.1:80.example", False),
        ("null", False),
    ],
)
def test_origins(server, origin, is_allowed):
    try:
        with client_of(server.url, origin=origin) as client:
            assert is_allowed and client.call("Runtime.getIsolateId")
    except InvalidStatus as refusal:
        assert (is_allowed, refusal.response.status_code) == (False, 403)


def test_a_wrong_id_is_refused(server):
    with pytest.raises(InvalidStatus, match="404"), client_of(server.url[:-1]):
        pass


@pytest.mark.parametrize(
    ("message", "id", "code"),
    [
        ("{", None, -32700),
        (b"\xff\x00", None, -32700),
        ("[" * 100_000, None, -32700),
        ("[]", None, -32600),
        ('{"id": 1e99, "method": "Runtime.enable"}', None, -32600),
        ('{"id": 4}', 4, -32600),
        ('{"id": 5, "method": "Runtime.close"}', 5, -32601),
        (
            '{"id": 6, "method": "HeapProfiler.startSampling", "params": {"stackDepth": 0}}',
            6,
            -32602,
        ),
        ('{"id": 7, "method": "Profiler.stop"}', 7, -32000),
        (['{"id": 8, "meth', 'od": "HeapProfiler.stopSampling"}'], 8, -32000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_nonsense_gets_an_error_and_the_connection_lives(server, message, id, code):
    with client_of(server.url) as client:
        client.socket.send(message)
        answer = client.receive()
        assert (answer["id"], answer["error"]["code"]) == (id, code)
        assert client.call("Runtime.getIsolateId")


def test_a_huge_message_ends_only_that_connection(server):
    with client_of(server.url) as client, pytest.raises(ConnectionClosed):
        client.ask("Runtime.evaluate", expression="x" * 2**21)
    with socket.create_connection(("127.0.0.1", server.port), 30) as raw:
        raw.sendall(b"\x16\x03 not HTTP\r\n\r\n")
        assert raw.recv(100)[:10] in (b"", b"HTTP/1.1 4")
    assert fetch(server.url, "/json")[0] == 200


def test_close_ends_connections_and_frees_the_port(server):
    with client_of(server.url) as client:
        server.close()
        with pytest.raises(ConnectionClosed):
            client.receive()
    with devheap.listen(server.port) as again:
        assert fetch(again.url, "/json")[0] == 200


def test_a_client_that_vanishes_costs_the_program_nothing(program):
    program.do("signal.signal(signal.SIGPIPE, signal.SIG_DFL)")
    with client_of(program.url) as client:
        for method in ("Profiler.start", "HeapProfiler.startSampling"):
            client.call(method)
        client.call("HeapProfiler.startTrackingHeapObjects")
        assert program.do(RECORDINGS) == "3"
        client.socket.send('{"id": 9, "method": "HeapProfiler.takeHeapSnapshot"}')
        client.socket.socket.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
        )
        client.socket.socket.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: program.do(RECORDINGS) == "1")
    with client_of(program.url) as client:
        assert client.snapshot()["nodes"]
    assert program.finish() == ""


def test_exit_does_not_wait_for_a_client_that_reads_nothing(program):
    program.do("kept += [[n] for n in range(300_000)]")
    with client_of(program.url, max_queue=1, close_timeout=0.1) as client:
        client.call("HeapProfiler.startTrackingHeapObjects")
        client.socket.send('{"id": 9, "method": "HeapProfiler.takeHeapSnapshot"}')
        while "Chunk" not in client.socket.recv(60)[:60]:
            pass
        assert fetch(program.url, "/json")[0] == 200
        assert program.finish() == ""


def test_a_forked_child_keeps_no_socket_and_no_recording(program):
    sockets = "sum('socket' in os.path.realpath(e) for e in os.scandir('/proc/self/fd'))"
    program.do("import warnings; warnings.simplefilter('ignore'); " + RECORDINGS)
    with client_of(program.url) as client:
        client.call("HeapProfiler.startTrackingHeapObjects")
        report = f"print({sockets}, len(_running), end=' ', flush=True)"
        both = program.do(f"(os.wait(), {report}) if os.fork() else ({report}, os._exit(0))")
        assert both == "0 1 2 2"
        assert client.call("Runtime.getIsolateId")


def test_signals_stay_with_the_program_s_threads(program):
    program.do("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])")
    with client_of(program.url):
        os.kill(program.process.pid, signal.SIGUSR1)
        assert program.do("print(signal.sigwait([signal.SIGUSR1]).name, end='')") == "SIGUSR1"


def test_inspect_wait_holds_the_program_until_a_client_lets_it_go(start, run):
    program = start("--inspect-wait=0", source="open('started', 'w')")
    with client_of(program.url) as client:
        client.call("HeapProfiler.startSampling")
        assert "started" not in run.files()
        client.socket.send('{"id": 9, "method": "Runtime.runIfWaitingForDebugger"}')
        program.finish()
    assert "started" in run.files()


def test_ctrl_c_while_waiting_is_quiet(start):
    process = start("--inspect-wait", "--inspect=0").process
    assert "waiting" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60), process.returncode) == (("", ""), 130)


def test_a_port_in_use_is_one_line(server, run):
    done = run("print('started')", f"--inspect={server.port}", status=1)
    assert_one_line(done, f"127.0.0.1:{server.port}", "in use")
    with pytest.raises(devheap.Error, match="in use"):
        devheap.listen(server.port)


def test_an_address_beyond_loopback_gets_a_warning(server):
    assert len(server.announcement()) == 1
    server.host = "0.0.0.0"
    assert "can read this program's memory" in server.announcement()[1]


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("9000", "127.0.0.1:9000"),
        ("localhost:0", "127.0.0.1:0"),
        ("[::1]", "[::1]:9229"),
        ("::1:5", "[::1]:5"),
    ],
)
def test_addresses(text, address):
    assert str(Address.parse(text)) == address


@pytest.mark.parametrize("text", ["host:port", "70000", "a:-1", "a:"])
def test_a_bad_address_is_named(text):
    with pytest.raises(devheap.Error, match=text):
        Address.parse(text)
