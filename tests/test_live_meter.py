"""Scripted readings, so that the right answer is exact."""

import math
import random
from types import SimpleNamespace

import pytest

from wattline.core.curve import PowerCurve
from wattline.core.domain import Domain
from wattline.core.machine import Machine
from wattline.live.meter import Meter
from wattline.live.reader import Reader

PACKAGE = Domain("package-0", "cpu", "test", wrap=262143.0)
GPU = Domain("gpu-0", "gpu", "test", resolution_s=0.1, limit_w=400)
CURVE = PowerCurve(tuple(range(100, 201, 10)), 0.5, 2.0, "everything")
READINGS_A_STEP = 8


def steps(signals, seconds, busy=lambda second: 2.0, suspends=(), idle_w=None):
    """Each second's draws by name. `signals` gives each domain's reading at a time."""
    reader = Reader(SimpleNamespace(domains=list(signals), slow=False), int, owned=False)
    reader.suspends.extend(suspends)
    facts = {"machine": Machine(cpus=4)._asdict(), "curve": CURVE._asdict()}
    meter = Meter([reader], facts | {"calibration": idle_w and {"idle_w": idle_w}})
    found = []
    for tick in range(seconds * READINGS_A_STEP + 1):
        now = tick / READINGS_A_STEP
        for readings, signal in zip(reader.readings, signals.values(), strict=True):
            if not math.isnan(value := signal(now)):
                readings.append((now, value))
        if tick and now.is_integer():
            found.append({one.domain.name: one for one in meter.step(now, 1.0, busy(now))})
    return found


def watts(found, name):
    draws = [step.get(name) for step in found]
    return [round(one.joules / one.seen_s, 6) if one and one.seen_s else None for one in draws]


@pytest.mark.parametrize("seed", range(10))
def test_no_joule_is_lost_over_wraps_dropouts_and_misreadings(seed):
    rng = random.Random(seed)
    domain = PACKAGE._replace(wrap=rng.choice([2000.0, 262143.0]))
    truth, readings, faulty = [domain.wrap - 300], [], True
    for tick in range(30 * READINGS_A_STEP + 1):
        faulty = not faulty and tick < 230 and rng.random() < 0.1
        readings.append(rng.choice([math.nan, 0.0]) if faulty else truth[-1] % domain.wrap)
        truth.append(truth[-1] + rng.uniform(1, 20))
    found = steps({domain: lambda now: readings[int(now * READINGS_A_STEP)]}, 30)
    counted = sum(step["package-0"].joules for step in found)
    held_back = truth[-2] - truth[-3] if readings[-1] < readings[-2] else 0
    assert counted == pytest.approx(truth[-2] - truth[0] - held_back)


@pytest.mark.parametrize("at", [2.0, 2.5])
def test_a_reset_is_no_wrap(at):
    found = steps({PACKAGE: lambda now: 20 * now + (9000 if now < at else 0)}, 5)
    assert watts(found, "package-0") == [20] * 5


def test_a_suspend_is_neither_charged_nor_taken_for_a_wrap():
    def restarted(now):
        return 20 * now + (PACKAGE.wrap - 500 if now < 2.5 else 0)

    found = steps({PACKAGE: restarted}, 5, suspends=[(2.4, 2.5)])
    assert watts(found, "package-0") == [20] * 5


@pytest.mark.parametrize("dead", [math.nan, 1040.0], ids=["vanished", "frozen"])
def test_a_dead_sensor_is_unknown_then_modelled_and_nothing_counts_twice(dead):
    found = steps({PACKAGE: lambda now: dead if 2 < now < 8.5 else 1000 + 20 * now}, 11)
    assert watts(found, "package-0") == [20, 20, *[None] * 7, 20, 20]
    assert watts(found, "cpu-model") == [*[None] * 5, *[150] * 4, None, None]
    assert all(draw.seen_s <= 1 for step in found for draw in step.values())


def test_a_counter_that_never_moves_is_modelled_beside_a_measured_gpu():
    memory = Domain("dram-0", "memory", "test")
    signals = {PACKAGE: lambda now: 5.0, memory: lambda now: now, GPU: lambda now: 90 * now}
    found = steps(signals, 2)
    assert [watts(found, name)[0] for name in found[0]] == [150, None, 90]


def test_power_stands_in_for_a_counter_that_has_died():
    signals = {GPU: lambda now: 90 * min(now, 2), GPU._replace(kind="power"): lambda now: 90.0}
    found = steps(signals, 8)
    assert watts(found, "gpu-0") == [90, 90, None, None, None, 90, 90, 90]
    assert sum(step["gpu-0"].joules for step in found) == pytest.approx(8 * 90)


@pytest.mark.parametrize(("psys_w", "counted"), [(30, ["psys"]), (5, ["package-0", "dram-0"])])
def test_nested_domains_are_not_added(psys_w, counted):
    signals = {
        PACKAGE: lambda now: 10 * now,
        Domain("core-0", "cpu", "test", inside="package-0"): lambda now: 6 * now,
        Domain("dram-0", "memory", "test"): lambda now: 2 * now,
        Domain("psys", "platform", "test"): lambda now: psys_w * now,
    }
    assert [list(step) for step in steps(signals, 2)] == [counted] * 2


def test_idle_is_learnt_when_quiet_and_remembered_when_busy():
    signal = {PACKAGE: lambda now: 10 * now + 30 * (min(now, 3) + max(now - 8, 0))}
    found = steps(signal, 330, busy=lambda now: 0.0 if 3 < now <= 8 else 4.0)
    first, last = found[0]["package-0"], found[-1]["package-0"]
    assert (first.idle_j, first.idle_origin) == (pytest.approx(20), "prior")
    assert (last.idle_j, last.idle_origin) == (pytest.approx(10), "idle_intervals")


def test_light_steady_work_is_not_taken_for_idle():
    (step,) = steps({PACKAGE: lambda now: 10.5 * now}, 1, busy=lambda now: 0.2)
    assert step["package-0"].idle_j == pytest.approx(10)


def test_calibrated_idle_never_exceeds_the_total():
    found = steps({PACKAGE: lambda now: 8 * now + 9 * max(now - 1, 0)}, 2, idle_w={"package-0": 12})
    assert [step["package-0"].idle_j for step in found] == pytest.approx([8, 12])
