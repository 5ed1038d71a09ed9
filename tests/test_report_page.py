"""The page, in Chromium. Every test also fails on a console message or a request."""

import struct

import numpy as np
import pytest
from consumers.runs import simulated
from support.browser import PAINTED, chromium, chromium_path, opened
from support.commands import PYTHON, shown, wattline
from support.synthetic import PACKAGE, PID, Script, bursts

from wattline.analysis.attribution import attribute
from wattline.core import schema
from wattline.core.frame import Frame
from wattline.core.profile import Profile
from wattline.core.recording import Recording
from wattline.views.report import report
from wattline.views.report.page import Section, write_page

pytest.importorskip("playwright", reason="needs playwright")
pytestmark = pytest.mark.skipif(not chromium_path(), reason="needs chromium")

WORDS = ("energy_j", "total_j", "idle_j", "active_j", "others_j", "unattributed_j")
SOURCE = {"3": "int cool(void) {", "4": "  return 5;", "40": "int hot(void) {", "41": "  spin(30);"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    def open_report(profile, source=True, baseline=None, **options):
        report(profile, tmp_path / "page.html", baseline=baseline, source=source)
        return opened(browser, tmp_path / "page.html", **options)

    return open_report


def span(script, name, start, end, tid=PID):
    names = script.lists.setdefault("regions", [])
    names += [name] * (name not in names)
    times = {"start": start, "end": end, "open_ns": (end - start) * 1e9}
    script.add(schema.SPANS, tid=tid, region=names.index(name), calls=1, kind=3, **times)


def two_phases(hot_w=30, domain=PACKAGE, sampled=True):
    """Over 10 W of idle: `cool` at 5 W for 4 s, `hot` for 4 s, then 2 s asleep."""
    script = Script(10)
    main = Frame("main", "program.c", 90, 88)
    cool = script.stack(main, Frame("cool", "program.c", 4, 3))
    hot = script.stack(main, Frame("hot", "program.c", 41, 40))
    times = np.arange(0.001, 8, 0.002)
    script.runs(PID, 0, 8)
    if sampled:
        script.samples(PID, times, np.where(times < 4, cool, hot))
    script.counter(lambda t: 10 * t + np.interp(t, (0, 4, 8), (0, 20, 20 + 4 * hot_w)), domain)
    script.calibrated(**{domain.name: 10.0})
    script.lists["sources"] = [{"file": "program.c", "length": 100, "lines": SOURCE}]
    span(script, "work", 0, 8)
    span(script, "inner", 5, 6)
    span(script, "rest", 8, 10)
    return script


def at_random(seed, node):
    """Threads that sleep and recurse, with counters, regions, a neighbour and two sensors."""
    random = np.random.default_rng(seed)
    script = Script(3, node=node)
    frames = [Frame(f"f{n % 4}", "program.c", n + 1, n % 4 + 1) for n in range(8)]
    stacks = [
        script.stack(*(frames[n] for n in random.integers(8, size=depth)))
        for depth in random.integers(1, 7, size=20)
    ]
    script.lists["counters"] = ["instructions"]
    for tid in range(PID, PID + 3):
        if tid != PID:
            script.task(tid, pid=PID if tid % 2 else tid, name=f"{node}-{tid}")
        edges = np.sort(random.uniform(0, 3, 40))
        script.runs(tid, edges[::2], edges[1::2])
        times = np.concatenate([np.arange(*pair, 0.002) for pair in edges.reshape(-1, 2)])
        script.samples(tid, times, random.choice(stacks, len(times)))
        script.add(schema.COUNTS, time=edges[1::2], tid=tid, value=random.uniform(1e6, 1e9, 20))
        for start, end in np.sort(random.uniform(0, 3, 6)).reshape(-1, 2):
            span(script, f"region{random.integers(3)}", start, end, tid)
    script.others_cpu_s = lambda times: 0.3 * times
    script.counter(lambda t: 14 * t + 12 * script.cpu_s(t) + 0.2 * np.sin(9 * t))
    memory = PACKAGE._replace(name="dram-0", component="memory")
    script.counter(lambda t: 2 * t + script.cpu_s(t), memory, period_s=0.07)
    script.calibrated(package_0=10.0, dram_0=2.0)
    return script


def cluster(seed):
    return attribute(Recording([at_random(seed + n, f"node{n}").chunk(n) for n in range(2)]))


def named(rows, column):
    return {row["name"]: row[column] for row in rows}


def test_the_whole_range_gives_what_show_gives(show):
    profile = cluster(seed=1)
    tables = {
        "Functions": ("function", "self_j", "inclusive_j", "cpu_s"),
        "Lines": ("line", "self_j", "inclusive_j", "cpu_s"),
        "Processes": ("process", "energy_j", "active_j", "cpu_s"),
        "Threads": ("thread", "energy_j", "active_j", "cpu_s"),
        "Regions": ("region", "energy_j", "active_j", "cpu_s", "duration_s", "calls"),
        "Components": ("domain", "total_j", "mean_w"),
    }
    with show(profile) as page:
        page.select(0, 3)
        figures = page.figures()
        for word in WORDS:
            assert figures[word] == pytest.approx(getattr(profile, word), rel=1e-6, abs=1e-4), word
        for tab, (kind, *columns) in tables.items():
            rows, expected = page.rows(tab), profile.rows(kind)
            for column in columns:
                found, wanted = (sorted(row[column] for row in one) for one in (rows, expected))
                assert found == pytest.approx(wanted, rel=1e-6), (tab, column)
            if "counters" in expected[0]:
                wanted = sorted(row["counters"]["instructions"] for row in expected)
                assert sorted(row["counter0"] for row in rows) == pytest.approx(wanted, rel=1e-6)
        page.page.get_by_label("Power by").select_option("node")
        assert "node1" in page.view("timeline").locator(".legend").first.inner_text()


def test_any_range_agrees_with_the_profile_and_its_parts_add_up(show):
    profile = cluster(seed=5)
    with show(profile) as page:
        for start, end in np.sort(np.random.default_rng(0).uniform(0, 3, (4, 2))):
            page.select(start, end)
            figures = page.figures()
            mean_w = profile.power_w(np.array([start, end]))[0]
            assert figures["mean_w"] == pytest.approx(mean_w, rel=1e-3)
            assert figures["total_j"] == pytest.approx(mean_w * (end - start), rel=1e-3)
            joules = 0
            for costs in (node.costs for node in profile.nodes):
                inside = np.clip(costs.end, start, end) - np.clip(costs.start, start, end)
                joules += costs.joules @ (inside / (costs.end - costs.start))
            functions, threads = page.rows("Functions"), page.rows("Threads")
            assert sum(row["self_j"] for row in functions) == pytest.approx(joules, rel=1e-3)
            idle_j = sum(row["energy_j"] - row["active_j"] for row in threads)
            assert idle_j == pytest.approx(figures["idle_j"], abs=0.25)  # a reading at each end


def test_a_dense_recording_is_joined_in_time_and_keeps_its_totals(show, tmp_path):
    profile = bursts((5, 15, 30), 0.02, threads=16)[0].profile()
    with show(profile) as page:
        assert (tmp_path / "page.html").stat().st_size < 1e6
        parts = []
        for ends in ((0, 3.333), (3.333, 10)):
            page.select(*ends)
            parts.append(named(page.rows("Functions"), "self_j"))
        for name, joules in named(profile.rows("function"), "self_j").items():
            assert sum(part.get(name, 0) for part in parts) == pytest.approx(joules, rel=1e-6)


def test_dragging_selects_and_everything_follows(show):
    with show(two_phases().profile()) as page:
        page.drag(page.point(3), page.point(9))
        assert page.figures()["duration_s"] == pytest.approx(6, abs=0.03)
        page.select(3, 5.5)
        figures = page.figures()
        wanted = {"energy_j": 75, "idle_j": 25, "mean_w": 30, "peak_w": 40, "program_cpus": 1}
        assert {key: figures[key] for key in wanted} == pytest.approx(wanted, rel=2e-3)
        assert figures["phase"] == pytest.approx(1, rel=2e-3)
        functions = named(page.rows("Functions"), "self_j")
        assert functions == pytest.approx({"hot": 45, "cool": 5, "main": 0}, rel=0.01)
        # By time alone, `work` would get 2.5 / 8 of its 220 J.
        regions = named(page.rows("Regions"), "energy_j")
        assert regions == pytest.approx({"work": 75, "inner": 20}, rel=0.01)
        assert named(page.rows("Regions"), "calls") == {"work": 1, "inner": 1}
        page.page.locator(".chip").click()
        assert page.figures()["energy_j"] == pytest.approx(240)
        page.page.mouse.click(*page.point(9, ".lanes canvas"))
        assert page.figures()["duration_s"] == pytest.approx(2)


def test_a_spike_thinner_than_a_pixel_counts_and_a_gap_is_unknown(show):
    script = Script(100)
    script.counter(lambda t: 10 * t + np.interp(t, (50, 50.01), (0, 3)))
    script.add(schema.PAUSES, start=70, end=80, reason=schema.PAUSE_ASKED)
    with show(script.profile()) as page:
        assert page.figures()["peak_w"] == pytest.approx(310, rel=1e-3)
        assert page.figures()["total_j"] == pytest.approx(903, rel=1e-3)
        page.select(72, 78)
        assert {page.figures()[key] for key in (*WORDS, "mean_w", "peak_w")} == {None}
        assert "saw nothing for 6.00 s" in page.view("timeline").inner_text()


def test_without_stacks_a_range_follows_the_sensor_and_what_ran_unseen_is_unknown(show):
    with show(two_phases(sampled=False).profile()) as page:
        page.select(0, 4)
        assert page.rows("Processes")[0]["active_j"] == pytest.approx(20, rel=0.01)
        assert named(page.rows("Regions"), "active_j")["work"] == pytest.approx(20, rel=0.01)
    with show(two_phases().profile(), baseline=simulated("unseen")) as page:
        assert "A covers only part of its run" in page.view("comparison").inner_text()
        legend = page.view("timeline").locator(".legend b").all_inner_texts()
        assert legend[:4] == ["10.0 W", "20.0 W", "0 W", "30.0 W"]  # means over what was seen
        assert named(page.rows("Functions"), "self_j")["hidden"] is None
        assert named(page.rows("Threads"), "energy_j") == pytest.approx(
            {"program": 210, "unseen": None}
        )
        assert named(page.rows("Regions"), "energy_j")["within"] is None
        page.select(5, 6)
        assert named(page.rows("Functions"), "inclusive_j") == {"hidden": None, "main": None}
        assert named(page.rows("Regions"), "energy_j") == {"within": None, "across": None}


def test_zoom_pan_reference_line_and_read_out(show):
    with show(two_phases().profile(), timezone_id="UTC") as page:
        mouse, keyboard = page.page.mouse, page.page.keyboard
        mouse.move(*page.point(6))
        assert "40.0 W" in page.page.get_by_role("tooltip").inner_text()
        keyboard.down("Control")
        mouse.wheel(0, -200)
        keyboard.up("Control")
        page.page.wait_for_selector('.stage:not([data-from="0"])')
        start, end = page.in_view()
        assert end - start < 5
        assert (6 - start) / (end - start) == pytest.approx(0.6, abs=0.01)
        keyboard.down("Shift")
        page.drag(page.point(6), page.point(7))
        keyboard.up("Shift")
        assert page.in_view() == pytest.approx((start - 1, end - 1), abs=0.02)
        page.press("timeline", "Fit")
        mouse.click(*page.point(5))
        page.drag(page.point(5), page.point(2))
        assert page.reference() == pytest.approx(2, abs=0.02)
        assert "15.0 W" in page.view("timeline").locator(".legend").first.inner_text()
        page.page.get_by_label("Time", exact=True).select_option("absolute")
        assert page.page.locator(".reference").inner_text().startswith("08:00:0")


def test_playback_follows_and_stops_at_the_end_of_the_selection(show):
    with show(two_phases().profile()) as page:
        page.select(1, 9)
        for _ in range(3):
            page.press("timeline", "Zoom in")
        page.page.get_by_label("Speed").select_option("10\N{MULTIPLICATION SIGN}")
        page.press("timeline", "Play")
        page.page.wait_for_selector('.reference[data-time="9"]')
        start, end = page.in_view()
        assert 7 < start < 9 < end
        assert page.view("timeline").locator(".primary").inner_text() == "Play"


def test_from_the_flame_graph_to_the_line(show):
    with show(two_phases().profile()) as page:
        flames, source = page.view("flame"), page.view("source")
        canvas = flames.locator("canvas")
        width = canvas.bounding_box()["width"]
        hot, cool = page.colours("flame", (0.5, 0.93), y=47)
        assert sum(hot) < sum(cool) - 200  # darker, though both ran for as long
        flames.get_by_label("Search functions").fill("HOT")
        assert flames.locator("output").inner_text() == "Matches: 85.7%"
        canvas.click(position={"x": 0.95 * width, "y": 55})
        page.press("flame", "Go to source")
        line = source.locator("[aria-current]")
        assert "return 5;" in line.inner_text()
        joules = line.locator("[data-name=self_j]").get_attribute("value")
        assert float(joules) == pytest.approx(20, rel=0.01)
        assert 0 < line.bounding_box()["y"] < 1000
        source.locator(".strip").click(position={"x": 0.42 * width, "y": 5})
        assert "spin(30)" in line.inner_text()


def test_the_keyboard_is_enough(show):
    with show(two_phases().profile()) as page:
        page.page.locator(".stage").focus()
        for key in ("ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "Enter"):
            page.page.keyboard.press(key)
        assert page.in_view() == pytest.approx((0.2, 0.6))
        assert page.figures()["energy_j"] == pytest.approx(6, rel=0.01)
        page.page.keyboard.press("Escape")
        page.view("flame").locator("canvas").focus()
        for key in ("ArrowDown", "ArrowDown", "ArrowRight", "s"):
            page.page.keyboard.press(key)
        assert page.page.locator("[aria-current]").get_attribute("data-line") == "4"
        page.view("tables").get_by_role("button", name="Function", exact=True).press("Enter")
        assert [row["name"] for row in page.rows_of("tables")] == ["cool", "hot", "main"]


def test_dark_print_and_saved_images(show):
    with show(two_phases().profile(), color_scheme="dark") as page:
        root = page.page.locator("html")
        assert root.get_attribute("data-theme") == "dark"
        for view in ("timeline", "flame"):
            with page.page.expect_download() as download:
                page.press(view, "Save image")
            image = download.value.path().read_bytes()
            assert image[1:4] == b"PNG" and len(image) > 5000
            assert struct.unpack(">I", image[16:20])[0] > 1000
        page.page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.page.evaluate(PAINTED)
        assert root.get_attribute("data-theme") == "light"
        assert page.page.locator(".chart canvas").first.bounding_box()["width"] <= 700
        assert not page.page.locator("header").is_visible()
        page.page.evaluate("dispatchEvent(new Event('afterprint'))")
        page.page.get_by_role("button", name="Light").click()
        assert root.get_attribute("data-theme") == "light"


def test_two_runs_show_what_changed(show):
    with show(two_phases(hot_w=15).profile(), baseline=two_phases().profile()) as page:
        assert "B used 60.0 J less than A" in page.view("comparison").inner_text()
        changes = named(page.rows_of("difference"), "change")
        assert changes == pytest.approx({"hot": -60, "cool": 0}, abs=0.3)
        ((red, _, blue),) = page.colours("difference", [0.25], y=47)
        assert blue > red + 40
        assert (
            page.view("summary", 0).bounding_box()["y"]
            == page.view("summary", 1).bounding_box()["y"]
        )
        page.select(4, 6, run=1)
        assert named(page.rows_of("difference"), "change")["hot"] == pytest.approx(-90, abs=0.3)
        assert (
            "Comparing all of A with 4.00 s to 6.00 s of B" in page.view("difference").inner_text()
        )


@pytest.mark.parametrize(
    ("domain", "reason"),
    [
        (PACKAGE._replace(name="package-1"), "A covers package-0 and B covers package-1"),
        (PACKAGE._replace(origin="modelled"), "A is measured and B is modelled"),
    ],
)
def test_unlike_runs_are_compared_in_time_only(show, domain, reason):
    with show(two_phases(15, domain).profile(), baseline=two_phases().profile()) as page:
        assert reason in page.view("comparison").inner_text()
        changes = named(page.rows_of("comparison"), "change")
        assert {name for name in changes if changes[name] is not None} == {"Time", "CPU time"}
        assert " J" not in page.view("difference").inner_text()


def test_the_programs_text_stays_text(show):
    text = '</script><img src="x" onerror="alert(1)"><!-- $title ${1} &amp;'
    script = Script(1, node=text)
    script.facts["command"] = text
    script.task(PID, name=text, event=schema.TASK_RENAME)
    script.runs(PID, 0, 1)
    script.samples(PID, np.arange(0, 1, 0.002), script.stack(Frame(text, f"{text}.c", 1)))
    lines = {"1": text, "2": "\r\ufeff\ud800"}
    script.lists["sources"] = [{"file": f"{text}.c", "length": 2, "lines": lines}]
    script.lists["caveats"] = [("note", text)]
    span(script, text, 0, 1)
    with show(script.profile(), baseline=script.profile()) as page:
        page.page.mouse.move(*page.point(0.5, ".lanes canvas"))
        assert text in page.page.get_by_role("tooltip").inner_text()
        for tab in ("Functions", "Threads", "Regions"):
            assert page.rows(tab)[0]["name"] == text
        assert page.page.locator("[aria-current] td").nth(4).inner_text() == text
        assert page.page.title().startswith(text)
        assert not page.page.locator("img").count()


def test_a_page_says_what_it_lacks(show):
    with show(Script(1e-6).profile()) as page:
        assert "no work by a program" in page.view("summary").inner_text()
        assert "no stacks" in page.view("flame").inner_text()
        assert "no stacks" in page.view("source").inner_text()
    script = two_phases()
    with show(script.profile(), source=False) as page:
        assert "Source text was left out" in page.view("source").inner_text()
        assert "120 J" in page.page.locator("[aria-current]").inner_text()
    script.lists["sources"] = []
    with show(script.profile()) as page:
        assert "holds no text of program.c" in page.view("source").inner_text()


def test_a_meters_voltage_and_current_show_and_its_unknown_split_stays_unknown(show):
    profile = two_phases().profile()
    (node,) = profile.nodes
    times = node.usage["time_s"]
    usage = {"time_s": times, "voltage_v": 0 * times + 12, "current_a": np.where(times > 5, 3.0, 1)}
    (domain,) = node.domains
    split = domain.split._replace(idle_j=None, active_j=None, others_j=None, unattributed_j=240)
    node = node._replace(usage=usage, domains=[domain._replace(split=split)])
    with show(Profile([node], profile.recording)) as page:
        page.select(4, 8)
        wanted = {"voltage_v": 12, "current_a": 2.5, "energy_j": 160}
        figures = page.figures()
        assert figures["active_j"] is None
        assert "no work by a program" in page.view("summary").inner_text()
        assert {key: figures[key] for key in wanted} == pytest.approx(wanted, rel=1e-4)


def test_other_results_add_their_views(browser, tmp_path):
    columns = [{"key": "name", "title": "Trial"}, {"key": "j", "title": "Energy", "unit": "J"}]
    table = {"columns": columns, "rows": [{"name": "n=1", "j": 1500}, {"name": "n=2", "j": None}]}
    chart = {
        "x": {"title": "Threads", "unit": "", "values": [1, 2, 4]},
        "y": {"title": "Energy", "unit": "J"},
        "series": [{"name": "measured", "values": [9, None, 5]}],
    }
    sections = [Section("table", "Trials", table), Section("chart", "Scaling", chart)]
    write_page(tmp_path / "page.html", "A search", sections)
    with opened(browser, tmp_path / "page.html") as page:
        assert named(page.rows_of("table"), "j") == {"n=1": 1500, "n=2": None}
        assert page.view("chart").locator("canvas").bounding_box()["width"] > 1000


def test_a_real_program_from_command_to_line(browser, tmp_path):
    program, recording, output = (tmp_path / name for name in ("spin.py", "run", "page.html"))
    program.write_text(
        "import time\ndef spin():\n    while time.process_time() < 0.4: sum(range(9999))\nspin()"
    )
    assert wattline("profile", "-o", recording, "--", PYTHON, program).returncode == 0
    program.unlink()
    assert wattline("report", recording, "-o", output).returncode == 0
    with opened(browser, output) as page:
        assert page.figures()["energy_j"] == pytest.approx(shown(recording)["energy_j"])
        assert "modelled, not measured" in page.view("summary").inner_text()
        assert "spin.py" in page.view("flame").locator("figcaption").inner_text()
        page.page.get_by_label("Colour").select_option("watts")
        assert "per busy CPU" in page.view("flame").locator("figcaption").inner_text()
        page.press("summary", "spin")
        assert "sum(range(9999))" in page.page.locator("[aria-current]").inner_text()
