"""Intervals and the stopping rule, on seeded noise."""

from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattline.experiment import statistics
from wattline.experiment.figures import Basis
from wattline.experiment.gate import Gate
from wattline.experiment.samples import Sample
from wattline.experiment.statistics import paired_ratio, unpaired_ratio
from wattline.experiment.stopping import Plan, repeat
from wattline.experiment.trials import Orders, Trial

RATIOS = pytest.mark.parametrize("ratio", [paired_ratio, unpaired_ratio])


def decide(joules, factors, plan, seed=0, run_s=1.0):
    """The n-th run costs `joules[n]` times the factor of the candidate that it falls to."""
    basis = Basis("measured", ["package-0"], "made up")
    samples = [Sample("", "", 0, basis) for _ in factors]
    orders, runs, rounds = Orders(seed), iter(joules), count(1)

    def run_round(left):
        number = next(rounds)
        for index in orders.next(len(factors)):
            figures = {"energy_j": next(runs) * factors[index], "duration_s": run_s}
            samples[index].trials.append(Trial("", round=number, **figures))
        return number * len(factors) * run_s

    risk, stopped = repeat(samples, plan, run_round)
    verdicts = {one.verdict for one in plan.standings(samples, risk)[1:]}
    return verdicts, len(samples[0].trials), stopped


def noise(seed, size=0.02, length=400):
    return np.random.default_rng(seed).lognormal(0, size, length)


@pytest.mark.parametrize(
    ("risk", "freedom", "tabled"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.01, 9, 3.250), (0.001, 30, 3.646), (0.05, 1e5, 1.96)],
)
def test_t_agrees_with_its_table(risk, freedom, tabled):
    assert statistics.t_critical(risk, freedom) == pytest.approx(tabled, rel=1e-3)


def test_all_looks_together_risk_under_five_per_cent():
    risks = [statistics.early_risk(rounds) or 0 for rounds in range(5000)]
    assert 0 < sum(risks) + statistics.FINAL_RISK < 1 - statistics.CONFIDENCE


@RATIOS
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.floats(1e-3, 1e3)] * 2), min_size=2, max_size=12))
def test_a_ratio_is_that_of_the_means_and_turns_over_with_its_sides(ratio, pairs):
    a, b = np.array(pairs).T
    forward, backward = ratio(a, b), ratio(b, a)
    assert forward.low <= forward.value <= forward.high
    assert forward.value == pytest.approx(b.mean() / a.mean())
    assert forward.low == pytest.approx(1 / backward.high, rel=1e-6)


@RATIOS
def test_intervals_hold_the_truth(ratio):
    found = [ratio(noise(seed, 0.3, 8), 1.2 * noise(seed + 1000, 0.3, 8)) for seed in range(600)]
    assert np.mean([one.low < 1.2 < one.high for one in found]) >= 0.95


@RATIOS
def test_what_is_no_evidence_gives_no_verdict(ratio):
    assert ratio([1.0], [9.0]) == (9.0, None, None)
    assert ratio([0.0, 0.0], [1.0, 1.0]) == (None, None, None)
    assert ratio([0.1 + 0.2] * 5, [0.3] * 5).verdict == "indistinguishable"
    assert ratio([1.0] * 10, [1.0] * 9 + [1000.0]).verdict == "indistinguishable"


def test_one_run_against_many_borrows_their_noise():
    many = noise(0, length=10)
    assert unpaired_ratio([many.mean() * 0.97], many).verdict == "indistinguishable"
    assert unpaired_ratio([0.7], many).verdict == "more"


def test_steady_drift_between_saved_results_is_no_difference_but_a_trend():
    runs = np.linspace(100, 106, 12) * noise(0, 0.001, 12)
    assert unpaired_ratio(runs[:4], runs[4:8]).verdict == "indistinguishable"
    assert statistics.trend(runs) == pytest.approx(0.06, abs=0.01)
    assert statistics.trend(noise(0, length=12)) == 0


@pytest.mark.parametrize("candidates", [2, 4])
def test_looking_again_and_again_keeps_false_alarms_rare(candidates):
    alarms = 0
    for seed in range(150):
        skewed_and_drifting = noise(seed, 0.3) * np.cumprod(noise(seed + 1000, 0.05))
        verdicts, *_ = decide(skewed_and_drifting, [1] * candidates, Plan(max_runs=26), seed)
        alarms += verdicts != {"indistinguishable"}
    assert alarms <= 0.05 * 150


def test_a_dear_place_in_the_round_is_no_difference():
    for seed in range(50):
        joules = noise(seed, 0.001, 10) * np.tile([1.0, 1.5], 5)
        assert decide(joules, [1, 1], Plan(runs=5), seed)[0] == {"indistinguishable"}


@pytest.mark.parametrize("run_s", [1.0, 600.0])
def test_five_per_cent_at_two_per_cent_noise_is_found(run_s):
    found = [decide(noise(seed), [1, 0.95], Plan(), seed, run_s)[0] for seed in range(100)]
    assert found.count({"less"}) >= 90


def test_it_stops_when_clear_or_spent():
    assert decide(noise(0), [1, 2], Plan())[1:] == (6, "clear")
    assert decide(noise(0, 0.001), [1, 1], Plan())[1:] == (6, "clear")
    assert decide(noise(0, 0.3), [1, 1], Plan(max_time_s=8))[1:] == (4, "time")
    assert decide(noise(0, 0.3), [1, 1], Plan(max_runs=30))[1:] == (30, "runs")
    assert decide(noise(0), [1, 2], Plan(runs=12))[1:] == (12, "runs")


def test_a_gate_goes_on_until_its_own_limit_is_clear():
    plan = Plan(max_runs=40, gate=Gate(fail_above=0.5))
    assert decide(noise(0), [1, 1.5], plan)[1] == 40
    assert decide(noise(0), [1, 1.0], plan)[1] == 6
