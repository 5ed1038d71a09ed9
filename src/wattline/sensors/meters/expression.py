"""A rig's arithmetic: sums and differences of channels, scaled by constants.

Text is parsed into a tree, and the tree is walked here. Nothing is ever run as Python.
"""

import ast
import math
import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")


class ExpressionError(Exception):
    pass


class Linear(NamedTuple):
    weights: Mapping[str, float]  # by channel
    constant: float = 0.0

    def plus(self, other: "Linear") -> "Linear":
        weights = dict(self.weights)
        for name, weight in other.weights.items():
            weights[name] = weights.get(name, 0.0) + weight
        kept = {name: weight for name, weight in weights.items() if weight}
        return Linear(kept, self.constant + other.constant)

    def times(self, factor: float) -> "Linear":
        weights = {name: weight * factor for name, weight in self.weights.items() if factor}
        return Linear(weights, self.constant * factor)

    def at(self, watts: Mapping[str, float]) -> float:
        return self.constant + sum(weight * watts[name] for name, weight in self.weights.items())


def parse_expression(text: str, look_up: Callable[[str], Linear]) -> Linear:
    if "#" in text:
        raise ExpressionError("a comment belongs outside the quotes")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.translate(_DASHES).split()), mode="eval")
        result = _walk(tree.body, look_up)
    except (SyntaxError, ValueError):
        raise ExpressionError(f"cannot read {text[:60]!r}; write it like 'a + b - 0.4'") from None
    except (RecursionError, MemoryError, OverflowError):
        raise ExpressionError("it is too large") from None
    if not all(map(math.isfinite, (result.constant, *result.weights.values()))):
        raise ExpressionError("it is too large")
    return result


def _walk(node: ast.expr, look_up: Callable[[str], Linear]) -> Linear:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return Linear({}, float(number))
        case ast.Name(name):
            return look_up(name)
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _walk(operand, look_up).times(-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
            return _combine(_walk(left, look_up), operator, _walk(right, look_up))
    raise ExpressionError(
        f"{ast.unparse(node)[:60]!r} is not allowed: use names, numbers with a decimal point, "
        "+ - * / and brackets"
    )


def _combine(left: Linear, operator: ast.operator, right: Linear) -> Linear:
    if isinstance(operator, ast.Add | ast.Sub):
        return left.plus(right.times(-1 if isinstance(operator, ast.Sub) else 1))
    if isinstance(operator, ast.Mult) and not left.weights:
        return right.times(left.constant)
    if right.weights:
        raise ExpressionError(
            "channels are in watts, so only a constant may multiply or divide them; for a measured "
            "rail voltage, name its channel in rail_v"
        )
    if isinstance(operator, ast.Mult):
        return left.times(right.constant)
    if not right.constant:
        raise ExpressionError("it divides by zero")
    return left.times(1 / right.constant)
