"""The report, in real Chromium."""

import io
import re

import pytest

from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame
from devheap.model.profile import make_labels
from devheap.model.run import RunInfo
from devheap.outputs import save
from devheap.questions.story import find_story
from devheap.render.html import stacks
from devheap.render.html.writing import write_page
from devheap.units import format_amount
from tests.leaks.test_command import HELD, SHOP
from tests.support.commands import assert_one_line, devheap, devheap_json
from tests.support.lines import MIB
from tests.support.profiles import ROOT

LIBRARY = "/venv/site-packages/orm/query.py"


def shop(path, scale=1):
    """At the peak: 6 MiB by way of `orders`, and 4 by way of `search`. 8 of them are in `fetch`."""
    builder = ProfileBuilder(["peak", "live"])
    main, orders, search = (
        builder.frame(CallFrame(name, "/app/shop.py", line))
        for line, name in enumerate(["main", "orders", "search"], 1)
    )
    fetch = builder.frame(CallFrame("fetch", LIBRARY, 9))
    for stack, peak, live, route in [
        ([main, orders, fetch], 5, 1, "POST /orders"),
        ([main, orders], 1, 0, "POST /orders"),
        ([main, search, fetch], 3, 2, "GET /search"),
        ([main, search], 1, 0, "GET /search"),
    ]:
        sizes = peak * MIB * scale, live * MIB * scale
        builder.add(stack, *sizes, labels=make_labels({"route": route}))
    save(builder.build(), path)
    return path


@pytest.fixture
def page(report, tmp_path):
    return report(shop(tmp_path / "shop.heapprofile"))


def names(page):
    return page.texts(".box > span")


def test_a_real_run_tells_its_story(report, run):
    run(SHOP, arguments=["--password=hunter2"])
    page = report(run.output)
    assert page.text("h1") == "app.py"
    assert re.match(
        r"app.py:7 in <module> grew by [\d.]+ MiB in [\d.]+ s\.", page.text("#answer p")
    )
    assert "app.py:6 in <module>, which has levelled off" in page.text("#answer p")
    assert page.texts("#leaks .badge")[:3] == ["growing", "levelled", "startup"]
    assert page.texts("#time .legend span") == ["live heap", "RSS"]
    python = format_amount(devheap_json("rss", run.output)["parts"]["python"], "bytes")
    assert f"python Python objects and frames {python}" in page.text("#rss li")
    top = devheap_json("top", run.output)["rows"][0]
    row = page.texts("#lines tbody tr")[0]
    assert f"CACHE.append(bytes(10_000)) python {format_amount(top['self'], 'bytes')}" in row
    assert f"± {format_amount(top['error'], 'bytes')} {top['count']:,}" in row
    written = (run.folder / "report-0.html").read_text()
    assert len(written) < 10**6 and "hunter2" not in written and "CACHE.append" in written

    bare = report(run.output, "--no-source")
    assert "app.py:6" in bare.text("#lines") and not bare.texts(".source")
    assert "CACHE.append" not in (run.folder / "report-1.html").read_text()


def test_holders_come_without_the_program_s_data(report, run):
    run(HELD, "--snapshot=out.heapsnapshot")
    page = report(run.output, "--snapshot=out.heapsnapshot", "--no-source")
    assert " s, held as __main__.BY_TOKEN[*]" in page.text("#answer p")
    assert "held as __main__.BY_TOKEN[*]" in page.text("#holders")
    assert "garbage" in page.texts("#holders .badge")
    assert "secret-token" not in (run.folder / "report-0.html").read_text()


def test_sections_with_no_data_are_left_out(page):
    assert page.texts("h2") == ["Where it comes from"]
    assert "the peak, 6.0 MiB or 60%, comes from /app/shop.py:2 in orders" in page.text("#answer")


def test_zooming(page):
    assert names(page) == ["all", "main", "orders", "search", "fetch", "fetch"]
    page.click(".box", "search")
    assert names(page) == ["all", "main", "search", "fetch"]
    assert page.text("#status") == "10.0 MiB in all · zoomed to 4.0 MiB (40.0%)"
    assert page.texts("td.self") == ["3.0 MiB 30.0%", "1.0 MiB 10.0%", ""]
    page.click("#reset")
    assert len(names(page)) == 6 and not page.texts("#reset")


def test_views_inversion_own_code_and_labels(page):
    page.click("#views label", "live")
    assert page.text("#status") == "3.0 MiB in all" and names(page)[2] == "search"
    page.click("#views label", "peak")
    page.click("label", "Inverted")
    assert names(page)[:2] == ["all", "fetch"]
    page.click("label", "Own code only")
    assert names(page) == ["all", "orders", "search", "main", "main"]
    assert page.texts("td.self")[0] == "6.0 MiB 60.0%"
    page.choose("route", "GET")
    assert (page.text("#status"), names(page)) == ("4.0 MiB in all", ["all", "search", "main"])


def test_sorting(page):
    assert page.texts("td.line")[0] == "orm/query.py:9 in fetch"
    page.click("th button", "total")
    assert page.texts("td.total") == [f"{n}.0 MiB {n}0.0%" for n in (10, 8, 6, 4)]
    page.click("th button", "total")
    assert page.texts("td.line")[0] == "/app/shop.py:3 in search"


def test_the_keyboard_alone(page):
    page.press("/", *"FETCH")
    assert page.text("#status").endswith("the search matches 8.0 MiB (80.0%)")
    assert page.texts(".match > span") == ["fetch"] * 2 and len(page.texts("td.line")) == 1
    page.press("Tab", "ArrowDown", "ArrowDown", "ArrowRight")
    assert page.text("#detail") == "/app/shop.py:3 in search 4.0 MiB 40.0%"
    page.press("Enter")
    assert "zoomed to 4.0 MiB" in page.text("#status")
    page.press("Escape")
    assert "zoomed" not in page.text("#status")


def test_a_choice_of_process(report, tmp_path):
    page = report(*(shop(tmp_path / f"w{scale}.heapprofile", scale) for scale in (1, 2)))
    assert page.text("#status") == "30.0 MiB in all" and "upper bound" in page.text(".notes")
    page.choose("process", "w2")
    assert page.text("#status") == "20.0 MiB in all"


@pytest.mark.parametrize(
    "file",
    ["cpuprofile/cart.cpuprofile", "heaptrack/heaptrack.catalog.zst", "massif/lexer-xtree.ms"],
)
def test_convert_gives_it_for_any_profile(report, file):
    listing = devheap_json("top", ROOT / "fixtures" / file)
    page = report(ROOT / "fixtures" / file, command="convert")
    assert page.text("#status") == f"{format_amount(listing['total'], listing['unit'])} in all"


def test_a_difference_says_what_it_leaves_out(report):
    assert "that shrank is left out" in report(ROOT / "fixtures/pprof/queue-delta.pb.gz").text(
        ".notes"
    )


HOSTILE = "</script><!--<img src=x onerror=alert(1)>\"'&amp; $data"


def test_names_paths_and_labels_stay_text_and_fit_a_phone(report, tmp_path):
    builder = ProfileBuilder()
    frame = builder.frame(CallFrame(HOSTILE + "w" * 300, f"/{HOSTILE}.py", 1))
    for value in (HOSTILE, "__proto__"):
        builder.add([frame], MIB, labels=make_labels({HOSTILE: value, "__proto__": value}))
    profile = builder.build(notes=[HOSTILE])
    profile.run = RunInfo(command=["python", "<img src=x>"])
    save(profile, tmp_path / "odd.heapprofile")
    page = report(tmp_path / "odd.heapprofile")
    for selector in ("#answer", ".notes", ".box", "td.line", "#choices label"):
        assert HOSTILE in page.text(selector), selector
    assert page.text("h1") == "<img src=x>" and page.tab.evaluate("document.images.length") == 0
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.tab.call("Emulation.setDeviceMetricsOverride", **phone)
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= 360


def many_stacks(count):
    builder = ProfileBuilder()
    for number in range(1, count + 1):
        places = (CallFrame(f"f{number % n}", "/app.py", n) for n in (7, 101, 1009, 10007, count))
        builder.add(map(builder.frame, places), number)
    return builder.build()


def test_a_large_profile_is_packed_and_loses_nothing(report, tmp_path):
    save(many_stacks(70_000), tmp_path / "many.pb.gz")
    page = report(tmp_path / "many.pb.gz")
    assert page.text("#status") == f"{format_amount(70_000 * 70_001 / 2, 'bytes')} in all"
    page.click(".box", "f3")
    assert "(14.3%)" in page.text("#status")
    assert page.texts("td.line")[0] == "/app.py:70000 in f69996"


def test_past_the_limit_the_smallest_are_folded_and_the_page_says_so(monkeypatch):
    monkeypatch.setattr(stacks, "MOST_STACKS", 10)
    shown, _ = stacks.for_page(many_stacks(100))
    assert sorted(shown.views[""].values) == [*range(91, 101), sum(range(91))]
    [note] = write_page(find_story([("x", many_stacks(100))], None, {}), written := io.BytesIO())
    assert "the 90 smallest stacks folded" in note and note[1:].encode() in written.getvalue()


def test_a_failure_is_one_line_and_writes_nothing(tmp_path):
    heap, cpu = shop(tmp_path / "a.heapprofile"), ROOT / "fixtures/cpuprofile/cart.cpuprofile"
    assert_one_line(devheap("report", heap, "-o", heap, status=2), "end it in .html")
    assert_one_line(devheap("report", heap, cpu, "-o", tmp_path / "a.html", status=1), "time")
    assert list(tmp_path.iterdir()) == [heap]
