"""A job's results, on recordings whose truth is known."""

import json
import os
import subprocess
import sys
from io import BytesIO

import numpy as np
import pytest
from pytest import approx
from support.browser import chromium, chromium_path, opened
from support.commands import assert_adds_up, assert_refused, codes, shown, wattline
from support.jobs import add_mpi_samples, add_ranks, generated_node, job_of
from support.synthetic import PACKAGE, PID, Script

import wattline as library
from wattline.analysis import thinning
from wattline.core import recording as recording_module
from wattline.core import schema
from wattline.core.frame import Frame
from wattline.core.mpi import call_name, is_mpi_code
from wattline.views.terminal import Look, render

MEMORY = PACKAGE._replace(name="dram-0", component="memory")


def node(rank, seconds=2.0, late_s=0.0, watts=30.0, name=None):
    """One busy rank. The package idles at 10 W, and the memory draws a steady 2 W."""
    script = Script(seconds, node=name or f"node{rank}")
    script.facts["start_unix_s"] += late_s
    add_ranks(script, [rank])
    script.runs(PID, 0, seconds)
    script.counter(lambda time: watts * time, period_s=0.05)
    script.counter(lambda time: 2 * time, MEMORY, period_s=0.05)
    script.calibrated(package_0=10.0, dram_0=2.0)
    return script


def clock(script, offset_s, uncertainty_s, method="shared_folder"):
    script.facts["clock"] = {"offset_s": offset_s, "uncertainty_s": uncertainty_s, "method": method}
    return script


def staggered():
    """The second node begins a second late, and its wall clock is 100 s ahead."""
    late = clock(node(1, late_s=101, watts=50), -100, 0.001)
    return job_of([clock(node(0), 0, 0, "reference"), late])


def named(profile, kind):
    return {row["name"]: row for row in profile.rows(kind)}


def test_nodes_lie_on_one_timeline():
    job = staggered()
    assert_adds_up(job)
    assert job.duration_s == approx(3)
    assert job.power_w(np.array([0, 1, 1.5, 2.5, 3])) == approx([32, 84, 68, 52])
    assert [row["start_s"] for row in job.rows("node")] == approx([0, 1])
    summary = job.summary()
    assert (summary["clock_method"], summary["clock_uncertainty_s"]) == ("shared_folder", 0.001)
    assert "to within 1.00 ms" in render(job, Look())
    (unwatched,) = (one for one in job.caveats if one.code == "nodes_unwatched")
    assert "2.00 s" in unwatched.message and "24.0 J" in unwatched.message


def test_exports_share_the_timeline():
    job, trace, table = staggered(), BytesIO(), BytesIO()
    library.export(job, trace, "perfetto")
    events = json.loads(trace.getvalue())["traceEvents"]
    steps = [one for one in events if one["ph"] == "C" and one["name"].startswith("package")]
    starts = {one["pid"]: one["ts"] for one in reversed(steps)}
    assert sorted(starts.values()) == approx([0, 1e6])
    library.export(job, table, "csv", by="power")
    first = next(line for line in table.getvalue().decode().split() if line.startswith("node1"))
    assert float(first.split(",")[1]) == approx(1)


def test_a_wall_clock_that_is_far_out_is_not_believed():
    job = job_of([node(0), node(1, late_s=0.5), node(2, late_s=3600)])
    assert job.duration_s == approx(2.5)
    assert job.summary()["clock_uncertainty_s"] is None
    (adrift,) = (one for one in job.caveats if one.code == "clock_adrift")
    assert "node2" in adrift.message and "node1" not in adrift.message


def test_the_reference_node_s_clock_may_be_the_one_that_is_ahead():
    job = job_of([clock(node(0, late_s=3600), 0, 0, "reference"), node(1)])
    assert job.duration_s == approx(2)


def test_components_divide_a_whole_node_meter():
    metered = node(1)
    wall = PACKAGE._replace(name="wall", component="system", wrap=None)
    metered.counter(lambda time: 45 * time, wall, period_s=0.05)
    metered.calibrated(package_0=10.0, dram_0=2.0, wall=25.0)
    job = job_of([node(0), metered])
    parts = {
        name: (row["idle_j"], row["active_j"]) for name, row in named(job, "component").items()
    }
    assert parts == {"cpu": approx((40, 80)), "memory": approx((8, 0)), "other": approx((26, 0))}
    assert job.total_j == approx(154)


def test_a_caveat_names_its_nodes_and_a_thousand_make_one():
    scripts = [node(rank, 0.5) for rank in range(6)]
    for rank, script in enumerate(scripts):
        script.lists["caveats"] = [["all", "Everywhere."], ["each", f"Lost {rank} samples."]]
    scripts[4].lists["caveats"].append(["one", "Only here."])
    messages = [caveat.message for caveat in job_of(scripts).caveats]
    assert messages == [
        "Everywhere.",
        "node0: Lost 0 samples. Likewise node1, node2, node3, node4, node5.",
        "node4: Only here.",
    ]


def waiting(rank, computing_s, inside):
    """Computes at 30 W above idle, and then spins at 10 W until four seconds have passed."""
    script = Script(4, node=f"node{rank}")
    add_ranks(script, [rank])
    script.runs(PID, 0, 4)
    times = np.arange(0.001, 4, 0.002)
    stacks = script.stack("main", "solve"), script.stack("main", *inside)
    script.samples(PID, times, np.where(times < computing_s, *stacks))
    script.counter(lambda time: 20 * time + 20 * np.minimum(time, computing_s))
    script.calibrated(package_0=10.0)
    script.lists["regions"] = ["step"]
    script.add(schema.SPANS, start=0, end=computing_s + 0.5, tid=PID, calls=1, kind=3, open_ns=4e9)
    return script


def test_spinning_is_told_from_computation():
    spin = [Frame("libmpi.so.12+0x40", module="libmpi.so.12"), Frame("poll", module="libc.so.6")]
    call = [Frame("pmpi_barrier_", module="libmpifort.so.12"), *spin]
    job = job_of([waiting(0, 1, call), waiting(1, 3, spin)])
    close = {"rel": 0.01}
    ranks = named(job, "rank")
    assert (ranks["0"]["mpi_j"], ranks["0"]["compute_j"]) == approx((30, 30), **close)
    assert (ranks["1"]["mpi_s"], ranks["1"]["compute_s"]) == approx((1, 3), **close)
    calls = {name: row["self_j"] for name, row in named(job, "mpi").items()}
    assert calls == approx({"(computation)": 120, "MPI_Barrier": 30, "(mpi)": 10}, **close)
    summary = job.summary()
    assert summary["mpi_j"] + summary["compute_j"] == approx(job.active_j)
    assert (summary["imbalance_pct"], summary["imbalance_of"]) == (approx(50, **close), "compute_s")
    step = named(job, "region")["step"]
    assert (step["mpi_j"], step["imbalance_pct"], step["ranks"]) == approx((10, 40, 2), rel=0.02)


def test_mpi_is_unknown_and_not_zero_without_samples():
    job = job_of([waiting(0, 1, [Frame("PMPI_Wait", module="solver")]), node(1, 4)])
    ranks = named(job, "rank")
    assert (ranks["0"]["mpi_j"], ranks["1"]["mpi_j"]) == (approx(30, rel=0.01), None)
    assert (job.summary()["mpi_j"], job.summary()["imbalance_of"]) == (None, "cpu_s")
    assert job_of([node(0), node(1)]).rows("mpi") == []


@pytest.mark.parametrize("job_ranks", [2, 4000, 100_000])
@pytest.mark.parametrize("in_kernel", [0, 0.5])
def test_samples_added_up_in_a_large_job_keep_their_shares(job_ranks, in_kernel):
    """The last 0.6 s of every two are inside MPI, where part of the samples are lost."""
    script = node(0, seconds=100)
    times = np.arange(0, 100, 0.010007)
    lost = (times % 2 > 1.4) & (np.random.default_rng(0).random(len(times)) < in_kernel)
    add_mpi_samples(script, [PID], times[~lost], times[~lost] % 2 > 1.4, job_ranks)
    script.lists["regions"] = ["halo"]
    starts = np.arange(1.4, 99, 2)
    script.add(schema.SPANS, start=starts, end=starts + 0.6, tid=PID, calls=1, kind=3, open_ns=6e8)
    job = script.profile()
    assert job.summary()["mpi_s"] == approx(30, abs=2)
    (halo,) = job.rows("region")
    assert halo["mpi_s"] == (approx(halo["cpu_s"], rel=0.1) if job_ranks == 2 else None)
    assert job_ranks == 2 or len(job.recording.nodes[0].table(schema.MPI_SAMPLES)) < 1000


def test_python_stacks_alone_do_not_tell_of_mpi():
    script = node(0)
    times = np.arange(0.005, 2, 0.01)
    script.samples(PID, times, script.stack("solve"), 0.01, schema.CLOCK_WALL)
    assert script.profile().summary()["mpi_j"] is None


def test_names_of_calls_and_libraries():
    for name in ("PMPI_Allreduce", "mpi_allreduce_", "ompi_allreduce_f", "mpi_allreduce_f08ts_"):
        assert call_name(name) == "MPI_Allreduce"
    for module in ("libmpi.so.40", "libmpi_mpifh.so", "mca_btl_vader.so", "libmpich-1a2b.so.12"):
        assert is_mpi_code("anything", module)
    for name, module in (("mpn_mul", "libmpir.so"), ("mpi_setup_", "solver"), ("MPI_Send", None)):
        assert not is_mpi_code(name, module)


def test_steady_network_power_is_added_and_labelled(tmp_path):
    staggered().save(path := tmp_path / "job")
    shown = json.loads(
        wattline("show", path, "--network", "5", "--by", "component", "--json").stdout
    )
    assert (shown["energy_j"], shown["network_j"]) == approx((168 + 15, 15))
    assert (shown["nodes"], shown["origin"]) == (2, "modelled")
    assert "network_assumed" in codes(shown)
    library.with_network(path, 5).save(path)
    assert_adds_up(again := library.load(path))
    assert (again.energy_j, again.duration_s) == approx((183, 3))
    assert_refused(wattline("show", path, "--network", "5"), "already")
    assert_refused(wattline("show", path, "--network", "lots"), "neither")


def test_a_switch_s_log_is_cut_to_the_job(tmp_path):
    lines = [f"{1.8e9 + tenth / 10:.1f},{8 if 0 <= tenth <= 30 else 6}" for tenth in range(-50, 90)]
    (log := tmp_path / "switch.csv").write_text("\n".join(["timestamp,power_w", *lines]))
    job = library.with_network(staggered(), library.import_log(log))
    assert_adds_up(job)
    network = named(job, "component")["network"]
    assert (network["idle_j"], network["active_j"]) == approx((18, 6), rel=1e-3)
    assert job.origin == "measured"


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Enough nodes to share the heat map's rows."""
    path = tmp_path_factory.mktemp("large") / "job.wattline"
    made = [generated_node(n, 2.5, ranks=1, pace=0.2 if n == 151 else 1) for n in range(252)]
    chunks = [script.chunk(number) for number, (script, _) in enumerate(made)]
    library.Recording(chunks).save(path)
    return library.load(path), sum(joules for _, joules in made)


def test_a_large_job_adds_up_to_the_truth(large):
    job, true_j = large
    assert_adds_up(job)
    assert job.total_j == approx(true_j)
    assert len(render(job, Look()).splitlines()) < 50
    if len(os.sched_getaffinity(0)) > 1:  # the command forks workers, as this process may not
        assert shown(job.recording.name, "node")["rows"] == list(map(approx, job.rows("node")))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.parametrize(
    "start",
    [
        "_thread.start_new_thread(time.sleep, (60,))",
        "libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)",
    ],
)
def test_workers_are_forked_only_beside_threads_that_allow_it(start):
    pytest.importorskip("pyarrow")
    code = f"""import _thread, ctypes, os, time, numpy, pyarrow
from wattline.analysis.parallel import for_each
forks = lambda: os.getpid() not in for_each(lambda _: os.getpid(), 64)
print(forks(), (numpy.ones((300, 300)) @ numpy.ones((300, 300))).max())
libc = ctypes.CDLL(None)
{start}
print(forks())"""
    command = [sys.executable, "-Walways", "-c", code]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    printed = subprocess.check_output(command, env=env, stderr=subprocess.STDOUT, text=True)
    assert printed.split() == ["True", "300.0", "False"]


def test_thinning_keeps_every_sum_and_exports_every_reading(tmp_path, monkeypatch):
    spin = [Frame("MPI_Wait", module="libmpi.so")]
    scripts = [waiting(0, 1, spin), waiting(1, 3, spin)]
    for script in scripts:
        starts = np.arange(3.6, 3.9, 0.001)
        script.add(
            schema.SPANS, start=starts, end=starts + 5e-4, tid=PID, calls=1, kind=3, open_ns=5e5
        )
    (whole := job_of(scripts)).save(tmp_path / "job")
    for module, limit in (
        (thinning, "_STEPS"),
        (thinning, "_STRETCHES"),
        (recording_module, "_MOST_HELD_BYTES"),
    ):
        monkeypatch.setattr(module, limit, 0)
    thin = library.load(tmp_path / "job")
    for small, full in zip(thin.nodes, whole.nodes, strict=True):
        assert len(small.edges) < len(full.edges) / 3
        assert len(small.costs.start) < len(full.costs.start) / 10
        assert len(small.regions.start) < len(full.regions.start) / 10
    for kind in ("domain", "rank", "region", "mpi", "function"):
        assert thin.rows(kind) == [approx(row) for row in whole.rows(kind)]
    thin.save(tmp_path / "again")  # with the code and tables that were left in the file
    assert library.load(tmp_path / "again").rows("line") == thin.rows("line")
    tables = BytesIO(), BytesIO()
    for profile, table in zip((thin, whole), tables, strict=True):
        library.export(profile, table, "csv", by="power")
    assert tables[0].getvalue() == tables[1].getvalue()


@pytest.mark.parametrize("by", ["power", "rank", "function", "component", "node"])
def test_duckdb_reads_the_partitions(by, tmp_path):
    pytest.importorskip("pyarrow")
    duckdb = pytest.importorskip("duckdb").connect(config={"autoinstall_known_extensions": False})
    names = ["a/../b=c 100%", "plain", "plain"]
    scripts = [node(rank, watts=20 + 10 * rank, name=name) for rank, name in enumerate(names)]
    scripts[1].counter(lambda time: time, PACKAGE._replace(name="core-0", inside="package-0"))
    library.export(job_of(scripts), tmp_path / "job.parquet", by=by)
    column, less = {"power": ("total_j", 0), "function": ("self_j", 24)}.get(by, ("energy_j", 0))
    source = f"read_parquet('{tmp_path}/job.parquet/*/*.parquet', hive_partitioning = true)"
    totals = dict(duckdb.sql(f"select node, sum({column}) from {source} group by node").fetchall())
    assert totals == approx({names[0]: 44 - less, "plain": 64 + 84 - 2 * less})


def test_partitions_replace_only_an_earlier_export(tmp_path):
    pytest.importorskip("pyarrow")
    folder = tmp_path / "job.parquet"
    library.export(job_of([node(0), node(1), node(2)]), folder)
    library.export(job_of([node(0), node(1)]), folder)
    assert sorted(path.name for path in folder.iterdir()) == ["node=node0", "node=node1"]
    (folder / "node=node0/notes.txt").write_text("mine")
    with pytest.raises(library.WattlineError, match="more than an earlier export"):
        library.export(staggered(), folder)
    assert (folder / "node=node0/notes.txt").exists()
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.skipif(not chromium_path(), reason="needs chromium")
def test_one_odd_node_shows_in_the_heat_map_and_opens(large, tmp_path):
    pytest.importorskip("playwright")
    library.report(large[0], page := tmp_path / "job.html")
    with chromium() as browser, opened(browser, page) as report:
        view = report.view("nodes")
        assert "2 nodes a row" in view.inner_text()
        heat = view.locator(".heat")
        greens = heat.evaluate(
            """(canvas) => canvas.getContext("2d").getImageData(canvas.width * 0.2, 0, 1, 450)
                .data.filter((_, i) => i % 12 == 1).join()"""
        )
        assert np.argmax(list(map(int, greens.split(",")))) == 151 // 2
        heat.click(position={"x": heat.bounding_box()["width"] * 0.2, "y": 151 // 2 * 3 + 1})
        picked = view.locator(".chart .legend").first.inner_text()
        assert all(word in picked for word in ("node0151,", "cpu", "memory"))
        report.press("job", "Components")
        rows = {row["name"]: row["energy_j"] for row in report.rows_of("job")}
        assert rows == approx({row["name"]: row["energy_j"] for row in large[0].rows("component")})
