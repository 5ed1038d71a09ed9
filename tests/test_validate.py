"""Calibration, probes and `validate`. They run code, but no test depends on how long it takes."""

import json
import random
from pathlib import Path

import pytest
from support.commands import assert_refused, needs, wattline

from wattline.core.errors import WattlineError
from wattline.predictors.api import predict
from wattline.predictors.cost import calibrate, probes
from wattline.predictors.cost.calibrate import calibrate_costs
from wattline.predictors.cost.correction import Pair, fit_correction, helps
from wattline.predictors.cost.table import load_table, save_table
from wattline.predictors.cost.validate import forget_validation, validate

SOURCE = Path(__file__).parent / "programs/costs.c"
pytestmark = needs("gcc")
# Joules predicted and measured, from tables 5.1, 5.3 and 5.5 of the thesis that introduced PSim.
THESIS = """kernel,predicted,measured
sparse,273.8570,336.5247
sparse,547.7134,943.5225
sparse,2738.5652,6044.9850
fft,728.0805,859.1110
fft,3140.8305,4165.5451
fft,5224.7810,8611.6520
heap,53.5485,58.2667
heap,307.4212,447.9064
heap,1669.3671,3080.9534
"""


def test_calibration_measures_time_and_power(machine, tmp_path, monkeypatch):
    sizes = calibrate._working_sets
    monkeypatch.setattr(calibrate, "_working_sets", lambda *facts: sizes(*facts)[:19:6])
    shares = []
    result = calibrate_costs(
        lambda share, step: shares.append(share), (), tmp_path / "m.json", seconds=1
    )
    assert shares == sorted(shares)
    assert shares[-1] == 1
    table = load_table()
    assert table == load_table(tmp_path / "m.json") == load_table(result["path"])
    assert table.calibrated
    assert table.latency_cycles["double_divide"] > table.latency_cycles["float_add"]
    assert table.line_s["chased"][-1] > table.line_s["chased"][0]
    assert table.opcode_s["POWD"] > table.opcode_s["AILL"]
    assert len(table.opcode_s) >= 169
    assert table.power.origin == result["power_origin"]
    assert table.power.idle_w > 0


def test_calibration_needs_a_compiler(monkeypatch):
    monkeypatch.setenv("CC", "absent")
    with pytest.raises(WattlineError, match="no C compiler"):
        calibrate_costs()


def test_probes_run_a_small_size_and_scale_the_model(monkeypatch):
    monkeypatch.setattr(probes, "_ENOUGH_S", 0.1)
    monkeypatch.setattr(probes, "_LONGEST_S", 0.05)
    call = (SOURCE, "divide", {"n": 2**30})
    plain, probed = predict(*call, cflags="-O2"), predict(*call, cflags="-O2", probe=True)
    (probe,) = probed.facts["probes"]
    assert probe["values"]["n"] < 2**27
    ratio = probe["measured_s"] / probe["predicted_s"]
    assert probed.duration_s / plain.duration_s == pytest.approx(ratio, rel=0.1)


def test_a_probe_of_indirect_access_is_a_slice_of_the_programs_own_data(tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "_ENOUGH_S", 0.1)
    monkeypatch.chdir(tmp_path)
    found = predict(SOURCE, "gather", {"n": 4_000_000}, cflags="-O2", probe=True, learn="{n}")
    assert found.facts["probes"][0]["values"]["n"] < 4_000_000
    assert (tmp_path / "ran").exists()
    assert "random_data" not in {one.code for one in found.caveats}


def test_validation_fits_keeps_applies_and_forgets_a_correction():
    """The machine file claims a clock fifty times too fast."""
    table = load_table()
    path = save_table(table._replace(clock_hz=50 * table.clock_hz))
    call = (SOURCE, "divide", {"n": 10**6})
    before = predict(*call, cflags="-O2").duration_s
    options = {"cflags": "-O2", "seconds": 0.02}
    first = validate(SOURCE, "by_pointers", {"n": 50}, **options)
    assert first["correction"] is None
    assert first["rows"][0]["error_pct"] < -50
    assert first["rows"][0]["measured_j"] is None
    result = validate(SOURCE, ["divide", "recurrence"], {"n": 2000}, **options)
    assert (result["path"], result["kernels"]) == (path, 3)
    # Whether it helps depends on real timings, so both outcomes are checked.
    assert bool(load_table().corrections) == result["correction"]["helps"]
    assert (predict(*call, cflags="-O2").duration_s > 5 * before) == result["correction"]["helps"]
    assert "correction" not in predict(*call, cflags="-O1").facts
    forget_validation()
    assert predict(*call, cflags="-O2").duration_s == before


def test_validation_in_the_programs_own_main(tmp_path):
    command = ("validate", SOURCE, "--function", "scale", "--set", "n=5000")
    done = wattline(*command, "--run", "{n}", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "scale(n=5000)" in done.stdout
    assert "only time is checked" in done.stdout
    assert "Nothing was kept" in done.stdout
    assert_refused(wattline(*command, "--run", cwd=tmp_path), "passed n=1000")


def test_validation_shows_energy_where_a_sensor_measured_it(machine):
    result = validate(SOURCE, "divide", {"n": 10**7}, cflags="-O2", seconds=0.4)
    (row,) = result["rows"]
    assert row["measured_j"] > 0
    assert row["energy_error_pct"] == pytest.approx(
        100 * (row["predicted_j"] / row["measured_j"] - 1)
    )


def test_a_crash_is_reported(tmp_path):
    (tmp_path / "crash.c").write_text("void f(int n) { *(volatile int *)0 = n; }\n")
    with pytest.raises(WattlineError, match="Segmentation fault"):
        validate(tmp_path / "crash.c", "f", {"n": 1})


def test_the_thesis_corrections_are_reproduced(tmp_path):
    (path := tmp_path / "pairs.csv").write_text(THESIS)
    result = json.loads(wattline("validate", "--replay", path, "--json").stdout)
    assert result["k"] == pytest.approx({"sparse": 1.7196, "fft": 1.3848, "heap": 1.4636}, abs=1e-4)
    path.write_text(
        "kernel,predicted,measured\neuler,326.2020,471.9126\neuler,667.1780,1003.1683\n"
    )
    shown = wattline("validate", "--replay", path, "--correction", "1.5393,-30.3723").stdout
    assert "471.75" in shown
    assert "996.61" in shown
    path.write_text("kernel,predicted,measured\neuler,0,1\n")
    assert_refused(wattline("validate", "--replay", path), "above 0")


def test_a_correction_is_judged_on_kernels_held_out():
    rng = random.Random(1)
    sizes = [(name, rng.uniform(1, 20)) for name in "abcd" for _ in range(4)]
    fit = fit_correction([Pair(name, size, 1.5 * size + 4) for name, size in sizes])
    assert (fit.k, fit.c_s) == pytest.approx((1.5, 4))
    assert helps(fit)
    # Each kernel has its own ratio, so nothing carries over from the others.
    own = {"a": 0.7, "b": 1.0, "c": 1.4, "d": 1.0}
    assert not helps(fit_correction([Pair(name, size, own[name] * size) for name, size in sizes]))


def test_a_run_on_random_data_keeps_the_members_and_elements_that_are_set(tmp_path):
    (source := tmp_path / "held.c").write_text(
        """typedef struct { struct { short n; } shape; } matrix;
        struct { int k; } g;
        void f(const matrix *m, int dims[2], int *c, double *a) {
            if (m->shape.n != 7 || dims[1] != 5 || *c != 3 || g.k != 2) __builtin_trap();
            for (int i = 0; i < m->shape.n * dims[1] * *c * g.k; i++) a[i]++;
        }"""
    )
    values = {"m->shape.n": 7, "dims[1]": 5, "c": 3, "g.k": 2}
    [row] = validate(source, ["f"], values, keep=False)["rows"]
    assert row["measured_s"] > 0
