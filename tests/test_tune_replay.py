"""Searches of earlier measurements, and how results are shown."""

import json
import os
from pathlib import Path

import pytest
from support.browser import chromium, chromium_path, opened
from support.commands import wattline
from support.refusals import refusal

from wattline import WattlineError
from wattline.experiment.tuning import tune

SWEEP = "n,energy_j,duration_s\n1,100,10\n2,80,5\n4,90,3\n8,120,2.4\n16,200,2.3\n32,260,2.5\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table").write_text(text)
        return tmp_path / "table"

    return save


def grid(energy):
    cells = ((a, b) for a in range(15) for b in range(15))
    return "a,b,energy_j\n" + "".join(f"{a},{b},{energy(a, b)}\n" for a, b in cells)


def bowl(a, b):
    return 10 + (a - 4) ** 2 + (b - 9) ** 2


@pytest.mark.parametrize(
    ("options", "best"),
    [
        ({}, "2"),
        ({"objective": "delay"}, "16"),
        ({"objective": "edp"}, "4"),
        ({"objective": "ed2p"}, "8"),
        ({"objective": "delay", "max_power_w": 30}, "4"),
        ({"max_slowdown": 0.05}, "8"),
        ({"max_slowdown": 0.2, "default": {"n": 32}}, "4"),
        ({"constraints": "n != 2"}, "4"),
        ({"params": {"N": "8.0,16"}}, "8"),
    ],
)
def test_objectives_and_caps(saved, options, best):
    assert tune(replay=saved(SWEEP), **options).best.params == {"n": best}


def test_json_and_the_terminal(saved):
    arguments = ("tune", "--replay", saved(SWEEP), "--default", "n=1")
    result = json.loads(wattline(*arguments, "--json").stdout)
    assert result["best"].items() >= {"params": {"n": "2"}, "energy_j": 80, "duration_s": 5}.items()
    assert (result["trials"], len(result["visited"]), result["visited"][0]) == (6, 6, {"n": "1"})
    assert [one["params"]["n"] for one in result["pareto"]] == ["16", "8", "4", "2"]
    assert result["gain"] == {"ratio": 0.8, "ratio_low": None, "ratio_high": None, "verdict": None}
    text = wattline(*arguments).stdout
    assert all(words in text for words in ("80.0 J measured", "20.0% less energy", "Pareto", "●"))


def test_the_search_sees_only_the_rows_that_it_asks_for(saved):
    first = tune(replay=saved(grid(bowl)), trials=20, seed=3)
    seen = {(int(one["a"]), int(one["b"])) for one in first.visited}
    bargains = grid(lambda a, b: bowl(a, b) if (a, b) in seen else 0.1)
    second = tune(replay=saved(bargains), trials=20, seed=3)
    assert len(seen) == 20
    assert (second.visited, second.best) == (first.visited, first.best)
    assert first.best.energy_j <= 11
    assert first.best.duration_s is None
    assert tune(replay=saved(bargains), trials=20, seed=4).visited != first.visited


def test_a_column_of_other_results_and_the_order_of_a_table_change_nothing(saved):
    rows = [
        f"{bowl(a, b)},{b},{bowl(a, b) + a / 31 + b / 997},{a}"
        for a in range(15)
        for b in range(15)
    ]
    found = tune(replay=saved("\n".join(["energy_j,b,celsius,a", *rows[::-1]])), trials=12)
    assert found.visited == tune(replay=saved(grid(bowl)), trials=12).visited
    assert "celsius" in found.caveats[-1].message


def test_repeats_give_an_interval_and_gaps_never_win(saved):
    rows = [f"{n},{run},{j + run / 10},modelled" for n, j in ((1, 20), (2, 10)) for run in range(5)]
    text = "\n".join(["n,run,energy_j,origin", *rows, "3,0,,", "4,0,0,"])
    found = tune(replay=saved(text), default={"n": 1})
    assert (found.best.params, found.best.runs, found.origin) == ({"n": "2"}, 5, "modelled")
    assert found.gain.low < 10.2 / 20.2 < found.gain.high < 1
    assert sum(one.status == "failed" for one in found.settings) == 2


@pytest.mark.parametrize("ending", ["}\n}", ",", ""])
@pytest.mark.parametrize(("field", "joules"), [("nvml_energy", 50), ("ps_power", 0.2)])
def test_kernel_tuner_caches_closed_and_open(saved, ending, field, joules):
    cache = {
        "1": {"x": 1, "time": 4.0, field: 50, "times": [4.0]},
        "2": {"x": 2, "time": "CompilationFailedConfig"},
        "3": {"x": 3, "time": 3.0, field: 90},
    }
    text = json.dumps({"tune_params_keys": ["x"], "cache": cache})[:-2] + ending
    found = tune(replay=saved(text))
    assert (found.best.params, found.best.duration_s, found.trials) == ({"x": "1"}, 0.004, 3)
    assert found.best.energy_j == pytest.approx(joules)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("n,energy_j\n1,2\n", ["--objective", "edp"], "duration_s"),
        ("energy_j\n2\n", [], "no column for a parameter"),
        ("n,energy_j\n1,\n2,\n", [], "all 2 trials failed"),
        ("n,energy_j\n1,-2\n", [], "line 2"),
        ("n,energy_j,origin\n1,2,measured\n2,1,modelled\n", [], "one origin"),
        ('{"a": 1}', [], "not a Kernel Tuner cache"),
        (SWEEP, ["--max-power", "5"], "10.0 W"),
        (SWEEP, ["--default", "n=3"], "the default"),
        (SWEEP, ["--default", "m=3"], "names m"),
        (SWEEP, ["--constraint", "n > 99"], "space is empty"),
        (SWEEP, ["--trials", "0"], "trials"),
        (SWEEP, ["--objective", "speed"], "ed2p"),
        (SWEEP, ["--report", "table"], "reads or writes that file"),
        (SWEEP, ["--", "true"], "runs nothing"),
    ],
)
def test_bad_input(saved, tmp_path, monkeypatch, text, options, words):
    monkeypatch.chdir(tmp_path)
    assert words in refusal("tune", "--replay", saved(text), *options)
    assert (tmp_path / "table").read_text() == text


def test_a_missing_table(tmp_path):
    with pytest.raises(WattlineError, match="cannot read"):
        tune(replay=tmp_path / "none.csv")


def test_a_real_kernel_tuner_cache():
    caches = list(Path(os.environ.get("WATTLINE_DATA", "/nonexistent")).glob("**/ps3-gemm/*.json"))
    if not caches:
        pytest.skip("needs ps3-gemm under WATTLINE_DATA")
    found = tune(replay=caches[0], trials=5120, params={"nvml_gr_clock": 1485})
    assert found.trials == 512
    assert (found.best.energy_j, found.best.duration_s) == pytest.approx((0.590, 0.0087), rel=1e-3)


@pytest.mark.skipif(not chromium_path(), reason="needs chromium")
def test_the_page_shows_the_front_and_keeps_values_as_text(saved, tmp_path):
    pytest.importorskip("playwright")
    markup, page = "</script><b>x</b>", tmp_path / "page.html"
    done = wattline("tune", "--replay", saved(f"{SWEEP}{markup},50,20\n"), "--report", page)
    assert done.returncode == 0, done.stderr
    with chromium() as browser, opened(browser, page) as report:
        rows = report.rows_of("settings")
        assert (len(rows), rows[0]["name"], rows[0]["energy_j"]) == (7, markup, 50)
        assert f"n={markup}" in report.view("findings").inner_text()
        assert report.view("settings").get_by_role("cell", name="front").count() == 5
        assert report.view("pareto").locator("canvas").bounding_box()["height"] > 100
