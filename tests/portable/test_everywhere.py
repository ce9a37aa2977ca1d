"""What works on every system. `.ci/on-system` runs these on Windows, musl and plain POSIX too."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from unittest.mock import Mock

import pytest

import devheap
from devheap._native import core
from tests.support import commands
from tests.support.commands import assert_one_line, devheap_json, python, write_program
from tests.support.lines import MIB, assert_estimates, size_at
from tests.support.runs import wait_until

KEEP = "kept = [bytes(967) for _ in range(20_000)]  # kept\n"


def assert_has_kept(source, view="live"):
    assert_estimates(size_at(source, "kept", view), 20_000_000, 1000, slack=0.02)


def test_run_behaves_as_python_does(run):
    source = f"import sys\n{KEEP}print(ascii(sys.argv[1:]), __name__)\nsys.exit(7)"
    arguments = ["a b", 'c"d', "e\\", ""]
    done = run(source, arguments=arguments, status=7)
    assert done.stdout == f"{arguments!a} __main__\n"
    assert "app.py:2" in done.stderr and "\\u25" not in done.stderr
    assert_has_kept(run.output)
    assert run.files() == ["app.py", "out.heapprofile"]
    devheap.validate(run.output)


@pytest.mark.parametrize("handler", ["except KeyboardInterrupt: sys.exit(5)", "finally: pass"])
def test_ctrl_c_means_what_it_does_to_python(tmp_path, handler):
    program = f"""
        import os, signal, sys, time
        {KEEP}
        if os.name == "nt":  # A process inherits its parent's choice to ignore it.
            __import__("ctypes").windll.kernel32.SetConsoleCtrlHandler(None, False)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            os.kill(0, getattr(signal, "CTRL_C_EVENT", signal.SIGINT))
            for _ in range(600): time.sleep(0.05)
        {handler}
    """
    # The signal goes to the whole console or process group, so each run gets its own.
    apart = {"start_new_session": True, "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0)}
    plain, watched = (
        subprocess.run(
            [sys.executable, *before, write_program(tmp_path, program)],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            **apart,
        )
        for before in ([], ["-m", "devheap", "run", "-q", "--seed=1", "-o", "out.heapprofile"])
    )
    assert plain.returncode != 0
    assert (watched.returncode, watched.stderr) == (plain.returncode, plain.stderr)
    assert_has_kept(tmp_path / "out.heapprofile")


def test_a_virtual_environment_s_python_obeys_the_variable(tmp_path):
    # Wine 8 lacks what `copy2` calls.
    create = "import shutil, venv; shutil.copy2 = shutil.copy; venv.main(['--without-pip', 'env'])"
    python("-c", create, cwd=tmp_path)
    executable = next(tmp_path.glob("env/*/python" + ".exe" * (os.name == "nt")))
    [packages] = tmp_path.glob("env/**/site-packages")
    folders = [os.path.dirname(devheap.__path__[0]), *sys.path]
    hook = os.path.join(devheap.__path__[0], "_boot", "devheap.pth")
    with open(hook) as file:
        (packages / "devheap.pth").write_text("\n".join([*filter(None, folders), file.read()]))
    environment = {**os.environ, "DEVHEAP_OPTIONS": "-o out.heapprofile --seed 1"}
    command = [executable, write_program(tmp_path, KEEP)]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)
    assert_has_kept(tmp_path / "out.heapprofile")


def test_children_get_their_own_profiles(run):
    program = f"""
        import multiprocessing, subprocess, sys
        def work():
            {KEEP}
        if sys.argv[1:] == ["child"]:
            work()
        elif __name__ == "__main__":
            subprocess.run([sys.executable, __file__, "child"], check=True)
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start(), worker.join()
    """
    run(program)
    assert sum(size_at(child, "kept", "peak") > 15 * MIB for child in run.children()) == 2


def test_numpy_s_memory_is_on_its_line(run):
    pytest.importorskip("numpy")
    run("import numpy\nkept = numpy.ones(10_000_000)  # kept\ngone = kept * 2  # gone\ndel gone")
    assert size_at(run.output, "kept", "live") == pytest.approx(80e6, rel=0.01)
    assert size_at(run.output, "gone", "peak") == pytest.approx(80e6, rel=0.01)
    assert size_at(run.output, "gone", "live") < MIB


@pytest.mark.may_skip
@pytest.mark.skipif(core.SYSTEM == "other_posix", reason="it sees only numpy's")
def test_the_malloc_of_a_library_that_is_loaded_later_is_seen(run):
    program = """
        import zstandard
        kept = zstandard.ZstdCompressor(level=15)
        kept.compress(bytes(8_000_000))  # native
    """
    run(program)
    assert size_at(run.output, "native", "live") > 10 * MIB


def test_a_recording_can_be_read_as_it_grows_and_outlives_a_kill(run):
    program = """
        import os, sys
        print(os.getpid(), flush=True)
        for number in range(3000):  # Enough stacks for the file to be replaced.
            exec(compile("bytes(50_000)", f"file{number}", "exec"))
        kept = [bytes(967) for _ in range(20_000)]  # kept
        print("ready", flush=True)
        sys.stdin.read()
    """
    command = ["-m", "devheap", "run", "-o", run.output, write_program(run.folder, program)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *command], **pipes) as process:
        process.stdout.readline()
        assert process.stdout.readline().strip() == b"ready"
        assert core.is_in_use(os.fsencode(run.output))
        assert size_at(run.output, "kept", "live") > 15 * MIB
        process.kill()
        process.wait()
        wait_until(lambda: not core.is_in_use(os.fsencode(run.output)))
    assert size_at(run.output, "kept", "live") > 15 * MIB
    assert "killed" in commands.devheap("leaks", run.output).stdout
    assert "an earlier run was killed" in run("pass").stderr


def test_every_reader_answers_in_a_folder_with_an_awkward_name(tmp_path):
    folder = tmp_path / "déjà vu 数据"
    folder.mkdir()
    program = """
        import json, time, devheap
        SEEN = []
        for number in range(1500):
            with devheap.label(task="heavy" if number == 900 else "light"):
                SEEN.append(json.loads('"' + "x" * 20_000 + '"'))
                scratch = [bytes(1_000_000) for _ in range(150 * (number == 900))]
                del scratch
            time.sleep(0.0005)
    """
    options = ["-o", "a.heapprofile", "--snapshot", "a.heapsnapshot", "--seed=1"]
    commands.devheap("run", *options, write_program(folder, program).name, cwd=folder)

    def answer(*arguments):
        return devheap_json(*arguments, cwd=folder)

    own = answer("top", "a.heapprofile", "--view=live", "--by=own")["rows"][0]
    assert (own["file"], own["line"]) == ((folder / "app.py").as_posix(), 5)
    leak = answer("leaks", "a.heapprofile", "--snapshot", "a.heapsnapshot")["rows"][0]
    assert (leak["verdict"], leak["line"]) == ("growing", 5) and "SEEN" in leak["holder"]
    [spike] = answer("spikes", "a.heapprofile")["spikes"]
    assert (spike["labels"], spike["rows"][0]["line"]) == ({"task": "heavy"}, 6)
    assert answer("why", "a.heapsnapshot")["rows"][0]["retained"] > 25 * MIB
    assert answer("diff", "a.heapprofile", "a.heapprofile")["total"] == 0
    commands.devheap("report", "a.heapprofile", "-o", "a.html", cwd=folder)
    assert "app.py" in (folder / "a.html").read_text(encoding="utf-8")
    legacy = commands.devheap(
        "leaks", "a.heapprofile", cwd=folder, env={"PYTHONIOENCODING": "cp437"}
    )
    assert "app.py:5" in legacy.stdout
    if core.SYSTEM != "other_posix":
        rss = answer("rss", "a.heapprofile")
        assert 25 * MIB < rss["parts"]["python"] < rss["rss"]


def test_the_live_server(monkeypatch):
    if not importlib.util.find_spec("_ssl"):  # The client imports it, but has no use for it here.
        monkeypatch.setitem(sys.modules, "ssl", Mock(SSLSocket=Mock))
    from tests.support.live import client_of, ids_named

    class Landmark: ...

    kept = [Landmark() for _ in range(3)]
    with devheap.listen(0) as server, client_of(server.url) as client:
        assert len(ids_named(client.snapshot(), "Landmark")) == len(kept)
        assert client.call("Runtime.getHeapUsage").keys() == {"usedSize", "totalSize"}


# There is no Chrome for every system here. This one takes its pipes as Chrome does.
BROWSER = r"""
    import json, os, sys
    requests, replies = 3, 4
    if os.name == "nt":
        import msvcrt
        handles = sys.argv[-1].removeprefix("--remote-debugging-io-pipes=").split(",")
        requests, replies = (msvcrt.open_osfhandle(int(each), 0) for each in handles)
    def send(**message):
        os.write(replies, json.dumps(message).encode() + b"\0")
    while True:
        request = json.loads(os.read(requests, 9999)[:-1])
        node = {"subtype": "node", "objectId": "1"}
        send(id=request["id"], result={} if "Target.at" in request["method"] else
             {"targetInfos": [], "result": node})
        if files := request["params"].get("files"):
            os.write(os.open("shown", os.O_WRONLY | os.O_CREAT), open(files[0], "rb").read())
        elif os.path.exists("shown"):
            send(method="Target.detachedFromTarget")
"""


def test_open_hands_the_file_to_a_browser(run):
    run(KEEP)
    browser = f'"{sys.executable}" {write_program(run.folder, BROWSER, "browser.py").name}'
    done = commands.devheap("open", run.output, "--browser", browser, cwd=run.folder)
    assert "DevTools is open" in done.stderr
    assert b"app.py" in (run.folder / "shown").read_bytes()


def test_the_pytest_plugin(tmp_path):
    source = """
        import pytest
        @pytest.mark.heap_limit("5MiB")
        def test_heavy(): bytes(20_000_000)
        @pytest.mark.heap_limit("5MiB")
        def test_light(): bytes(1_000_000)
    """
    write_program(tmp_path, source, "test_it.py")
    assert "1 failed, 1 passed" in python("-m", "pytest", cwd=tmp_path, status=1).stdout


def test_the_notebook_magic(tmp_path):
    pytest.importorskip("IPython")
    program = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_line_magic("load_ext", "devheap")
        shell.run_cell({"%%devheap" + chr(10) + KEEP!r}).raise_error()
    """
    done = python("-c", textwrap.dedent(program), cwd=tmp_path, env={"IPYTHONDIR": str(tmp_path)})
    assert "bytes(967)" in done.stdout + done.stderr


@pytest.mark.may_skip
@pytest.mark.skipif(core.SYSTEM == "linux", reason="all of it works here")
@pytest.mark.parametrize(
    "command", ["ps", "serve", "run --every 5 -c pass", "run --cpu a.cpuprofile -c pass", "top 123"]
)
def test_what_needs_linux_says_so(tmp_path, command):
    done = commands.devheap(*command.split(), cwd=tmp_path, status=1)
    assert_one_line(done, "/proc" if command == "top 123" else "only on Linux")
