"""C's operators on terms."""

import ctypes
import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from wattline.predictors.c.symbolic.terms import ONE, ZERO, Number, Term, as_term, negate, select
from wattline.predictors.c.syntax import Type
from wattline.predictors.c.tracing.memory import Memory, is_tame, object_of, possible_objects

_SIMPLE: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
# Library functions that sizes are worked out with, and how formulas write them.
_MATH: dict[str, tuple[str, Callable[..., Number]]] = {
    **{
        name: (f"{name}({{}})", getattr(math, name))
        for name in ("sqrt", "log", "log2", "log10", "exp", "floor", "ceil")
    },
    "pow": ("pow({}, {})", math.pow),
    "fabs": ("abs({})", abs),
    "fmin": ("min({}, {})", min),
    "fmax": ("max({}, {})", max),
    "round": ("", lambda x: math.copysign(math.floor(abs(x) + 0.5), x)),
}
INT = Type("int", 4, "int")
_LONG = Type("int", 8, "long")
_HASH_FACTOR = 2**16  # an unsigned product with a larger constant is meant to wrap


def wrapped(value: Any, kind: Type) -> Any:
    """As a variable of that type holds it."""
    if kind.kind == "float":
        return ctypes.c_float(value).value if kind.size == 4 else float(value)
    if kind.kind != "int":
        return value
    half = 2 ** (8 * kind.size - 1) if kind.signed else 0
    return (int(value) + half) % 2 ** (8 * kind.size) - half


def is_bool(kind: Type) -> bool:
    return kind.spelling.removeprefix("const ").removeprefix("volatile ") in ("_Bool", "bool")


def is_narrow(kind: Type) -> bool:
    """Shorter than an int, so that counting with it may well wrap round."""
    return kind.kind == "int" and kind.size < INT.size


@cache
def float_operator(op: str, size: int) -> Callable[..., Number]:
    kind = Type("float" if op in "+-*/" else "int", size, "")
    return lambda a, b: wrapped(_SIMPLE[op](float(a), float(b)), kind)


@cache
def _converter(kind: Type) -> Callable[..., Number]:
    return lambda value: wrapped(value, kind)


@cache
def _bitwise(op: str) -> Callable[..., Number]:
    def function(a: Number, b: Number) -> Any:
        return _SIMPLE[op](int(a), int(b))

    vars(function)["symbol"] = op
    return function


def _is_exact(value: Term) -> bool:
    """Whether a double holds it without rounding."""
    if value.is_data or value.denominator not in (1, 2, 4, 8):
        return False
    return value.is_rational and all(-(2**53) < w < 2**53 for w in value.parts.values())


class Arithmetic:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.algebra = memory, memory.algebra
        self.presumptions = 0  # pointers taken not to be null

    def binary(self, op: str, kind: Type, left: Term, right: Term) -> Term:
        """Both operands have been converted to `kind`."""
        if kind.kind == "float":
            if kind.size > 4 and op in "+-*" and all(map(_is_exact, (left, right))):
                exact: Term = _SIMPLE[op](left, right)
                if _is_exact(exact) and is_tame(exact):
                    return exact
            form = f"({{}} {op} {{}})" if kind.size > 4 else ""
            return self._apply(form, float_operator(op, kind.size), kind, left, right)
        result = None
        if op in "+-*" and kind.kind != "other":
            result = _SIMPLE[op](left, right)
            factors = [one.offset for one in (left, right) if one.is_constant]
            if op == "*" and not kind.signed and max(factors, default=0) > _HASH_FACTOR:
                result = self._wrap(result, kind) if result.free else result
        elif op == "<<" and not right.is_data:
            result = left * self.algebra.power(2, right)
        elif kind.kind == "int" and not (left.is_data or right.is_data):
            result = self._exact(op, kind, left, right)
        if result is None or not is_tame(result):
            return self.memory.derived(op, kind, left, right)
        return result if result.free else self._in_range(result, kind)

    def _exact(self, op: str, kind: Type, left: Term, right: Term) -> Term | None:
        algebra = self.algebra
        if op == ">>":
            return algebra.floor(left, algebra.power(2, right))
        if op in "/%":
            if not right.free and right.value == 0:
                return None
            quotient = self.divide(left, right, kind.signed)
            return quotient if op == "/" else left - right * quotient
        value, mask = (right, left) if right.free else (left, right)
        if op == "&" and not mask.free and (value.free or mask.is_constant):
            bits = int(algebra.pin(mask))
            lowest = bits & -bits
            if bits and (bits + lowest).bit_count() <= 1:  # one run of ones
                above = algebra.floor(value, as_term(lowest)) * lowest
                end = bits + lowest
                whole = end == 0 or end >= 2 ** (8 * kind.size)
                return above if whole else above - algebra.floor(value, as_term(end)) * end
        return algebra.apply("", _bitwise(op), left, right, real=False)

    def divide(self, above: Term, below: Term, signed: bool = True) -> Term:
        """Towards zero."""
        algebra = self.algebra
        if not signed:
            return algebra.floor(above, below)
        result = ZERO
        for way in (1, -1):
            if divisor := algebra.holds(below * way - 1):
                up, down = algebra.holds(above), algebra.holds(-above - 1)
                result += up and divisor * up * algebra.floor(above, below * way) * way
                result -= down and divisor * down * algebra.floor(-above, below * way) * way
        return result

    def _apply(self, form: str, function: Any, kind: Type, *operands: Term) -> Term:
        if not any(one.is_data for one in operands):
            result = self.algebra.apply(form, function, *operands, real=kind.kind == "float")
            if is_tame(result):
                return result
        return self.memory.derived(str(id(function)), kind, *operands)

    def _wrap(self, value: Term, kind: Type) -> Term:
        return self._apply("", _converter(kind), kind, value)

    def _in_range(self, value: Term, kind: Type) -> Term:
        return value if wrapped(value.value, kind) == value.value else self._wrap(value, kind)

    def overflow(self, value: Term, kind: Type, counts_down: bool) -> Term:
        """That a narrow variable cannot hold it. An unsigned count down may end at -1."""
        values, holds = 1 << 8 * kind.size, self.algebra.holds
        least = -values // 2 if kind.signed else 0
        spare = counts_down and not kind.signed
        return holds(value - least - values) + holds(-value + (least - spare - 1))

    def compare(self, op: str, kind: Type, left: Term, right: Term) -> Term:
        algebra = self.algebra
        if kind.kind == "float" and op[0] in "<>" and not (left.is_data or right.is_data):
            # Beside a whole number, as in `i < 1e6` or `i <= sqrt(n)`, a float can be rounded.
            up = op in ("<", ">=")
            if left.free and left.is_rational and left.denominator == 1:
                return self.compare(op, _LONG, left, self.rounded(right, up))
            if right.free and right.is_rational and right.denominator == 1:
                return self.compare(op, _LONG, self.rounded(left, not up), right)
        if kind.kind in ("float", "other"):
            form = f"({{}} {op} {{}})"
            return algebra.holds(self._apply(form, float_operator(op, 8), _LONG, left, right) - 1)
        if kind.points and op in ("==", "!=") and not (left and right):
            present = self.truth(left + right, kind)
            return present if op == "!=" else negate(present)
        if kind.kind == "int" and not kind.signed:
            left, right = self.unsigned(left, kind), self.unsigned(right, kind)
        if op in ("==", "!="):
            same = algebra.equal(left, right)
            return same if op == "==" else negate(same)
        difference = right - left if op[0] == "<" else left - right
        return algebra.holds(difference if op[1:] else difference - 1)

    def rounded(self, value: Term, up: bool) -> Term:
        algebra, way, atom = self.algebra, -1 if up else 1, value.atom
        if value.is_rational:
            return algebra.floor(value * way, ONE) * way
        whole = atom and all(one.is_rational and one.denominator == 1 for one in atom.arguments)
        if atom and whole and atom.kind == "apply" and atom.function is math.sqrt:
            [square] = atom.arguments
            root = algebra.whole("root", square - up)
            return algebra.holds(square - 1) * (root + 1) if up else root
        return self._apply(*_MATH["ceil" if up else "floor"], _LONG, value)

    def unsigned(self, value: Term, kind: Type) -> Term:
        """A count below zero has wrapped round, as in `for (size_t i = n - 1; i < n; i--)`."""
        return value + self.algebra.holds(-value - 1) * (1 << 8 * kind.size)

    def truth(self, value: Term, kind: Type) -> Term:
        if not kind.points:
            return self.compare("!=", kind._replace(signed=True), value, ZERO)
        target = object_of(value)
        moving = any(one.kind == "placeholder" for one in value.free)
        direct = target and target.pointer in value.free and not moving
        if target and direct and (target.certain or target.presumed):
            self.presumptions += not target.certain
            return ONE
        return negate(self.algebra.equal(value, ZERO))

    def convert(self, value: Term, was: Type, kind: Type) -> Term:
        if is_narrow(was) and not value.free:
            value = self._in_range(value, was)  # as a loop left it
        if is_bool(kind):
            return self.truth(value, was)
        if "other" in (was.kind, kind.kind) or (was.points and kind.kind == "int"):
            self.memory.exposed |= possible_objects(value)
            return self.memory.derived("cast", kind, value)
        if kind.points and was.kind == "int" and value.is_data:
            pointer = self.memory.derived("cast", kind, value)
            if target := object_of(pointer):
                target.among |= self.memory.exposed
            return pointer
        if kind.kind == "float":
            small = value.free and was.kind == "int"  # a counter, which a float is taken to hold
            return self._wrap(value, kind) if kind.size == 4 and not small else value
        if kind.kind != "int":
            return value
        if was.kind == "float" and value.free and not value.is_data:
            atom = value.atom
            if atom and atom.kind == "apply" and atom.function is math.sqrt:
                return self.rounded(value, up=False)
            if value.is_rational:
                return self.divide(value * value.denominator, as_term(value.denominator))
        if was.kind == "float":
            rising = not value.free and value.value >= 0 and value.value < 2 ** (8 * kind.size - 1)
            return self._apply("floor({})" if rising else "", _converter(kind), kind, value)
        if not value.free:
            return self._in_range(value, kind)
        if kind.size >= min(was.size, 4):
            return value
        if value.is_data:
            return self.memory.derived("cast", kind, value)
        modulus = 1 << 8 * kind.size
        half = modulus // 2 if kind.signed else 0
        return value - self.algebra.floor(value + half, as_term(modulus)) * modulus

    def library(self, name: str, kind: Type, arguments: list[Term]) -> Term | None:
        """The result of a function of numbers alone, or None if it is not one."""
        name = name.removeprefix("__builtin_")
        if name in ("abs", "labs", "llabs") and len(arguments) == 1:
            [value] = arguments
            if value.is_data:
                return self.memory.derived("abs", kind, value)
            return select(self.algebra.holds(value), value, -value)
        plain = not any(one.is_data for one in arguments)
        if name in ("floor", "ceil") and len(arguments) == 1 and plain:
            return self.rounded(arguments[0], name == "ceil")
        if name in ("fmin", "fmax") and len(arguments) == 2 and all(map(_is_exact, arguments)):
            return (self.algebra.smaller if name == "fmin" else self.algebra.larger)(*arguments)
        if name in _MATH and len(arguments) == 1 + (name in ("pow", "fmin", "fmax")):
            return self._apply(*_MATH[name], kind, *arguments)
        if name.removesuffix("f") in _MATH and len(arguments) == 1 and name[-1] == "f":
            double = self._apply(*_MATH[name[:-1]], kind, *arguments)
            return self._wrap(double, kind)
        return None
