"""`scale`, as a function."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.profile import Profile
from wattline.experiment.candidate import Line
from wattline.experiment.parameters import Value, Values, as_text, parameter, parse_values
from wattline.experiment.scaling.earlier import Source, read_earlier, whole_count
from wattline.experiment.scaling.result import Scaling
from wattline.experiment.trials import Runner, Trial, TrialOptions
from wattline.experiment.tuning.job import Job

DEFAULT_RUNS = 3
_MOST_COUNTS = 10_000


def scale(
    command: Line | None = None,
    counts: Values | None = None,
    *,
    runs: int = DEFAULT_RUNS,
    predict: Values | None = None,
    env: Mapping[str, Value] | None = None,
    prepare: Line | None = None,
    cleanup: Line | None = None,
    cwd: str | os.PathLike[str] | None = None,
    replay: Source | Sequence[Source] | None = None,
    energy_column: str | None = None,
    ignore: Sequence[str] = (),
    **trial_options: Any,
) -> Scaling:
    """Runs a command at each count, which takes the place of {n}, and tells which is best.

        scale(["mpiexec", "-n", "{n}", "./solver"], [1, 2, 4, 8], predict=[16]).best["edp"]

    Other keywords, such as `timeout_s`, `log` and `slurm`, are those of `TrialOptions`.
    """
    options = TrialOptions(**trial_options)
    untried = None if predict is None else _counts("--predict", predict)
    if replay is not None:
        if any((command, env, prepare, cleanup, options.log, options.check)):
            raise WattlineError("a replay runs nothing, so it takes no command, step or log")
        sources = [replay] if isinstance(replay, str | os.PathLike | Profile) else replay
        earlier = read_earlier(sources, energy_column or "energy_j", ignore)
        kept = earlier.trials if counts is None else _counts("--counts", counts)
        if absent := [count for count in kept if count not in earlier.trials]:
            raise WattlineError(f"the replay has no figures for the count {absent[0]}")
        trials = {count: earlier.trials[count] for count in kept}
        return Scaling(trials, earlier.origin, untried, earlier.caveats, earlier.covers)
    if energy_column or ignore:
        raise WattlineError("columns can be chosen or ignored only in a replay")
    if not command or counts is None:
        raise WattlineError("give counts and a command, as in: scale --counts 1,2,4 -- make -j{n}")
    if runs < 1:
        raise WattlineError(f"each count needs a run or more, not {runs}")
    variables = {name: as_text(value) for name, value in (env or {}).items()}
    folder = None if cwd is None else os.path.abspath(cwd)
    job = Job([command], variables, None, prepare, cleanup, folder)
    return _measure(job, _counts("--counts", counts), runs, options, untried)


def _counts(option: str, given: Values) -> list[int]:
    counts = sorted({whole_count(text, option) for text in parse_values(option, given)})
    if len(counts) > _MOST_COUNTS:
        raise WattlineError(f"{option} has over {_MOST_COUNTS:,} counts: give a step")
    return counts


def _measure(
    job: Job, counts: list[int], runs: int, options: TrialOptions, untried: list[int] | None
) -> Scaling:
    if len(counts) < 2:
        raise WattlineError("scaling needs two counts or more, as in --counts 1,2,4")
    job.validate([parameter("n", map(str, counts))], (options.slurm or {}).values())
    trials: dict[int, list[Trial]] = {count: [] for count in counts}
    # The counts are no part of the description, so that a log can be extended with more.
    with Runner(options, experiment=["scale", job]) as runner:
        for done in range(runs):
            running = [n for n in counts if not done or any(one.ok for one in trials[n])]
            if len(running) < 2:
                break
            runner.planned = len(runner.trials) + len(running) * (runs - done)
            candidates = [job.candidate({"n": str(count)}) for count in running]
            for count, trial in zip(running, runner.round(candidates), strict=True):
                trials[count].append(trial)
        basis, caveats = runner.basis, runner.caveats
        is_local = options.slurm is None and not runner.is_job(candidates[0])
    if is_local and counts[-1] > (cpus := len(os.sched_getaffinity(0))):
        message = (
            f"All counts ran on this machine's {cpus} CPUs, so those above {cpus} shared them."
        )
        caveats.append(Caveat("few_cores", message))
    origin, covers = (basis.origin, basis.covers) if basis else ("modelled", [])
    return Scaling(trials, origin, untried, caveats, covers)
