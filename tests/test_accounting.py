"""The rules of docs/accounting.md, on recordings whose truth is known exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import assert_adds_up
from support.jobs import job_of
from support.synthetic import PACKAGE, PID, START_NS, Script, bursts, work_in_a_gap

from wattline import WattlineError, import_log
from wattline.analysis.attribution import attribute
from wattline.core import arrays, schema
from wattline.core.calltree import CallTree
from wattline.core.domain import Domain
from wattline.core.frame import Frame
from wattline.core.recording import Recording
from wattline.regions.protocol import BEGIN
from wattline.views.terminal import Look, render


def named(profile, by):
    return {row["name"]: row for row in profile.rows(by)}


def codes(profile):
    return {caveat.code for caveat in profile.caveats}


def misplaced(profile, truth):
    rows = named(profile, "function")
    found = np.array([rows[f"f{index}"]["self_j"] for index in range(len(truth))])
    return 1 - np.minimum(found / profile.active_j, truth / truth.sum()).sum()


@pytest.mark.parametrize(
    "case",
    [{}, {"threads": 2}, {"lag_s": 0.01}, {"noise": 0.1}, {"others_w": 17}, {"duration_s": 2}],
    ids=str,
)
def test_functions_of_equal_time_get_their_own_watts(case):
    script, truth = bursts([5, 15, 30], 0.02, **case)
    profile = script.profile()
    assert_adds_up(profile)
    assert misplaced(profile, truth) < 0.03
    assert profile.active_j == pytest.approx(truth.sum(), rel=0.04)
    assert profile.summary()["attribution"] == "regression"
    assert profile.nodes[0].lag_s == pytest.approx(case.get("lag_s", 0), abs=0.002)


@pytest.mark.parametrize("seed", range(10))
def test_noise_on_a_short_run_invents_no_difference(seed):
    script, truth = bursts([15, 15, 15], 0.02, duration_s=2, noise=0.1, seed=seed)
    profile = script.profile()
    assert misplaced(profile, truth) < 0.02
    assert "time_shares" in codes(profile)


def test_functions_that_always_run_together_are_called_time_shares():
    script, _ = bursts([5, 30], 0.05)
    for tid, name in ((201, "left"), (202, "right")):
        script.task(tid, PID)
        script.runs(tid, 0, 10)
        script.samples(tid, np.arange(0.001, 10, 0.002), script.stack(name))
    (caveat,) = (one for one in script.profile().caveats if one.code == "time_shares")
    assert "left" in caveat.message and "right" in caveat.message


def test_samples_divide_a_threads_energy_whatever_their_number():
    script = Script(1)
    script.runs(PID, 0, 1)
    stacks = [script.stack("f")] * 30 + [script.stack("g")] * 10
    script.samples(PID, (np.arange(40) + 0.5) / 40, stacks, 0.01, schema.CLOCK_WALL)
    script.counter(lambda time: 20 * time)
    script.calibrated(package_0=10)
    rows = named(script.profile(), "function")
    assert (rows["f"]["self_j"], rows["g"]["self_j"]) == pytest.approx((7.5, 2.5))


def test_rounded_cpu_times_cannot_claim_more_than_the_machine_used():
    script = Script(0.1, cpus=1)
    script.task(200)
    script.add(schema.CPU_TIMES, start=0, end=0.1, tid=[PID, 200], cpu_ns=6e7)
    script.counter(lambda time: 100 * time)
    assert [row["energy_j"] for row in script.profile().rows("process")] == pytest.approx([5, 5])


def test_a_sleeping_program_is_not_charged_for_a_busy_neighbour():
    script = Script(5)
    script.runs(PID, 0, 0.001)
    script.others_cpu_s = lambda time: time
    script.counter(lambda time: 40 * time)
    script.calibrated(package_0=10)
    profile = script.profile()
    assert profile.active_j < 0.1
    assert (profile.idle_j, profile.others_j) == pytest.approx((50, 150), rel=0.01)


def test_energy_that_no_activity_explains_is_unattributed():
    script = Script(5)
    script.runs(PID, 0, 0.001)
    script.counter(lambda time: 40 * time)
    script.calibrated(package_0=10)
    assert script.profile().unattributed_j == pytest.approx(150, rel=0.01)


def test_idle_is_learnt_from_intervals_in_which_nothing_ran():
    script = Script(4)
    script.runs(PID, 1, 3)
    script.counter(lambda time: 12 * time + 20 * script.cpu_s(time))
    profile = script.profile()
    assert profile.idle_origin == "idle_intervals"
    assert (profile.idle_j, profile.active_j) == pytest.approx((48, 40), rel=0.01)


@pytest.mark.parametrize("duty", [1, 0.1])
def test_a_steadily_busy_run_is_never_taken_for_idle(duty):
    script = Script(4)
    starts = np.arange(0, 4, 0.01)
    script.runs(PID, starts, starts + 0.01 * duty)
    script.counter(lambda time: 30 * time)
    profile = script.profile()
    assert profile.idle_origin == "prior"
    assert "idle_prior" in codes(profile)
    assert 0 < profile.idle_j < 0.95 * profile.total_j


def test_idle_never_exceeds_the_total():
    script = Script(2)
    script.runs(PID, 0, 2)
    script.counter(lambda time: 8 * time)
    script.calibrated(package_0=50)
    profile = script.profile()
    assert profile.idle_j == pytest.approx(16)
    assert_adds_up(profile)


@pytest.mark.parametrize("measured", [True, False])
def test_a_confined_job_bears_its_part_of_idle(measured):
    script = Script(2, cpus=8, usable_cpus=2)
    script.runs(PID, 0, 2)
    if measured:
        script.counter(lambda time: 30 * time)
        script.calibrated(package_0=20)
    profile = script.profile()
    assert (profile.idle_j, profile.active_j, profile.others_j) == pytest.approx((10, 20, 30), 0.02)


def test_without_a_sensor_the_model_answers_and_says_so():
    script = Script(2)
    script.runs(PID, 0, 2)
    profile = script.profile()
    assert (profile.origin, profile.covers) == ("modelled", ["cpu-model"])
    assert profile.energy_range_j == pytest.approx((0.7 * 80, 1.4 * 80), rel=0.01)
    assert "modelled" in codes(profile)


def rapl(script, **watts):
    kinds = {
        "package": ("package-0", "cpu", None),
        "core": ("core-0", "cpu", "package-0"),
        "dram": ("dram-0", "memory", None),
        "psys": ("psys", "platform", None),
    }
    script.runs(PID, 0, script.duration_s)
    for kind, power in watts.items():
        name, component, inside = kinds[kind]
        domain = PACKAGE._replace(name=name, component=component, inside=inside)
        script.counter(lambda time, power=power: power * time, domain)
    profile = script.profile()
    assert_adds_up(profile)
    return profile


def test_memory_adds_to_its_package_and_cores_do_not():
    profile = rapl(Script(1), package=20, core=15, dram=3)
    assert profile.total_j == pytest.approx(23)
    assert named(profile, "domain")["rest-0"]["total_j"] == pytest.approx(5)


def test_the_platform_contains_the_package_and_is_never_added_to_it():
    profile = rapl(Script(1), psys=9.61, package=3.78, core=0.84)
    rows = named(profile, "domain")
    assert (profile.total_j, profile.covers) == (pytest.approx(9.61), ["psys"])
    assert (rows["package-0"]["total_j"], rows["rest"]["total_j"]) == pytest.approx((3.78, 5.83))


def test_a_platform_that_reads_less_than_its_package_is_set_aside():
    assert rapl(Script(1), psys=2, package=5).total_j == pytest.approx(5)


def test_a_sensor_that_never_moves_gives_way_to_the_model():
    profile = rapl(Script(2), package=0)
    assert profile.origin == "modelled"
    assert named(profile, "domain")["package-0"]["total_j"] is None
    assert "sensor_silent" in codes(profile)


@pytest.mark.parametrize("nodes", [1, 2])
def test_what_lies_in_a_gap_is_unknown_and_takes_nothing_from_the_rest(nodes):
    scripts = [work_in_a_gap(f"node{number}") for number in range(nodes)]
    for script in scripts:
        script.lists["regions"] = ["before", "within", "across"]
        spans = {"start": [0, 4.5, 2], "end": [2, 6.5, 9], "open_ns": [2e9, 2e9, 7e9]}
        script.add(schema.SPANS, tid=[PID, 200, PID], region=[0, 1, 2], kind=BEGIN, **spans)
    profile = job_of(scripts)
    for by, name in (("region", "within"), ("process", "unseen"), ("thread", "unseen")):
        row = named(profile, by)[name]
        assert (row["energy_j"], row["idle_j"], row["active_j"]) == (None, None, None)
        assert row["cpu_s"] > 1.9 and "lost_s" not in row
    assert named(profile, "region")["before"]["energy_j"] == pytest.approx(60 * nodes, rel=0.01)
    for by in ("function", "line"):
        found = {name: (r["self_j"], r["inclusive_j"]) for name, r in named(profile, by).items()}
        seen_j = pytest.approx(140 * nodes)
        assert found == {"hidden": (None, None), "shown": (seen_j, seen_j), "main": (0, seen_j)}
    assert "within, across" in dict(profile.caveats)["region_gap"]


def test_code_that_ran_partly_in_a_gap_shows_no_watts():
    script = Script(10)
    script.runs(PID, 0, 10)
    times = np.arange(0.001, 10, 0.002)
    script.samples(PID, times, np.where(times < 3, script.stack("whole"), script.stack("cut")))
    script.readings(PACKAGE._replace(kind="power", scale=1), np.r_[0:4.01:0.1, 7:10.01:0.1], 30)
    script.calibrated(package_0=10)
    profile = script.profile()
    unseen_s = {name: row["unseen_s"] for name, row in named(profile, "function").items()}
    assert unseen_s == pytest.approx({"whole": 0, "cut": 3})
    lines = render(profile, Look("function")).splitlines()
    has_watts = {line.split()[-2]: " W " in line for line in lines if "program.c" in line}
    assert has_watts == {"whole": True, "cut": False}


def test_a_rank_in_a_gap_leaves_the_jobs_energy_in_mpi_known():
    script = Script(10)
    first, second = PID, PID + 1
    script.task(second, time=4.4)
    script.task(second, time=6.6, event=schema.TASK_EXIT)
    script.lists["ranks"] = [(START_NS, first, 0), (START_NS + 5 * 10**9, second, 1)]
    for pid, start, end in ((first, 0, 4), (second, 4.5, 6.5)):
        script.runs(pid, start, end)
        stack = script.stack(Frame("MPI_Wait", module="libmpi.so"))
        script.samples(pid, np.arange(start + 0.001, end, 0.002), stack)
    script.readings(PACKAGE._replace(kind="power", scale=1), np.r_[0:4.01:0.1, 7:10.01:0.1], 30)
    script.calibrated(package_0=10)
    profile = script.profile()
    assert named(profile, "rank")["1"]["mpi_j"] is None
    assert profile.job["mpi_j"] == pytest.approx(80, rel=0.05)


def test_programs_too_brief_to_sample_are_named():
    script = Script(2)
    script.runs(PID, 0, 0.5)
    script.samples(PID, np.arange(0.001, 0.5, 0.002), script.stack("main"))
    for pid, start in enumerate(np.arange(0.5, 2, 0.002), 1000):
        script.task(pid, name="sed" if pid % 2 else "grep", time=start, parent=PID)
        script.runs(pid, start, start + 0.001)
    assert dict(script.profile().caveats)["unsampled"].endswith("Much of it is in grep, sed.")


def test_a_run_that_was_paused_throughout_is_not_called_damaged():
    script = Script(2)
    script.add(schema.PAUSES, start=0, end=2, reason=schema.PAUSE_ASKED)
    with pytest.raises(WattlineError, match="paused for the whole run"):
        script.profile()


def test_a_region_of_a_thread_that_was_not_followed_has_unknown_work():
    script = Script(2)
    script.runs(PID, 0, 2)
    script.lists["regions"] = ["followed", "contained"]
    script.add(schema.SPANS, start=0, end=1, tid=[PID, 7], region=[0, 1], kind=BEGIN, open_ns=1e9)
    rows = named(profile := script.profile(), "region")
    assert [rows["contained"][key] for key in ("energy_j", "active_j", "cpu_s")] == [None] * 3
    assert rows["followed"]["cpu_s"] == pytest.approx(1)
    assert "region_thread_unseen" in codes(profile)


def test_a_phase_of_a_log_that_lies_in_a_gap_is_unknown(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("time_s,power_w,phase\n0,10,a\n2,10,a\n2,,paused\n5,10,b\n6,10,b\n")
    found = {name: row["energy_j"] for name, row in named(import_log(log), "region").items()}
    assert found == {"a": pytest.approx(20), "b": pytest.approx(10), "paused": None}


def test_a_gpus_energy_goes_to_whoever_had_the_id_at_the_time():
    script = Script(6)
    for start, name in ((0.0, "first"), (3.0, "second")):
        script.task(200, name=name, time=start, parent=PID)
        script.task(200, name=name, time=start + 2.9, event=schema.TASK_EXIT)
    script.add(schema.GPU_USE, time=np.arange(0.1, 2.8, 0.1), domain=0, pid=200, share=1)
    script.counter(lambda time: 100 * np.minimum(time, 2), Domain("gpu-0", "gpu", "nvml"))
    script.calibrated(gpu_0=0)
    rows = named(script.profile(), "process")
    assert (rows["first"]["active_j"], rows["second"]["active_j"]) == pytest.approx((200, 0))


def test_results_do_not_depend_on_the_size_of_a_block(monkeypatch):
    script, _ = bursts([5, 15, 30], 0.02, duration_s=2, threads=2)
    whole = script.profile().nodes[0].costs
    monkeypatch.setattr(arrays, "_BLOCK", 37)
    np.testing.assert_allclose(script.profile().nodes[0].costs, whole, atol=1e-12)


def test_a_reused_process_id_makes_two_rows():
    script = Script(3)
    for start, name in ((0.0, "first"), (2.0, "second")):
        script.task(200, name=name, time=start, parent=PID)
        script.runs(200, start, start + 0.5 + start / 8)
        script.task(200, name=name, time=start + 0.9, event=schema.TASK_EXIT)
    rows = named(script.profile(), "process")
    assert (rows["first"]["cpu_s"], rows["second"]["cpu_s"]) == pytest.approx((0.5, 0.75))


def test_nodes_ranks_and_counters_have_their_places(tmp_path):
    chunks = []
    for rank in range(2):
        script = Script(1, node=f"node{rank}")
        script.runs(PID, 0, 1)
        script.samples(PID, np.arange(0.001, 1, 0.002), script.stack("solve"))
        script.counter(lambda time, rank=rank: (20 + rank) * time)
        script.lists |= {"ranks": [(script.facts["start_ns"], PID, rank)], "counters": ["cycles"]}
        script.add(schema.COUNTS, time=[0.5, 1], tid=PID, counter=0, value=[100, 300])
        chunks.append(script.chunk(rank))
    Recording(chunks).save(tmp_path / "job")
    profile = attribute(Recording.open(tmp_path / "job"))
    assert_adds_up(profile)
    assert [row["total_j"] for row in profile.rows("node")] == pytest.approx([20, 21])
    assert set(named(profile, "rank")) == {"0", "1"}
    assert named(profile, "function")["solve"]["counters"] == pytest.approx({"cycles": 800})


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.floats(0.001, 3), st.integers(0, 4), st.booleans())
def test_any_run_adds_up(seed, duration_s, threads, calibrated):
    random = np.random.default_rng(seed)
    script = Script(duration_s, usable_cpus=random.integers(1, 5).item())
    stacks = [script.stack(*random.choice(list("abc"), random.integers(1, 5))) for _ in range(5)]
    for tid in range(PID, PID + threads):
        script.task(tid, PID)
        edges = np.sort(random.uniform(0, duration_s, 2 * random.integers(1, 50)))
        script.runs(tid, edges[::2], edges[1::2])
        script.samples(tid, random.uniform(0, duration_s, 200), random.choice(stacks, 200))
    load = random.uniform(0, 1)
    script.others_cpu_s = lambda time: load * time
    times = np.linspace(0, duration_s, int(duration_s * 100) + 2)
    values = np.cumsum(random.exponential(2e5, len(times)))
    values[random.random(len(times)) < 0.05] = np.nan
    script.readings(PACKAGE, times, values)
    if calibrated:
        script.calibrated(package_0=random.uniform(0, 40))
    assert_adds_up(script.profile())


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 60))
def test_inclusive_sums_count_recursion_once(seed, size):
    random = np.random.default_rng(seed)
    parent = np.array([random.integers(-1, node) if node else -1 for node in range(size)])
    tree = CallTree([Frame(name) for name in "abcd"], random.integers(4, size=size), parent)
    own = random.random(size)
    expected = [
        sum(own[node] for node in range(size) if frame in tree.stack(node)) for frame in tree.frames
    ]
    assert tree.inclusive(own, np.arange(4), 4) == pytest.approx(expected)


def test_time_stolen_by_a_hypervisor_is_not_cpu_time():
    script = Script(2)
    script.runs(PID, 0, 2)
    times = np.linspace(0, 2, 21)
    used = {"busy_s": 0.75 * times, "program_cpu_s": 0.75 * times, "stolen_s": 0.25 * times}
    script.add(schema.USAGE, time=times, idle_s=3.25 * times, **used)
    assert script.profile().cpu_s == pytest.approx(1.5, abs=0.02)


def test_stolen_time_comes_off_the_work_that_lost_it():
    script = Script(2)
    script.task(200, name="later", parent=PID)
    script.runs(PID, 0, 1)
    script.runs(200, 1, 2)
    times = np.linspace(0, 2, 21)
    ran = times - (stolen := 0.5 * np.minimum(times, 1))
    used = {"busy_s": ran, "program_cpu_s": ran, "stolen_s": stolen}
    script.add(schema.USAGE, time=times, idle_s=4 * times - ran, **used)
    rows = named(script.profile(), "process")
    assert (rows["program"]["cpu_s"], rows["later"]["cpu_s"]) == pytest.approx((0.5, 1), abs=0.02)


def test_a_few_late_readings_do_not_hide_a_difference():
    script, truth = bursts([5, 15, 30], 0.02)
    (node,) = (recording := script.recording()).nodes
    values = node.table(schema.READINGS)["value"]
    for start in (200, 500, 800):
        values[start : start + 25] = values[start] + np.arange(25)
    profile = attribute(recording)
    assert profile.summary()["attribution"] == "regression"
    assert misplaced(profile, truth) < 0.05


def test_a_ripple_of_cheap_tasks_does_not_hand_a_steady_neighbour_to_the_program():
    script, truth = bursts([5, 15, 30], 0.02, others_w=17)
    script.others_cpu_s = lambda time: 1.1 * time + 0.05 * np.sin(2 * time)
    assert script.profile().active_j == pytest.approx(truth.sum(), rel=0.06)
