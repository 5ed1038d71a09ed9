"""Arithmetic in pragmas, side files, cflow files and formulas.

Text is parsed into a tree, and only the nodes named here have a meaning. It is never run.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from wattline.core.errors import WattlineError

LONGEST = 10_000
_LARGEST_BITS = 1000

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Mod: operator.mod,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
FUNCTIONS: dict[str, Callable[..., float]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
    "log2": math.log2,
    "log10": math.log10,
    "pow": math.pow,
}


class ExpressionError(WattlineError):
    """The caller adds the file and line."""


class Formula:
    """Numbers, names (`n`, `m->rows`, `size[0]`), + - * / % ^, comparisons and FUNCTIONS.

    Division is real: `1/2` is 0.5.
    """

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        if len(self.text) > LONGEST:
            raise self._fault(f"is longer than {LONGEST:,} characters")
        self.names: list[str] = []
        # C's names may be Python's keywords, so they are numbered before the text is parsed.
        name = r"(?<![\w.])[A-Za-z_]\w*+(?:(?:\.|->)[A-Za-z_]\w*+|\[\d+\])*+(?! ?\()"
        plain = re.sub(name, self._number_name, self.text).replace("^", "**")
        plain = re.sub(r"(?<![\w.])0+(?=\d)", "", plain)
        try:
            if "#" in plain:
                raise SyntaxError
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(plain, mode="eval").body
            self._check(self.tree)
        except (SyntaxError, ValueError):
            raise self._fault("cannot be read; write it like `n * (n - 1) / 2`") from None
        except (RecursionError, MemoryError):
            raise self._fault("is nested too deeply") from None

    def name_of(self, node: ast.Name) -> str:
        return self.names[int(node.id[1:])]

    def evaluate(self, values: Mapping[str, float]) -> float:
        if missing := [name for name in self.names if name not in values]:
            raise self._fault(f"needs a value for {missing[0]}: give --set {missing[0]}=VALUE")
        try:
            return self._value(self.tree, values)
        except ZeroDivisionError:
            raise self._fault("divides by zero") from None
        except (OverflowError, RecursionError):
            raise self._fault("is too large") from None
        except (ValueError, TypeError):
            raise self._fault("gives a function arguments that it does not take") from None

    def _number_name(self, match: re.Match[str]) -> str:
        name = match[0].replace("->", ".")
        if name not in self.names:
            self.names.append(name)
        return f"_{self.names.index(name)}"

    def _check(self, node: ast.expr) -> None:
        parts: list[ast.expr]
        match node:
            case ast.Constant(int() | float()):
                parts = []
            case ast.Name(name) if re.fullmatch(r"_\d+", name):
                parts = []
            case ast.UnaryOp(ast.UAdd() | ast.USub(), operand):
                parts = [operand]
            case ast.BinOp(left, op, right) if type(op) in (*_OPERATORS, ast.Div, ast.Pow):
                parts = [left, right]
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
                parts = [left, right]
            case ast.Call(ast.Name(name), parts, []) if name in FUNCTIONS:
                pass
            case _:
                raise self._fault(
                    f"may hold only numbers, names, + - * / % ^ and {', '.join(FUNCTIONS)}"
                )
        for part in parts:
            self._check(part)

    def _value(self, node: ast.expr, values: Mapping[str, float]) -> float:
        result: float
        match node:
            case ast.Constant(int() | float() as number):
                result = number
            case ast.Name():
                result = values[self.name_of(node)]
            case ast.UnaryOp(sign, operand):
                result = self._value(operand, values) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                result = _apply(op, self._value(left, values), self._value(right, values))
            case ast.Call(ast.Name(name), arguments):
                result = FUNCTIONS[name](*(self._value(one, values) for one in arguments))
        if not abs(result) < 2**_LARGEST_BITS:
            raise OverflowError
        return result

    def _fault(self, problem: str) -> ExpressionError:
        return ExpressionError(f"the expression {self.text[:60]!r} {problem}")


parsed = lru_cache(4096)(Formula)  # a file repeats its few expressions many times


def _apply(op: ast.AST, left: float, right: float) -> float:
    """Whole numbers stay exact."""
    if isinstance(op, ast.Div):
        return left // right if left % right == 0 else left / right
    if isinstance(op, ast.Pow):
        rough = math.pow(left, right)  # overflows before an exact power could take long
        return left**right if isinstance(right, int) and right >= 0 else rough
    return +_OPERATORS[type(op)](left, right)  # type: ignore[no-any-return]
