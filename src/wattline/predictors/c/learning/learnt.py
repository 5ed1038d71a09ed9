"""What small runs showed, and what that says of other sizes."""

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.predictors.c.learning.fitting import Point, extrapolate
from wattline.predictors.c.learning.instrument import size_parameters
from wattline.predictors.c.learning.runs import Runner, Sample, size_macros
from wattline.predictors.c.program import Program, deep_nesting
from wattline.predictors.c.syntax import Expression, Site
from wattline.predictors.c.tracing.supply import Estimate
from wattline.predictors.cost.settings import Override, overrides
from wattline.predictors.cost.timing import filled
from wattline.predictors.cost.toolchain import Build

_FEWEST_SIZES = 3
_PLAIN = Build()
_extrapolated = lru_cache(1024)(extrapolate)  # a site is asked about on each call path
Part = Callable[[list[int]], int]  # of a site's counters


class Learnt(NamedTuple):
    slots: Mapping[Site, range]
    totals: Mapping[float, list[int]]  # the counters, by size
    name: str  # of the setting that is the size; none if there was just one run
    size: float
    settings: Sequence[str]  # those that the runs were told
    argc: int
    random_data: bool
    sets: Mapping[Expression, int]  # of counters, for the calls of a function with several
    chosen: int = 0

    def called_by(self, call: Expression | None) -> "Learnt":
        return self._replace(chosen=self.sets.get(call, 0) if call else 0)

    def at(self, values: Mapping[str, float]) -> "Learnt":
        size = values.get(self.name, self.size)
        if size not in self.totals and len(self.totals) < _FEWEST_SIZES:
            ran = " and ".join(f"{one:.15g}" for one in self.totals)
            raise WattlineError(
                f"cannot extrapolate to {self.name}={size:.15g} from runs at {ran} alone; let the "
                f"size vary with --learn '{{{self.name}}}', or let main try {_FEWEST_SIZES} sizes"
            )
        return self._replace(size=size)

    def caveats(self) -> list[Caveat]:
        first, *_, last = *sorted(self.totals), max(self.totals)
        if not self.name:
            how = "from one run of the program as it stands, whatever --set says"
        elif self.size in self.totals:
            how = f"from a run at {self.name}={self.size:.15g}"
        else:
            how = f"by extrapolation from runs at {self.name}={first:.15g} to {last:.15g}"
        data = "; the data were random, so give your main's arguments to --learn if yours are not"
        return [Caveat("learning_runs", f"Counts were learnt {how}{data * self.random_data}.")]

    def _ratio(self, site: Site, above: Part, below: Part) -> Estimate | None:
        first = self.slots.get(site, range(0))
        slots = range(first.start + self.chosen * len(first), first.stop + self.chosen * len(first))
        rows = [
            (size, counts[slots.start : slots.stop]) for size, counts in sorted(self.totals.items())
        ]
        points = [Point(size, above(row) / below(row)) for size, row in rows if row and below(row)]
        return _extrapolated(tuple(points), self.size) if points else None

    def repeats(self, site: Site, nested: bool) -> Estimate | None:
        if site.kind == "loop":
            return self._ratio(site, lambda row: row[1], lambda row: row[0])
        return self._ratio(
            site, lambda row: row[0], lambda row: row[0] - row[2] if nested else row[1]
        )

    def ends_by_test(self, site: Site) -> float:
        share = self._ratio(site, lambda row: row[2], lambda row: row[0])
        return min(share.value, 1) if share else 1

    def shares(self, site: Site) -> Sequence[float] | None:
        arms = range(len(self.slots.get(site, ())))
        fits = [self._ratio(site, lambda row, at=at: row[at], sum) for at in arms]  # type: ignore[misc]
        if not (shares := [one.value for one in fits if one]):
            return None
        # Rare arms extrapolate best, so the commonest takes what they leave.
        common = shares.index(max(shares))
        shares[common] = max(1 - sum(shares) + shares[common], 0)
        return [one / sum(shares) for one in shares]


def learn(
    program: Program,
    values: Mapping[str, float],
    arguments: str | None = None,
    build: Build = _PLAIN,
) -> Learnt:
    """Compile and RUN a copy of the program that counts.

    `arguments` go to its own main, with `{n}` standing for a setting, which is then scaled down.
    Without them, the function is called on random data. Of the flags, those for linking are used.
    """
    values = {name.replace("->", "."): value for name, value in values.items()}
    if arguments is None and program.entry.name == "main":
        arguments = ""
    whole = {name: value for name, value in values.items() if value == int(value) and value > 0}
    arguments = arguments and re.sub(
        r"\{[\w.>-]+\}", lambda it: it[0].replace("->", "."), arguments
    )
    told = [one for one in values if f"{{{one}}}" in (arguments or "")]
    overridden = _overridden(program, {k: n for k, n in values.items() if k not in told})
    if arguments is not None:
        told += [one.variable.name for one in overridden]
        whole = {name: value for name, value in whole.items() if name in told}
    words = filled(arguments or "", values)
    with deep_nesting(program.files[0]), tempfile.TemporaryDirectory(prefix="wattline-") as folder:
        if arguments is not None:
            program.include_main()
        sizes = whole or size_macros(program)
        runner = Runner(program, arguments, overridden, build, Path(folder))
        samples = runner.climb(values, sizes) if sizes else runner.once(values)
    if not sizes:
        sizes = {
            one.name: values[one.name]
            for one in size_parameters(program.entry)
            if one.name in values
        }
    name = max(sizes, key=sizes.__getitem__, default="")
    totals = _totals(samples, name)
    return Learnt(
        runner.slots.of,
        totals,
        name,
        sizes.get(name, 0),
        told,
        len(words) + 1,
        arguments is None,
        runner.slots.sets,
    )


def _overridden(program: Program, values: Mapping[str, float]) -> list[Override]:
    """The program's own sizes, in whose place that of each run is compiled. A function's globals
    are for its caller to set."""
    found = [one._replace(is_parsed=False) for one in overrides(program, values)]
    own = [one for one in found if one.variable.constant or one.variable.storage != "global"]
    return found if program.entry.name == "main" else own


def _totals(samples: Sequence[Sample], name: str) -> dict[float, list[int]]:
    rows: dict[float, list[list[int]]] = {}
    for settings, counts in samples:
        rows.setdefault(settings.get(name, 0), []).append(counts)
    return {
        size: [sum(column) for column in zip(*same, strict=True)] for size, same in rows.items()
    }
