"""The trial runner, with real processes."""

import json
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from support.commands import PYTHON, needs, start, wait_for, wattline

from wattline import WattlineError
from wattline.experiment.candidate import arguments, public_name
from wattline.experiment.trials import Candidate, Command, Runner, TrialOptions
from wattline.record import procfs

# A child, and a grandchild that has left its session, its parent and its environment.
ESCAPING = (
    "(setsid env -i /bin/sh -c 'echo $$ >> pids; exec sleep 60' &); sleep 60 & echo $! >> pids; "
    "while [ $(wc -l < pids) -lt 2 ]; do sleep 0.01; done; touch ready"
)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def candidate(*lines, name="one", **fields):
    return Candidate(name, [Command(line) for line in lines], **fields)


def trial_of(one, **options):
    with Runner(TrialOptions(**options)) as runner:
        return runner.run(one)


def words(path):
    return Path(path).read_text().split()


def survivors():
    stats = [procfs.stat(int(pid)) for pid in words("pids")]
    assert stats
    return [stat for stat in stats if stat and not stat.ended]


def test_a_shell_is_used_only_where_needed():
    environment = {"PATH": os.defpath}
    assert arguments("""echo 'a | $b' "c d" x=1""", environment) == ["echo", "a | $b", "c d", "x=1"]
    assert arguments(["echo", "$(id)"], environment) == ["echo", "$(id)"]
    for line in ("echo $HOME", 'echo "$HOME"', "ls *", "A=1 env", "exit 3", "a\nb", "echo it's"):
        assert arguments(line, environment) == ["/bin/sh", "-c", line]


def test_public_names_keep_options_and_hide_values():
    assert public_name("gzip -9 --fast . | wc -c") == "gzip -9 --fast . | wc -c"
    assert public_name("KEY=abc mysql -pabc --token abc --key=abc") == "KEY=… mysql … --token …"
    assert public_name("THREADS=4 sleep 1") == "THREADS=4 sleep 1"


def test_steps_run_in_order_and_unmeasured():
    steps = {step: f"echo {step} >> steps" for step in ("setup", "build", "prepare", "cleanup")}
    one = candidate("echo $WORD >> steps", env={"WORD": "run"}, **steps)
    other = candidate("true", name="other", build="echo other >> steps", prepare="sleep 0.6")
    with Runner(TrialOptions(warmup=1)) as runner:
        trials = [runner.run(each) for each in (one, one, other, one)]
    run = ["prepare", "run", "cleanup"]
    assert words("steps") == ["setup", "build", *run * 3, "other", "build", *run]
    assert trials[2].duration_s < trials[2].spent_s - 1.2


def test_rounds_are_shuffled_and_balanced():
    candidates = [candidate(f"echo {name} >> order", name=name) for name in "abc"]
    with Runner(TrialOptions(seed=1)) as runner:
        rounds = [runner.round(candidates) for _ in range(6)]
    assert all([trial.name for trial in trials] == list("abc") for trials in rounds)
    order = words("order")
    assert all(sorted(order[start : start + 3]) == list("abc") for start in range(0, 18, 3))
    assert all(sorted(order[place::3]) == list("aabbcc") for place in range(3))


@pytest.mark.parametrize(
    ("one", "status", "error"),
    [
        (candidate("exit 3", cleanup="exit 4"), "failed", "the command exited with status 3"),
        (candidate("kill -SEGV $$"), "failed", "SIGSEGV"),
        (candidate("kill 0"), "failed", "SIGTERM"),
        (candidate(["no-such-program"]), "failed", "could not be started"),
        (candidate("true", build="false"), "build_failed", "build exited"),
        (candidate("true", prepare="false"), "failed", "prepare exited"),
        (candidate("true", cleanup="false"), "failed", "cleanup exited"),
        (candidate("sleep 60", "exit 5"), "failed", "status 5"),
        (Candidate("one", [Command("true", cpus=[9999])]), "failed", "could not be started"),
    ],
)
def test_a_failure_is_a_result(one, status, error):
    trial = trial_of(one)
    assert (trial.status, trial.energy_j, trial.cost("edp")) == (status, None, float("inf"))
    assert error in trial.error


def test_a_wrong_answer_is_caught():
    assert trial_of(candidate("echo 42"), check="grep -qx 42").ok
    assert trial_of(candidate("echo 41"), check="grep -qx 42").status == "wrong_output"
    for seed in range(4):
        with Runner(TrialOptions(same_output=True, seed=seed)) as runner:
            lines = {"right": ["echo ab"], "wrong": ["echo b"], "two": ["printf a", "echo b"]}
            trials = runner.round([candidate(*lines[name], name=name) for name in lines])
        assert [trial.status for trial in trials] == ["ok", "wrong_output", "ok"]


def test_co_running_commands_are_one_pinned_trial():
    usable, limit = sorted(os.sched_getaffinity(0)), resource.getrlimit(10)
    os.mkfifo("meeting")
    program = (
        "import os, sys, time; open('meeting', sys.argv[1]).close()\n"
        "while time.process_time() < 0.15: pass\n"
        "print(*os.sched_getaffinity(0), file=open(sys.argv[1], 'w'))"
    )
    places = {"r": usable[0], "w": usable[-1]}
    commands = [Command([PYTHON, "-c", program, mode], [cpu]) for mode, cpu in places.items()]
    trial = trial_of(Candidate("both", commands))
    assert trial.cpu_s == pytest.approx(0.33, abs=0.09)
    assert {mode: int(*words(mode)) for mode in places} == places
    assert (sorted(os.sched_getaffinity(0)), resource.getrlimit(10)) == (usable, limit)


@needs("setsid")
def test_a_time_out_ends_the_whole_tree_and_nothing_else():
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as bystander:
        with Runner(TrialOptions(timeout_s=1.5)) as runner:
            assert runner.run(candidate(f"{ESCAPING}; wait")).status == "timeout"
            assert not survivors()
        assert bystander.poll() is None
        bystander.kill()


@needs("setsid")
def test_what_a_run_leaves_behind_does_not_burden_the_next():
    with Runner() as runner:
        assert "left_running" in runner.run(candidate(ESCAPING)).caveats
        assert not survivors()


def test_a_server_from_the_set_up_lives_until_the_end():
    with Runner() as runner:
        assert runner.run(candidate("true", setup="sleep 60 & echo $! > pids")).ok
        assert survivors()
    assert not survivors()


@needs("setsid")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_us(number):
    line = f"{ESCAPING}; wait"
    with start("compare", "--cleanup", "false", line, line, start_new_session=True) as process:
        wait_for(Path("ready").exists)
        os.killpg(process.pid, number)
    assert process.returncode in (130, -number)
    assert wait_for(lambda: not survivors())


def test_a_killed_comparison_resumes_without_repeating():
    line = "echo run >> runs ; [ $(wc -l < runs) != 4 ] || { kill -9 $PPID; sleep 60; }"
    command = ["compare", "--json", "-r", 3, "-w", 0, "--log", "log", line, line]
    assert wattline(*command).returncode == -signal.SIGKILL
    with open("log", "a") as log:
        log.write('{"name": "cut sho')
    result = json.loads(wattline(*command).stdout)
    assert (result["resumed"], len(words("runs"))) == (3, 7)
    assert [row["runs"] for row in result["candidates"]] == [3, 3]
    assert json.loads(wattline(*command).stdout)["candidates"] == result["candidates"]
    assert len(words("runs")) == 7


def test_a_log_refuses_what_is_not_its_own(machine, monkeypatch):
    options = TrialOptions(log="log")
    with Runner(options, "this") as runner:
        runner.run(candidate("sleep 0.05"))
        with pytest.raises(WattlineError, match="in use"):
            Runner(options, "this")
    good = Path("log").read_text()
    for content, experiment, complaint in [
        (good, "that", "another experiment"),
        ("my notes", "this", "not a wattline trial log"),
        (good.replace('"version": 1', '"version": 2'), "this", "newer"),
        (good.replace('"energy_j": ', '"energy_j": -1'), "this", "damaged at line 3"),
    ]:
        Path("log").write_text(content)
        with pytest.raises(WattlineError, match=complaint):
            Runner(options, experiment)
        assert Path("log").read_text() == content
    Path("log").write_text(good)
    monkeypatch.setenv("WATTLINE_SYSFS", os.getcwd())
    with Runner(options, "this") as runner, pytest.raises(WattlineError, match="modelled"):
        runner.run(candidate("true", name="later"))


def test_a_log_holds_parameters_but_no_secrets(monkeypatch):
    monkeypatch.setenv("TOKEN", "secret-1")
    line = "echo $TOKEN $KEY secret-3 >&2; false"
    trial = trial_of(candidate(line, env={"KEY": "secret-2"}, params={"n": "4x"}), log="log")
    assert trial.stderr == "secret-1 secret-2 secret-3"
    logged = Path("log").read_text()
    assert "4x" in logged and "secret" not in logged


def test_every_trial_has_the_same_idle(machine):
    with Runner() as runner:
        lines = ("sleep 0.3", "sleep 0.1", [PYTHON, "-c", "sum(range(10**6))"])
        trials = [runner.run(candidate(line)) for line in lines]
    idle_w = runner.basis.idle.watts["package-0"]
    assert runner.basis.origin == "measured"
    # Idle never exceeds what the sensor saw.
    expected = [min(idle_w, trial.total_j / trial.duration_s) for trial in trials]
    assert [trial.idle_w for trial in trials] == pytest.approx(expected, rel=0.01)


def test_the_bar_is_drawn_only_on_a_terminal():
    command = ["compare", "--json", "-r", 2, "true", "true"]
    assert not wattline(*command).stderr
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with start(*command, stderr=theirs, stdout=subprocess.PIPE, env=environment) as process:
        assert json.load(process.stdout)["candidates"]
    drawn = os.read(ours, 10_000).decode()
    os.close(ours)
    os.close(theirs)
    assert "0/4" in drawn and drawn.endswith("\r\x1b[K")
