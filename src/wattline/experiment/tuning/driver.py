"""A compiler driver: builds with one set of flags after another, and keeps the cheapest."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from wattline.core.errors import WattlineError
from wattline.experiment.candidate import Line
from wattline.experiment.parameters import Parameter, Params, describe
from wattline.experiment.trials import Runner, Trial, TrialOptions
from wattline.experiment.tuning.bench import Bench
from wattline.experiment.tuning.flags import (
    LEVELS,
    find_compiler,
    guess_binary,
    program_digest,
    usual_groups,
)
from wattline.experiment.tuning.goal import Figures, Goal
from wattline.experiment.tuning.job import Job
from wattline.experiment.tuning.result import Tuning
from wattline.experiment.tuning.space import Space
from wattline.experiment.tuning.study import Effort, Study

_FLAGS = "flags"


class Build(NamedTuple):
    flags: list[str]
    binary: str  # its path, valid until the next build


class Priced(Figures, Protocol):
    """A `Profile` is one."""

    @property
    def origin(self) -> str: ...


def tune_flags(
    build: Line,
    run: Line | None = None,
    *,
    cost: Callable[[Build], Priced] | None = None,
    binary: str | os.PathLike[str] | None = None,
    compiler: str | None = None,
    default: str = LEVELS[0],
    flags: Sequence[str | Sequence[str]] = (),
    usual: bool = True,
    objective: str = "energy",
    max_slowdown: float | None = None,
    max_power_w: float | None = None,
    trials: int | None = None,
    finalists: int = Effort().finalists,
    rounds: int = Effort().rounds,
    seed: int | None = None,
    env: Mapping[str, str] | None = None,
    prepare: Line | None = None,
    cleanup: Line | None = None,
    cwd: str | os.PathLike[str] | None = None,
    **trial_options: Any,
) -> Tuning:
    """Searches gcc's or clang's flags, and leaves the program built with those to keep.

        tune_flags("cc {flags} solver.c -o solver", ["./solver"]).flags

    A build is priced by measuring `run`, or by `cost`, which may raise WattlineError to reject it.
    Each of `flags` is one more to try, or a list of which at most one is passed. Without `usual`
    they are the only ones, and are added to the `default`. Other keywords are those of `tune`.
    """
    goal, effort = (
        Goal(objective, max_slowdown, max_power_w),
        Effort(trials, finalists, rounds, seed),
    )
    goal.validate()
    effort.validate()
    if not build or bool(run) == (cost is not None):
        raise WattlineError("give a build command, and either a command to run or a cost function")
    folder = None if cwd is None else os.path.abspath(cwd)
    job = Job([run or ["true"]], env or {}, build, prepare, cleanup, folder, lists=[_FLAGS])
    job.validate([Parameter(_FLAGS, (default,), False)])
    path = os.path.join(folder or "", binary or guess_binary(build, job.commands[0]))
    groups = [[one] if isinstance(one, str) else list(one) for one in flags]
    if usual:
        groups[:0] = usual_groups(
            compiler or find_compiler(build, {**os.environ, **job.env}), folder
        )
    elif not groups:
        raise WattlineError("the space is empty: without the usual flags, give some of your own")
    parameters = [Parameter("level", _levels(default) if usual else (default,), False)]
    for index, group in enumerate(groups):
        parameters.append(Parameter(f"group{index}", tuple(dict.fromkeys(["", *group])), False))
    space = Space(parameters)
    plain = [(level, *[0] * len(groups)) for level in range(len(parameters[0].values))]
    options = TrialOptions(seed=seed, **trial_options)
    with Runner(options, experiment=["flags", job, parameters]) as runner:
        bench = Bench(runner, job)
        # The driver builds before each trial of the search, to see whether it is needed.
        driver = _Driver(bench, Bench(runner, job._replace(build=None)), path, cost)
        study = Study(space, driver.trials, goal, effort, None if cost else bench)
        tuning = study.run({_FLAGS: default}, starts=plain)
        if cost:
            tuning.origin = driver.origin
        else:
            bench.annotate(tuning)
        keep_default = tuning.verdict in ("baseline", "indistinguishable")
        if tuning.default and keep_default and tuning.is_within_caps(tuning.default):
            tuning.flags = default.split()
        else:
            tuning.flags = driver.fewest_flags(tuning.best.params[_FLAGS])
        tuning.skipped_builds = driver.skipped
        bench.build({_FLAGS: " ".join(tuning.flags)})
    return tuning


def _levels(default: str) -> tuple[str, ...]:
    """The default at each level of optimisation: the program may need its other flags."""
    others = [flag for flag in default.split() if not flag.startswith("-O")]
    return tuple(" ".join([level, *others]) for level in LEVELS)


class _Driver:
    def __init__(
        self, builder: Bench, bench: Bench, binary: str, cost: Callable[[Build], Priced] | None
    ) -> None:
        self._builder, self._bench, self._binary, self._cost = builder, bench, binary, cost
        self._by_program: dict[str, list[Trial]] = {}
        self._programs: dict[str, str] = {}  # by flags
        self._choices: dict[str, list[str]] = {}  # by flags; a choice may be several arguments
        self._written: tuple[int, int] | None = None
        self.skipped = 0
        self.origin = "predicted"

    def trials(self, params: Params) -> list[Trial]:
        flags = " ".join(" ".join(params.values()).split())
        self._choices.setdefault(flags, list(params.values()))
        if flags in self._programs:
            return self._by_program[self._programs[flags]]
        program = self._build(flags)
        if isinstance(program, Trial):
            return [program]
        self._programs[flags] = program
        if program in self._by_program:
            self.skipped += 1
        else:
            self._by_program[program] = self._price(flags)
        return self._by_program[program]

    def fewest_flags(self, flags: str) -> list[str]:
        """Drops each flag without which the program is the same, so what was measured is kept."""
        kept = self._choices[flags]
        for choice in filter(None, kept[:0:-1]):
            rest = [kept[0], *(other for other in kept[1:] if other != choice)]
            if self._build(" ".join(filter(None, rest))) == self._programs[flags]:
                kept = rest
        return " ".join(kept).split()

    def _build(self, flags: str) -> str | Trial:
        """The program's digest, or the failure."""
        if failure := self._builder.build({_FLAGS: flags}):
            return failure
        try:
            status = os.stat(self._binary)
            program = program_digest(self._binary)
        except OSError as error:
            raise WattlineError(
                f"cannot read {self._binary} after the build ({error.strerror}): name the file "
                "that it makes with --binary"
            ) from None
        written = (status.st_ino, status.st_ctime_ns)
        if len(self._programs) == 1 and written == self._written:
            raise WattlineError(
                f"the build did not make {self._binary} again when the flags changed: "
                "force it to, as `make -B` does"
            )
        self._written = self._written or written
        return program

    def _price(self, flags: str) -> list[Trial]:
        params = {_FLAGS: flags}
        if self._cost is None:
            return self._bench.trials(params)
        trial = Trial(describe(params), params=params)
        try:
            priced = self._cost(Build(flags.split(), self._binary))
        except WattlineError as error:
            return [trial._replace(status="failed", error=str(error))]
        self.origin = priced.origin
        return [trial._replace(energy_j=priced.energy_j, duration_s=priced.duration_s)]
