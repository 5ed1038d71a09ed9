"""What each variable holds in iteration k of a loop, and in which iteration the loop stops."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

from wattline.predictors.c.symbolic.algebra import evaluate
from wattline.predictors.c.symbolic.summing import Summer
from wattline.predictors.c.symbolic.terms import ONE, Atom, StuckError, Term, as_term, select
from wattline.predictors.c.syntax import Type
from wattline.predictors.c.tracing.arithmetic import (
    INT,
    Arithmetic,
    float_operator,
    is_narrow,
    wrapped,
)
from wattline.predictors.c.tracing.memory import is_tame

_MOST_STEPS = 20_000  # that are followed one by one
_LONGEST_CYCLE = 1024
_EFFORT = 300  # conditions, for one variable
_FARTHEST = 2**62


class Recurrence(NamedTuple):
    type: Type | None
    start: Term
    following: Term  # the next iteration's value, in the placeholders


class Table:
    """A variable's value in each iteration."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = values
        self.span = min(values), max(values)

    def __call__(self, at: Any) -> Any:
        return self._values[min(max(int(at), 0), len(self._values) - 1)]


class Solver:
    def __init__(
        self, arithmetic: Arithmetic, counter: Atom, system: Mapping[Atom, Recurrence], stop: Term
    ) -> None:
        self._arithmetic, self._algebra = arithmetic, arithmetic.algebra
        self._counter, self._system, self._stop = counter, system, stop
        self.solved: dict[Atom, Term] = {}
        self.growing: dict[Atom, int] = {}  # by what factor; these overflow in a long loop
        self.restarted: set[str] = set()  # wrapping counters whose start was taken to be 0
        pending = dict(system)
        while ready := [
            one
            for one, rule in pending.items()
            if not (rule.following.free - {one}) & pending.keys()
        ]:
            for placeholder in ready:
                rule = pending.pop(placeholder)
                if (rule.following.free & system.keys()) - {placeholder} <= self.solved.keys():
                    self._solve(placeholder, rule)

    def _solve(self, own: Atom, rule: Recurrence) -> None:
        with suppress(StuckError, ValueError, OverflowError), self._algebra.limited(_EFFORT):
            following = self._algebra.substitute(rule.following, self.solved)
            form = self._closed(own, rule._replace(following=following))
            if form is not None and is_tame(form):
                self.solved[own] = form

    def _closed(self, own: Atom, rule: Recurrence) -> Term | None:
        algebra, counter = self._algebra, self._counter
        kind, start, following = rule
        if following in (own.term, start) and counter not in start.varies:
            return start
        others = following.free - {own, counter}
        if not kind or kind.kind == "float" or any(counter in one.varies for one in others):
            return None
        if following.free == {own} and (cycle := self._cycle(own, kind, start, following)):
            return cycle
        if following.free == {own} and is_narrow(kind) and not following.powers_of(own):
            convert, step = self._arithmetic.convert, as_term(evaluate(following, {own: 0}))
            if following == convert(own.term + step, INT, kind):  # it counts until it overflows
                return convert(start + step * counter.term, INT, kind)
        if own not in following.free:
            before = algebra.substitute(following, {counter: counter.term - 1})
            return select(algebra.holds(counter.term - 1), before, start)
        match following.powers_of(own):
            case [step, factor] if factor == ONE:
                return self._accumulated(start, step)
            case [step, factor] if not factor.free and counter not in step.free:
                if (ratio := algebra.pin(factor)) < 2 or ratio != int(ratio):
                    return None
                self.growing[own] = ratio
                fixed = step * Fraction(1, ratio - 1)
                return (start + fixed) * algebra.power(ratio, counter.term) - fixed
        floor = next((one for one in following.atoms() if one.kind == "floor"), None)
        if floor and not (below := floor.arguments[1]).free:
            for signed in (False, True):
                if following == self._arithmetic.divide(own.term, below, signed):
                    shrunk = algebra.power(algebra.pin(below), counter.term)
                    return (
                        self._arithmetic.divide(start, shrunk, signed) if below.value > 1 else None
                    )
        return None

    def _cycle(self, own: Atom, kind: Type, start: Term, following: Term) -> Term | None:
        """A counter that wraps round, as in `if (++used == 64) used = 0`, or a flag that flips."""
        # Its start hardly changes how often it wraps, so one that is not set is taken to be 0.
        is_unset = start.atom and start.wanted and not start.varies and own not in self._stop.free
        if following.powers_of(own) or kind.points or (start.free and not is_unset):
            return None
        values = [0 if is_unset else start.value]
        steps: Counter[int] = Counter()
        while len(values) == 1 or values[-1] != values[0]:
            values.append(wrapped(evaluate(following, {own: values[-1]}), kind))
            steps[values[-1] - values[-2]] += 1
            if 0 in steps or len(steps) > 2 or len(values) > _LONGEST_CYCLE:
                return None
        (step, _), (_, wraps) = steps.most_common()
        if wraps > 1:
            return None
        self._pin(start, following)
        self.restarted |= start.wanted if is_unset else set()
        period, first = len(values) - 1, min(values) if step > 0 else max(values)
        turn = self._counter.term + (values[0] - first) // step
        return (turn - self._algebra.floor(turn, as_term(period)) * period) * step + first

    def _accumulated(self, start: Term, step: Term) -> Term | None:
        algebra, counter = self._algebra, self._counter
        if counter not in step.free:
            return start + step * counter.term
        earlier = algebra.counter()
        added = algebra.substitute(step, {counter: earlier.term})
        before = algebra.holds(counter.term - earlier.term - 1)
        return start + Summer(algebra).over(earlier, added * before)

    def follow(self) -> Term | None:
        """Step through the loop with numbers, where parameters alone decide when it stops."""
        stop = self._stop
        needed = list(stop.free)
        for placeholder in needed:
            rule = self._system.get(placeholder)
            if not rule or not rule.type or rule.start.free:
                return None
            needed += rule.following.free.difference(needed)
        rules = {one: self._system[one] for one in needed}
        rows = [{one: rule.start.value for one, rule in rules.items()}]
        try:
            while not evaluate(stop, point := dict(rows[-1])):
                if len(rows) * len(stop) > _MOST_STEPS:
                    return self._leap(stop, rules)
                rows.append(
                    {
                        one: wrapped(evaluate(following, point), kind)
                        for one, (kind, _, following) in rules.items()
                        if kind
                    }
                )
        except (ValueError, OverflowError):  # a NaN or an infinity reached an integer
            return None
        self._pin(stop, *_terms(rules))
        for one in rules:
            kind = rules[one].type
            is_short = kind and kind.size < 4  # it may have wrapped round
            if one not in self.solved or one in self.growing or is_short:
                table = Table([row[one] for row in rows])
                self.solved[one] = self._algebra.apply("", table, self._counter.term, real=one.real)
                self.growing.pop(one, None)
        return as_term(len(rows) - 1)

    def _pin(self, *terms: Term) -> None:
        for term in terms:
            for atom in term.every_atom():
                if atom.kind == "parameter":
                    self._algebra.pin(atom.term)

    def _leap(self, stop: Term, rules: Mapping[Atom, Recurrence]) -> Term | None:
        """A long `for (t = 0; t < end; t += dt)`, without the rounding that builds up in `t`."""
        if not stop.atom or len(rules) != 1:
            return None
        [(own, (kind, start, following))] = rules.items()
        if not (kind and kind.kind == "float" and following.atom):
            return None
        ways = {float_operator("+", kind.size): 1, float_operator("-", kind.size): -1}
        way, operands = ways.get(following.atom.function), following.atom.arguments
        if not way or operands[0] != own.term or operands[1].free:
            return None
        origin, step = float(start.value), float(operands[1].value) * way
        at = _bisect(lambda k: evaluate(stop, {own: origin + k * step}))
        if at is None:
            return None
        self._pin(stop, *_terms(rules))
        self.solved[own] = self._algebra.apply("", lambda k: origin + k * step, self._counter.term)
        return as_term(at)


def _terms(rules: Mapping[Atom, Recurrence]) -> list[Term]:
    return [term for rule in rules.values() for term in (rule.start, rule.following)]


def _bisect(reached: Callable[[int], Any]) -> int | None:
    low, high = 0, _FARTHEST
    if not reached(high):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if reached(middle) else (middle, high)
    return high
