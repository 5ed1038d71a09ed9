"""What is run for a setting: commands, their environment, their steps and their CPUs."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.experiment.candidate import Candidate, Command, Line
from wattline.experiment.parameters import NAME, Parameter, Params, describe
from wattline.experiment.templates import check_placeholders, fill, fill_text, placeholders


class Cores(NamedTuple):
    """A budget of CPUs for programs that run together."""

    cpus: Sequence[int] = ()  # none: no pinning. One appears twice if the machine has too few
    split: Sequence[str] = ()  # how many each program gets: a parameter's name, or a number

    @classmethod
    def choose(cls, count: int | None, cpus: Sequence[int], split: Sequence[str]) -> "Cores":
        if count is None and not cpus and not split:
            return cls()
        usable = sorted(os.sched_getaffinity(0))
        if not set(cpus) <= set(usable):
            raise WattlineError(f"cannot pin to CPUs {list(cpus)}: the usable ones are {usable}")
        if count is not None and not 1 <= count <= 65536:
            raise WattlineError(f"the core budget cannot be {count}")
        chosen = list(dict.fromkeys(cpus)) or usable
        shares = [str(share).strip("{} ") for share in split]
        return cls(list(islice(cycle(chosen), count or len(chosen))), shares)

    @property
    def constraints(self) -> list[str]:
        return [f"{' + '.join(self.split)} <= {len(self.cpus)}"] if self.split else []

    @property
    def caveats(self) -> list[Caveat]:
        if len(set(self.cpus)) == len(self.cpus):
            return []
        message = (
            f"The budget is {len(self.cpus)} cores, but only {len(set(self.cpus))} can be used "
            "here, so threads shared them. The result holds for this machine only."
        )
        return [Caveat("few_cores", message)]

    def of_each(self, programs: int, params: Params) -> list[list[int] | None]:
        counts = [_count(share, params.get(share, share)) for share in self.split]
        if not counts or sum(counts) > len(self.cpus):  # only a default can be over the budget
            return [sorted(set(self.cpus)) or None] * programs
        free = iter(self.cpus)
        return [sorted(set(islice(free, count))) for count in counts]


def _count(share: str, value: str) -> int:
    if not re.fullmatch("0*[1-9][0-9]*", value):
        raise WattlineError(
            f"a share of the cores is a whole number from 1, or a parameter with such values; "
            f"{share} gives {value!r}"
        )
    return int(value)


class Job(NamedTuple):
    commands: Sequence[Line]
    env: Mapping[str, str] = {}
    build: Line | None = None
    prepare: Line | None = None
    cleanup: Line | None = None
    cwd: str | None = None
    cores: Cores = Cores()
    lists: Sequence[str] = ()  # parameters whose value is a list of arguments

    @property
    def lines(self) -> list[Line | None]:
        return [*self.commands, *self.env.values(), self.build, self.prepare, self.cleanup]

    def validate(self, parameters: Sequence[Parameter], sbatch: Iterable[str] = ()) -> None:
        lines = [*self.lines, *sbatch]
        names = [one.name for one in parameters]
        if not self.commands or not all(self.commands):
            raise WattlineError("give a command, as in: wattline tune --param n=1,2 -- make -j{n}")
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise WattlineError(f"{self.cwd} is not a folder")
        for name in (*names, *self.env):
            if not re.fullmatch(NAME, name):
                raise WattlineError(f"{name!r} cannot be a name: use letters, digits and _")
        if not names:
            raise WattlineError("the space is empty: give a parameter, as in --param n=1,2,4")
        self._validate_shares(parameters)
        check_placeholders(lines, names)
        used = {*placeholders(lines), *self.cores.split}
        if unused := [name for name in names if name not in used]:
            raise WattlineError(
                f"the parameter {unused[0]} changes nothing: put {{{unused[0]}}} in the command, "
                "the environment or a step"
            )

    def _validate_shares(self, parameters: Sequence[Parameter]) -> None:
        split, programs = self.cores.split, len(self.commands)
        if split and len(split) != programs:
            raise WattlineError(f"the split has {len(split)} shares for {programs} programs")
        values = {one.name: one.values for one in parameters}
        for share in split:
            for value in values.get(share, [share]):
                _count(share, value)

    def candidate(self, params: Params) -> Candidate:
        def step(line: Line | None) -> Line | None:
            return None if line is None else fill(line, params, self.lists)

        cpus = self.cores.of_each(len(self.commands), params)
        return Candidate(
            describe(params),
            [
                Command(fill(line, params, self.lists), own)
                for line, own in zip(self.commands, cpus, strict=True)
            ],
            params,
            {name: fill_text(value, params) for name, value in self.env.items()},
            build=step(self.build),
            prepare=step(self.prepare),
            cleanup=step(self.cleanup),
            cwd=self.cwd,
        )
