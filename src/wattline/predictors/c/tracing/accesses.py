"""From an address to its strides."""

from collections import Counter
from typing import Any

from wattline.predictors.c.flow import Access, Loop
from wattline.predictors.c.symbolic.algebra import evaluate
from wattline.predictors.c.symbolic.terms import ZERO, Atom, Term
from wattline.predictors.c.syntax import Expression
from wattline.predictors.c.tracing.memory import Memory, object_of
from wattline.predictors.c.tracing.scope import Scope


def typical(term: Term, scope: Scope, step: Atom | None = None) -> Any:
    """In the middle of every loop, or one iteration later in one of them; data count as 0."""
    point: dict[Atom, Any] = dict.fromkeys(term.free, 0)
    point.update({one.counter: one.typical + (one.counter is step) for one in scope.levels})
    return evaluate(term, point)


def is_known(term: Term) -> bool:
    return all(atom.kind == "counter" for atom in term.free)


class Accesses:
    def __init__(self, memory: Memory) -> None:
        self._reserved = memory.reserved
        self._names: Counter[str] = Counter()
        self.missing: set[str] = set()  # parameters without which a stride is unknown

    def describe(self, node: Expression, address: Term, scope: Scope, write: bool) -> Access:
        target = object_of(address)
        if target and not target.array:
            name = target.name or "memory"
            self._names[name] += 1
            target.array = name if self._names[name] == 1 else f"{name}#{self._names[name]}"
        size = target.size.value if target and target.size and not target.size.free else None
        strides: dict[Loop, float | None] = {}
        affine = True
        for counter, _, loop, *_ in scope.levels:
            if loop:
                strides[loop], plain = self._stride(address, counter, scope)
                affine &= plain
        offset = evaluate(address, dict.fromkeys(address.free, 0))
        return Access(
            node,
            target.array if target else "memory",
            node.type.size,
            write,
            int(offset) if abs(offset) < float("inf") else 0,
            strides,
            affine,
            int(size) if size else None,
        )

    def _stride(self, address: Term, counter: Atom, scope: Scope) -> tuple[float | None, bool]:
        if counter not in address.varies:
            return 0, True
        parts = address.parts.items()
        moving = Term({m: w for m, w in parts if any(counter in one.term.varies for one in m)})
        if not is_known(moving):
            if all(counter not in one.varies for one in moving.free - {counter}):
                self.missing |= moving.wanted & self._reserved
            return None, False
        slope = (moving.powers_of(counter) or [ZERO] * 3)[1:]
        if len(slope) == 1 and not slope[0].free:
            return float(slope[0].value), True
        stride = typical(moving, scope, counter) - typical(moving, scope)
        return (float(stride) if abs(stride) < 2**63 else None), False
