"""Whole-system meters around other domains, on simulated readings."""

import numpy as np
import pytest
from support.commands import assert_adds_up
from support.synthetic import PID, Script

from wattline.core.domain import Domain

WALL = Domain("wall", "system", "test", kind="mean", resolution_s=1.0)
GPU = Domain("gpu-0", "gpu", "test", scale=1e-3)


def busy_script(duration_s=40.0):
    script = Script(duration_s)
    starts = np.arange(3.3, duration_s - 6, 6.1)
    script.runs(PID, starts, starts + np.resize([0.4, 2.2, 1.3], len(starts)))
    return script


def add_wall(script, domain=WALL, lag_s=0.0, until_s=None, idle_w=50.0, busy_w=30.0):
    step_s = domain.resolution_s
    times = np.arange(0, (until_s or script.duration_s) + step_s / 2, step_s)
    watts = idle_w + busy_w * np.diff(script.cpu_s(times - lag_s), prepend=0) / step_s
    script.readings(domain, times, watts)


def add_package(script):
    script.counter(lambda times: 10 * times + 20 * script.cpu_s(times))


def domains(profile):
    return {row["name"]: row for row in profile.rows("domain")}


@pytest.mark.parametrize("lag_s", [0.0, 1.4])
@pytest.mark.parametrize("with_package", [True, False])
def test_a_wall_meter_sets_the_total_and_its_energy_finds_the_work(lag_s, with_package):
    script = busy_script()
    add_wall(script, lag_s=lag_s)
    if with_package:
        add_package(script)
    profile, cpu_s = script.profile(), script.cpu_s(np.array([40.0]))[0]
    assert profile.covers == ["wall"]
    assert profile.origin == "measured"
    assert profile.total_j == pytest.approx(2000 + 30 * cpu_s)
    assert profile.active_j == pytest.approx(30 * cpu_s, rel=0.03)
    assert_adds_up(profile)


def test_inner_domains_and_the_rest_add_up_at_every_level():
    script = busy_script()
    add_wall(script, idle_w=200)
    add_package(script)
    script.counter(lambda times: 70 * times, Domain("module", "other", "test", scale=1e-3))
    script.counter(lambda times: 60 * times, GPU._replace(inside="module"))
    script.counter(lambda times: 5 * times, Domain("disk", "disk", "test", scale=1e-3))
    profile = script.profile()
    rows = domains(profile)
    for outer in ("wall", "module"):
        inner = [row["total_j"] for row in rows.values() if row["inside"] == outer]
        assert sum(inner) == pytest.approx(rows[outer]["total_j"])
    assert rows["rest"]["inside"] == "wall"
    assert rows["rest of module"]["total_j"] == pytest.approx(400, rel=1e-4)
    assert_adds_up(profile)


def test_of_several_system_meters_the_widest_and_then_the_fastest_counts():
    script = busy_script()
    add_wall(script)
    add_wall(script, WALL._replace(name="bench", resolution_s=0.5))
    add_wall(script, WALL._replace(name="brief", resolution_s=0.1), until_s=30)
    profile = script.profile()
    assert profile.covers == ["bench"]
    assert not domains(profile)["wall"]["counted"]
    assert_adds_up(profile)


@pytest.mark.parametrize("fault", [{"until_s": 10}, {"idle_w": 2, "busy_w": 0}])
def test_inner_domains_count_when_the_system_meter_cannot(fault):
    script = busy_script()
    add_wall(script, **fault)
    add_package(script)
    profile = script.profile()
    assert profile.covers == ["package-0"]
    assert "system_uncounted" in {caveat.code for caveat in profile.caveats}
    assert_adds_up(profile)


def test_inner_domains_share_a_system_meters_gap():
    script = busy_script()
    add_wall(script, until_s=37)
    add_package(script)
    profile = script.profile()
    rows = domains(profile)
    assert rows["package-0"]["total_j"] + rows["rest"]["total_j"] == pytest.approx(profile.total_j)
    assert rows["package-0"]["seen_s"] == pytest.approx(37)
    assert_adds_up(profile)


@pytest.mark.parametrize(("kind", "joules"), [("power", 65), ("mean", 80), ("held", 50)])
def test_each_kind_of_reading_has_its_own_rule(kind, joules):
    script = Script(3.0)
    script.readings(WALL._replace(kind=kind), [0.0, 1.0, 2.0, 3.0], [10, 20, 20, 40])
    assert script.profile().total_j == pytest.approx(joules)
