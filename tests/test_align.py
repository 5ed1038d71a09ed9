"""`import --into`, with simulated meters."""

import json
import time
import zipfile
from datetime import UTC, datetime

import numpy as np
import pytest
from support.commands import PYTHON, assert_adds_up, assert_refused, by_name, shown, wattline
from support.meter_logs import IDLE_W, WATTS, Meter, Run
from support.synthetic import PID, Script

from wattline import Recording, WattlineError, load
from wattline.analysis.attribution import attribute
from wattline.logs.importing import import_log


@pytest.fixture
def merge(tmp_path):
    def merged(run, meter, **options):
        log = run.write_log(tmp_path / "wall.csv", meter)
        profile = import_log(log, into=run.script.profile(), **options)
        return profile, profile.imports[-1]["alignment"]

    return merged


@pytest.mark.parametrize("seed", range(8))
def test_correlation_finds_the_run_within_one_sample(merge, seed):
    random = np.random.default_rng(seed)
    rate_hz, duration_s, burst_s = [(1, 400, 4), (10, 40, 0.8)][seed % 2]
    run = Run(duration_s, burst_s, seed)
    meter = Meter(rate_hz, random.uniform(0, 3600), 20, random.uniform(-100, 100), 8)
    _, alignment = merge(run, meter._replace(neighbours=seed > 3))
    assert alignment["method"] == "correlation"
    assert alignment["confidence"] > 0.999
    assert run.error_s(alignment, meter) < 1 / rate_hz


@pytest.mark.parametrize("drift_ppm", [-100, 100])
def test_drift_is_found(merge, drift_ppm):
    run, meter = Run(1200, 1.0), Meter(20, 100, 10, drift_ppm)
    _, alignment = merge(run, meter)
    assert alignment["drift_ppm"] == pytest.approx(drift_ppm, abs=15)
    assert run.error_s(alignment, meter) < 1 / 20


@pytest.mark.parametrize("shape", ["steady", "periodic"])
def test_work_without_a_pattern_is_placed_by_its_ends(merge, shape):
    run, meter = Run(60, 0.8, shape=shape), Meter(10, 77.7)
    profile, alignment = merge(run, meter)
    assert run.error_s(alignment, meter) < 0.1
    assert profile.idle_origin == "idle_intervals"
    assert profile.idle_j == pytest.approx(IDLE_W * 60, rel=0.05)


def test_a_long_fast_log_is_read_again_where_the_run_lies(tmp_path):
    run, meter = Run(5, 0.05), Meter(1000, 2100, 10)
    samples = np.zeros(len(watts := run.readings(meter)[1]), "<f4,<u2")
    samples["f0"] = watts * 1e6
    with zipfile.ZipFile(tmp_path / "capture.ppk2", "w") as archive:
        archive.writestr("metadata.json", '{"metadata": {"samplesPerSecond": 1000}}')
        archive.writestr("session.raw", samples.tobytes())
    profile = import_log(tmp_path / "capture.ppk2", into=run.script.profile(), voltage=1)
    assert run.error_s(profile.imports[0]["alignment"], meter) < 1e-3
    assert len(profile.nodes[0].edges) > 5000


def test_functions_and_regions_get_their_joules_from_the_meter(merge):
    run = Run(60)
    profile, _ = merge(run, Meter(50, noise_w=1))
    assert (profile.origin, profile.covers) == ("measured", ["power_w"])
    assert profile.total_j == pytest.approx(run.total_j, rel=0.005)
    for kind, column in (("function", "self_j"), ("region", "active_j")):
        rows = {row["name"]: row[column] for row in profile.rows(kind)}
        for name in WATTS:
            assert rows[name] == pytest.approx(run.active_j(name), rel=0.04)
    assert_adds_up(profile)


@pytest.mark.parametrize("seed", range(6))
def test_the_log_of_another_run_is_refused(tmp_path, seed):
    other = Run(200, seed=100 + seed, shape="steady" if seed == 0 else "bursts")
    log = other.write_log(tmp_path / "wall.csv", Meter(neighbours=True))
    with pytest.raises(WattlineError, match=r"does not match.*--at"):
        import_log(log, into=Run(seed=seed).script.profile())


def test_correlation_corrects_a_wrong_clock(merge):
    _, alignment = merge(Run(), Meter(clock_error_s=-3599.3))
    assert alignment["clock_error_s"] == pytest.approx(-3599.3, abs=0.1)


def bursts_log(path, starts, duration_s, clock_error_s=None, period_s=1.0):
    """A slow meter that sees the same steady work several times. The run is the one at 100 s."""
    times = np.arange(0.3, 400, period_s)
    watts = 40 + np.random.default_rng(0).standard_normal(len(times))
    for start in starts:
        watts += 45 * ((times >= start) & (times < start + duration_s))
    zero = 0 if clock_error_s is None else 1.8e9 - 100 + clock_error_s
    path.write_text("time_s,power_w\n" + "".join(map("{},{}\n".format, times + zero, watts)))
    return path


@pytest.mark.parametrize(
    ("starts", "duration_s", "clock_error_s"),
    [([100], 5, None), ([100], 5, 3600), ([40, 100, 160], 20, 3), ([40, 100, 160], 5, -3)],
)
def test_a_lone_burst_is_found_and_stamps_choose_among_repeats(
    tmp_path, starts, duration_s, clock_error_s
):
    log = bursts_log(tmp_path / "plug.csv", starts, duration_s, clock_error_s)
    profile = import_log(log, into=Run(duration_s, shape="steady").script.profile())
    assert profile.imports[0]["alignment"]["offset_s"] == pytest.approx(100, abs=1)


@pytest.mark.parametrize(("starts", "clock_error_s"), [([30, 38, 100, 200], None), ([100], 20)])
def test_a_doubtful_burst_is_refused_with_the_place_that_fits(tmp_path, starts, clock_error_s):
    log = bursts_log(tmp_path / "plug.csv", starts, 5, clock_error_s)
    with pytest.raises(WattlineError, match=r"--at=(99|100|199|200)\.\d+=0"):
        import_log(log, into=Run(5, shape="steady").script.profile())


def test_one_edge_does_not_place_a_run(tmp_path):
    script = Script(120)
    script.runs(PID, 0.4, 120)
    log = bursts_log(tmp_path / "plug.csv", [100], 120, clock_error_s=0, period_s=10)
    alignment = import_log(log, into=script.profile()).imports[0]["alignment"]
    assert alignment["clock_error_s"] == pytest.approx(0, abs=5)


def test_stamps_without_a_year_are_of_the_runs_own(tmp_path):
    run, log = Run(10), tmp_path / "plug.txt"
    began = run.script.facts["start_unix_s"]
    stamps = [datetime.fromtimestamp(began + second, UTC) for second in range(-5, 20)]
    log.write_text("".join(f"{stamp:%b %d %T} 50 W\n" for stamp in stamps))
    for at, offset_s in (((), 5), ([(f"{stamps[7]:%F %T}", 0)], 7)):
        profile = import_log(log, into=run.script.profile(), timezone="UTC", at=at)
        assert profile.imports[0]["alignment"]["offset_s"] == pytest.approx(offset_s)


def test_timestamps_align_what_correlation_cannot(tmp_path):
    run, log = Run(10), tmp_path / "plug.csv"
    began = run.script.facts["start_unix_s"]
    stamps = (datetime.fromtimestamp(began + 7200 + second, UTC) for second in range(-5, 20))
    log.write_text("time,watts\n" + "".join(f"{stamp:%F %T},50\n" for stamp in stamps))
    profile = import_log(log, into=run.script.profile(), timezone="+02:00")
    assert profile.total_j == pytest.approx(500)
    assert profile.imports[0]["alignment"]["offset_s"] == pytest.approx(5)
    assert "alignment_unconfirmed" in {caveat.code for caveat in profile.caveats}
    with pytest.raises(WattlineError, match=r"before the log starts.*--timezone"):
        import_log(log, into=run.script.profile(), timezone="UTC")
    stamp = f"{datetime.fromtimestamp(began + 7203, UTC):%T}"
    by_hand = import_log(log, into=run.script.profile(), at=[(stamp, 1.0)])
    assert by_hand.imports[0]["alignment"]["offset_s"] == pytest.approx(7)


def test_two_points_give_offset_and_drift(merge):
    run, meter = Run(), Meter(drift_ppm=500)
    _, alignment = merge(run, meter, at=[(30 * 1.0005, 0), (50 * 1.0005, 20)])
    assert (alignment["method"], round(alignment["drift_ppm"])) == ("points", 500)
    assert run.error_s(alignment, meter) < 1e-6
    with pytest.raises(WattlineError, match="apart"):
        merge(run, meter, at=[(30, 0), (40, 20)])
    with pytest.raises(WattlineError, match="covers only"):
        merge(run, meter, at=[(85, 0)])


def test_an_idle_log_sets_idle(merge, tmp_path):
    (tmp_path / "harness.csv").write_text("time_s,watts\n0,50\n5,50\n")
    profile, _ = merge(Run(shape="steady"), Meter(), idle=tmp_path / "harness.csv")
    assert (profile.idle_origin, profile.idle_j) == ("calibration", pytest.approx(1500))
    assert profile.active_j == pytest.approx(35 * 30, rel=0.02)


@pytest.mark.parametrize(("component", "inside"), [("system", "power_w"), ("cpu", None)])
def test_a_meter_holds_or_replaces_the_recordings_own_sensor(merge, component, inside):
    run = Run()
    run.script.counter(lambda times: 5 * times + 15 * run.script.cpu_s(times))
    profile, _ = merge(run, Meter(), component=component)
    package = next(row for row in profile.rows("domain") if row["name"] == "package-0")
    assert (package["counted"], package["inside"]) == (False, inside)
    assert profile.total_j == pytest.approx(run.total_j, rel=0.02)
    assert_adds_up(profile)


def test_a_second_import_takes_the_first_ones_place(tmp_path):
    run = Run()
    log = run.write_log(tmp_path / "wall.csv", Meter())
    first = import_log(log, into=run.script.profile())
    second = import_log(log, into=first, scale=2)
    assert second.total_j == pytest.approx(2 * first.total_j, rel=0.01)
    assert attribute(first.recording).total_j == first.total_j


def test_of_several_nodes_the_user_names_one(tmp_path):
    run, other = Run(), Run(seed=1)
    other.script.facts["node"] = "other"
    cluster = attribute(Recording([run.script.chunk(0), other.script.chunk(1)]))
    log = other.write_log(tmp_path / "wall.csv", Meter())
    with pytest.raises(WattlineError, match="--node"):
        import_log(log, into=cluster)
    rows = import_log(log, into=cluster, node="other").rows("node")
    assert rows[1]["total_j"] == pytest.approx(other.total_j, rel=0.02)


BURSTS = """
import random, sys, time, wattline
random.seed(1)
for _ in range(14):
    began = time.time()
    with wattline.region("work"):
        until = began + random.uniform(0.05, 0.2)
        while time.time() < until:
            pass
    print(began, time.time())
    time.sleep(random.uniform(0.05, 0.2))
"""


def test_the_command_aligns_a_real_run_and_leaves_its_recording_alone(tmp_path):
    job, log, merged = (tmp_path / name for name in ("job.wattline", "wall.csv", "new.wattline"))
    done = wattline("run", "-o", job, "--", PYTHON, "-c", BURSTS)
    bursts = np.array(done.stdout.split(), float)
    times = np.arange(bursts[0] - 5, time.time() + 5, 0.01)
    watts = 20 + 30 * (np.searchsorted(bursts, times) % 2)
    log.write_text("time_s,power_w\n" + "".join(map("{:.3f},{}\n".format, times, watts)))
    before = job.read_bytes()
    assert_refused(wattline("import", log, "--into", job, "-o", job), "cannot write")
    done = wattline("import", log, "--into", job, "-o", merged, "--json")
    assert json.loads(done.stdout)["alignment"]["clock_error_s"] == pytest.approx(0, abs=0.05)
    assert job.read_bytes() == before
    assert shown(merged)["origin"] == "measured"
    assert by_name(shown(merged, "region"))["work"]["energy_j"] > 0
    expected_j = 20 * load(job).duration_s + 30 * np.diff(bursts)[::2].sum()
    assert load(merged).total_j == pytest.approx(expected_j, rel=0.05)
    assert "aligned by" in wattline("show", merged).stdout


@pytest.mark.parametrize("options", [{}, {"component": "system"}])
def test_two_supplies_are_the_whole_machine(tmp_path, options):
    log = tmp_path / "supplies.csv"
    log.write_text("time_s,a_w,b_w\n" + "".join(f"{second},200,300\n" for second in range(30)))
    run = Run(10, 1).script.profile()
    profile = import_log(log, into=run, at=[(5, 0)], column=["a_w", "b_w"], **options)
    assert profile.total_j == pytest.approx(500 * run.duration_s)
    assert profile.origin == "measured"
    at_rest = import_log(log, into=run, at=[(5, 0)], column=["a_w", "b_w"], idle=log, **options)
    assert at_rest.idle_j == pytest.approx(profile.total_j)
    assert import_log(log, column=["a_w", "b_w"], **options).total_j == pytest.approx(500 * 29)


def test_a_moment_is_read_in_the_logs_own_order_of_day_and_month(tmp_path):
    log = tmp_path / "spl.txt"
    log.write_text("".join(f"Time,03-04-2023 13:28:{n:02}.0,Watts,50,Mark,a\n" for n in range(30)))
    profile = import_log(log, into=Run(10, 1).script.profile(), at=[("03-04-2023 13:28:05", 0)])
    assert profile.imports[-1]["alignment"]["offset_s"] == pytest.approx(5)
