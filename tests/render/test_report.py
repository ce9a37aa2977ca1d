"""The report, in real Chromium and Firefox."""

import io
import re
import time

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
from tests.leaks.test_spikes import WORK
from tests.support.commands import assert_one_line, devheap, devheap_json
from tests.support.lines import MIB
from tests.support.profiles import ROOT, make_profile
from tests.support.runs import wait_until

LIBRARY = "/venv/site-packages/orm/query.py"
in_both = pytest.mark.parametrize("report", ["browser", "firefox"], indirect=True)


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
    assert page.texts("#leaks .badge")[:2] == ["growing", "levelled"]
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
    assert "app.py:6" in bare.text("#lines")
    assert set(bare.texts(".source")) <= {"(importing modules)"}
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


@in_both
def test_zooming(page):
    assert names(page) == ["all", "main", "orders", "search", "fetch", "fetch"]
    page.click(".box", "search")
    assert names(page) == ["all", "main", "search", "fetch"]
    assert page.text("#status") == "10.0 MiB in all · zoomed to 4.0 MiB (40.0%)"
    assert page.texts("td.self") == ["3.0 MiB 30.0%", "1.0 MiB 10.0%", ""]
    page.click("#reset")
    assert len(names(page)) == 6 and not page.texts("#reset")


@in_both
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


@in_both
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


def test_a_difference_shows_what_shrank_and_what_grew(report, tmp_path):
    save(make_profile({"main a.py 1;leak a.py 2": 9 * MIB}), tmp_path / "old.heapprofile")
    save(make_profile({"main a.py 1;cache a.py 7": MIB}), tmp_path / "new.heapprofile")
    page = report("old.heapprofile", "new.heapprofile", command="diff")
    assert page.texts("#answer p") == [
        "The memory shrank by 8.0 MiB: 1.0 MiB was gained, and 9.0 MiB went.",
        "a.py:2 in leak shrank by 9.0 MiB.",
        "a.py:7 in cache grew by 1.0 MiB.",
    ]
    assert page.texts("#changes b") == ["-9.0 MiB", "+1.0 MiB"]
    assert (page.text("#status"), names(page)[-1]) == ("9.0 MiB in all", "leak")
    page.click("#views label", "grew")
    assert (page.text("#status"), names(page)[-1]) == ("1.0 MiB in all", "cache")


@in_both
def test_a_mark_in_the_chart_shows_its_lines(report):
    page = report(ROOT / "fixtures/recording/version-3.gz")
    assert re.fullmatch(r"(\d\d:\d\d:\d\d\.\d\d( \| )?){5}", page.text(".times span"))
    page.click(".mark.spike")
    wait_until(lambda: page.text("#status") == "85.8 MiB added by spike 1")
    assert names(page)[-1] == "export"
    wait_until(lambda: 0 <= top_of(page, "#flame") < 500)
    page.click(".mark.killed")
    wait_until(lambda: names(page)[-1] == "upload")
    page.click("#views label", "live")
    assert page.text("#status") == "76.3 MiB in all"


def test_each_worker_has_a_curve_on_request(report, run):
    run(WORK + "    for _ in range(2): os.fork() or (blocks(9), work(300), os._exit(0)); os.wait()")
    page = report(run.folder)
    page.click("#time label")
    pids = [path.name.split(".")[1] for path in run.children()]
    assert set(pids) < set(page.texts("#time .legend span"))
    assert all(pid in page.text("#choices label") for pid in pids)


def top_of(page, selector):
    return page.tab.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().top")


@in_both
def test_a_search_counts_whole_stacks_and_enter_goes_to_each_match(page):
    page.click("label", "Own code only")
    page.press("/", *"orm/")
    assert page.text("#status").endswith("the search matches 8.0 MiB (80.0%)")
    assert page.texts(".match > span") == ["orders", "search"]
    for place, name in (1, "orders"), (2, "search"), (1, "orders"):
        page.press("Enter")
        assert page.text("#status").endswith(f"match {place} of 2") and name in page.text("#detail")
    page.press("Escape")
    assert page.text("#status") == "10.0 MiB in all"


@in_both
def test_the_address_keeps_the_view(page, report, tmp_path):
    page.click("td.line", "in fetch")
    assert names(page) == ["all", "main", "orders", "fetch"]
    page.click("label", "Own code only")
    assert names(page) == ["all", "main", "orders"] and "zoomed to 6.0 MiB" in page.text("#status")
    page.choose("route", "POST")
    status, address = page.text("#status"), page.tab.evaluate("location.hash")
    sent = report(tmp_path / "shop.heapprofile", address=address)
    assert (sent.text("#status"), names(sent)) == (status, ["all", "main", "orders"])
    sent.press("Escape")
    assert "zoomed" not in sent.text("#status")
    sent.tab.evaluate("history.back()")
    wait_until(lambda: sent.text("#status") == status)
    broken = report(tmp_path / "shop.heapprofile", address="#view=x&zoom=99.a&label.x=%zz")
    assert broken.text("#status")


@in_both
def test_nothing_moves_under_the_pointer_and_narrow_frames_leave_a_mark(report, tmp_path):
    deep = ";".join(f"d{depth} a.py {depth}" for depth in range(1, 60))
    wide = {f"main a.py 70;fan a.py 71;f{n} a.py {100 + n}": 2304 for n in range(600)}
    save(make_profile(wide | {deep: 2 * MIB}), tmp_path / "a.heapprofile")
    page = report("a.heapprofile")
    assert page.text(".smaller") == "600 too narrow to draw"
    middle = page.scroll_to(".box", "fan")
    time.sleep(0.5)  # Firefox ends a scroll a moment later, and a pixel off.
    before = top_of(page, "#flame")
    page.tab.click_at(*middle, times=2)
    assert "zoomed to 1.3 MiB" in page.text("#status") and names(page)[2] == "fan"
    page.press("/", *"f599")
    assert page.texts("td.self") == [f"{format_amount(2304, 'bytes')} 0.1%"]
    assert top_of(page, "#flame") == before
    page.press("Escape", "Escape", "Tab", *["ArrowDown"] * 50)
    height = page.tab.evaluate("innerHeight")
    assert 0 <= top_of(page, "#detail") < top_of(page, "[aria-selected=true]") < height
    page.click("label", "Inverted")
    assert page.tab.evaluate("document.getElementById('flame').scrollTop") == 0


def test_a_slash_in_a_list_is_typed_there(page):
    page.choose("route", "POST /")
    assert page.tab.evaluate("document.activeElement.tagName") == "SELECT"


def test_go_s_runtime_joiners_and_controls_with_nothing_to_choose(report, tmp_path):
    family, persian = (
        "\U0001f468\u200d\U0001f469\u200d\U0001f467",
        "\u0645\u06cc\u200c\u0631\u0648\u062f",
    )
    stack = f"runtime.main runtime/proc.go 1;{family} main.go 2;{persian} main.go 3"
    save(make_profile({stack: MIB}), tmp_path / "go.heapprofile")
    page = report("go.heapprofile")
    assert page.texts(".box.own > span") == [family, persian]
    assert not page.texts("#views") and not page.texts("select")


CONTRAST = """{
    const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
    const light = (...layers) => {
        for (const colour of layers) pen.fillStyle = colour, pen.fillRect(0, 0, 1, 1);
        const pixel = [...pen.getImageData(0, 0, 1, 1).data];
        const [r, g, b] = pixel.map(n => ((n / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    Math.min(...[...document.querySelectorAll(".box > *, .badge, .mark, .remark")].map(each => {
        const layers = [];
        for (let at = each; at; at = at.parentElement)
            layers.unshift(getComputedStyle(at).backgroundColor);
        const [back, text] = [light(...layers), light(getComputedStyle(each).color)];
        return getComputedStyle(each).opacity * Math.max(back / text, text / back);
    }))
}"""


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_labels_have_enough_contrast(page, report, theme):
    for each in page, report(ROOT / "fixtures/recording/version-3.gz", address="#search=upload"):
        feature = {"name": "prefers-color-scheme", "value": theme}
        each.tab.call("Emulation.setEmulatedMedia", features=[feature])
        assert each.tab.evaluate(CONTRAST) >= 4.5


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
