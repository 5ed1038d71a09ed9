"""Each export is opened in its real viewer, which must read back our figures."""

import json
import re

import pytest
from consumers import viewers
from consumers.checks import added_up, exported, in_total, ours
from consumers.runs import SHAPES, SHAPES_FOR_SLOW_VIEWERS, profile_of, simulated, tangled
from support.commands import needs

from wattline.views.text import printable

JOULES_PER_PICOWATT_HOUR = 3600e-12


@pytest.fixture(scope="module")
def browser():
    with viewers.chromium() as launched:
        yield launched


def own_joules(top):
    return added_up((name, own) for name, (own, _) in top.items())


@needs("go")
@pytest.mark.parametrize("shape", SHAPES)
def test_pprof_reads_back_each_total(shape, tmp_path):
    profile = simulated(shape)
    path = exported(profile, tmp_path, "pb.gz")
    assert f"Type: {profile.origin}_active_energy" in viewers.pprof(path, "-top")
    for options, joules in (
        ([], profile.active_j),
        ([f"-sample_index={profile.origin}_energy"], profile.energy_j),
        ([f"-sample_index={profile.origin}_total_energy"], profile.total_j),
    ):
        top = viewers.pprof_top(path, *options)
        assert sum(own_joules(top).values()) == pytest.approx(joules, abs=1e-6)


@needs("go")
@pytest.mark.parametrize("seed", range(3))
def test_pprof_agrees_on_recursive_functions_and_lines(seed, tmp_path):
    profile = profile_of([tangled(seed), tangled(seed + 10)])
    path = exported(profile, tmp_path, "pprof")
    top = viewers.pprof_top(path)
    assert own_joules(top) == ours(profile, "function", "self_j")
    inclusive = added_up((name, joules) for name, (_, joules) in top.items())
    assert inclusive == ours(profile, "function", "inclusive_j")
    lines = own_joules(viewers.pprof_top(path, "-lines"))
    for row in profile.rows("line"):
        if row["line"] and row["self_j"]:
            place = f"{row['name']} {row['file']}:{row['line']}"
            assert lines[place] == pytest.approx(row["self_j"], abs=1e-6)


@needs("go")
def test_pprof_keeps_odd_names(tmp_path):
    profile = simulated("odd_names")
    top = viewers.pprof_top(exported(profile, tmp_path, "pprof"))
    wanted = added_up(
        (printable(row["name"]).strip(), row["self_j"]) for row in profile.rows("function")
    )
    assert own_joules(top) == pytest.approx(wanted, abs=1e-6)


@needs("go")
def test_pprof_labels_select_a_rank(tmp_path):
    profile = simulated("cluster")
    path = exported(profile, tmp_path, "pprof")
    for row in profile.rows("rank"):
        top = viewers.pprof_top(path, "-sample_index=2", f"-tagfocus=rank=^{row['rank']}$")
        assert sum(own_joules(top).values()) == pytest.approx(row["energy_j"])


@needs("go")
def test_pprof_shows_threads_in_place_of_missing_stacks(tmp_path):
    profile = simulated("without_stacks")
    top = viewers.pprof_top(exported(profile, tmp_path, "pprof"))
    helper = next(row for row in profile.rows("thread") if row["name"] == "helper")
    assert top["helper"][1] == pytest.approx(helper["active_j"])
    assert top["program"][1] == pytest.approx(profile.active_j)


@pytest.mark.parametrize("shape", SHAPES)
def test_speedscope_files_fit_its_schema(shape, tmp_path):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads((viewers.speedscope_folder() / "file-format-schema.json").read_text())
    path = exported(simulated(shape), tmp_path, "speedscope.json", by="thread")
    assert not list(jsonschema.Draft7Validator(schema).iter_errors(json.loads(path.read_text())))


@pytest.mark.parametrize("shape", SHAPES_FOR_SLOW_VIEWERS)
def test_speedscope_shows_our_joules(shape, browser, tmp_path):
    profile = simulated(shape)
    with viewers.speedscope(browser, exported(profile, tmp_path, "speedscope.json")) as page:
        assert f"active energy in J, {profile.origin}" in page.inner_text("body")
        table = viewers.speedscope_table(page)
    assert sum(own_joules(table).values()) == pytest.approx(profile.active_j, abs=0.02)
    if profile.has_stacks:
        assert own_joules(table) == ours(profile, "function", "self_j", tolerance=1e-3)


@pytest.mark.parametrize("shape", SHAPES_FOR_SLOW_VIEWERS)
def test_firefox_profiler_reads_back_power_threads_and_regions(shape, tmp_path):
    profile = simulated(shape)
    with viewers.firefox_profiler(exported(profile, tmp_path, "firefox.json.gz")) as ask:
        counters = ask("counter", "list")["counters"]
        threads = ask("thread", "list", "--limit", "100")["threads"]
        every_thread = ["--thread", ",".join(thread["threadHandle"] for thread in threads)]
        functions = ask("thread", "functions", "--limit", "100", *every_thread)["functions"]
        markers = ask("thread", "markers", "--list", *every_thread)["flatMarkers"]

    joules = {one["name"]: one["stats"][0]["value"] * JOULES_PER_PICOWATT_HOUR for one in counters}
    domains = profile.rows("domain")
    assert list(joules.values()) == pytest.approx([row["total_j"] for row in domains])
    assert all(row["origin"] in name for name, row in zip(joules, domains, strict=True))
    assert sum(joules[name] for name in joules if in_total(name)) == pytest.approx(profile.total_j)

    assert len(threads) == len(profile.rows("thread")) + len(profile.nodes)
    assert sum(thread["cpuMs"] for thread in threads) / 1e3 == pytest.approx(profile.cpu_s, 0.01)
    seconds = added_up(
        (one["name"], one["selfPercentage"] / 100 * profile.cpu_s) for one in functions
    )
    assert seconds == ours(profile, "function", "cpu_s", tolerance=0.01)

    def energies(kind):
        chosen = [one for one in markers if one["markerType"] == kind]
        return added_up((one["name"], one["data"].get("energy_j")) for one in chosen)

    assert energies("Region") == ours(profile, "region", "energy_j")
    assert energies("Thread") == {"thread energy": pytest.approx(profile.energy_j)}
    gaps = [(one["start"], one["duration"]) for one in markers if one["markerType"] == "Gap"]
    assert gaps == ([(1000, 1000)] if shape in ("with_gap", "everything") else [])


@pytest.mark.parametrize("shape", SHAPES_FOR_SLOW_VIEWERS)
def test_perfetto_reads_back_power_calls_and_regions(shape, browser, tmp_path):
    profile = simulated(shape)
    with viewers.perfetto(browser, exported(profile, tmp_path, "perfetto.json")) as page:

        def query(sql):
            return viewers.perfetto_query(page, sql)

        def slices(argument, where):
            amount = f"extract_arg(arg_set_id, 'args.{argument}')"
            rows = query(f"select name, {amount} from slice where {where}")
            # Perfetto v52 leaves a backslash as JSON spells it.
            return added_up((re.sub(r"\\\\|\\u005c", r"\\", name), one) for name, one in rows)

        assert not query("select name from stats where value > 0 and severity != 'info'")
        tracks = query(
            """select name, sum(value * dur) / 1e9 from (
                 select track_id, value, lead(ts) over (partition by track_id order by ts) - ts dur
                 from counter)
               join counter_track track on track.id = track_id
               where name glob '* W' group by track_id"""
        )
        assert sorted(joules for _, joules in tracks) == pytest.approx(
            sorted(row["total_j"] for row in profile.rows("domain"))
        )
        assert sum(joules for name, joules in tracks if in_total(name)) == pytest.approx(
            profile.total_j
        )
        is_call = f"category = '{profile.origin}'"
        assert slices("self_j", is_call) == ours(profile, "function", "self_j")
        outermost = slices("inclusive_j", f"{is_call} and depth = 0")
        assert sum(outermost.values()) == pytest.approx(profile.active_j)
        assert slices("energy_j", "category = 'region'") == ours(profile, "region", "energy_j")
        gaps = query("select ts, dur from slice where category = 'gap'")
        assert gaps == ([[10**9, 10**9]] if shape in ("with_gap", "everything") else [])
