import json
import random
import signal
import subprocess

import pytest
from support.browser import chromium, chromium_path, opened
from support.commands import WATTLINE, assert_refused, codes, needs, wait_for, wattline
from support.refusals import refusal
from support.slurm import Slurm, needs_slurm

import wattline as library
from wattline.experiment.candidate import Candidate, Command
from wattline.experiment.launchers import records_itself

MPIEXEC = WATTLINE.removesuffix("wattline") + "mpiexec"
# SPEChpc 2021 on Ice Lake nodes, measured by NHR@FAU: seconds and megajoules.
NODES = (1, 2, 3, 4, 6, 8)
SOMA = ((2372, 1292, 966, 779, 676, 585), (1.11, 1.19, 1.31, 1.41, 1.69, 1.91))
WEATHER = ((5415, 2714, 1870, 1425, 1017, 803), (2.78, 2.78, 2.86, 2.90, 2.98, 3.00))


def table(folder, counts, seconds, joules):
    path = folder / "runs.csv"
    rows = (",".join(map(str, row)) for row in zip(counts, seconds, joules, strict=True))
    path.write_text("\n".join(["n,duration_s,energy_j", *rows]))
    return path


def scaled(*arguments, **options):
    done = wattline("scale", "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_published_sweeps_get_their_types_and_best_counts(tmp_path):
    soma = scaled("--replay", table(tmp_path, NODES, *SOMA))
    assert (soma["type"], soma["best"]) == (2, {"energy": 1, "delay": 8, "edp": 4, "ed2p": 8})
    last = soma["rows"][-1]
    assert last["speedup"] == pytest.approx(2372 / 585)
    assert last["normalised_energy"] == pytest.approx(1.91 / 1.11)
    assert last["normalised_ed2p"] == pytest.approx(1.91 * 585**2 / (1.11 * 2372**2))
    assert library.scale(replay=table(tmp_path, NODES, *WEATHER)).type == 1
    # PowerPack's MG, from the speed-ups and energies that its text quotes.
    mg = table(tmp_path, (1, 8, 16, 32), (1, 1 / 2.7, 1 / 4.1, 1 / 6), (1, 1.7, 2.4, 4.1))
    assert library.scale(replay=mg).best == {"energy": 1, "delay": 32, "edp": 16, "ed2p": 32}


@pytest.mark.parametrize(
    ("seconds", "joules", "kind"),
    [((8, 6, 5), (1, 2, 3), 3), ((8, 8, 8), (1, 1, 1), 3), ((8, 4, 2), (4, 2.2, 1.3), 1)],
)
def test_types(tmp_path, seconds, joules, kind):
    assert library.scale(replay=table(tmp_path, (1, 2, 4), seconds, joules)).type == kind


def test_an_untried_count_is_predicted_within_its_range(tmp_path):
    chance = random.Random(7)
    for _ in range(10):
        serial, talk = chance.uniform(0, 0.1), chance.uniform(0, 0.004)
        counts = (1, 2, 4, 8, 16, 6, 32)
        seconds = [100 * (serial + (1 - serial) / n + talk * (n - 1)) for n in counts]
        joules = [90 * n * time + 5000 for n, time in zip(counts, seconds, strict=True)]
        path = table(tmp_path, counts, seconds, joules)
        result = library.scale(replay=path, counts="1..16*2", predict=[6, 32])
        for size, time, energy in zip(result.predictions, seconds[5:], joules[5:], strict=True):
            assert size.duration_s.low < time < size.duration_s.high < 2 * time
            assert size.energy_j.low < energy < size.energy_j.high < 2 * energy
        assert result.predictions[0].duration_s.value == pytest.approx(seconds[5], rel=0.02)
        assert {row["origin"] for row in result.to_dict()["predictions"]} == {"predicted"}


def test_a_table_as_people_keep_it(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text(
        "Runs\n\nNodes;Energy (J);Duration (s);Run\n4;30,5;2,5;1\n2;20;5;1\n2;22;5;2\n8;;;1\n"
    )
    result = scaled("--replay", path)
    assert [row["energy_j"] for row in result["rows"]] == [21, 30.5, None]
    assert (result["base"], result["predictions"]) == (2, [])
    assert "failed_trials" in codes(result)
    path.write_text("n,energy_j\n1,5\n2,4\n")
    result = scaled("--replay", path)
    assert (result["type"], result["best"]["energy"], result["best"]["edp"]) == (None, 2, None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n,energy_j,duration_s\n1,5,5\n", "two counts"),
        ("n,energy_j,duration_s\n1,5,5\n2.5,4,4\n", "line 3"),
        ("n,energy_j,duration_s\n1,5,5\n2,-4,4\n", "negative"),
        ("size,energy_j\n1,5\n2,4\n", "no column n"),
        ("n,app,energy_j\n1,a,5\n2,a,4\n1,b,50\n2,b,60\n", "values of app"),
    ],
)
def test_bad_tables(tmp_path, text, words):
    (tmp_path / "runs.csv").write_text(text)
    assert words in refusal("scale", "--replay", tmp_path / "runs.csv")


def test_runs_are_logged_extended_and_replayed(tmp_path):
    script = "echo {n} >> ran; test {n} != 3 && sleep 0.$((4 / {n}))"
    options = ("--runs", "2", "--log", "log", "--", "sh", "-c", script)
    first = scaled("--counts", "1,3,4", *options, cwd=tmp_path)
    assert [row["runs"] for row in first["rows"]] == [2, 0, 2]
    assert first["best"]["delay"] == 4
    second = scaled("--counts", "1..4", *options, cwd=tmp_path)
    assert sorted((tmp_path / "ran").read_text().split()) == list("1122344")
    assert second["rows"][0] == first["rows"][0]
    assert "resumed" in codes(second) - codes(first)
    assert scaled("--replay", tmp_path / "log")["rows"] == second["rows"]


@needs(MPIEXEC)
def test_a_job_is_judged_by_its_own_recording(tmp_path):
    launch = (MPIEXEC, "-n", "{n}", WATTLINE, "run", "-o", "job{n}.wattline", "--", "sleep", "0.2")
    result = scaled("--counts", "1,2", "--runs", "1", "--", *launch, cwd=tmp_path)
    jobs = [tmp_path / f"job{n}.wattline" for n in (1, 2)]
    assert [row["duration_s"] for row in result["rows"]] == [
        library.load(job).duration_s for job in jobs
    ]
    assert library.scale(replay=jobs).to_dict()["rows"] == result["rows"]
    for job in jobs:
        job.unlink()
    line = f"{MPIEXEC} -n {{n}} {WATTLINE} run -- true"
    assert library.scale(line, [1, 2], runs=1, cwd=tmp_path).sizes[1].trials
    assert not list(tmp_path.iterdir())


def test_an_old_recording_is_not_taken_for_a_trial(tmp_path):
    library.run(["true"], output=tmp_path / "old.wattline")
    arguments = ("--counts", "1,2", "--recording", "old.wattline", "--", "echo", "{n}")
    assert_refused(wattline("scale", *arguments, cwd=tmp_path), "did not write old.wattline")


@pytest.mark.parametrize(
    ("line", "is_remote"),
    [
        ("srun -N 2 ./app", True),
        ("cd x && A=1 mpirun --hostfile hosts ./app", True),
        ("mpiexec -hosts localhost:2 ./app", False),
        ("mpiexec -n 2 python app.py -f input", False),
        ("grep srun log", False),
    ],
)
def test_work_on_other_nodes_is_not_measured_as_if_it_were_here(line, is_remote):
    candidate = Candidate("", [Command(line)])
    if is_remote:
        with pytest.raises(library.WattlineError, match="wattline run"):
            records_itself(candidate, None, {})
    else:
        assert not records_itself(candidate, None, {})


@needs_slurm
def test_ctrl_c_gives_back_the_nodes_that_srun_took(tmp_path, monkeypatch):
    job = ("srun", "-n", "{n}", WATTLINE, "run", "--", "sh", "-c", "touch began; exec sleep 600")
    with Slurm() as slurm:
        monkeypatch.setenv("SLURM_CONF", slurm.environment["SLURM_CONF"])
        scaling = subprocess.Popen([WATTLINE, "scale", "--counts", "2,3", "--", *job], cwd=tmp_path)
        wait_for((tmp_path / "began").exists, 60)
        scaling.send_signal(signal.SIGINT)
        assert scaling.wait(60) == 130
        wait_for(lambda: not slurm.ask("squeue", "-h"), 60)


@needs_slurm
def test_trials_go_out_as_slurm_jobs(tmp_path, monkeypatch):
    script = 'echo {n} $SLURM_JOB_ID $SLURM_CPUS_PER_TASK "[$OPENBLAS_NUM_THREADS]" >> ran; '
    with Slurm() as slurm:
        monkeypatch.setenv("SLURM_CONF", slurm.environment["SLURM_CONF"])
        monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
        search = ("tune", "--json", "--param", "n=1..3", "--rounds", "0", "--objective", "delay")
        sbatch = ("--sbatch", "cpus-per-task={n}", "--sbatch", "exclusive=no", "--jobs", "3")
        command = ("--log", "log", "--", "sh", "-c", script + "test {n} != 3 && sleep $((2-{n}))")
        for _ in range(2):  # the second time, from the log
            done = wattline(*search, *sbatch, *command, cwd=tmp_path)
            assert done.returncode == 0, done.stderr
            assert json.loads(done.stdout)["best"]["params"] in ({"n": 2}, {"n": "2"})
        refused = wattline(*search, "--sbatch", "partition=none", "--", "echo", "{n}", cwd=tmp_path)
        assert_refused(refused, "sbatch refused", "partition")
    ran = sorted(line.split() for line in (tmp_path / "ran").read_text().splitlines())
    assert [(n, cpus, threads) for n, _, cpus, threads in ran] == [(n, n, "[]") for n in "123"]
    assert len({job for _, job, *_ in ran}) == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "ran"]


@pytest.mark.skipif(not chromium_path(), reason="needs Chromium")
def test_the_page_has_the_curves(tmp_path):
    scaled("--replay", table(tmp_path, NODES, *SOMA), "--report", tmp_path / "page.html")
    with chromium() as browser, opened(browser, tmp_path / "page.html") as report:
        assert "4 for the least EDP" in report.view("findings").inner_text()
        assert "speed-up, predicted" in report.view("chart").inner_text()
        assert report.page.locator("[data-view=chart] canvas").count() == 2
        assert report.view("table").locator("tbody tr").count() == len(NODES) + 1
