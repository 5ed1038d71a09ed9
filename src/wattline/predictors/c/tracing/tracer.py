"""Statements and branches, traced into counted nodes."""

import gc
from collections.abc import Callable, Sequence
from typing import Any

from wattline.core.errors import WattlineError
from wattline.predictors.c import opcodes
from wattline.predictors.c.flow import Construct, Count, Node, Step
from wattline.predictors.c.program import Program
from wattline.predictors.c.symbolic.terms import ONE, ZERO, Term
from wattline.predictors.c.syntax import (
    Declare,
    Evaluate,
    Expression,
    If,
    Jump,
    Place,
    Repeat,
    Statement,
    Switch,
    Variable,
    nodes_of,
    walk,
    written,
)
from wattline.predictors.c.tracing import branches
from wattline.predictors.c.tracing.calls import Calls
from wattline.predictors.c.tracing.evaluation import Evaluator
from wattline.predictors.c.tracing.library import fails_main
from wattline.predictors.c.tracing.loops import LoopTrace
from wattline.predictors.c.tracing.memory import RESULT, Cell, Memory, is_tame
from wattline.predictors.c.tracing.scope import Exit, Scope, Tally, guard_of, scaled
from wattline.predictors.c.tracing.supply import EVEN, Knowledge, Supply

_MOST_STEPS = 400_000  # statements traced, with calls expanded
_TIDY_STEPS = 40_000  # some 300 MB; freeing takes a third as long as the tracing did


class Tracer(Evaluator):
    def __init__(
        self,
        program: Program,
        memory: Memory,
        ask: Callable[[str], str] | None,
        learnt: Knowledge | None,
    ) -> None:
        super().__init__(memory, program.entry)
        self.program, self.function, self.place = program, program.entry, program.entry.place
        self.supply = Supply(self, program, ask, learnt)
        self.calls = Calls(self)
        self.halted = False  # the expression in hand has ended the program
        self.tally = Tally(self.algebra)
        self._changing: dict[Repeat, dict[Any, None]] = {}
        self._steps = self._tidied = 0

    def count(self, scope: Scope, place: Place | None = None) -> Count:
        samples = self.tally.samples
        counted = self.tally.count(scope)
        if self.tally.samples > samples:
            self.supply.note("sampled_counts", place or self.place)
        return counted

    def reaches(self, condition: Term, scope: Scope) -> bool:
        real = scope.nodes is not None
        return bool(condition and real and self.count(scope.where(condition)).high)

    def node(self, place: Place, construct: Construct, scope: Scope) -> dict[str, Any]:
        """The fields that every node has."""
        runs = self.count(scope, place)
        return {
            "place": place,
            "function": self.function.name,
            "construct": construct,
            "runs": runs,
        }

    def add(self, node: Node | None, scope: Scope) -> None:
        if node and scope.nodes is not None:
            scope.nodes.append(node)

    def changing(self, loop: Repeat) -> dict[Any, None]:
        """What the loop is so far known to change. Rehearsals add to it."""
        if loop not in self._changing:
            names = written(node for one in (loop, *walk(loop.body)) for node in nodes_of(one))
            self._changing[loop] = dict.fromkeys(one for one in names if not one.in_memory)
        return self._changing[loop]

    def forget_changing(self, loop: Repeat) -> None:
        self._changing.pop(loop, None)

    def evaluate(
        self,
        place: Place,
        expression: Expression,
        scope: Scope,
        construct: Construct | None = None,
        *,
        as_test: bool = False,
    ) -> tuple[Term, Step | None]:
        """The value, and the Step for the caller to place."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise WattlineError(
                f"{self.entry.place}: with its calls expanded, {self.entry.name} is too large "
                f"(over {_MOST_STEPS:,} steps); predict a part of it with --function"
            )
        outer, self.place, self.step = self.step, place, None
        step, presumed = None, self.arithmetic.presumptions
        if scope.nodes is not None:
            operations, natural = opcodes.operations(expression)
            fields = self.node(place, construct or natural, scope)
            step = self.step = Step(**fields, operations=operations, expression=expression)
            scope = scope.into(step.body)
        value = self.test(expression, scope) if as_test else self.value(expression, scope)
        self.step = outer
        if step:
            if self.accesses.missing:
                self.supply.require(self.accesses.missing, place)
            if self.arithmetic.presumptions > presumed:
                self.supply.note("assumed_success", place)
        self.arithmetic.presumptions = presumed
        return value, step

    def controlled(self, node: Expression, scope: Scope) -> Term:
        if node.op == "call":
            return self.calls.call(node, scope)
        if node.op != "block":
            return branches.operator(self, node, scope)
        last = node.body[-1] if node.body else None
        exits = self.block(node.body[:-1] if isinstance(last, Evaluate) else node.body, scope)
        kinds = {one.kind for one in exits} if scope.nodes is not None else set()
        if kinds & {"break", "continue"}:
            raise WattlineError(
                f"{self.place}: a jump out of a ({{ }}) cannot be predicted; make it a plain block"
            )
        if "return" in kinds:
            self.supply.note("assumed_success", self.place)
        self.halted = all(one.kind == "halt" for one in exits)
        if exits:
            self.memory.state = self.memory.merge(exits, scope.counters)
        if self.halted or not isinstance(last, Evaluate):
            return ZERO
        value, step = self.evaluate(last.place, last.expression, scope)
        self.add(step, scope)
        return value

    def bind(self, variable: Variable, value: Term | None, scope: Scope) -> None:
        """Start a variable's life."""
        memory, kind = self.memory, variable.type
        memory.state.pop(variable, None)
        self.fix_lengths(variable)
        if not variable.in_memory:
            memory.state[variable] = (
                memory.unknown(kind, scope.counters) if value is None else value
            )
            return
        made = memory.new_object(variable.name, self.size_of(kind), certain=True, automatic=True)
        memory.state[variable] = made
        if value is not None and kind.kind == "struct":
            self.copy(made, value, kind, scope)
        elif value is not None:
            memory.store(made, Cell(kind, "", variable.name), value, scope.counters)

    def block(self, body: Sequence[Statement], scope: Scope) -> list[Exit]:
        """At most one of the exits is `next`."""
        exits: list[Exit] = []
        guard, here = ONE, scope
        for statement in body:
            ways = self._statement(statement, here)
            if ways is None:
                continue
            onward = [one for one in ways if one.kind == "next"]
            exits += scaled([one for one in ways if one.kind != "next"], guard)
            if not onward:
                return exits
            self.memory.state = self.memory.merge(onward, scope.counters)
            if len(onward) < len(ways):
                guard *= guard_of(onward, "next")
                if not is_tame(guard):
                    guard = self._blur(exits, scope)
                here = scope.where(guard)
                if not guard or (scope.nodes is not None and not self.count(here).high):
                    return exits
        return [*exits, Exit("next", guard, self.memory.state)]

    def _blur(self, exits: list[Exit], scope: Scope) -> Term:
        """After very many early exits, getting past them all is one unknown."""
        if scope.nodes is not None:
            self.supply.note("unknown_branch", self.place)
        kinds, rest = dict.fromkeys(one.kind for one in exits), ONE
        joined = []
        for kind in kinds:
            state = self.memory.merge([one for one in exits if one.kind == kind], scope.counters)
            chance = self.algebra.chance(EVEN)
            joined.append(Exit(kind, rest * chance.term, state))
            rest *= chance.opposite.term
        exits[:] = joined
        return rest

    def _statement(self, statement: Statement, scope: Scope) -> list[Exit] | None:
        """None if it simply goes on to the next."""
        match statement:
            case Evaluate(place, expression):
                self.add(self.evaluate(place, expression, scope)[1], scope)
                return self.after_halt()
            case Declare(_, variable):
                self.bind(variable, None, scope)
                return None
            case Jump():
                return self._jump(statement, scope)
            case If():
                return branches.two_ways(self, statement, scope)
            case Switch():
                return branches.many_ways(self, statement, scope)
            case Repeat():
                known = len(scope.nodes or ())
                self.block(statement.start, scope)
                for node in (scope.nodes or [])[known:]:
                    node.construct = "loop"
                if not scope.levels and self._steps > self._tidied + _TIDY_STEPS:
                    self._tidy()
                return LoopTrace(self, statement, scope).run()

    def _tidy(self) -> None:
        """Between loop nests. What was worked out for the earlier ones is most of the memory."""
        for part in (self.algebra, self.memory, self.tally):
            part.forget_loops()
        gc.collect(0)
        self._tidied = self._steps

    def after_halt(self) -> list[Exit] | None:
        halted, self.halted = self.halted, False
        return [Exit("halt", ONE, self.memory.state)] if halted else None

    def _jump(self, jump: Jump, scope: Scope) -> list[Exit]:
        construct: Construct = "call" if jump.kind == "return" else "loop"
        step = None
        if jump.expression:
            value, step = self.evaluate(jump.place, jump.expression, scope, construct)
            self.memory.state[RESULT] = value
        if scope.nodes is not None:
            step = step or Step(**self.node(jump.place, construct, scope))
            step.jump, step.operations = jump.kind, {**step.operations, opcodes.JUMPS[jump.kind]: 1}
            self.add(step, scope)
            if fails_main(jump, self.function):
                self.supply.note("stops_early", jump.place)
        return self.after_halt() or [Exit(jump.kind, ONE, self.memory.state)]
