"""Polynomials with rational coefficients, over atoms that stand for everything else.

A condition is a term too, worth 0 or 1: `and` is a product, and `or` a sum of disjoint cases.
"""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import chain, count, filterfalse
from math import lcm, prod
from operator import attrgetter
from typing import Any, Literal

Rational = int | Fraction
Number = int | Fraction | float
Odds = tuple[Fraction, Fraction, Fraction]  # a chance's middle, lowest and highest
Kind = Literal[
    "parameter",  # has a value, and keeps its name in formulas
    "counter",  # numbers a loop's iterations from 0
    "placeholder",  # what a variable holds at the top of an iteration, until that is solved
    "unknown",  # data
    "chance",  # a condition on data
    "holds",  # the condition `argument >= 0`
    "floor",  # of the first argument over the second, which is positive
    "power",  # `base` to the argument
    "log",  # the floor of the logarithm to `base`
    "root",  # the floor of the square root
    "apply",  # any other function
]
_NO_ATOMS: "frozenset[Atom]" = frozenset()
_LARGEST_PRODUCT = 3000  # pairs of monomials
_MOST_AXES = 16  # of the conditions in a term that is taken apart by cases
_ranks = count()
_rank, _side, _free = map(attrgetter, ("rank", "side", "free"))
_is_data, _varies, _denominator = map(attrgetter, ("is_data", "varies", "denominator"))


class StuckError(Exception):
    """There is no closed form, or none within a modest effort."""


class Atom:
    value: Number | None = None  # where it depends on parameters alone
    natural = False  # never negative
    real = False  # may have a fraction
    base = 0
    function: Callable[..., Number]
    # A condition says `side * axis + offset >= 0`, so that conditions on one axis can be compared.
    axis: Any = None
    side = offset = 0
    opposite: "Atom"
    odds: Odds
    # A counter's.
    most: float = float("inf")  # no entry of its loop has more iterations
    trips: "Term | None" = None  # where every entry has the same number
    # Of data.
    varies = _NO_ATOMS  # the counters with which it may change
    wanted: frozenset[str] = frozenset()  # settings that would make it known
    target: Any = None  # the object that it points into

    def __init__(self, kind: Kind, name: str = "", arguments: "tuple[Term, ...]" = ()) -> None:
        self.kind, self.name, self.arguments = kind, name, arguments
        self.rank = next(_ranks)
        # A counter too is as good as data, where only its loop's mean number is known.
        self.is_data = kind in ("unknown", "chance")
        self.depth, self.free = 1, _NO_ATOMS if kind == "parameter" else frozenset([self])
        if arguments:
            self.depth += max((a.depth for t in arguments for a in t.atoms()), default=0)
            self.free = _NO_ATOMS.union(*map(_free, arguments))
        self.term = Term({(self,): 1})


Monomial = tuple[Atom, ...]  # sorted by rank, with repeats


class Term:
    __slots__ = ("_free", "_hash", "parts")

    def __init__(self, parts: dict[Monomial, Rational]) -> None:
        self.parts = parts
        self._free: frozenset[Atom] | None = None
        self._hash: int | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.parts == other.parts

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.parts.items()))
        return self._hash

    def __len__(self) -> int:
        return len(self.parts)

    def __add__(self, other: "Term | Rational") -> "Term":
        parts = dict(self.parts)
        for monomial, weight in other.parts.items() if isinstance(other, Term) else [((), other)]:
            _accumulate(parts, monomial, weight)
        return Term(parts)

    def __neg__(self) -> "Term":
        return Term({monomial: -weight for monomial, weight in self.parts.items()})

    def __sub__(self, other: "Term | Rational") -> "Term":
        return self + -other

    def __mul__(self, other: "Term | Rational") -> "Term":
        if not isinstance(other, Term):
            if other in (0, 1):
                return self if other else ZERO
            return Term({monomial: simplest(w * other) for monomial, w in self.parts.items()})
        if other is ONE or self is ONE:
            return self if other is ONE else other
        if len(self.parts) * len(other.parts) > _LARGEST_PRODUCT:
            raise StuckError
        parts: dict[Monomial, Rational] = {}
        for left, a in self.parts.items():
            for right, b in other.parts.items():
                if (monomial := _product(left, right)) is not None:
                    _accumulate(parts, monomial, a * b)
        return Term(parts)

    @property
    def free(self) -> frozenset[Atom]:
        """The counters, placeholders and data in it, at any depth."""
        if self._free is None:
            self._free = _NO_ATOMS.union(*map(_free, self.atoms()))
        return self._free

    @property
    def is_data(self) -> bool:
        return any(map(_is_data, self.free))

    @property
    def is_rational(self) -> bool:
        """Whether its atoms are whole numbers, as conditions and floors need."""
        return not any(atom.real or isinstance(atom.value, float) for atom in self.atoms())

    @property
    def varies(self) -> frozenset[Atom]:
        return _NO_ATOMS.union(*map(_varies, self.free))

    @property
    def wanted(self) -> frozenset[str]:
        return frozenset().union(*(atom.wanted for atom in self.free))

    @property
    def value(self) -> Any:
        """Its number. Nothing may be free in it."""
        parts: Any = self.parts.items()
        return simplest(sum(w * prod(atom.value for atom in monomial) for monomial, w in parts))

    @property
    def offset(self) -> Any:
        return self.parts.get((), 0)

    @property
    def is_constant(self) -> bool:
        return not any(self.parts)

    @property
    def atom(self) -> Atom | None:
        """The atom that it is, if it is no more than that."""
        if len(self.parts) == 1:
            [(monomial, weight)] = self.parts.items()
            if len(monomial) == 1 and weight == 1:
                return monomial[0]
        return None

    @property
    def denominator(self) -> int:
        return lcm(*map(_denominator, self.parts.values()))

    def atoms(self) -> Iterator[Atom]:
        return chain.from_iterable(self.parts)

    def conditions(self) -> Iterator[Atom]:
        return filter(_side, self.atoms())

    def every_atom(self) -> list[Atom]:
        """At any depth, each after those that it is made of."""
        found, pending = set(), [self]
        while pending:
            for atom in pending.pop().atoms():
                if atom not in found:
                    found.add(atom)
                    pending += atom.arguments
        return sorted(found, key=_rank)

    def grouped(self, chosen: Callable[[Atom], Any]) -> "dict[Monomial, Term]":
        """For each product of chosen atoms, what multiplies it."""
        groups: dict[Monomial, dict[Monomial, Rational]] = {}
        for monomial, weight in self.parts.items():
            key = tuple(filter(chosen, monomial))
            rest = tuple(filterfalse(chosen, monomial)) if key else monomial
            groups.setdefault(key, {})[rest] = weight
        return {key: Term(parts) for key, parts in groups.items()}

    def powers_of(self, atom: Atom) -> "list[Term] | None":
        """Its coefficients, lowest degree first, unless other atoms move along with `atom`."""
        groups = self.grouped(lambda one: one is atom or one.free & atom.free)
        if any(one is not atom for key in groups for one in key):
            return None
        return [groups.get((atom,) * n, ZERO) for n in range(max(map(len, groups), default=0) + 1)]

    def given(self, condition: Atom) -> "Term":
        """What it comes to where the condition holds."""
        parts: dict[Monomial, Rational] = {}
        for monomial, weight in self.parts.items():
            if (joined := _product(monomial, (condition,))) is not None:
                _accumulate(parts, tuple(one for one in joined if one is not condition), weight)
        return Term(parts)

    def tidied(self) -> "Term":
        """With `a*c + a*(not c)` joined into `a`."""
        parts, pending = dict(self.parts), list(self.parts)
        while pending:
            monomial = pending.pop()
            for atom in monomial if monomial in parts else ():
                if not atom.side:
                    continue
                rest = tuple(one for one in monomial if one is not atom)
                twin = tuple(sorted((*rest, atom.opposite), key=_rank))
                if parts.get(twin) == parts[monomial]:
                    del parts[twin]
                    _accumulate(parts, rest, parts.pop(monomial))
                    pending.append(rest)
                    break
        return Term(parts)


ZERO, ONE = Term({}), Term({(): 1})


def simplest(number: Any) -> Any:
    return number.numerator if type(number) is Fraction and number.denominator == 1 else number


def as_term(value: Term | Number) -> Term:
    if isinstance(value, Term):
        return value
    if value in (0, 1):
        return ONE if value else ZERO
    return Term({(): value if type(value) is int else simplest(Fraction(value))})


def total(terms: Iterable[Term]) -> Term:
    parts: dict[Monomial, Rational] = {}
    for term in terms:
        for monomial, weight in term.parts.items():
            _accumulate(parts, monomial, weight)
    return Term(parts)


def product(terms: Iterable[Term]) -> Term:
    return prod(terms, start=ONE)


def by_cases(condition: Atom, term: Term, work: Callable[[Term], Term]) -> Term:
    """`work` done on the term where the condition holds, and where it does not."""
    if len({one.axis for one in term.conditions() if one.kind == "holds"}) > _MOST_AXES:
        raise StuckError
    sides = (condition, condition.opposite)
    return total(one.term * work(term.given(one)) for one in sides).tidied()


def negate(condition: Term) -> Term:
    if atom := condition.atom:
        return atom.opposite.term
    first = next(condition.conditions(), None)
    return by_cases(first, condition, negate) if first else as_term(1 - condition.offset)


def select(condition: Term, then: Term, otherwise: Term) -> Term:
    if then == otherwise:
        return then
    return (condition * then + negate(condition) * otherwise).tidied()


def _accumulate(parts: dict[Monomial, Rational], monomial: Monomial, weight: Rational) -> None:
    if weight := parts.get(monomial, 0) + weight:
        parts[monomial] = weight if type(weight) is int else simplest(weight)
    else:
        parts.pop(monomial, None)


def _product(left: Monomial, right: Monomial) -> Monomial | None:
    """Of two conditions on one axis only the stronger stays. None if they contradict."""
    if not (left and right):
        return left or right
    atoms = list(left)
    for new in right:
        if new.side:
            rivals = [one for one in atoms if one.axis is new.axis]
            if any(one.side != new.side and one.offset + new.offset < 0 for one in rivals):
                return None
            if same := next((one for one in rivals if one.side == new.side), None):
                if same.offset <= new.offset:
                    continue
                atoms.remove(same)
        atoms.append(new)
    atoms.sort(key=_rank)
    return tuple(atoms)
