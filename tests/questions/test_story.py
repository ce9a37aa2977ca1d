"""`devheap report` in the terminal and as data. On every kind of profile, its parts agree."""

import io
import os
import re
import signal
import time
from html import unescape

import jsonschema
import pytest

import devheap as api
from devheap.models import schema
from devheap.render.html.writing import write_page
from devheap.render.text.story import figures, story_as_text
from devheap.units import format_amount, format_size
from tests.formats.expectations import entries
from tests.leaks.test_spikes import BLOCKS, LEAK, WORK, near
from tests.support.commands import devheap, devheap_json
from tests.support.lines import MIB
from tests.support.profiles import FIXTURES


def told(*given, **options):
    """The story, once its sentences, totals, chart and tables have been checked together."""
    story = api.report(*given, **options)
    write_page(story, written := io.BytesIO())
    page, text = unescape(written.getvalue().decode()), "\n".join(story_as_text(story))
    assert story.sentences and text.startswith(story.sentences[0])
    assert all(sentence in re.sub("</?code>", "`", page) for sentence in story.sentences)
    totals = dict(figures(story))
    assert all(f"<dd>{size}</dd>" in page and size in text for size in totals.values())
    assert sum(row.self for row in story.top.rows) <= story.top.total or story.is_difference
    shares = re.findall(
        r"(-?[\d.]+)%(?:<|\s)", text + page[page.index("<main>") : page.index("<script")]
    )
    assert all(abs(float(share)) <= 100 for share in shares)
    if not (total := story.total):
        return story
    live = sum(story.whole.live.values)
    assert total.live[-1] == live and f"The heap ends at {format_size(live)}" in page
    assert totals["live at the end"] == format_amount(live, "bytes")
    assert sum(each.live[-1] for each in story.series if not each.is_gone) == live
    assert {each.seconds[-1] for each in story.series if not each.is_gone} == {total.seconds[-1]}
    assert max(total.highest) == pytest.approx(story.peak, rel=0.02, abs=MIB / 2)
    if not story.leaks.obstacle:
        assert sum(row.live for row in story.leaks.every_row if not row.part) == live
    for spike in story.spikes.spikes if story.spikes else ():
        [own] = [each for each in story.series if each.pid == spike.pid]
        assert max(own.highest) >= 0.98 * spike.peak
    assert page.count('class="mark ') >= len(story.spikes.spikes if story.spikes else ())
    return story


def one_of_each_format():
    readable = (entry for entry in entries(FIXTURES) if entry.get("expect") != "refusal")
    files = {entry["format"]: entry["file"] for entry in readable if entry["format"] != "memray"}
    return [*files.values(), "pprof/queue-delta.pb.gz", "recording/version-2.gz"]


@pytest.mark.parametrize("file", one_of_each_format())
def test_any_format(file):
    story = told(FIXTURES / file)
    assert story.top.total == api.top(FIXTURES / file).total
    jsonschema.validate(story.to_json(), schema("report"))


def test_a_spike_is_drawn_when_it_came_and_a_filter_applies_to_all(run):
    source = """
    work(1500); time.sleep(0.3)
    with devheap.label(task="export"):
        held = blocks(100); time.sleep(0.2); del held
    time.sleep(0.5); work(1500)
    """
    assert "devheap report out.heapprofile" in run(WORK + source).stderr
    story = told(run.output)
    assert "app.py:7 in work grew by" in story.sentences[0] and "spiked" in story.sentences[1]
    [series] = story.series
    high = [at for at, live in zip(series.seconds, series.live, strict=True) if live > 30 * MIB]
    low = min(at for at in series.seconds if at > high[-1])
    assert high[-1] - high[0] > 0.2 and low - high[-1] < 0.1
    listing = devheap_json("report", run.output)
    assert listing == story.to_json() and listing["spikes"] == api.spikes(run.output).to_json()
    assert devheap("report", run.output).stdout.startswith(story.sentences[0])

    for options in ({"label": "task=request"}, {"ignore": "blocks"}):
        part = told(run.output, **options)
        assert part.peak == near(15) and not part.spikes.spikes and not any(part.series[0].rss)
        assert "--{} {}".format(*options.popitem()) in part.sentences[-1]
    export = told(run.output, label="task=export")
    assert export.peak == near(100) and not export.leaks.growing


def test_a_kill_comes_first(run):
    run(WORK + "    work(2000); held = b'p' * 2**28; os.kill(os.getpid(), 9)", status=-9)
    story = told(run.output)
    assert re.search(r"killed .*app.py:12 in <module> took 256.0 MiB", story.sentences[0])
    assert story.rss.rss == near(280) and "app.py:7" in story.sentences[1]


SERVICE = """
    for leaks in (False, True, False):
        if not os.fork():
            table = blocks(8)
            for _ in range(100):
                work(10)
                leaks or SEEN.clear()
            os.write(1, f"{os.getpid()} {leaks}\\n".encode())
            time.sleep(60)
    time.sleep(60)
"""


def test_a_running_service_of_which_one_worker_leaks(run):
    with run.started(WORK + SERVICE) as master:
        pids = {leaks: pid for pid, leaks in (master.stdout.readline().split() for _ in range(3))}
        time.sleep(1)
        story, alone = told(master.pid), told(run.output)
        os.killpg(master.pid, signal.SIGKILL)
    assert f"in process {pids['True']}," in story.sentences[0] and story.total.seconds[-1] > 1
    assert story.total.live[-1] == near(29) and not story.spikes.kills
    assert "the files of its 3 workers" in alone.sentences[0]
    assert not any("too short" in sentence for sentence in alone.sentences)


@pytest.mark.one_python
def test_a_load_and_then_a_long_wait_is_no_leak(run):
    with run.started(WORK + "    held = blocks(30); print(flush=True); time.sleep(60)") as process:
        process.stdout.readline()
        time.sleep(2.5)
        story = told(process.pid)
    assert story.sentences[0].endswith("at start-up.") and story.total.seconds[-1] > 2.5


def test_of_workers_that_took_over_from_each_other_only_the_last_counts(run):
    source = """
    for _ in range(5):
        if not os.fork():
            table = blocks(20); work(300); os._exit(0)
        os.wait()
    """
    run(WORK + source)
    story = told(run.folder)
    assert (story.view, story.top.total, story.peak) == ("live", near(21.5), near(21.5))
    assert [row.line for row in story.top.rows[:2]] == [BLOCKS, LEAK]


def test_a_leak_comes_before_a_larger_cache_that_is_filling(run):
    source = """
    import functools
    @functools.lru_cache(maxsize=100_000)
    def page(number):
        return bytes(20_000)
    for number in range(1500):
        page(number); work(1)
    """
    run(WORK + source, "--snapshot=out.heapsnapshot")
    sentences = told(run.output, snapshot=run.folder / "out.heapsnapshot").sentences
    assert "app.py:7" in sentences[0] and "held as __main__.SEEN" in sentences[0]
    assert re.match(r"A cache is still filling: \S*app.py:16", sentences[-1])


def test_variables_at_the_peak_and_threads_that_wait(run):
    source = """
        import threading, time
        def wait(event):
            buffer = bytes(100_000)
            event.wait()
        def main():
            event = threading.Event()
            for _ in range(60):
                threading.Thread(target=wait, args=[event]).start()
            raw = [b"x" * (2**20 + n) for n in range(60)]
            cooked = [each.upper() for each in raw]
            result = [each.lower() for each in cooked]
            time.sleep(0.3)
            event.set()
            return len(result) + len(cooked)
        main()
    """
    run(source, "--snapshot=out.heapsnapshot", "--snapshot-at=peak")
    story = told(run.output, snapshot=run.folder / "out.heapsnapshot")
    text = " ".join(story.sentences)
    assert re.search(r"`raw` hold 65.\d MiB at the peak", text) and "60 threads wait at" in text
    write_page(story, page := io.BytesIO())
    assert all(title in page.getvalue() for title in (b"Variables at the peak", b"What waits"))


def test_the_title_is_the_application_s_and_not_the_server_s(run):
    (library := run.folder / "site-packages").mkdir()
    (library / "server.py").write_text("import sys; sys.path.append('.'); import shop")
    (run.folder / "shop.py").write_text("KEPT = bytes(2**20)")
    devheap("run", "-o", run.output, library / "server.py", cwd=run.folder)
    assert told(run.output).title == "shop"
