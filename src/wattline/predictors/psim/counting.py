"""Counts a cflow file's statements, into the same form as C's."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wattline.core.caveat import listed
from wattline.core.errors import WattlineError
from wattline.predictors.c.flow import Arm, Branch, Call, Construct, Count, Flow, Loop, Node, Step
from wattline.predictors.c.syntax import Place
from wattline.predictors.expression import ExpressionError, Formula
from wattline.predictors.psim.cflow import DEEPEST, JUMPS, Document, Statement

_MOST_NODES = 200_000
_LIMITS = f"{_MOST_NODES:,} statements or {DEEPEST} levels"
_ROUNDING = 1e-6


def count_cflow(document: Document, function: str | None, values: Mapping[str, float]) -> Flow:
    entry = document.procedures[_entry(document, function)]
    used = {name for one in _walk(document.procedures.values()) for name in _names(one)}
    used.update(name for _, formula, _ in document.variables for name in formula.names)
    if unused := [name for name in values if name not in used]:
        known = f"; it has {listed(sorted(used))}" if used else ""
        raise WattlineError(f"{entry.place.file} has no parameter {unused[0]}{known}")
    if _expanded_size(document, entry.callee) > _MOST_NODES:
        raise WattlineError(f"{entry.place}: the calls expand to more than {_LIMITS}")
    counter = _Counter(document, values)
    root = counter.call(entry, entry.callee, 1, ())
    return Flow(root, counter.values, (), ())


def _walk(statements: Any) -> Iterator[Statement]:
    pending = list(statements)
    while pending:
        yield (statement := pending.pop())
        pending += statement.body


def _expanded_size(document: Document, entry: str) -> int:
    """Calls too deep or recursive count as nothing here: they are refused with their line."""
    sizes: dict[str, int] = {}

    def size(name: str, depth: int) -> int:
        if name not in sizes and name in document.procedures and depth <= DEEPEST:
            sizes[name] = 0
            inner = (one for one in _walk(document.procedures[name].body) if one.kind != "arm")
            sizes[name] = sum([1 + size(one.callee, depth + 1) for one in inner])
        return sizes.get(name, 0)

    return size(entry, 0)


def _names(statement: Statement) -> list[str]:
    formulas = (statement.number, *(multiple for _, multiple in statement.vector))
    return [name for formula in formulas if formula for name in formula.names]


def _entry(document: Document, function: str | None) -> str:
    names = list(document.procedures)
    file = document.procedures[names[0]].place.file
    if function is not None:
        if function not in names:
            raise WattlineError(f"{file} has no procedure {function}; it has {listed(names)}")
        return function
    inner = _walk(one for procedure in document.procedures.values() for one in procedure.body)
    called = {statement.callee for statement in inner}
    linked = [name for name in dict.fromkeys(document.linked) if name in names]
    uncalled = [name for name in names if name not in called] or names
    for choices in (linked, uncalled, [name for name in names if name == "main"]):
        if len(choices) == 1:
            return choices[0]
    raise WattlineError(f"{file} has several procedures: choose with --function {listed(uncalled)}")


def _count(value: float) -> Count:
    return Count(value, value, value, "")


def _construct(operations: Mapping[str, float]) -> Construct:
    """A cflow file keeps only the opcodes. Arithmetic is A, M or D with a type, or libm."""
    if "FCAL" in operations:
        return "call"
    computes = (code[:2] not in ("AR", "CM") and code[0] not in "STPB" for code in operations)
    return "arithmetic" if any(computes) else "assignment"


class _Counter:
    def __init__(self, document: Document, values: Mapping[str, float]) -> None:
        self._procedures = document.procedures
        self._depth = 0
        self.values = dict(values)
        for name, formula, place in document.variables:
            if name not in values:
                self.values[name] = self._value(formula, place)

    def call(self, statement: Statement, caller: str, runs: float, path: tuple[str, ...]) -> Call:
        name = statement.callee
        if name in path:
            raise WattlineError(f"{statement.place}: {name} calls itself, which has no count")
        node = Call(
            place=statement.place, function=caller, construct="call", runs=_count(runs), name=name
        )
        if name in self._procedures:
            node.body, _ = self._block(self._procedures[name].body, runs, (*path, name))
        else:
            node.operations = {f"{name}()": 1}
        return node

    def _block(
        self, statements: Sequence[Statement], runs: float, path: tuple[str, ...]
    ) -> tuple[list[Node], Counter[str]]:
        """Also returns how often each kind of jump leaves the block."""
        nodes: list[Node] = []
        jumps: Counter[str] = Counter()
        self._depth += 1
        for statement in statements:
            if self._depth > DEEPEST:
                raise WattlineError(f"{statement.place}: the calls expand to more than {_LIMITS}")
            node, leaving = self._node(statement, max(runs - jumps.total(), 0), path)
            nodes.append(node)
            jumps.update(leaving)
        self._depth -= 1
        return nodes, jumps

    def _node(
        self, statement: Statement, runs: float, path: tuple[str, ...]
    ) -> tuple[Node, Mapping[str, Any]]:
        if statement.kind == "call":
            return self.call(statement, path[-1], runs, path), {}
        operations: Counter[str] = Counter()
        for opcode, multiple in statement.vector:
            operations[opcode] += self._value(multiple, statement.place) if multiple else 1  # type: ignore[assignment]
        shared: dict[str, Any] = {
            "place": statement.place,
            "function": path[-1],
            "runs": _count(runs),
            "operations": operations,
        }
        if statement.kind == "loop":
            return self._loop(statement, runs, path, shared)
        if statement.kind == "case":
            arms, jumps = self._arms(statement, runs, path)
            return Branch(construct="branch", kind="if", arms=arms, origin="given", **shared), jumps
        if statement.kind in JUMPS:
            jump: Any = statement.kind
            return Step(construct="branch", jump=jump, **shared), {jump: runs}
        return Step(construct=_construct(operations), **shared), {}

    def _loop(
        self, statement: Statement, runs: float, path: tuple[str, ...], shared: Mapping[str, Any]
    ) -> tuple[Loop, Mapping[str, float]]:
        """Its count is of the iterations that happen, so a jump does not lower it."""
        assert statement.number
        iterations = runs * self._value(statement.number, statement.place)
        if not iterations < 1e300:
            raise WattlineError(f"{statement.place}: the loop's count is too large")
        body, jumps = self._block(statement.body, iterations, path)
        loop = Loop(
            construct="loop",
            kind="for" if "LFOR" in shared["operations"] else "while",
            last_line=max(one.place.line for one in _walk([statement])),
            iterations=_count(iterations),
            origin="given",
            body=body,
            **shared,
        )
        return loop, {"return": min(jumps["return"], runs)}

    def _arms(
        self, statement: Statement, runs: float, path: tuple[str, ...]
    ) -> tuple[list[Arm], Counter[str]]:
        arms = []
        jumps: Counter[str] = Counter()
        whole = 0.0
        for arm in statement.body:
            assert arm.number
            probability = self._value(arm.number, arm.place)
            if (whole := whole + probability) > 1 + _ROUNDING:
                raise WattlineError(f"{arm.place}: the probabilities add up to {whole:g}, above 1")
            body, leaving = self._block(arm.body, runs * probability, path)
            jumps.update(leaving)
            taken = _count(runs * probability)
            label = arm.number.text
            arms.append(
                Arm(
                    place=arm.place,
                    function=path[-1],
                    construct="branch",
                    runs=taken,
                    label=label,
                    body=body,
                )
            )
        return arms, jumps

    def _value(self, formula: Formula, place: Place) -> float:
        try:
            value = formula.evaluate(self.values)
        except ExpressionError as error:
            raise WattlineError(f"{place}: {error}") from None
        if value < 0:
            raise WattlineError(f"{place}: {formula.text[:60]!r} is {value:g}, below 0")
        return value
