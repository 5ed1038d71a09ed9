"""Puts samples on one footing, or refuses to compare them."""

from collections.abc import Sequence
from copy import copy

from wattline.core.errors import WattlineError
from wattline.experiment.figures import Basis, Idle, attribute_with, basis_of, best_known
from wattline.experiment.samples import Sample, known_idles
from wattline.experiment.trial_log import Trial

_CLEARLY_ABOVE_IDLE = 0.05


def aligned(samples: Sequence[Sample]) -> list[Sample]:
    """Copies, in which those from one machine share an idle figure: the best known of theirs."""
    refuse_unlike(samples)
    samples = [copy(sample) for sample in samples]
    for machine in {sample.basis.machine for sample in samples if sample.basis}:
        group = [one for one in samples if one.basis and one.basis.machine == machine]
        idles = [idle for sample in group for idle in known_idles(sample)]
        if idles:
            for sample in group:
                _rebase(sample, best_known(idles))
    return samples


def _bases(sample: Sample) -> list[Basis]:
    if not sample.profiles:
        return [sample.basis] if sample.basis else []
    runs = zip(sample.profiles, sample.trials, strict=True)
    return [basis_of(profile, None) for profile, trial in runs if trial.ok]


def refuse_unlike(samples: Sequence[Sample]) -> None:
    named = [(sample.name, basis) for sample in samples for basis in _bases(sample)]
    for name, basis in named[1:]:
        first_name, first = named[0]
        if not basis.is_like(first):
            differing = "origin" if basis.origin != first.origin else "coverage"
            raise WattlineError(
                f"cannot compare results of different {differing}: {first_name} is "
                f"{first.describe()}, and {name} is {basis.describe()}"
            )
        if basis.origin == "modelled" and basis.machine != first.machine:
            raise WattlineError(
                f"cannot compare {first_name} with {name}: they were modelled for different "
                "machines, so the ratio would be that of two guesses. Run both on one machine"
            )


def _rebase(sample: Sample, idle: Idle) -> None:
    assert sample.basis
    if sample.profiles:
        sample.take([attribute_with(one.recording, idle) for one in sample.profiles], idle)
    elif sample.basis.idle and sample.basis.idle != idle:
        change_w = counted_w(sample.basis, idle) - counted_w(sample.basis, sample.basis.idle)
        sample.trials = [with_idle(trial, change_w) for trial in sample.trials]
        sample.basis = sample.basis._replace(idle=idle)


def counted_w(basis: Basis, idle: Idle) -> float:
    return sum(idle.watts.get(name, 0.0) for name in basis.covers)


def with_idle(trial: Trial, change_w: float) -> Trial:
    """The trial as it would be with more or less idle power. The program keeps its share of what
    is above idle, so on a quiet machine its energy stays as it is."""
    if not (trial.energy_j and trial.duration_s and trial.total_j and trial.idle_w):
        return trial
    idle_j = trial.idle_j or 0.0
    machine_idle_j = trial.idle_w * trial.duration_s
    above_j = trial.total_j - machine_idle_j
    if above_j > _CLEARLY_ABOVE_IDLE * trial.total_j:
        share = min(max(trial.energy_j - idle_j, 0.0) / above_j, 1.0)
    else:
        cpu_s = trial.cpu_s or 0.0
        share = cpu_s and cpu_s / (cpu_s + (trial.others_cpus or 0.0) * trial.duration_s)
    new_idle_j = min(max(machine_idle_j + change_w * trial.duration_s, 0.0), trial.total_j)
    borne = idle_j / machine_idle_j  # less than all, for a confined job
    added_j = new_idle_j - machine_idle_j
    return trial._replace(
        energy_j=max(trial.energy_j + added_j * (borne - share), 0.0),
        idle_j=borne * new_idle_j,
        idle_w=new_idle_j / trial.duration_s,
    )
