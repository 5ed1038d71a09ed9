"""`tune`, as a function."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wattline.core.errors import WattlineError
from wattline.core.files import Path
from wattline.experiment.candidate import Line
from wattline.experiment.parameters import Params, Value, Values, as_text, parse_parameters
from wattline.experiment.templates import placeholders
from wattline.experiment.trials import Runner, TrialOptions
from wattline.experiment.tuning.bench import Bench
from wattline.experiment.tuning.goal import Goal
from wattline.experiment.tuning.job import Cores, Job
from wattline.experiment.tuning.replay import Replay
from wattline.experiment.tuning.result import Tuning
from wattline.experiment.tuning.space import Point, Space
from wattline.experiment.tuning.study import Effort, Study


def tune(
    command: Line | None = None,
    params: Mapping[str, Values] | None = None,
    *,
    constraints: Sequence[str] = (),
    default: Mapping[str, Value] | None = None,
    objective: str = "energy",
    max_slowdown: float | None = None,
    max_power_w: float | None = None,
    trials: int | None = None,
    finalists: int = Effort().finalists,
    rounds: int = Effort().rounds,
    seed: int | None = None,
    env: Mapping[str, Value] | None = None,
    build: Line | None = None,
    prepare: Line | None = None,
    cleanup: Line | None = None,
    cwd: Path | None = None,
    alongside: Sequence[Line] = (),
    cores: int | None = None,
    cpus: Sequence[int] = (),
    split: Sequence[str] = (),
    replay: Path | None = None,
    energy_column: str | None = None,
    ignore: Sequence[str] = (),
    **trial_options: Any,
) -> Tuning:
    """Finds the values of `params` at which a command costs least. docs/tune.md has the details.

        tune(["make", "-j{n}"], {"n": "1..8"}, default={"n": 1}, prepare="make clean").best

    Other keywords, such as `timeout_s`, `check` and `log`, are those of `TrialOptions`.
    """
    goal, effort = (
        Goal(objective, max_slowdown, max_power_w),
        Effort(trials, finalists, rounds, seed),
    )
    goal.validate()
    effort.validate()
    options = TrialOptions(seed=seed, **trial_options)
    constraints = [constraints] if isinstance(constraints, str) else constraints
    if replay is not None:
        steps = (command, env, build, prepare, cleanup, alongside, cores, cpus, split)
        if any((*steps, options.log, options.check, options.slurm is not None)):
            raise WattlineError("a replay runs nothing, so it takes no command, step, cores or log")
        table = Replay(replay, goal, params or {}, constraints, energy_column, ignore)
        tuning = Study(table.space, table.trials, goal, effort).run(*_place(default, table.space))
        tuning.origin = table.origin
        tuning.caveats += table.caveats
        return tuning
    if energy_column or ignore:
        raise WattlineError("columns can be chosen or ignored only in a replay")
    if options.same_output and not default:
        raise WattlineError(
            "--same-output needs --default, whose output is taken for the right one"
        )
    parameters = parse_parameters(params or {})
    job = Job(
        [command or [], *alongside],
        {name: as_text(value) for name, value in (env or {}).items()},
        *(build, prepare, cleanup),
        cwd=None if cwd is None else os.path.abspath(cwd),
        cores=Cores.choose(cores, cpus, split),
    )
    job.validate(parameters, (options.slurm or {}).values())
    if named := {*placeholders([options.check])} & {one.name for one in parameters}:
        raise WattlineError(f"the check cannot hold {{{named.pop()}}}: pass it in the environment")
    space = Space(parameters, [*constraints, *job.cores.constraints])
    start = _place(default, space)
    with Runner(options, experiment=["tune", job, parameters, constraints]) as runner:
        bench = Bench(runner, job)
        tuning = Study(space, bench.trials, goal, effort, bench).run(*start)
        bench.annotate(tuning)
        if options.slurm is None and placeholders([build, *job.env.values()]):
            bench.build(tuning.best.params)  # or the last one tried would be left in its place
    return tuning


def _place(default: Mapping[str, Value] | None, space: Space) -> tuple[Params | None, Point | None]:
    """The default in full, and its point if the space holds it."""
    if not default:
        return None, None
    names = [one.name for one in space.parameters]
    if unknown := [name for name in default if name not in names]:
        raise WattlineError(
            f"the default names {unknown[0]}, which is not among {', '.join(names)}"
        )
    if missing := [p.name for p in space.parameters if p.name not in default and p.values[1:]]:
        raise WattlineError(f"the default needs a value for {', '.join(missing)} too")
    params = {one.name: as_text(default.get(one.name, one.values[0])) for one in space.parameters}
    point = space.point(params)
    if point is None:
        return params, None
    return space.params(point), point if space.allows(np.array([point], np.int32))[0] else None
