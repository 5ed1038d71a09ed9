"""Where each candidate stands against the baseline."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from wattline.analysis.predicted import PredictedProfile
from wattline.experiment import statistics
from wattline.experiment.footing import counted_w, with_idle
from wattline.experiment.samples import Sample
from wattline.experiment.statistics import Estimate, Verdict
from wattline.experiment.trial_log import Trial
from wattline.experiment.unsure import predicted_ratio


class Metric(NamedTuple):
    key: str  # in JSON
    title: str
    unit: str


METRICS = {
    "energy": Metric("energy_j", "energy", "J"),
    "delay": Metric("duration_s", "time", "s"),
    "power": Metric("power_w", "power", "W"),
    "edp": Metric("edp_js", "EDP", "J·s"),
    "ed2p": Metric("ed2p_js2", "ED²P", "J·s²"),
}
_IDLE_ERRORS = (0.0, -0.5, 1.0)  # a guess at idle power may be off by a factor of two either way


class Standing(NamedTuple):
    letter: str
    sample: Sample
    failure: Trial | None  # what put it out of the comparison
    means: dict[str, Estimate]  # by metric, as is the next; both empty after a failure
    ratios: dict[str, Estimate]
    objective: str
    paired: bool = False

    @property
    def is_baseline(self) -> bool:
        return self.letter == "A"

    @property
    def ratio(self) -> Estimate:
        return self.ratios.get(self.objective, Estimate(None))

    @property
    def verdict(self) -> Verdict | None:
        """None for a candidate that failed."""
        if self.failure:
            return None
        return "baseline" if self.is_baseline else self.ratio.verdict


def values(trials: Sequence[Trial], metric: str) -> list[float]:
    if metric == "power":
        return [trial.cost("energy") / trial.cost("delay") for trial in trials]
    return [trial.cost(metric) for trial in trials]


def failure_of(trials: Sequence[Trial], allow_failures: bool) -> Trial | None:
    """A wrong answer always rules a candidate out. A run that a sensor missed is not its fault."""
    forgiven = ("ok", "unmeasured", *(("failed", "timeout") if allow_failures else ()))
    return next((trial for trial in trials if trial.status not in forgiven), None)


def standings(
    samples: Sequence[Sample], objective: str, risk: float, allow_failures: bool
) -> list[Standing]:
    """The risk is shared out, so that it is that of any false alarm among all the candidates."""
    risk /= max(len(samples) - 1, 1)
    found = []
    for index, sample in enumerate(samples):
        letter = ascii_uppercase[index % 26] + (str(index // 26) if index >= 26 else "")
        good, failure = sample.good, failure_of(sample.trials, allow_failures)
        if failure or not good:
            found.append(Standing(letter, sample, failure or sample.trials[-1], {}, {}, objective))
            continue
        means = {one: statistics.mean_estimate(values(good, one), risk) for one in METRICS}
        if index:
            ratios, paired = _ratios(samples[0], sample, risk)
        else:
            ratios, paired = dict.fromkeys(METRICS, Estimate(1.0, 1.0, 1.0)), False
        found.append(Standing(letter, sample, None, means, ratios, objective, paired))
    return found


def _ratios(baseline: Sample, sample: Sample, risk: float) -> tuple[dict[str, Estimate], bool]:
    match baseline.profiles, sample.profiles:
        case [PredictedProfile() as first], [PredictedProfile() as second]:
            return {metric: predicted_ratio(first, second, metric) for metric in METRICS}, True
    pairs = _pairs(baseline, sample)
    sides = pairs or (baseline.good, sample.good)
    ratio = statistics.paired_ratio if pairs else statistics.unpaired_ratio
    # Where idle power is a guess, a difference must hold for any likely value of it.
    guesses_w = [_guessed_idle_w(one) for one in (baseline, sample)]
    variants = [
        [
            [with_idle(trial, error * guess_w) for trial in trials] if error else trials
            for trials, guess_w in zip(sides, guesses_w, strict=True)
        ]
        for error in (_IDLE_ERRORS if any(guesses_w) else (0.0,))
    ]
    ratios = {
        metric: statistics.envelope(
            *(ratio(values(a, metric), values(b, metric), risk) for a, b in variants)
        )
        for metric in METRICS
    }
    return ratios, bool(pairs)


def _pairs(baseline: Sample, sample: Sample) -> tuple[list[Trial], list[Trial]] | None:
    if baseline.sitting is None or baseline.sitting != sample.sitting:
        return None
    a, b = ({trial.round: trial for trial in one.good} for one in (baseline, sample))
    shared = [number for number in a if number is not None and number in b]
    # Leaving out unpaired runs would give a ratio that is not that of the means shown beside it.
    if not shared or len(shared) < max(len(baseline.good), len(sample.good)):
        return None
    return [a[number] for number in shared], [b[number] for number in shared]


def _guessed_idle_w(sample: Sample) -> float:
    basis = sample.basis
    if basis is None or basis.idle is None or basis.idle.origin != "prior":
        return 0.0
    return counted_w(basis, basis.idle)
