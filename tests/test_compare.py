"""`compare` and its gate: live, on a simulated sensor, and on recordings with a known truth."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import browser
from support.commands import PYTHON, assert_refused, codes, needs, wattline
from support.refusals import refusal
from support.synthetic import PACKAGE, PID, Script

from wattline import WattlineError
from wattline.experiment.compare import compare
from wattline.experiment.figures import Basis, Idle, with_one_idle
from wattline.experiment.footing import aligned
from wattline.experiment.samples import read_saved
from wattline.experiment.trials import Trial
from wattline.views.comparison import markdown, render

DOCS = Path(__file__).parent.parent / "docs/compare.md"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(busy_s=1.0, asleep_s=0.0, watts=20.0, domain=PACKAGE, cpus=4):
    """A program on a machine that idles at 10 W; with no domain, there is no sensor."""
    made = Script(busy_s + asleep_s, cpus)
    made.runs(PID, 0, busy_s)
    if domain:
        made.counter(lambda times: 10 * times + watts * np.minimum(times, busy_s), domain)
    return made


def save_runs(folder, busy_s, count=6, **options):
    Path(folder).mkdir()
    for index, factor in enumerate(np.random.default_rng(len(folder)).normal(1, 0.005, count)):
        script(busy_s * factor, **options).recording().save(f"{folder}/{index}.wattline")
    return folder


def save_log(path, idle=None, **joules):
    """Runs of a second each, or of (joules, other fields)."""
    basis = Basis("measured", ["package-0"], "made up", idle)
    lines = [{"format": "wattline-trials", "version": 1, "experiment": ""}]
    lines.append({"basis": basis.to_dict()})
    for name, runs in joules.items():
        for number, run in enumerate(runs):
            fields = run if isinstance(run, dict) else {"energy_j": run, "duration_s": 1.0}
            lines.append(Trial(name, name, round=number, **fields).to_dict())
    Path(path).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def compared(*arguments, status=0):
    done = wattline("compare", "--json", *arguments)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def verdicts(result):
    return [row["verdict"] for row in result["candidates"]]


def test_commands_are_ranked_and_a_model_is_called_one():
    result = compared("-r", 6, "-w", 0, "sleep 0.12", "sleep 0.01", "sleep 0.35 && true")
    assert verdicts(result) == ["baseline", "less", "more"]
    baseline, _, slow = result["candidates"]
    assert slow["name"] == "sleep 0.35 && true"
    assert slow["ratio"] == pytest.approx(slow["energy_j"] / baseline["energy_j"])
    assert 1 < slow["ratio_low"] < slow["ratio"] < slow["ratio_high"]
    assert slow["ed2p_js2"] == pytest.approx(slow["energy_j"] * slow["duration_s"] ** 2, rel=0.3)
    assert result["origin"] == "modelled"
    assert "CPU time and load only" in result["caveats"][0]["message"]


def test_a_sensor_tells_watts_apart_in_the_same_time(machine, built):
    frugal, hungry = (f"{built('bursts.c')} 0.15 5 1 0 {w} {w} {w}" for w in (5, 300))
    result = compare(frugal, hungry, runs=6, warmup=0)
    assert (result.origin, result.candidates[1].verdict) == ("measured", "more")
    assert result.candidates[1].ratios["delay"].value == pytest.approx(1, abs=0.3)


def test_a_neighbour_does_not_cheapen_modelled_energy():
    def run(others_cpus):
        made = script(domain=None)
        made.facts["curve"]["watts"] = tuple(20 + 80 * np.linspace(0, 1, 11) ** 0.5)
        made.others_cpu_s = lambda times: others_cpus * times
        return made.profile()

    alone, crowded = run(0), run(3)
    assert crowded.energy_j < 0.8 * alone.energy_j
    assert compare(alone, crowded).candidates[1].ratio.value == pytest.approx(1, abs=1e-3)


def test_recordings_share_the_best_idle_figure():
    def run(idle_w):
        made = script(asleep_s=2.0)
        made.calibrated(package_0=idle_w)
        return made.profile()

    low, right = run(4.0), run(10.0)
    assert low.energy_j < 0.85 * right.energy_j
    assert compare(low, right).candidates[1].ratio.value == pytest.approx(1)
    assert low.recording.nodes[0].facts["calibration"]["idle_w"] == {"package-0": 4.0}
    never_idle, rested = script().profile(), script(asleep_s=1.0).profile()
    assert compare(never_idle, rested).idle.origin == "idle_intervals"


def _sleeping(seconds, idle_w):
    """A run on a machine that draws 10 W."""
    fields = {"duration_s": seconds, "total_j": 10 * seconds, "idle_w": idle_w, "cpu_s": 0.0}
    return fields | {"energy_j": idle_w * seconds, "idle_j": idle_w * seconds}


def test_logs_share_the_best_idle_figure():
    guessed = save_log("a", Idle({"package-0": 6.0}, 0, "prior"), a=[_sleeping(1, 6.0)] * 3)
    known = save_log("b", Idle({"package-0": 9.0}, 0, "calibration"), b=[_sleeping(1, 9.0)] * 3)
    first, second = compare(guessed, known).candidates
    assert (first.means["energy"].value, second.verdict) == (9.0, "indistinguishable")


@pytest.mark.parametrize(
    ("origin", "verdict"), [("calibration", "less"), ("prior", "indistinguishable")]
)
def test_a_difference_that_hangs_on_a_guess_at_idle_is_none(origin, verdict):
    busy = {"duration_s": 1, "total_j": 14, "energy_j": 14, "idle_j": 6, "idle_w": 6, "cpu_s": 1}
    idle = Idle({"package-0": 6.0}, 0, origin)
    log = save_log("log", idle, busy=[busy] * 5, sleeping=[_sleeping(2, 6.0)] * 5)
    assert compare(log).candidates[1].verdict == verdict


def test_folders_and_patterns_of_recordings_are_candidates():
    result = compared(save_runs("old", 1.0), save_runs("newer", 1.2) + "/*.wattline", "old")
    assert verdicts(result) == ["baseline", "more", "indistinguishable"]
    assert result["candidates"][1]["ratio"] == pytest.approx(1.2, abs=0.02)
    assert "not_interleaved" in codes(result)
    single = compared("old/0.wattline", "newer/0.wattline")
    assert verdicts(single) == ["baseline", "indistinguishable"]
    assert single["candidates"][1]["ratio_low"] is None and "too_few_runs" in codes(single)


def test_unlike_results_are_refused():
    measured = script().profile()
    for other, complaint in [
        (script(domain=None), "different origin"),
        (script(domain=PACKAGE._replace(name="package-1")), "different coverage"),
    ]:
        for sources in ((measured, other.profile()), ([measured, other.profile()], measured)):
            with pytest.raises(WattlineError, match=complaint):
                compare(*sources)
    with pytest.raises(WattlineError, match="different machines"):
        compare(script(domain=None).profile(), script(domain=None, cpus=8).profile())
    with pytest.raises(WattlineError, match="different origin"):
        compare(measured, "echo run >> runs", warmup=0)
    assert Path("runs").read_text() == "run\n"


@pytest.mark.parametrize("fact", [{"exit_status": 1}, {"complete": False}])
def test_a_recording_that_ended_early_never_wins(fact):
    broken = script(0.2)
    broken.facts.update(fact)
    result = compare(script().profile(), broken.profile(), fail_above=0.05)
    assert (result.candidates[1].verdict, result.passed) == (None, False)


def profiled(**seconds):
    made = script(sum(seconds.values()))
    made.calibrated(package_0=10.0)
    stacks = [made.stack("main", name) for name in seconds]
    times = np.arange(0.001, made.duration_s, 0.002)
    made.samples(
        PID, times, np.take(stacks, np.searchsorted(np.cumsum([*seconds.values()]), times))
    )
    return made.profile()


def test_functions_that_changed_are_named():
    before = profiled(parse=1.0, solve=1.0, gone=0.3, jitter=0.06)
    result = compare(before, profiled(parse=1.02, solve=2.0, jitter=0.09))
    changes = result.changes(result.candidates[1])
    assert [change.name for change in changes] == ["solve", "gone"]
    assert [change.change_j for change in changes] == pytest.approx([20, -6], rel=0.05)
    assert "solve" in render(result) and "`solve`" in markdown(result)
    result.save("saved.json")
    again = compare("saved.json")
    assert again.changes(again.candidates[1]) == changes


def test_commands_are_profiled_on_request():
    Path("p.py").write_text(
        "import sys, time\n"
        "def slower():\n"
        "    while time.process_time() < float(sys.argv[1]): sum(range(9999))\n"
        "slower()"
    )
    result = compare(*([PYTHON, "p.py", s] for s in ("0", "0.3")), runs=1, warmup=0, profile=True)
    assert result.changes(result.candidates[1])[0].name == "slower"


def test_noise_drift_and_short_runs_are_warned_of():
    short = {"energy_j": 10.0, "duration_s": 0.005}
    runs = {"steady": [10] * 8, "noisy": [7, 13] * 4, "drifting": np.linspace(10, 11, 8).tolist()}
    odd = {"energy_j": 10.0, "duration_s": 1.0, "unattributed_j": 5.0}
    idle = Idle({"package-0": 1.0}, 0, "calibration")
    caveats = compare(save_log("log", idle, **runs, short=[short] * 8, odd=[odd] * 8)).caveats
    named = {code: re.search("(Runs of|While) (.*?) [a-z]", text)[2] for code, text in caveats}
    assert named == {"noise": "B", "drift": "C", "short_run": "D", "unattributed": "E"}


@pytest.mark.parametrize(
    ("runs", "flags", "status"),
    [
        ([11.0, 11.1, 10.9, 11.0], ["--fail-above", "5%"], 1),
        ([11.0, 11.1, 10.9, 11.0], ["--fail-above", "15%"], 0),
        ([11.0, 11.1, 10.9, 11.0], ["--fail-above", "5%", "--objective", "delay"], 0),
        ([6.0, 16.0, 7.0, 15.0], ["--fail-above", "5%"], 0),
        ([11.0], ["--fail-above", "5%"], 1),
        ([9.0] * 4, ["--budget", "8J"], 1),
        ([9.0] * 4, ["--budget", "0.0095kJ"], 0),
    ],
)
def test_the_gate_sets_the_exit_status(runs, flags, status):
    result = compared(save_log("log", old=[10.0] * 4, new=runs), *flags, status=status)
    assert result["gate"]["passed"] == (not status)


def test_a_saved_baseline_gates_a_later_command():
    saved = compared("-r", 4, "-o", "baseline.json", "sleep 0.02")
    (reread,) = compared("baseline.json")["candidates"]
    assert reread["energy_high_j"] == saved["candidates"][0]["energy_high_j"]
    flags = ("-r", 4, "-w", 0, "--fail-above", "5%", "--markdown", "-")
    done = wattline("compare", *flags, "baseline.json", "sleep 0.5")
    assert done.returncode == 1 and done.stdout.startswith("### Energy: gate failed")


def test_a_log_keeps_its_baseline_whichever_ran_first():
    for seed in range(4):
        live = compare("true", "true", names="ab", runs=2, warmup=0, seed=seed, log=f"{seed}.log")
        saved = compare(f"{seed}.log")
        assert [one.sample.name for one in saved.candidates] == ["a", "b"]
        assert saved.candidates[1].ratio == live.candidates[1].ratio


def test_a_candidate_that_fails_is_out():
    result = compare("echo 1", "echo 2", "printf '1\\n'", runs=3, same_output=True)
    _, wrong, right = result.to_dict()["candidates"]
    assert (wrong["verdict"], wrong["energy_j"], wrong["failed"]) == (None, None, 1)
    assert right["runs"] == 3 and "B is out" in render(result)
    assert not compare("true", "false", fail_above=0.05).passed
    flaky = "rm flag || { touch flag; false; }"
    result = compare("true", flaky, runs=4, warmup=0, allow_failures=True)
    assert len(result.candidates[1].sample.good) == 2 and "failed_trials" in dict(result.caveats)


def test_what_is_stored_or_posted_holds_no_arguments():
    files = {"-o": "saved", "--log": "log", "--markdown": "posted"}
    flags = [word for pair in files.items() for word in pair]
    compared("-r", 2, *flags, "echo --token hunter2", "KEY=hunter2 env")
    assert all("hunter2" not in Path(name).read_text() for name in files.values())


def test_names_stay_text_in_markdown():
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table")
    name = "a|b `c` <b>@d</b> [e](f)\n# g"
    page = parser.render(markdown(compare(save_log("log", a=[1, 2], b=[1, 2]), names=["", name])))
    assert "<code>a|b `c` &lt;b&gt;@d&lt;/b&gt; [e](f)\\n# g</code>" in page
    assert page.count("<td") == 2 * len(re.findall("<th[ >]", page))


@pytest.mark.skipif(not browser.chromium_path(), reason="needs Chromium")
def test_the_page_shows_the_verdict(tmp_path):
    pytest.importorskip("playwright")
    log = save_log("log", a=[10, 10.1, 9.9], b=[12, 12.1, 12])
    name = "</script><img src=x onerror=alert(1)>"
    result = compared(log, "-n", "old", "-n", name, "--report", "page.html")
    with browser.chromium() as chromium, browser.opened(chromium, tmp_path / "page.html") as page:
        text = page.view("standings").inner_text()
        ratio = page.view("standings").locator("[data-name=energy]").get_attribute("value")
        energies = [row["energy_j"] for row in page.rows_of("table")]
    assert name in text and "more measured energy" in text
    assert float(ratio) == result["candidates"][1]["ratio"]
    assert energies == [row["energy_j"] for row in result["candidates"]]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["touch ran"], "two or more"),
        (["touch ran", " "], "empty"),
        (["touch ran", "gone.wattline"], "cannot read gone.wattline"),
        (["touch ran", "notes"], "not a wattline recording"),
        (["touch ran", "."], "no recording in ."),
        (["touch ran", "cut.json"], "damaged"),
        (["touch ran", "true", "--runs", "0"], "1 or more"),
        (["touch ran", "true", "--timeout", "nan"], "time-out"),
        (["touch ran", "true", "--fail-above", "5"], "such as 5%"),
        (["touch ran", "true", "-o", "missing/saved.json"], "cannot write"),
        (["touch ran", "true", "-o", "log", "--log", "log"], "cannot write"),
        (["touch ran", "true", "--log", "notes"], "not a wattline trial log"),
        (["true", "no-such-program"], "no-such-program: not found"),
        (["false", "true", "--fail-above", "5%"], "false: the command exited with status 1"),
    ],
)
def test_bad_input_is_refused_in_a_line(arguments, complaint):
    Path("notes").write_text("my notes")
    Path("cut.json").write_text('{"format": "wattline-comparison", "vers')
    assert complaint in refusal("compare", *arguments)
    assert not Path("ran").exists() and Path("notes").read_text() == "my notes"


def test_a_recording_is_not_overwritten():
    script().recording().save("kept")
    assert_refused(wattline("compare", "true", "true", "-o", "kept"), "holds a recording")


def test_recordings_beside_a_command_are_attributed_anew_only_once():
    samples = read_saved(save_runs("runs", 1, count=2, asleep_s=1), 0)
    first = [sample.profiles for sample in aligned(samples)]
    assert first == [sample.profiles for sample in aligned(samples)]


@needs("actionlint")
def test_the_documented_workflow_is_valid():
    (workflow,) = re.findall("```yaml\n(.*?)```", DOCS.read_text(), re.DOTALL)
    done = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_imported_logs_are_compared_with_each_other_only(tmp_path):
    for name, watts in (("a", 5), ("b", 10)):
        (tmp_path / f"{name}.csv").write_text(f"time_s,power_w\n0,{watts}\n1,{watts}\n2,{watts}\n")
        wattline("import", tmp_path / f"{name}.csv", "-o", tmp_path / name)
    assert compare(tmp_path / "a", tmp_path / "b").candidates[1].ratio.value == pytest.approx(2)
    assert "cannot compare" in refusal("compare", tmp_path / "a", "true")


def test_two_runs_side_by_side_share_one_idle_figure():
    profiles = []
    for busy_s in (1, 2):
        script = Script(2)
        script.runs(PID, 0, busy_s)
        script.counter(lambda time, script=script: 10 * time + 20 * script.cpu_s(time))
        profiles.append(script.profile())
    assert profiles[1].idle_origin == "prior"
    for profile in with_one_idle(profiles):
        assert (profile.idle_j, profile.idle_origin) == (pytest.approx(20), "idle_intervals")
