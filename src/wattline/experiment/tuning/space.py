"""The settings that a search may try."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from wattline.core.errors import WattlineError
from wattline.experiment.parameters import Parameter, Params
from wattline.experiment.tuning.constraints import Constraint, Mask, Points

Point = tuple[int, ...]

_MOST_LISTED = 1_000_000
_PROBES, _PROBE_SIZE = 40, 50_000


class Space:
    """Every combination that meets the constraints; with `rows`, only those among them."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        constraints: Sequence[str] = (),
        rows: Points | None = None,
    ) -> None:
        self.parameters = list(parameters)
        self.counts = np.array([len(one.values) for one in parameters])
        self._constraints = [Constraint(text, parameters) for text in constraints]
        self._sparse = rows is not None
        if rows is None and math.prod(self.counts.tolist()) <= _MOST_LISTED:
            rows = self._combinations()
        self.size: int | None = None  # None: too many to count
        if rows is None:
            self.known = self._probe()
        else:
            self.known = rows[self._meets(rows)]
            self.size = len(self.known)
        if self.size == 0:
            raise WattlineError(f"the space is empty: no setting meets {' and '.join(constraints)}")
        if not len(self.known):
            raise WattlineError(
                f"none of {_PROBES * _PROBE_SIZE:,} settings drawn meets "
                f"{' and '.join(constraints)}: narrow the ranges. Up to {_MOST_LISTED:,} "
                "combinations are all checked"
            )

    def params(self, point: Point) -> Params:
        return {one.name: one.values[at] for one, at in zip(self.parameters, point, strict=True)}

    def point(self, params: Mapping[str, str]) -> Point | None:
        """None if a value is not one of its parameter's."""
        found = [one.find(params[one.name]) for one in self.parameters]
        return None if None in found else tuple(at for at in found if at is not None)

    def allows(self, points: Points) -> Mask:
        if self._sparse:
            return np.array([tuple(point) in self._members for point in points.tolist()], bool)
        return self._meets(points)

    def sample(self, random: np.random.Generator, count: int) -> Points:
        """About `count` settings; all of them, if there are no more."""
        if self.size is None:
            drawn = self._draw(random, count)
            spare = self.known[random.integers(len(self.known), size=count - len(drawn))]
            return np.concatenate([drawn, spare])
        if self.size <= count:
            return self.known
        return self.known[random.choice(self.size, count, replace=False)]

    @cached_property
    def _members(self) -> set[Point]:
        return set(map(tuple, self.known.tolist()))

    def _meets(self, points: Points) -> Mask:
        met = np.ones(len(points), bool)
        for constraint in self._constraints:
            met &= constraint.holds(points)
        return met

    def _combinations(self) -> Points:
        strides = np.cumprod([1, *self.counts[:0:-1]], dtype=np.int32)[::-1]
        numbers = np.arange(self.counts.prod(), dtype=np.int32)
        return numbers[:, None] // strides % self.counts.astype(np.int32)

    def _draw(self, random: np.random.Generator, count: int) -> Points:
        points = random.integers(self.counts, size=(count, len(self.counts)), dtype=np.int32)
        return points[self._meets(points)]

    def _probe(self) -> Points:
        """A stock of valid settings, for when constraints turn down most of what is drawn."""
        random = np.random.default_rng(0)
        found: list[Points] = []
        while len(found) < _PROBES and sum(map(len, found)) < _PROBE_SIZE / 10:
            found.append(self._draw(random, _PROBE_SIZE))
        return np.concatenate(found)
