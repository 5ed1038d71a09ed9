"""Where in the program a trace stands, and how often the program gets there."""

from collections.abc import Sequence
from itertools import compress
from itertools import product as corners
from math import prod
from operator import is_not, mul
from typing import Any, Literal, NamedTuple

from wattline.predictors.c.flow import NEVER, Count, Loop, Node
from wattline.predictors.c.symbolic.algebra import Algebra
from wattline.predictors.c.symbolic.printing import show
from wattline.predictors.c.symbolic.shortening import shorten
from wattline.predictors.c.symbolic.summing import Summer
from wattline.predictors.c.symbolic.terms import ONE, Atom, Monomial, Odds, Term, as_term, total

State = dict[Any, Term]
_MOST_CHANCES = 6  # whose extremes are tried in every combination
_LONGEST_FORMULA = 200  # characters; the number says more than a longer one
_SAMPLING_ERROR = 0.02


class Level(NamedTuple):
    """An enclosing loop or recursion."""

    counter: Atom
    extent: Term  # a condition on the counter; for one that is data, the mean number of iterations
    node: Loop | None = None
    spread: tuple[float, float] = (1, 1)  # of a learnt number, as multipliers
    typical: int = 0  # a value of the counter


class Scope(NamedTuple):
    levels: tuple[Level, ...] = ()
    guard: Term = ONE
    nodes: list[Node] | None = None  # None in a rehearsal, which only studies a loop's effects
    leaving: Odds | None = None  # of a jump out of the loop
    counters: frozenset[Atom] = frozenset()  # of the levels

    def where(self, condition: Term) -> "Scope":
        return self if condition == ONE else self._replace(guard=self.guard * condition)

    def into(self, nodes: list[Node]) -> "Scope":
        return self if self.nodes is None else self._replace(nodes=nodes)

    def inside(self, level: Level) -> "Scope":
        return self._replace(levels=(*self.levels, level), counters=self.counters | {level.counter})

    def rehearsal(self) -> "Scope":
        return Scope(self.levels, counters=self.counters)


class Exit(NamedTuple):
    """One way out of a piece of code."""

    kind: Literal["next", "break", "continue", "return", "halt", "done"]
    guard: Term  # given that the piece is entered
    state: State


def differing(state: State, other: State) -> list[Any]:
    """The keys of `state` that may hold something else in `other`. They are few among many."""
    return list(compress(state, map(is_not, state.values(), map(other.get, state))))


def guard_of(exits: Sequence[Exit], *kinds: str) -> Term:
    return total(one.guard for one in exits if one.kind in kinds).tidied()


def scaled(exits: Sequence[Exit], condition: Term) -> list[Exit]:
    return [Exit(kind, both, state) for kind, guard, state in exits if (both := guard * condition)]


class Tally:
    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        self._counts: dict[Any, Count] = {}
        self._sums: dict[Any, tuple[Term, bool]] = {}
        self._shapes: dict[Atom, Any] = {}
        self._numbers: dict[Any, int] = {}
        self._short: dict[Term, Term] = {}
        self._formulas: dict[Term, str] = {}
        self._joint: dict[Monomial, tuple[Any, ...]] = {(): (1, 1, 1)}
        self.samples = 0  # counts that came from a sample of the iterations

    def count(self, scope: Scope) -> Count:
        if (key := _key(scope)) not in self._counts:
            self._counts[key] = self._count(scope)
        return self._counts[key]

    def forget_loops(self) -> None:
        self._counts, self._shapes = {}, {}

    def derive(self, scope: Scope, first: Scope, sign: int, second: Scope) -> None:
        """Spare a sum: the scope runs as often as the first, plus or minus the second."""
        exact = not any(one.guard.is_data for one in (scope, first, second))
        if exact and (key := self._shape(scope)) not in self._sums:
            (a, a_sampled), (b, b_sampled) = self._sum(first), self._sum(second)
            if not (a_sampled or b_sampled):
                self._sums[key] = a + b * sign, False

    def _shape(self, scope: Scope) -> Any:
        """The same for loop nests that differ only in where they stand."""
        for depth, (counter, *_) in enumerate(scope.levels):
            self._shapes.setdefault(counter, ("counter", depth))
        extents = ((one.counter.is_data, self._shape_of(one.extent)) for one in scope.levels)
        return (self._shape_of(scope.guard), *extents)

    def _shape_of(self, term: Term) -> Any:
        for atom in term.atoms():
            if atom not in self._shapes:
                self._shapes[atom] = atom
                if atom.free and atom.arguments and atom.kind != "apply":
                    whole = (atom.kind, atom.base, *map(self._shape_of, atom.arguments))
                    self._shapes[atom] = self._numbers.setdefault(whole, len(self._numbers))
        return frozenset((tuple(map(self._shapes.get, m)), w) for m, w in term.parts.items())

    def _sum(self, scope: Scope) -> tuple[Term, bool]:
        key = self._shape(scope)
        if key not in self._sums:
            summer = Summer(self._algebra)
            loops = [(None if k.is_data else k, extent) for k, extent, *_ in scope.levels]
            self._sums[key] = summer.nest(scope.guard, loops), summer.sampled
        return self._sums[key]

    def _count(self, scope: Scope) -> Count:
        cases = scope.guard.grouped(lambda atom: atom.kind == "chance")
        sums = {key: self._sum(scope._replace(guard=guard)) for key, guard in cases.items()}
        groups = {key: summed for key, (summed, _) in sums.items()}
        sampled = any(one for _, one in sums.values())
        middle = total(rest * self._odds(key)[0] for key, rest in groups.items())
        if middle not in self._short:
            self._short[middle] = shorten(self._algebra, middle)
        middle = self._short[middle]
        if not (value := middle.value):
            self._algebra.pin(middle)
            return NEVER
        low, high = self._extremes({key: rest.value for key, rest in groups.items()})
        spreads = [level.spread for level in scope.levels]
        if sampled:
            self.samples += 1
            spreads.append((1 - _SAMPLING_ERROR, 1 + _SAMPLING_ERROR))
        low, high = low * prod(one[0] for one in spreads), high * prod(one[1] for one in spreads)
        if middle not in self._formulas:
            self._formulas[middle] = show(middle)
            if len(self._formulas[middle]) > _LONGEST_FORMULA:
                self._formulas[middle] = show(as_term(self._algebra.pin(middle)))
        return Count(_plain(value), _plain(low), _plain(high), self._formulas[middle])

    def _odds(self, chances: Monomial) -> tuple[Any, ...]:
        """That all hold. Each arm of a long `else if` builds on the one before."""
        if chances not in self._joint:
            self._joint[chances] = tuple(map(mul, self._odds(chances[:-1]), chances[-1].odds))
        return self._joint[chances]

    def _extremes(self, parts: dict[Monomial, Any]) -> tuple[Any, Any]:
        chances = list({atom.axis: None for key in parts for atom in key})
        if len(parts) == 1 or len(chances) > _MOST_CHANCES:
            low, high = (
                sum(weight * self._odds(key)[end] for key, weight in parts.items())
                for end in (1, 2)
            )
            return low, high
        totals = []
        for corner in corners(*(one.odds[1:] for one in chances)):
            odds = dict(zip(chances, corner, strict=True))
            odds |= {one.opposite: 1 - odds[one] for one in chances}
            totals.append(sum(w * prod(odds[one] for one in key) for key, w in parts.items()))
        return min(totals), max(totals)


def _key(scope: Scope) -> Any:
    return (scope.guard, *(level[:2] for level in scope.levels))


def _plain(number: Any) -> Any:
    return int(number) if number == int(number) else float(number)
