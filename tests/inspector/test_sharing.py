"""The server shares descriptors, module names, threads and clocks with the program."""

import socket
import sys
from urllib.parse import urlsplit

import pytest

from tests.support.commands import python, write_program
from tests.support.live import announced_url, client_of, fetch, ids_named
from tests.support.runs import in_own_group

OUR_SOCKETS = (
    "ours = [n for n in range(3, 1024) if 'socket' in os.path.realpath(f'/proc/self/fd/{n}')]"
)


def test_a_child_keeps_the_files_that_took_our_numbers(program, run):
    with client_of(program.url, close_timeout=0.1):
        program.do(f"import warnings; warnings.simplefilter('ignore'); {OUR_SOCKETS}")
        take = "log = open('log', 'w'); [os.dup2(log.fileno(), n) for n in ours]"
        write = "[os.write(n, b'child ') for n in ours], os._exit(0)"
        program.do(f"{take}; os.wait() if os.fork() else ({write})")
        assert "the program closed our socket" in program.process.stderr.readline()
    program.do("[os.write(n, b'parent ') for n in ours]")
    assert (run.folder / "log").read_text() == "child child parent parent "


def test_sockets_that_took_our_numbers_keep_their_connections_and_data(program):
    with client_of(program.url, close_timeout=0.1) as client:
        program.do(f"import socket; {OUR_SOCKETS}")
        program.do("own, pair = socket.create_server(('127.0.0.1', 0)), socket.socketpair()")
        program.do("caller = socket.create_connection(own.getsockname()); pair[1].send(b'data')")
        program.do("os.dup2(own.fileno(), ours[0]); os.dup2(pair[0].fileno(), ours[1])")
        assert "the program closed our socket" in program.process.stderr.readline()
        with pytest.raises(Exception, match=r"close|reset"):
            client.call("Runtime.getIsolateId")
    assert program.do("own.accept(); print(os.read(ours[1], 9), end='')") == "b'data'"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(program.url).port))


def test_the_program_s_modules_win_over_those_that_we_imported(start, run):
    (run.folder / "lib").mkdir()
    for name in ("secrets.py", "email.py", "lib/uuid.py", "lib/websockets.py"):
        (run.folder / name).write_text("MINE = True")
    source = """
        import json, sys
        sys.path.insert(0, "lib")
        import decimal, email, numbers, secrets, uuid, websockets
        print(email.MINE, secrets.MINE, uuid.MINE, websockets.MINE, "pydantic" in sys.modules,
              isinstance(decimal.Decimal(), numbers.Number), json.__loader__, flush=True)
        import pydantic
        class Item(pydantic.BaseModel):
            price: decimal.Decimal
        kept = Item(price="1.5")
        print(kept, flush=True)
        input()
    """
    program = start("--inspect=0", source=source)
    output = program.process.stdout
    assert output.readline().startswith("True True True True False True <_frozen_importlib")
    assert output.readline() == "price=Decimal('1.5')\n"
    assert fetch(program.url, "/json")[0] == 200
    with client_of(program.url) as client:
        client.call("HeapProfiler.startSampling")
        assert len(ids_named(client.snapshot(), "Item")) == 1
        assert client.call("HeapProfiler.stopSampling")["profile"]


PATCHES = {
    "eventlet": "import eventlet; eventlet.monkey_patch()",
    "gevent": "import gevent.monkey; gevent.monkey.patch_all()",
    "freezegun": "import freezegun; freezegun.freeze_time('2020-01-01').start()",
}


@pytest.mark.one_python
@pytest.mark.parametrize("patcher", PATCHES)
@pytest.mark.parametrize("under_run", [True, False])
def test_it_serves_quietly_in_a_patched_program(tmp_path, patcher, under_run):
    pytest.importorskip("greenlet")
    listen = "" if under_run else "import devheap; devheap.listen(0)"
    source = (
        f"{PATCHES[patcher]}\n{listen}\nclass Kept: pass\nkept = Kept()\nprint(flush=True)\ninput()"
    )
    write_program(tmp_path, source)
    run = ["-m", "devheap", "run", "-q", "--inspect=0"] * under_run
    with in_own_group([sys.executable, "-Wignore", *run, "app.py"], cwd=tmp_path) as process:
        url = announced_url(process)
        process.stdout.readline()
        with client_of(url) as client:
            client.call("HeapProfiler.startTrackingHeapObjects")
            while len(client.told("HeapProfiler.lastSeenObjectId")) < 3:
                client.call("Runtime.getIsolateId")
            assert client.told("HeapProfiler.lastSeenObjectId")[-1]["timestamp"] > 1.7e12
            snapshot = client.snapshot("HeapProfiler.stopTrackingHeapObjects")
        assert len(ids_named(snapshot, "Kept")) == 1
        assert process.communicate("\n", timeout=60) == ("", "")


def test_a_child_forked_from_a_thread_exits(run):
    source = """
        import os, sys, threading, warnings
        warnings.simplefilter("ignore")
        def job():
            if not (pid := os.fork()):
                sys.exit(0)
            print(os.waitpid(pid, 0)[1])
        threading.Thread(target=job).start()
    """
    assert run(source, "--inspect=0").stdout == "0\n"


def test_an_old_websockets_is_named(tmp_path):
    (tmp_path / "websockets.py").write_text("__version__ = '12.0'")
    done = python("-c", "import devheap; devheap.listen(0)", cwd=tmp_path, status=1)
    assert "needs websockets 15.0 or later, and this process has 12.0" in done.stderr
