"""`wattline fit` on tables whose truth is known."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from support.browser import chromium, chromium_path, opened
from support.commands import codes, wattline
from support.refusals import refusal

from wattline import WattlineError
from wattline.learn import columns
from wattline.learn.fitting import fit
from wattline.models.power_model import load_model

DATA = Path(os.environ.get("WATTLINE_DATA", "/nonexistent"), "machines")


def sample(rows=240, groups=12, seed=0, noise=0.005):
    """Power is 10 W, 20 nJ for each of `a` and 5 nJ for each of `b`."""
    random = np.random.default_rng(seed)
    group = np.arange(rows) % groups
    a, b, c, d, e = random.uniform(1e8, 1e9, (5, groups))[:, group] * random.uniform(
        0.5, 1.5, (5, rows)
    )
    power = (10 + 2e-8 * a + 5e-9 * b) * random.normal(1, noise, rows)
    return {
        "workload": [f"w{one}" for one in group],
        "power_w": power,
        "a": a,
        "b": b,
        "c": c,
        "d": d,
        "e": e,
    }


@pytest.fixture
def saved(tmp_path):
    def save(table, separator=","):
        lines = [table, *zip(*table.values(), strict=True)]
        path = tmp_path / "table.csv"
        path.write_text("".join(separator.join(map(str, line)) + "\n" for line in lines))
        return path

    return save


def terms(result):
    return {(one.counter, one.kind): one for one in result.model.formulas[0].terms}


def test_the_command_finds_the_counters_and_their_joules(saved, tmp_path):
    options = ["--power", "power_w", "--group", "workload", "-o", tmp_path / "m.json"]
    result = json.loads(wattline("fit", saved(sample(2400)), *options, "--json").stdout)
    assert result["counters"] == ["a", "b"]
    assert 0.3 < result["mape_pct"] < 0.5
    found = load_model(tmp_path / "m.json").formulas[0].terms
    for term, truth in zip(found, (10, 2e-8, 5e-9), strict=True):
        assert 0.98 * truth < term.low < truth < term.high < 1.02 * truth
    assert "95% interval" in wattline("fit", saved(sample()), *options).stdout


def test_the_choice_of_counters_is_held_out_too(saved):
    random, group = np.random.default_rng(0), np.arange(100) // 10
    table = {f"event{one}": random.random(10)[group] for one in range(60)}
    table |= {"workload": group, "power_w": random.uniform(10, 20, 10)[group]}
    result = fit(saved(table), power="power_w")
    assert result.mape_pct > 0.9 * result.constant_mape_pct
    assert "no_better" in codes(result.to_dict())


def test_a_workloads_own_power_has_no_say_in_its_prediction(saved):
    table = sample()
    mine = np.array(table["workload"]) == "w3"
    before = fit(saved(table), power="power_w").modelled_w
    table["power_w"][mine] *= 3
    assert fit(saved(table), power="power_w").modelled_w[mine] == pytest.approx(before[mine])


def test_columns_that_would_give_the_power_away_are_not_counters(saved):
    table = sample()
    leaks = ("dram_power", "Energy (kWh)", "A15 Current(A)", "pkg", "Temp_C", "cpuWatts", "", "x7")
    table = dict.fromkeys(leaks, table["power_w"] * 2) | table | {"sum": table["a"] + table["b"]}
    result = fit(saved(table, "\t"), power="power_w")
    assert not {*result.counters} & {*leaks}
    assert len({*result.counters} & {"a", "b", "sum"}) == 2
    assert "is collinear with those chosen" in result.observations.left_out.values()


@pytest.mark.parametrize(
    "name",
    [
        "cpu_time",
        "bpf_cpu_time_us",
        "task-clock",
        "Core 0 CycleCount",
        "dram_accesses",
        "ref_cycles",
    ],
)
def test_names_that_only_resemble_other_columns(name):
    assert columns.roles([name]) == {name: None}
    assert columns.roles(["event_a", "event_b"])["event_a"] is None


@pytest.mark.parametrize("has_voltage", [True, False])
def test_one_formula_for_all_frequencies(saved, has_voltage):
    table = sample(480)
    mhz = 600 + 400 * (np.arange(480) // 12 % 4)
    volts = np.interp(mhz, (1000, 1800), (0.9, 1.25))
    table |= {"CPU MHz": mhz, "power_w": 1 + (table["power_w"] - 10) * volts**2}
    result = fit(
        saved(table | ({"Vcore (mV)": volts * 1e3} if has_voltage else {})), power="power_w"
    )
    assert result.mape_pct < 1.5
    assert result.model.voltages[0][1] / result.model.voltages[-1][1] == pytest.approx(0.72, 0.04)
    assert fit(saved(table), power="power_w", frequency="none").mape_pct > 15


def test_a_formula_for_each_value(saved):
    table = sample()
    table["mode"] = np.where(np.arange(240) < 120, "slow", "fast")
    table["power_w"][120:] *= 2
    slow, fast = fit(saved(table), power="power_w", per="mode", linear=True).model.formulas
    assert (slow.value, fast.value) == ("slow", "fast")
    assert fast.terms[1].coefficient == pytest.approx(2 * slow.terms[1].coefficient, rel=0.02)


@pytest.mark.parametrize("as_energy", [False, True])
def test_counts_for_each_run_become_rates(saved, as_energy):
    table, seconds = sample(), np.random.default_rng(1).uniform(1, 9, 240)
    table |= {name: table[name] * seconds for name in "abcde"} | {"runtime_ms": seconds * 1e3}
    table["energy_mJ"] = table["power_w"] * seconds * 1e3
    result = fit(saved(table), power="energy_mJ" if as_energy else "power_w", linear=True)
    assert terms(result)["a", "linear"].coefficient == pytest.approx(2e-8, rel=0.02)


def test_without_labels_consecutive_blocks_are_held_out(saved):
    table = sample() | {"timestamp": 1.7e9 + np.arange(240)}
    del table["workload"]
    for group in (None, "timestamp"):
        result = fit(saved(table), power="power_w", group=group)
        assert result.observations.rows.group.tolist() == (np.arange(240) // 24).tolist()


def test_the_preset_keeps_epro_mps_five_terms(saved):
    names = {"a": "Instr", "b": "DL1Access", "c": "L2Access", "d": "DataDep", "e": "CohTrans"}
    table = {names.get(name, name): values for name, values in sample().items()}
    found = terms(fit(saved(table), power="power_w", preset="epro-mp"))
    assert [*found] == [(None, "constant"), *((name, "linear") for name in names.values())]
    assert found["Instr", "linear"].low < 2e-8 < found["Instr", "linear"].high
    assert found["CohTrans", "linear"].low < 0 < found["CohTrans", "linear"].high
    del table["CohTrans"]
    with pytest.raises(WattlineError, match="needs coherence"):
        fit(saved(table), power="power_w", preset="epro-mp")


def test_incomplete_rows_are_left_out_and_counted(saved):
    table = sample()
    table["a"], table["power_w"][7] = ["<not counted>", *table["a"][1:]], 0
    result = fit(saved(table), power="power_w")
    assert len(result.measured_w) == 238
    assert "line 2." in result.caveats[0].message


@pytest.mark.parametrize(
    ("rows", "change", "options", "words"),
    [
        (5, {}, [], ["too few rows", "5"]),
        (24, {"workload": "w"}, [], ["too few groups"]),
        (24, {"power_w": -3.0}, [], ["line 2", "negative"]),
        (24, {"power_w": 7.0}, [], ["power is constant"]),
        (24, {"a": 1.0}, ["--counters", "a"], ["a is constant"]),
        (24, {"a": "many"}, ["--counters", "a"], ["'many' in a"]),
        (24, {"origin": "modelled"}, [], ["not measured"]),
        (24, {}, ["--counters", "a,cycles"], ["no column cycles"]),
        (24, {}, ["--group", "program"], ["no column program"]),
        (24, {}, ["--power", "watts"], ["no column watts"]),
        (24, {}, ["-o", "table.csv"], ["reads or writes that file"]),
    ],
)
def test_bad_input_names_its_cause(saved, tmp_path, monkeypatch, rows, change, options, words):
    path = saved(sample(rows) | {name: [value] * rows for name, value in change.items()})
    monkeypatch.chdir(tmp_path)
    line = refusal("fit", path, "--power", "power_w", "-o", "m.json", *options)
    assert all(word in line for word in words), line
    assert os.listdir(tmp_path) == ["table.csv"]


@pytest.mark.skipif(not chromium_path(), reason="needs chromium")
def test_a_mistyped_power_column_is_named_with_those_like_it(tmp_path):
    (tmp_path / "t").write_text("Voltage A15\tPower A7\tPower A15\n1\t2\t3\n")
    with pytest.raises(WattlineError, match=r"no column A15 Power.*one of .*Power A15"):
        fit(tmp_path / "t", power="A15 Power")


def test_the_report_plots_each_row(saved, tmp_path):
    pytest.importorskip("playwright", reason="needs playwright")
    table = sample()
    table["workload"] = [f"<b>{name}" for name in table["workload"]]
    wattline("fit", saved(table), "--power", "power_w", "--report", tmp_path / "fit.html")
    with chromium() as browser, opened(browser, tmp_path / "fit.html") as report:
        plot = report.view("agreement")
        plot.locator("select").select_option(label="<b>w3")
        plot.locator(".u-over").hover()  # the diagonal crosses the middle
        box = plot.locator(".u-over").bounding_box()
        for step in range(-30, 31, 10):
            report.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 + step)
            if report.page.locator(".tooltip").is_visible():
                break
        assert report.page.locator(".tooltip strong").inner_text().startswith("<b>w")


@pytest.mark.skipif(not DATA.exists(), reason="needs WATTLINE_DATA")
def test_a_published_table_as_it_is():
    result = fit(DATA / "kepler-nx12/preprocess_abs_default_rapl_Basic.csv", power="package_power")
    assert result.mape_pct < 8
    assert result.observations.left_out["dram_power"] == columns.LEAK
