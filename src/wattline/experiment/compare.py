"""Which of several commands or saved results uses the least. docs/compare.md describes it."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from wattline.core.errors import WattlineError
from wattline.core.profile import Profile
from wattline.experiment.candidate import Candidate, Command, Line, arguments, public_name
from wattline.experiment.changes import function_costs
from wattline.experiment.comparison import Comparison
from wattline.experiment.footing import refuse_unlike
from wattline.experiment.gate import Gate
from wattline.experiment.samples import Sample, from_recordings, is_saved, read_saved
from wattline.experiment.standings import Standing, failure_of
from wattline.experiment.statistics import FINAL_RISK
from wattline.experiment.stopping import Plan, repeat
from wattline.experiment.trial_log import cause_in
from wattline.experiment.trials import Runner, TrialOptions

Path = os.PathLike[str]
Source = str | Sequence[str] | Candidate | Path | Profile | Sequence[Path | Profile]

_THIS_SITTING = -1
_MOST_PROFILES = 4


class _Live(NamedTuple):
    sample: Sample
    candidate: Candidate


def compare(
    *sources: Source,
    names: Sequence[str] = (),
    objective: str = "energy",
    runs: int | None = None,
    max_runs: int | None = None,
    max_time_s: float | None = None,
    fail_above: float | None = None,
    budget_j: float | None = None,
    allow_failures: bool = False,
    profile: bool = False,
    setup: Line | None = None,
    prepare: Line | None = None,
    cleanup: Line | None = None,
    warmup: int = 1,
    **trial_options: Any,
) -> Comparison:
    """Compares each source with the first.

    A source is a shell line, a list of arguments or a `Candidate`, to be run; or the path of saved
    results, a `Profile`, or a list of `Path`s and `Profile`s, which are the runs of one candidate.
    `fail_above` is a share: 0.05 for 5%. Other keywords are those of `TrialOptions`.
    """
    plan = Plan(objective, runs, max_runs, max_time_s, Gate(fail_above, budget_j), allow_failures)
    options = TrialOptions(warmup, **trial_options)
    plan.validate()
    options.validate()
    samples, live = _gather(sources, names, setup=setup, prepare=prepare, cleanup=cleanup)
    if not samples or (len(samples) < 2 and fail_above is not None):
        raise WattlineError("give a baseline, and a command or saved result to compare with it")
    refuse_unlike(samples)
    if failure_of(samples[0].trials, allow_failures) and len(samples) > 1:
        raise WattlineError(_describe_failure(plan.standings(samples[:1], FINAL_RISK)[0]))
    resumed = 0
    if live:
        with Runner(options, [one._replace(name="") for _, one in live]) as runner:
            risk, stopped = repeat(
                samples, plan, lambda left: _round(runner, live, samples, plan, left)
            )
            if profile and stopped != "failure":
                _add_profiles(runner, live, plan)
        resumed = runner.resumed
    else:
        # Read back whole, a comparison says what it said when it was made.
        is_one_result = len(sources) == 1 and samples[0].risk
        risk, stopped = is_one_result or FINAL_RISK, "saved"
    found = plan.standings(samples, risk)
    _refuse_failures(found, plan.gate, options.log if resumed else None)
    for sample in (one.sample for one in found if one.sample.profiles):
        sample.functions = [function_costs(one) for one in sample.good_profiles if one.has_stacks]
    return Comparison(found, plan.gate, risk, stopped, resumed)


def _gather(
    sources: Sequence[Source], names: Sequence[str], **steps: Line | None
) -> tuple[list[Sample], list[_Live]]:
    samples: list[Sample] = []
    live: list[_Live] = []
    for place, source in enumerate(sources):
        if saved := _saved(source, place):
            samples += saved
            continue
        if isinstance(source, Candidate):
            candidate, name = source, source.name
        else:
            line = source if isinstance(source, str) else [str(word) for word in source]  # type: ignore[union-attr]
            arguments(line, {})  # refuses an empty one before anything is run
            candidate = Candidate(public_name(line), [Command(line)])
            name = line if isinstance(line, str) else shlex.join(line)
        own: dict[str, Any] = {
            step: getattr(candidate, step) or line for step, line in steps.items()
        }
        samples.append(Sample(name, candidate.name, _THIS_SITTING))
        live.append(_Live(samples[-1], candidate._replace(identity=str(place), **own)))
    if len(names) > len(samples):
        raise WattlineError(f"there are {len(names)} names for {len(samples)} candidates")
    for sample, name in zip(samples, names, strict=False):
        sample.name = sample.label = name
    _number_repeats(samples)
    return samples, [_Live(one, candidate._replace(name=one.label)) for one, candidate in live]


def _saved(source: Source, place: int) -> list[Sample]:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and is_saved(source)):
        return read_saved(os.fspath(source), place)
    if isinstance(source, str | Candidate):
        return []
    given = [source] if isinstance(source, Profile) else source
    runs = [one for one in given if not isinstance(one, str)]
    if not runs or len(runs) < len(given):
        return []
    first = runs[0]
    name = (first.command or "a recording") if isinstance(first, Profile) else os.fspath(first)
    return [from_recordings(runs, name)]


def _number_repeats(samples: Sequence[Sample]) -> None:
    """Different commands can have the same public name."""
    counts = Counter(sample.label for sample in samples)
    for number, sample in enumerate(samples, 1):
        if counts[sample.label] > 1:
            sample.label += f" ({number})"


def _still_in(live: Sequence[_Live], plan: Plan) -> list[_Live]:
    """One that fails is run no more, so its last trial tells."""
    return [one for one in live if not failure_of(one.sample.trials[-1:], plan.allow_failures)]


def _round(
    runner: Runner, live: Sequence[_Live], samples: Sequence[Sample], plan: Plan, left: int
) -> float:
    running = _still_in(live, plan)
    runner.planned = len(runner.trials) + left * len(running)
    had_basis = any(sample.basis for sample, _ in live)
    trials = runner.round([candidate for _, candidate in running])
    for (sample, _), trial in zip(running, trials, strict=True):
        sample.trials.append(trial)
        sample.basis = runner.basis
    if not had_basis:
        refuse_unlike(samples)  # now, and not after all the rounds
    return runner.spent_s


def _add_profiles(runner: Runner, live: Sequence[_Live], plan: Plan) -> None:
    sound = _still_in(live, plan)
    runner.planned = None
    for _ in range(min([_MOST_PROFILES, *(len(sample.trials) for sample, _ in sound)])):
        for sample, candidate in sound:
            if profile := runner.profile(candidate):
                sample.functions.append(function_costs(profile))
        sound.reverse()


def _refuse_failures(found: Sequence[Standing], gate: Gate, log: str | Path | None) -> None:
    """With a gate, a candidate that fails has failed the gate. Without a baseline, or without
    anything to set against it, there is no comparison."""
    judged = found[1:] or found
    if found[0].failure and len(found) > 1:
        culprit = found[0]
    elif not gate.is_set and all(one.failure for one in judged):
        culprit = judged[0]
    else:
        return
    advice = f" (to run it afresh, delete {os.fspath(log)})" if log else ""
    raise WattlineError(_describe_failure(culprit) + advice)


def _describe_failure(one: Standing) -> str:
    """With the command and part of its stderr, so it is only for the user's own eyes."""
    assert one.failure
    parts = (one.sample.name, one.failure.error, cause_in(one.failure.stderr))
    return ": ".join(filter(None, parts))
