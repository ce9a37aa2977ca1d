import os
import signal

import devheap
from tests.support.commands import devheap_json
from tests.support.lines import MIB, size_at
from tests.support.runs import wait_until

LEAKING = """
    import os, sys, threading
    steady, leaked = bytearray(32 << 20), []
    print(len(threading.enumerate()), flush=True)
    for line in sys.stdin:
        leaked.append(bytearray(8 << 20))  # leak
        print(flush=True)
"""


def leak_once(process):
    print(file=process.stdin, flush=True)
    process.stdout.readline()


def test_a_diff_of_two_signalled_dumps_names_the_leak(run):
    dumps = [run.folder / f"out.dump-{number}.heapprofile" for number in (1, 2)]
    with run.started(LEAKING, "--signal", "USR1") as process:
        assert process.stdout.readline() == "1\n"
        for dump in dumps:
            leak_once(process)
            process.send_signal(signal.SIGUSR1)
            wait_until(dump.exists)
        _, summary = process.communicate(timeout=60)
    assert process.returncode == 0
    assert "devheap diff out.dump-1.heapprofile out.dump-2.heapprofile" in summary
    grown = devheap_json("diff", *dumps)["rows"][0]
    assert (grown["line"], grown["self"] // MIB) == (5, 8)


def test_timed_dumps_are_thinned_to_the_disk_limit_and_keep_their_baseline(run):
    def numbers():
        return [int(path.stem.rpartition("-")[2]) for path in run.folder.glob("out.dump-*")]

    # A dump takes 3 KB, or 8 with a sample from an import. Thinning needs room for several.
    with run.started(
        LEAKING, "--every", "50ms", "--max-disk", "32k", "--interval=1m", "--seed=1"
    ) as process:
        process.stdout.readline()
        leak_once(process)
        wait_until(lambda: numbers() and len(numbers()) < max(numbers()) - 3)
        process.communicate(timeout=60)
    dumps = list(run.folder.glob("out.dump-*"))
    assert sum(dump.stat().st_size for dump in dumps) <= 32 * 1024
    assert min(numbers()) == 1
    newest = run.folder / f"out.dump-{max(numbers())}.heapprofile"
    assert devheap.load(newest).view == "live"
    assert size_at(newest, "leak") // MIB == 8


def test_a_fork_between_dumps_draws_no_warning_about_threads(run):
    assert run("import os\nif os.fork(): os.wait()", "--every=600", "-q").stderr == ""


def test_a_child_dumps_under_its_own_pid(run):
    program = """
        import os, sys
        if os.fork():
            sys.exit(os.wait()[1])
        kept = bytearray(8 << 20)  # child
        print(os.getpid(), flush=True)
        input()
    """
    with run.started(program, "--signal", "SIGUSR2") as process:
        pid = int(process.stdout.readline())
        os.kill(pid, signal.SIGUSR2)
        dump = run.folder / f"out.{pid}.dump-1.heapprofile"
        wait_until(dump.exists)
    assert size_at(dump, "child") // MIB == 8
