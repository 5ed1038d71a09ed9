"""Builds terms in their simplest form.

Parameters keep their names, but a question about parameters alone is answered from their values
and the answer is noted. So a result is one formula, exact wherever the noted facts hold, and not
the exponentially many pieces that cover all values.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from math import ceil, gcd, inf, isfinite, isqrt
from typing import Any

from wattline.predictors.c.symbolic.terms import (
    ONE,
    ZERO,
    Atom,
    Kind,
    Number,
    Odds,
    StuckError,
    Term,
    as_term,
    by_cases,
    product,
    select,
    simplest,
    total,
)

_HIGHEST_EXPONENT = 256  # beyond any integer type
_BEYOND_ANY_COUNTER = 2**63
_LONGEST_FACT = 9  # atoms and monomials; one that is longer gives way to the values themselves


def compute(atom: Atom, values: list[Any]) -> Any:
    """An atom's number, from those of its arguments."""
    first = values[0]
    match atom.kind:
        case "holds":
            return int(first >= 0)
        case "floor":
            return first // max(values[1], 1)
        case "power":
            return atom.base ** int(min(max(first, 0), _HIGHEST_EXPONENT))
        case "root":
            return isqrt(int(max(first, 0)))
        case "log":
            return next(n for n in range(4096) if atom.base ** (n + 1) > first)
    try:
        return atom.function(*values)
    except (ArithmeticError, ValueError):
        return float("nan")


def evaluate(term: Term, point: dict[Atom, Any], compute: Callable[..., Any] = compute) -> Any:
    """With free atoms at `point`, to which the atoms that are worked out are added."""
    result: Any = 0
    for monomial, weight in term.parts.items():
        part: Any = weight
        for atom in monomial:
            if atom.free and atom not in point:
                point[atom] = compute(atom, [evaluate(t, point, compute) for t in atom.arguments])
            part = part * (point[atom] if atom.free else atom.value)
        result = result + part
    return simplest(result)


class Algebra:
    def __init__(self) -> None:
        self.parameters: dict[str, Atom] = {}
        self.facts: dict[Term, Any] = {}  # the least that each term may be
        self._atoms: dict[Any, Atom] = {}
        self._axes: dict[Term, Term] = {}
        self._conditions: dict[Term, Term] = {}
        self._noted: set[Term] = set()
        self._allowance = inf

    @contextmanager
    def limited(self, conditions: int = 4000) -> Iterator[None]:
        """Cases can multiply without end; past so many conditions, the work is given up."""
        before, self._allowance = self._allowance, conditions
        try:
            yield
        finally:
            self._allowance = before

    def forget_loops(self) -> None:
        """Drop what was built for counters, once their loops have ended."""
        self._atoms = {key: one for key, one in self._atoms.items() if not one.term.varies}
        self._axes = {key: one for key, one in self._axes.items() if not one.varies}
        self._conditions = {key: one for key, one in self._conditions.items() if not key.varies}

    def parameter(self, name: str, value: Number) -> Term:
        if name not in self.parameters:
            self.parameters[name] = Atom("parameter", name)
            self.parameters[name].value = value
        return self.parameters[name].term

    def counter(self, most: float = float("inf"), natural: bool = True) -> Atom:
        made = Atom("counter")
        made.natural, made.most, made.varies = natural, most, made.free
        return made

    def chance(self, odds: Odds) -> Atom:
        yes, no = Atom("chance"), Atom("chance")
        yes.axis = no.axis = yes
        yes.side, yes.offset, yes.opposite, yes.odds = 1, -1, no, odds
        no.side, no.offset, no.opposite = -1, 0, yes
        no.odds = (1 - odds[0], 1 - odds[2], 1 - odds[1])
        return yes

    def pin(self, term: Term) -> Any:
        """The value of a term of parameters; the formulas now hold only where it has that value."""
        if term.is_constant:
            return term.offset
        value = term.value
        self.note(term - as_term(value))
        self.note(as_term(value) - term)
        return value

    def pin_all(self) -> None:
        for parameter in self.parameters.values():
            self.pin(parameter.term)

    def note(self, never_negative: Term) -> None:
        if never_negative.is_constant or never_negative in self._noted:
            return
        self._noted.add(never_negative)
        atoms = never_negative.every_atom()
        if len(atoms) + len(never_negative) > _LONGEST_FACT or max(one.depth for one in atoms) > 3:
            for parameter in (one for one in atoms if one.kind == "parameter"):
                self.pin(parameter.term)
            return
        varying = never_negative - never_negative.offset
        scale = Fraction(varying.denominator, gcd(*(w.numerator for w in varying.parts.values())))
        varying, least = varying * scale, simplest(-never_negative.offset * scale)
        if varying.is_rational:
            least = ceil(least)
        self.facts[varying] = max(self.facts.get(varying, least), least)

    def is_natural(self, term: Term) -> bool:
        """Whether it is plainly never negative."""
        groups = term.grouped(lambda atom: atom.free)
        least = groups.pop((), ZERO)
        for monomial, factor in groups.items():
            if factor.value < 0 or not all(atom.natural for atom in monomial):
                return False
            if all(atom.kind == "power" for atom in monomial):
                least += factor
        if least.value < 0:
            return False
        for needed in (least, *groups.values()):
            self.note(needed)
        return True

    def holds(self, term: Term) -> Term:
        """The condition `term >= 0`, for a term whose atoms are whole numbers."""
        if term.is_constant:
            return ONE if term.offset >= 0 else ZERO
        self._allowance -= 1
        if self._allowance < 0:
            raise StuckError
        if term not in self._conditions:
            self._conditions[term] = self._holds(term * term.denominator)
        return self._conditions[term]

    def _holds(self, term: Term) -> Term:
        if inner := next(term.conditions(), None):
            return by_cases(inner, term, self.holds)
        varying = term - term.offset
        divisor = gcd(*map(int, varying.parts.values()))
        offset = int(term.offset // divisor)
        varying = varying if divisor == 1 else varying * Fraction(1, divisor)
        term = varying + offset
        if self.is_natural(term):
            return ONE
        if self.is_natural(-term - 1):
            return ZERO
        kinds = {atom.kind for atom in term.atoms()}
        if abs(offset) >= _BEYOND_ANY_COUNTER and kinds <= {"counter", "parameter"}:
            return ONE if offset > 0 else ZERO
        if plainer := self._without_floor(term):
            return self.holds(plainer)
        leading = min(varying.parts, key=lambda monomial: [atom.rank for atom in monomial])
        side = 1 if varying.parts[leading] > 0 else -1
        axis = self._axes.setdefault(varying * side, varying * side)
        yes, no = self._atom("holds", term), self._atom("holds", -term - 1)
        yes.axis, yes.side, yes.offset, yes.opposite = axis, side, offset, no
        no.axis, no.side, no.offset, no.opposite = axis, -side, -offset - 1, yes
        return yes.term

    def _without_floor(self, term: Term) -> Term | None:
        """`floor(x / d) >= r` says the same as `x >= d * r`."""
        floors = [one for one in term.atoms() if one.kind == "floor" and one.free]
        for atom in sorted(floors, key=lambda one: -max(leaf.rank for leaf in one.free)):
            if abs(sign := term.parts.get((atom,), 0)) == 1 and floors.count(atom) == 1:
                (above, below), rest = atom.arguments, term - atom.term * sign
                return above + below * rest if sign > 0 else below * (rest + 1) - above - 1
        return None

    def equal(self, left: Term, right: Term) -> Term:
        difference = left - right
        return self.holds(difference) and self.holds(difference) * self.holds(-difference)

    def larger(self, left: Term, right: Term) -> Term:
        return select(self.holds(left - right), left, right)

    def smaller(self, left: Term, right: Term) -> Term:
        return select(self.holds(right - left), left, right)

    def floor(self, above: Term, below: Term) -> Term:
        """`below` is positive wherever the result is used."""
        if inner := next(above.conditions(), None):
            return by_cases(inner, above, lambda case: self.floor(case, below))
        if inner := next(below.conditions(), None):
            return by_cases(inner, below, lambda case: self.floor(above, case))
        scale = above.denominator * below.denominator
        above, below = above * scale, below * scale
        if not above or below == ONE:
            return above
        if not below.is_constant:
            whole = _exact_part(above, below)
            rest = above - whole * below
            return whole + self._build("floor", rest, below) if rest else whole
        divisor = max(int(below.offset), 1)
        # Weights stay small and keep their signs; the constant becomes a remainder.
        whole = total(
            Term({monomial: 1}) * (int(Fraction(w, divisor)) if monomial else w // divisor)
            for monomial, w in above.parts.items()
        )
        rest = above - whole * divisor
        if rest.is_constant:
            return whole
        common = gcd(divisor, *(int(w) for monomial, w in rest.parts.items() if monomial))
        rest = (rest - rest.offset) * Fraction(1, common) + rest.offset // common
        divisor //= common
        if (nested := (rest - rest.offset).atom) and nested.kind == "floor":
            top, bottom = nested.arguments
            return whole + self.floor(top + bottom * rest.offset, bottom * divisor)
        return whole + self._build("floor", rest, as_term(divisor))

    def power(self, base: int, exponent: Term) -> Term:
        """`exponent` is natural wherever the result is used."""
        if inner := next(exponent.conditions(), None):
            return by_cases(inner, exponent, lambda case: self.power(base, case))
        shift = exponent.offset
        if exponent.is_constant or abs(shift) > _HIGHEST_EXPONENT:
            return self._build("power", exponent, base=base)
        return self._build("power", exponent - shift, base=base) * Fraction(base) ** int(shift)

    def whole(self, kind: Kind, argument: Term, base: int = 0) -> Term:
        """A `log` or a `root`."""
        if inner := next(argument.conditions(), None):
            return by_cases(inner, argument, lambda case: self.whole(kind, case, base))
        return self._build(kind, argument, base=base)

    def apply(
        self, name: str, function: Callable[..., Number], *arguments: Term, real: bool = True
    ) -> Term:
        """`name` is a format for printing; with none, parameters give way to their values."""
        if not name and not any(one.free for one in arguments):
            arguments = tuple(as_term(self.pin(one)) for one in arguments)
        return self._build("apply", *arguments, name=name, function=function, real=real)

    def _build(self, kind: Kind, *arguments: Term, **fields: Any) -> Term:
        atom = self._atom(kind, *arguments, **fields)
        if isinstance(atom.value, float) and not isfinite(atom.value):
            return Atom("unknown").term
        if atom.value is not None and all(one.is_constant for one in arguments):
            return as_term(atom.value)
        return atom.term

    def _atom(self, kind: Kind, *arguments: Term, **fields: Any) -> Atom:
        key = (kind, arguments, *fields.values())
        if key not in self._atoms:
            atom = self._atoms[key] = Atom(kind, arguments=arguments)
            vars(atom).update(fields)
            if not atom.free:
                atom.value = compute(atom, [one.value for one in arguments])
            elif kind == "floor":
                atom.natural = self.is_natural(arguments[0])
            else:
                atom.natural = kind != "apply"
        return self._atoms[key]

    def substitute(self, term: Term, values: Mapping[Atom, Term]) -> Term:
        """Any atoms may be replaced, not only free ones."""
        done = dict(values)
        leaves = frozenset().union(*(atom.free for atom in values))
        only_free = all(atom.free for atom in values)

        def of_atom(atom: Atom) -> Term:
            if atom not in done:
                arguments = tuple(map(of_term, atom.arguments))
                same = arguments == atom.arguments
                done[atom] = atom.term if same else self._rebuild(atom, *arguments)
            return done[atom]

        def of_term(term: Term) -> Term:
            if only_free and leaves.isdisjoint(term.free):
                return term
            groups = term.grouped(lambda atom: not only_free or atom.free & leaves)
            return total(product(map(of_atom, key)) * rest for key, rest in groups.items())

        return of_term(term)

    def _rebuild(self, atom: Atom, *arguments: Term) -> Term:
        match atom.kind:
            case "holds":
                return self.holds(*arguments)
            case "floor":
                return self.floor(*arguments)
            case "power":
                return self.power(atom.base, *arguments)
            case "apply":
                return self.apply(atom.name, atom.function, *arguments, real=atom.real)
        return self.whole(atom.kind, arguments[0], atom.base)


def _exact_part(above: Term, below: Term) -> Term:
    """The quotient of those monomials that a one-monomial divisor divides."""
    if len(below) != 1:
        return ZERO
    [(factors, weight)] = below.parts.items()
    quotient = ZERO
    for monomial, w in above.parts.items():
        if w % weight == 0 and all(monomial.count(one) >= factors.count(one) for one in factors):
            rest = list(monomial)
            for one in factors:
                rest.remove(one)
            quotient += Term({tuple(rest): w // weight})
    return quotient
