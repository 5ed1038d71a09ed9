"""Puts samples on one footing, or refuses to compare them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from wattline.core.errors import WattlineError
from wattline.experiment.figures import Basis, Idle, basis_of, best_known, idle_of, profile_with
from wattline.experiment.samples import Sample
from wattline.experiment.trial_log import Trial

_CLEARLY_ABOVE_IDLE = 0.05


def aligned(samples: Sequence[Sample]) -> list[Sample]:
    """The samples, of which those from one machine share an idle figure: the best known."""
    refuse_unlike(samples)
    idles: defaultdict[str, list[Idle]] = defaultdict(list)
    for sample in samples:
        if sample.basis:
            own = [sample.basis.idle] if sample.basis.idle else map(idle_of, sample.profiles)
            idles[sample.basis.machine] += filter(None, own)
    best = {machine: best_known(known) for machine, known in idles.items() if known}
    return [_rebased(one, best.get(one.basis.machine) if one.basis else None) for one in samples]


def _bases(sample: Sample) -> list[Basis]:
    if sample.profiles:
        return [basis_of(profile, None) for profile in sample.good_profiles]
    return [sample.basis] if sample.basis else []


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


def _rebased(sample: Sample, idle: Idle | None) -> Sample:
    """Recordings are attributed anew, once. Trials are changed in a copy, since more may come."""
    basis = sample.basis
    if not basis or not idle or basis.idle == idle:
        return sample
    if sample.profiles:
        sample.take([profile_with(one, idle) for one in sample.profiles], idle)
    elif basis.idle:
        change_w = counted_w(basis, idle) - counted_w(basis, basis.idle)
        trials = [with_idle(trial, change_w) for trial in sample.trials]
        return replace(sample, trials=trials, basis=basis._replace(idle=idle))
    return sample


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
