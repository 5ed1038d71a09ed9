"""Time inside real MPI libraries, and remapping under a real launcher."""

import json
import os
import shutil
import subprocess
from importlib.util import find_spec

import pytest
from pytest import approx
from support.cluster import Cluster, compile_mpi, has_namespaces, mpi_tools
from support.commands import PYTHON, WATTLINE, assert_adds_up, assert_refused, codes, wattline
from support.jobs import add_ranks, job_of
from support.simulation import PROGRAMS
from support.synthetic import PID, Script

import wattline as library


def program(flavour, language, folder):
    if not mpi_tools(flavour):
        pytest.skip(f"needs {flavour}")
    if language == "c":
        return [compile_mpi(flavour, "waiting.c", folder)]
    if language == "python":
        return (
            [PYTHON, PROGRAMS / "waiting.py"] if find_spec("mpi4py") else pytest.skip("no mpi4py")
        )
    if not (shutil.which("mpifort.openmpi") and shutil.which("gfortran")):
        pytest.skip("needs mpifort.openmpi")
    subprocess.run(["mpifort.openmpi", "-O2", PROGRAMS / "waiting.f90"], cwd=folder, check=True)
    return [folder / "a.out"]


@pytest.mark.parametrize(
    ("flavour", "language", "verb"),
    [("mpich", "c", "run"), ("openmpi", "fortran", "profile"), ("mpich", "python", "profile")],
)
def test_time_inside_mpi_is_what_the_program_measured(flavour, language, verb, tmp_path):
    words = program(flavour, language, tmp_path)
    record = [WATTLINE, verb, "-q", "-o", tmp_path / "job", "--"]
    printed = subprocess.check_output(
        [*mpi_tools(flavour)[0], "-n", "2", *record, *words, "0.4"], timeout=100
    )
    job = library.load(tmp_path / "job")
    if "perf_refused" in codes(job.summary()):
        assert job.summary()["mpi_j"] is None
        pytest.skip("needs perf_event_open")
    assert_adds_up(job)
    rows = {row["rank"]: row for row in job.rows("rank")}
    for rank, *truth in (map(float, line.split()) for line in printed.splitlines()):
        found = [rows[rank]["mpi_s"], rows[rank]["compute_s"]]
        assert found == approx(truth, abs=0.2 * sum(truth))
    calls = {row["name"] for row in job.rows("mpi")}
    assert ("MPI_Allreduce" if verb == "profile" else "(mpi)") in calls


def run_with(metered_rank, watts=None, seconds=2.0, size=3):
    """Only `metered` has a sensor. Rank r draws 20 + 10r watts, and begins r tenths late."""
    scripts = []
    for rank in range(size):
        script = Script(seconds, node="metered" if rank == metered_rank else f"other{rank}")
        script.facts["start_unix_s"] += 100 * metered_rank + rank / 10
        script.facts |= {
            "command": "solver",
            "job": {"size": size},
            "part": str((metered_rank, watts)),
        }
        add_ranks(script, [rank])
        script.runs(PID, 0, seconds)
        if rank == metered_rank:
            script.counter(lambda time: (watts or 20 + 10 * metered_rank) * time)
            script.calibrated(package_0=10.0)
        scripts.append(script)
    return job_of(scripts)


def test_recordings_are_assembled_in_the_order_of_ranks(tmp_path):
    runs = [run_with(2), run_with(0), run_with(1, 99), run_with(1), run_with(1, 11, 2.5)]
    for number, run in enumerate(runs):
        run.save(tmp_path / str(number))
    done = wattline(
        "remap", *map(str, range(5)), "-o", "job", "--by", "node", "--json", cwd=tmp_path
    )
    result = json.loads(done.stdout)
    rows = [(row["name"], row["energy_j"], row["start_s"]) for row in result["rows"]]
    assert rows == [
        (f"metered@{r}", approx(40 + 20 * r), approx(r / 10, abs=1e-5)) for r in range(3)
    ]
    assert (result["origin"], result["missing_ranks"]) == ("measured", [])
    assert result["assembled"] == {"node": "metered", "runs": 5, "places": 3}
    assert "assembled from 5 runs" in wattline("show", tmp_path / "job").stdout
    assert_refused(wattline("remap", "0", "1", "-o", "1", cwd=tmp_path), "itself")


def test_a_place_that_was_never_measured_is_named():
    summary = library.assemble([run_with(0), run_with(2)]).summary()
    assert (summary["missing_ranks"], summary["energy_j"]) == ([1], approx(120))
    assert {"assembled", "job_ranks_missing"} <= codes(summary)


def test_runs_that_do_not_belong_together_are_refused():
    failed = run_with(1)
    failed.recording.nodes[2].facts["exit_status"] = 3
    for second, reason in (
        (run_with(1, size=4), "not runs of the same job"),
        (run_with(0, 25), "same ranks in every run"),
        (failed, "failed"),
    ):
        with pytest.raises(library.WattlineError, match=reason):
            library.assemble([run_with(0), second])


def test_a_failed_run_keeps_those_before_it(tmp_path):
    run_with(0, size=2).save(tmp_path / "0")
    done = wattline(
        *("remap", "--hosts", "metered,b", "--recording", "r", "-o", "job"),
        *("--", "cp", "{position}", "r"),
        cwd=tmp_path,
    )
    assert_refused(done, "place 1", "earlier runs are in")
    (kept,) = tmp_path.glob("job.runs-*/*")
    assert library.load(kept).exit_status is None


def test_remap_moves_the_meter_through_a_real_job(tmp_path):
    if not (has_namespaces() and mpi_tools("mpich")):
        pytest.skip("needs MPICH, unshare, ip, and user and time namespaces")
    ranks = compile_mpi("mpich", "ranks.c", tmp_path)
    with Cluster(tmp_path, 2) as cluster:
        launcher = [*mpi_tools("mpich")[0], "-launcher", "ssh", "-launcher-exec", tmp_path / "ssh"]
        done = wattline(
            *("remap", "--hosts", "node0,node1", "--node", "node1", "--by", "node", "--json", "--"),
            *(*launcher, "-localhost", "127.0.0.1", "-genvnone", "-hosts", "{hosts}"),
            *(WATTLINE, "run", "-q", "--", ranks, 0.4),
            prefix=["unshare", "-Urn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"],
            cwd=cluster.work,
            env=os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"},
        )
        assert done.returncode == 0, done.stderr
        work_j = cluster.machines["node1"].joules()[:2]
    rows = json.loads(done.stdout)["rows"]
    assert [row["name"] for row in rows] == ["node1@0", "node1@1"]
    truth = [20 * row["duration_s"] + joules for row, joules in zip(rows, work_j, strict=True)]
    assert [row["total_j"] for row in rows] == approx(truth, rel=0.1)
    assert not list(cluster.work.iterdir())
