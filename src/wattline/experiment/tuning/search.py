"""Chooses the next setting. It knows the space and the costs that it is told, and nothing else."""

import math
from collections.abc import Mapping

import numpy as np

from wattline.core.arrays import Floats
from wattline.core.blas import one_thread
from wattline.experiment.tuning.constraints import Points
from wattline.experiment.tuning.space import Point, Space
from wattline.experiment.tuning.surrogate import GaussianProcess, Surrogate

_FIRST_AT_RANDOM = 6
_MOST_SCORED = 6000  # settings, in a space that small
_DRAWN, _MUTANTS, _PARENTS = 1200, 1200, 4  # in a larger one
_MOST_FITTED = 100  # trials; it bounds the time of a step
_SOFTNESS = 0.5


class Search:
    def __init__(
        self, space: Space, budget: int, seed: int, surrogate: Surrogate | None = None
    ) -> None:
        self._space = space
        self._random = np.random.default_rng(seed)
        self._surrogate = surrogate or GaussianProcess(space.parameters)
        self._at_random = min(_FIRST_AT_RANDOM, max(budget // 3, 2))
        # A space that fits the budget needs no model. It is shuffled, so that a machine that warms
        # up does not favour one end of a range.
        fits = space.size is not None and space.size <= budget
        shuffled = self._random.permutation(space.known).tolist() if fits else []
        self.in_full: list[Point] = [tuple(point) for point in shuffled]

    def propose(self, costs: Mapping[Point, float], afar: bool = False) -> Point | None:
        """None when nothing is left. `afar` leaves the model out.

        A cost is above 0, and infinite for a failure.
        """
        values = np.array(list(costs.values()))
        if afar or len(costs) < self._at_random or len(set(costs.values())) < 2:
            pool = self._random.permutation(self._space.sample(self._random, _MOST_SCORED))
            return self._first_new(pool, costs)
        order = np.argsort(values, kind="stable")
        points, fitted = list(costs), order[_thinned(len(order))]
        tried = np.array([points[index] for index in fitted], np.int32)
        pool = self._candidates(tried)
        wanted = np.concatenate([tried, pool])
        with one_thread():  # or BLAS's would go on spinning during the trial
            mean, spread = self._surrogate.predict(tried, _warp(values)[fitted], wanted)
        known = len(fitted)
        promise = _expected_improvement(mean[:known].min() - mean[known:], spread[known:])
        return self._first_new(pool[np.argsort(-promise, kind="stable")], costs)

    def _first_new(self, pool: Points, costs: Mapping[Point, float]) -> Point | None:
        points = (tuple(point.tolist()) for part in (pool, self._space.known) for point in part)
        return next((point for point in points if point not in costs), None)

    def _candidates(self, best_first: Points) -> Points:
        space, random = self._space, self._random
        if space.size is not None and space.size <= _MOST_SCORED:
            return space.known
        parents = best_first[random.integers(min(_PARENTS, len(best_first)), size=_MUTANTS)]
        # Each mutant changes about two parameters, by steps of every size.
        changed = random.random(parents.shape) < 2 / max(len(space.counts), 3)
        steps = np.floor(space.counts ** random.random(parents.shape))
        moved = parents + steps * random.choice([-1, 1], parents.shape)
        ordered = np.array([one.ordered for one in space.parameters])
        moved = np.where(ordered, np.clip(moved, 0, space.counts - 1), moved % space.counts)
        mutants = np.where(changed, moved, parents).astype(np.int32)
        return np.concatenate([mutants[space.allows(mutants)], space.sample(random, _DRAWN)])


def _warp(costs: Floats) -> Floats:
    """Squeezes the bad end, so that the model is spent on telling good settings apart."""
    excess = np.log(costs / costs.min())
    worst = excess[np.isfinite(excess)].max() or 1.0
    excess = np.minimum(excess, worst)  # a failure is as bad as the worst that ran
    warped = np.log(excess + _SOFTNESS * (np.median(excess) or worst))
    standardised: Floats = (warped - warped.mean()) / (warped.std() or 1.0)
    return standardised


def _thinned(count: int) -> Points:
    """Of trials in order of cost: the best, and an even spread of the rest."""
    if count <= _MOST_FITTED:
        return np.arange(count, dtype=np.int32)
    half = _MOST_FITTED // 2
    return np.append(np.arange(half), np.linspace(half, count - 1, half)).astype(np.int32)


def _expected_improvement(gain: Floats, spread: Floats) -> Floats:
    z = gain / np.maximum(spread, 1e-9)
    below = np.fromiter(map(math.erfc, (-z / math.sqrt(2)).tolist()), float) / 2
    expected: Floats = gain * below + spread * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return expected
