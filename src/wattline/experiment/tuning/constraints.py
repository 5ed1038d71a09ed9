"""Conditions between parameters, such as `a + b <= 4 and (tile % 8 == 0 or kind == "plain")`.

The text is parsed into a tree, and only the nodes named here have a meaning. It is never run.
"""

import ast
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattline.core.errors import WattlineError
from wattline.experiment.parameters import Parameter, number

Points = NDArray[np.int32]  # a row for each setting; in it, the index of each parameter's value
Mask = NDArray[np.bool_]

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_FUNCTIONS: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum}
_ROUNDING = 1e-12  # 0.1 + 0.2 equals 0.3


class _Term(NamedTuple):
    """A value for each setting. Text that is no number is NaN in `numbers`."""

    numbers: Any
    texts: Callable[[], Any] | None = None


class Constraint:
    def __init__(self, text: str, parameters: Sequence[Parameter]) -> None:
        self.text = text
        self._columns = {
            one.name: (column, np.array([*map(number, one.values)]), np.array(one.values, object))
            for column, one in enumerate(parameters)
        }
        try:
            self._tree = ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body
            self.holds(np.zeros((1, len(parameters)), np.int32))  # finds every fault now
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise self._fault("cannot be read; write it like `a * b <= 64 and c == 2`") from None

    def holds(self, points: Points) -> Mask:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._truth(self._tree, points), len(points))

    def _truth(self, node: ast.expr, points: Points) -> Any:
        match node:
            case ast.BoolOp(operator, operands):
                join = np.logical_and if isinstance(operator, ast.And) else np.logical_or
                return reduce(join, (self._truth(one, points) for one in operands))
            case ast.UnaryOp(ast.Not(), operand):
                return np.logical_not(self._truth(operand, points))
            case ast.Compare(first, operators, others):
                links = zip([first, *others], operators, others, strict=False)
                return reduce(np.logical_and, (self._compare(*link, points) for link in links))
        self._term(node, points)
        raise self._fault(f"has {ast.unparse(node)!r} where a comparison must be")

    def _compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr, points: Points) -> Any:
        a = self._term(left, points)
        match operator, right:
            case ast.In() | ast.NotIn(), ast.Tuple(items) | ast.List(items) | ast.Set(items):
                matches = (_equal(a, self._term(item, points)) for item in items)
                return reduce(np.logical_or, matches, np.False_) == isinstance(operator, ast.In)
            case ast.Eq() | ast.NotEq(), _:
                return _equal(a, self._term(right, points)) == isinstance(operator, ast.Eq)
            case ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE(), _:
                x, y = self._numbers(left, points), self._numbers(right, points)
                beyond = x < y if isinstance(operator, ast.Lt | ast.LtE) else x > y
                tied = _equal(_Term(x), _Term(y))
                return np.where(tied, isinstance(operator, ast.LtE | ast.GtE), beyond)
        raise self._fault("may compare only with == != < <= > >= and `in (...)`")

    def _numbers(self, node: ast.expr, points: Points) -> Any:
        term = self._term(node, points)
        every = self._columns[node.id][1] if isinstance(node, ast.Name) else term.numbers
        if term.texts and np.isnan(every).all():
            raise self._fault(f"uses {ast.unparse(node)} as a number, but it is text")
        return term.numbers

    def _term(self, node: ast.expr, points: Points) -> _Term:
        match node:
            case ast.Name(name) if name in self._columns:
                column, numbers, texts = self._columns[name]
                return _Term(numbers[points[:, column]], lambda: texts[points[:, column]])
            case ast.Name(name):
                known = ", ".join(self._columns)
                raise self._fault(
                    f"names {name}, which is not among {known}; quote it if it is text"
                )
            case ast.Constant(str(text)):
                return _Term(np.float64(number(text)), lambda: text)
            case ast.Constant(int(value) | float(value)) if not isinstance(value, bool):
                return _Term(np.float64(value))
            case ast.UnaryOp(ast.USub(), operand):
                return _Term(-self._numbers(operand, points))
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                a, b = self._numbers(left, points), self._numbers(right, points)
                result = _ARITHMETIC[type(operator)](a, b)
                return _Term(np.where(np.isfinite(result), result, np.nan))
            case ast.Call(ast.Name("abs"), [operand], []):
                return _Term(np.abs(self._numbers(operand, points)))
            case ast.Call(ast.Name(name), [_, _, *_] as operands, []) if name in _FUNCTIONS:
                values = (self._numbers(one, points) for one in operands)
                return _Term(reduce(_FUNCTIONS[name], values))
        raise self._fault(f"may not contain {ast.unparse(node)[:60]!r}")

    def _fault(self, problem: str) -> WattlineError:
        return WattlineError(f"the constraint {self.text[:100]!r} {problem}")


def _equal(a: _Term, b: _Term) -> Any:
    same = np.isclose(a.numbers, b.numbers, rtol=_ROUNDING, atol=0)
    return same | (a.texts() == b.texts()) if a.texts and b.texts else same
