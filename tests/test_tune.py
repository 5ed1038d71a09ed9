"""Live searches, through real processes and compilers."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
from support.commands import assert_refused, codes, needs, start, wait_for, wattline
from support.refusals import refusal

from wattline import WattlineError
from wattline.experiment.parameters import describe, parse_parameters
from wattline.experiment.trials import Trial, TrialOptions
from wattline.experiment.tuning import read_config, tune, tune_flags
from wattline.experiment.tuning.flags import find_compiler
from wattline.experiment.tuning.goal import Goal
from wattline.experiment.tuning.space import Space
from wattline.experiment.tuning.study import Effort, Study

EXAMPLES = Path(__file__).parent.parent / "examples/tuning"
LOOP = """#include <stdio.h>
int main(int count, char **words) {
    unsigned sum = 0;
    for (int i = 0; i < count * 1000; i++) sum = sum * 31 + i;
    printf("%u\\n", sum + WRONG);
}
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loop.c").write_text("#ifndef WRONG\n#define WRONG 0\n#endif\n" + LOOP)


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def scripted(energy, **effort):
    """A study of n=0..5 against the default n=0, in which a run costs `energy(n, its number)`."""
    runs = []

    def trial(params):
        runs.append(params)
        joules = energy(int(params["n"]), runs.count(params))
        if joules is None:
            return Trial(describe(params), "", params, "failed", "it crashed")
        return Trial(describe(params), "", params, energy_j=joules, duration_s=1.0)

    runner = SimpleNamespace(options=TrialOptions())
    bench = SimpleNamespace(runner=runner, round=lambda all: [*map(trial, all)])
    space = Space(parse_parameters({"n": "0..5"}))
    study = Study(space, lambda params: [trial(params)], Goal(), Effort(**effort), bench)
    return study.run({"n": "0"}, (0,))


def test_a_lucky_trial_does_not_win():
    found = scripted(lambda n, run: 1 if (n, run) == (5, 1) else 8 if n == 2 else 10 + n)
    assert (found.best.params, found.best.energy_j, found.verdict) == ({"n": "2"}, 8, "less")
    assert found.best.runs == 6  # clear at the first look


def test_a_single_run_does_not_push_the_best_off_the_front():
    found = scripted(lambda n, run: (10 if run == 1 else 20) - n)  # the machine got hot
    assert found.pareto == [found.best]


def test_finalists_that_fail_make_way_for_the_next():
    found = scripted(lambda n, run: None if n > 2 and run > 2 else 10 - n)
    assert found.best.params == {"n": "2"}


@pytest.mark.parametrize(("saving", "least", "most"), [(0, 0, 5), (0.1, 95, 100)])
def test_how_often_a_gain_is_claimed(saving, least, most):
    noise = Random(1)
    studies = (scripted(lambda n, _: noise.gauss(1 - saving * (n == 3), 0.02)) for _ in range(100))
    assert least <= sum(found.verdict == "less" for found in studies) <= most


def test_the_cheapest_setting_wins_on_a_simulated_sensor(machine):
    found = tune(["sleep", "{s}"], {"s": "0.02,0.6"}, default={"s": 0.6}, rounds=2)
    assert (found.best.params, found.origin, found.best.runs) == ({"s": "0.02"}, "measured", 2)
    assert found.gain.value < 0.7


def test_a_wrong_failed_or_slow_trial_never_wins():
    script = "case {n} in right) echo 42;; wrong) echo 41;; hangs) sleep 60;; *) exit 3;; esac"
    options = ("--default", "n=right", "--same-output", "--timeout", 2, "--rounds", 1, "--json")
    done = wattline("tune", "-p", "n=wrong,right,hangs,fails", *options, "--", "sh", "-c", script)
    result = json.loads(done.stdout)
    statuses = {one["params"]["n"]: one["status"] for one in result["settings"]}
    assert statuses == {
        "right": "ok",
        "wrong": "wrong_output",
        "hangs": "timeout",
        "fails": "failed",
    }
    assert (result["origin"], result["gain"]["verdict"]) == ("modelled", "baseline")


def test_values_reach_the_command_its_environment_and_the_build_as_text():
    values = ["a b", "$(touch made); 'x"]
    command = 'printf "%s|%s|%s\\n" {v} "$V" "$(cat built)" >> seen'
    found = tune(command, {"v": values}, env={"V": "{v}"}, build="printf %s {v} > built", rounds=1)
    assert set(lines("seen")) == {f"{value}|{value}|{value}" for value in values}
    assert lines("built") == [found.best.params["v"]]
    assert not Path("made").exists()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_programs_run_together_on_cpus_of_their_own():
    note = "grep Cpus_allowed_list /proc/self/status | cut -f2"
    os.mkfifo("both")  # neither end opens before the other
    options = ("--cores", 2, "--split", "a,b", "--with", f"cat both > first; {note} > second")
    done = wattline(
        "tune", "-pa=1..2", "-pb=1..2", *options, "--rounds=0", "--json", f"{note} > both"
    )
    assert json.loads(done.stdout)["visited"] == [{"a": "1", "b": "1"}]
    assert lines("first") + lines("second") == [*map(str, sorted(os.sched_getaffinity(0))[:2])]


def test_a_killed_search_resumes_without_repeating_work():
    script = "echo {n} >> ran; [ -e go ] || [ $(wc -l < ran) -lt 9 ] || sleep 60"
    arguments = ("tune", "-pn=1..500", "--trials=12", "--rounds=0", "--log=log", "--json", script)
    with start(*arguments) as process:
        wait_for(lambda: len(lines("ran")) == 9, 60)
        process.send_signal(signal.SIGKILL)
    Path("go").touch()
    result = json.loads(wattline(*arguments).stdout)
    visited = [one["n"] for one in result["visited"]]
    assert "resumed" in codes(result)
    assert lines("ran") == visited[:9] + visited[8:]
    assert_refused(wattline("tune", "-pn=1..400", *arguments[2:]), "another experiment")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-pn=1,2", "--", "echo", "{m}"], "unknown placeholder {m}"),
        (["-pn=1,2", "--", "true"], "changes nothing"),
        (["-pn=", "--", "echo", "{n}"], "space is empty"),
        (["--", "true"], "space is empty"),
        (["-pn=1,2"], "give a command"),
        (["-pn", "--", "echo", "{n}"], "NAME=VALUE"),
        (["-pn=1,2", "--", "sh", "-c", "echo no {n} >&2; exit 1"], "all 2 trials failed"),
        (["-pn=1,2", "--split=n,n", "--", "echo", "{n}"], "2 shares for 1"),
        (["-pn=1,2", "--cpus=9999", "--", "echo", "{n}"], "cannot pin"),
        (["-pn=1,2", "--max-slowdown=5", "--", "echo", "{n}"], "percentage"),
        (["-pn=1,2", "--report=no/page.html", "--", "echo", "{n}"], "cannot write"),
        (["-pn=1,2", "--same-output", "--", "echo", "{n}"], "needs --default"),
        (["-pa=1..2000", "-pb=1..2000", "--constraint=a<0", "echo {a} {b}"], "narrow the ranges"),
    ],
)
def test_bad_input(arguments, words):
    assert words in refusal("tune", *arguments)


@needs("make", "cc")
@pytest.mark.parametrize("name", ["corun", "pipeline"])
def test_the_examples_agree_on_their_output(name):
    shutil.copytree(EXAMPLES, "copy", ignore=shutil.ignore_patterns("build"))
    found = tune(**read_config(f"copy/{name}.toml") | {"trials": 3, "rounds": 0})
    assert [one.status for one in found.settings] == ["ok"] * 3


@needs("cc")
def test_flags_that_give_the_same_binary_or_a_wrong_answer():
    flags = ("--flag=-DUNUSED", "--flag=-DWRONG=1", "--flag=-g", "--only", "--same-output")
    build = ("--build", "cc {flags} loop.c -o loop")
    done = wattline("flags", *build, *flags, "--rounds=2", "--json", "--", "./loop")
    result = json.loads(done.stdout)
    assert [one["status"] for one in result["settings"]] == ["ok", "wrong_output"]
    assert (result["flags"], result["skipped_builds"]) == (["-O2"], 6)


@pytest.mark.parametrize(
    "compiler", [pytest.param(one, marks=needs(one)) for one in ("gcc", "clang")]
)
def test_a_prediction_can_replace_the_measurement(compiler):
    def by_size(build):
        code = subprocess.check_output(["size", "-A", build.binary], text=True)
        size = next(int(line.split()[1]) for line in code.splitlines() if line.startswith(".text"))
        return SimpleNamespace(energy_j=size, duration_s=None, origin="predicted")

    build = [compiler, "{flags}", "loop.c", "-o", "loop"]
    found = tune_flags(build, cost=by_size, default="-O0 -DWRONG=0", trials=5)
    assert (found.origin, found.finalists) == ("predicted", [])
    assert found.best.energy_j < found.default.energy_j
    assert by_size(SimpleNamespace(binary="loop")).energy_j == found.best.energy_j
    assert "-DWRONG=0" in found.flags
    assert set(found.flags) <= set(found.best.params["flags"].split())


@needs("cc")
def test_a_failed_build_names_its_cause():
    Path("bad.c").write_text("int absent(void); int main(void) { return absent(); }")
    with pytest.raises(WattlineError, match=r"undefined .*absent"):
        tune_flags("cc {flags} bad.c -o bad", ["./bad"], flags=["-g"], usual=False)


def test_a_long_search_that_ends_in_an_error_keeps_its_trials(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("wattline.experiment.trials._WORTH_KEEPING_S", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    search = ("-pn=1,2", "--rounds=0", "echo {n} >> ran")
    assert "within the cap" in refusal("tune", "--max-power=1e-9", *search)
    (log,) = tmp_path.glob("wattline-trials-*")
    assert f"--log {log}" in capsys.readouterr().err
    assert "resumed" in codes(json.loads(wattline("tune", "--json", "--log", log, *search).stdout))
    assert sorted(lines("ran")) == ["1", "2"]


def test_an_option_at_its_default_overrides_the_file():
    Path("t.toml").write_text("command = 'echo {n} >> ran'\nwarmup = 2\nparams = {n = 1}")
    wattline("tune", "--config", "t.toml", "--warmup", 0, "--rounds", 0)
    assert lines("ran") == ["1"]


@needs("make", "cc")
def test_a_build_that_ignores_its_flags():
    with pytest.raises(WattlineError, match="make -B"):
        tune_flags("make CFLAGS={flags} loop", ["./loop"])


@pytest.mark.parametrize(
    ("build", "compiler"),
    [
        ("ccache clang++-14 {flags} a.cc", "clang++-14"),
        ("make CC=/opt/bin/arm-none-eabi-gcc", "/opt/bin/arm-none-eabi-gcc"),
        ("make -C gcc-tests main.cc", "cc"),
    ],
)
def test_which_compiler_a_build_uses(build, compiler):
    assert find_compiler(build, {}) == compiler
