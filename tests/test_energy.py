"""From readings to joules: wraps, resets, gaps and suspends."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.synthetic import PACKAGE

from wattline.analysis.energy import integrate

RANGE = 262143328850
NO_SUSPEND = np.empty((0, 2))


def series(times, values, domain=PACKAGE, suspends=NO_SUSPEND):
    times = np.array(times, float)
    return integrate(domain, times, np.array(values, float), times[-1], suspends).within(times[-1])


def test_one_wrap_between_two_distant_readings():
    assert series([0, 289], [260000000000, 6628732067]).total_j == pytest.approx(8772.061, abs=1e-3)


@pytest.mark.parametrize("highest", [RANGE, 65712999613])
def test_each_zone_wraps_at_its_own_range(highest):
    domain = PACKAGE._replace(wrap=highest + highest / (2**32 - 1))
    assert series([0, 1], [highest - 1e6, 1e6], domain).total_j == pytest.approx(2, abs=1e-4)


def test_two_wraps_in_half_an_hour():
    times = np.linspace(0, 1800, 18001)
    assert series(times, 400e6 * times % PACKAGE.wrap).total_j == pytest.approx(720000)


def test_a_reset_is_a_gap_and_not_a_wrap():
    times = np.arange(101) / 10
    result = series(times, np.where(times < 5, 9e10 + 1e7 * times, 1e7 * (times - 5)))
    assert result.total_j == pytest.approx(99)
    assert result.total_seen_s == pytest.approx(9.9)


@pytest.mark.parametrize("wrong", [0, 12345, np.nan, 2e11])
def test_one_bad_reading_costs_nothing(wrong):
    times = np.arange(101) / 100
    values = 5e10 + 1e7 * times
    values[50] = wrong
    result = series(times, values)
    assert (result.total_j, result.total_seen_s) == pytest.approx((10, 1))


@pytest.mark.parametrize("after_waking", [0, 1e9 + 5e7 + 3.6e10])
def test_a_suspend_is_a_gap_whether_the_counter_restarts_or_runs_on(after_waking):
    awake = np.arange(501) / 100
    times = np.append(awake, awake + 5.001)
    values = np.append(1e9 + 1e7 * awake, after_waking + 1e7 * awake)
    assert series(times, values, suspends=np.array([[5, 5.001]])).total_j == pytest.approx(100)


def test_a_silence_long_enough_for_two_wraps_is_a_gap():
    times = np.append(np.arange(101) / 10, 2000)
    result = series(times, 300e6 * times % PACKAGE.wrap)
    assert (result.total_j, result.total_seen_s) == pytest.approx((3000, 10))


def test_a_frozen_counter_is_unknown_and_not_zero():
    times = np.arange(501) / 100
    assert series(times, times * 0 + 7).total_seen_s == 0
    assert series(times, 1e7 * np.minimum(times, 2)).total_seen_s == pytest.approx(2)


def test_a_slow_counter_is_spread_over_the_time_that_it_covers():
    times = np.arange(201) / 100
    result = series(times, 1e7 * np.floor(times * 10 + 1e-9) / 10)
    assert result.steps(times)[0] == pytest.approx(0.1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.floats(0.5, 400), min_size=1, max_size=200),
    st.floats(0, 1),
    st.sampled_from([RANGE, 65532610987, 20_000_000]),
)
def test_any_power_is_recovered_wherever_the_counter_starts(watts, start, highest):
    domain = PACKAGE._replace(wrap=highest + 1)
    joules = np.append(0, np.cumsum(watts)) / 100
    values = np.floor(start * highest + joules * 1e6) % domain.wrap
    result = series(np.arange(len(values)) / 100, values, domain)
    assert result.total_j == pytest.approx(joules[-1], abs=1e-5)


def test_a_counter_that_stalls_and_catches_up_was_not_idle_meanwhile():
    times = np.arange(301) / 100
    result = series(times, 1e7 * np.where((times > 1) & (times < 2.5), 1, times))
    assert result.steps(times)[0] == pytest.approx(0.1)
