"""Calls: traced in place where there is source, and by their known effects where there is none."""

from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from wattline.predictors.c.flow import Call
from wattline.predictors.c.opcodes import call_operations, library_operations
from wattline.predictors.c.program import reached_from
from wattline.predictors.c.symbolic.terms import ONE, ZERO, Term, product, total
from wattline.predictors.c.syntax import Expression, Function, Variable, written
from wattline.predictors.c.tracing import library
from wattline.predictors.c.tracing.accesses import is_known, typical
from wattline.predictors.c.tracing.memory import RESULT, Cell, member_at, object_of
from wattline.predictors.c.tracing.scope import Level, Scope

if TYPE_CHECKING:
    from wattline.predictors.c.tracing.tracer import Tracer


class Frame(NamedTuple):
    function: Function
    changing: set[Any]  # in a recursion: what a deeper call may change


class Calls:
    def __init__(self, tracer: "Tracer") -> None:
        self._tracer, self._memory = tracer, tracer.memory
        self._stack: list[Frame] = []

    def call(self, node: Expression, scope: Scope) -> Term:
        tracer = self._tracer
        arguments = [tracer.value(one, scope) for one in node.operands]
        callee = tracer.function.callees.get(node.name)
        made = None
        if scope.nodes is not None:
            made = Call(
                **tracer.node(tracer.place, "call", scope),
                operations=call_operations(node.operands)
                if callee
                else library_operations(node.name),
                name=node.name,
                callee=callee,
                expression=node,
                arguments=[
                    float(typical(value, scope))
                    if one.type.kind == "int" and is_known(value)
                    else None
                    for one, value in zip(node.operands, arguments, strict=True)
                ],
            )
            tracer.add(made, scope)
        if callee is None:
            return self._library(node, arguments, scope)
        if frame := next((one for one in self._stack if one.function is callee), None):
            if made:
                made.recursive = True
            self._forget(frame.changing, scope)
            return self._memory.unknown(node.type, scope.counters)
        return self.enter(callee, arguments, scope, made, node)

    def enter(
        self,
        callee: Function,
        arguments: list[Term],
        scope: Scope,
        node: Call | None,
        call: Expression | None = None,
    ) -> Term:
        tracer, memory = self._tracer, self._memory
        outer, before = (tracer.function, tracer.call, tracer.place, tracer.step), memory.state
        since = tracer.algebra.counter().rank
        memory.state = dict(before)
        tracer.function, tracer.call = callee, call
        scope = scope._replace(leaving=None).into(node.body if node else [])
        unknowns = (memory.unknown(one.type, scope.counters) for one in callee.parameters)
        for parameter, value in zip(callee.parameters, chain(arguments, unknowns), strict=False):
            tracer.bind(parameter, value, scope)
        others = [one.function for one in self._stack]
        self._stack.append(Frame(callee, set()))
        recurs = callee.recursive and callee in reached_from(callee, avoiding=others)
        exits = tracer.block(callee.body, self._recursion(scope, node) if recurs else scope)
        frame = self._stack.pop()
        returning = [one for one in exits if one.kind != "halt"]
        tracer.halted = not returning and not recurs
        state = memory.merge(returning or exits, scope.counters) if exits else memory.state
        result = state.get(RESULT)
        if result and callee.result.kind == "struct" and (returned := object_of(result)):
            returned.automatic = False  # the caller has yet to copy it
        memory.state = dict(state)
        for key in state.keys() - before.keys():
            if not _lasts(key, since):
                del memory.state[key]
        tracer.function, tracer.call, tracer.place, tracer.step = outer
        if recurs:
            self._forget(frame.changing, scope)
        return memory.unknown(callee.result, scope.counters) if recurs or result is None else result

    def _recursion(self, scope: Scope, node: Call | None) -> Scope:
        """All levels are traced as one, with what differs between them unknown."""
        tracer, memory = self._tracer, self._memory
        callee, changing = self._stack[-1]
        counter = tracer.algebra.counter()
        counter.is_data = True
        level = Level(counter, ONE)
        if node:
            nested = not reached_from(callee).isdisjoint(one.function for one in self._stack[:-1])
            cause = total(memory.read(one) for one in callee.parameters if one.type.kind == "int")
            repeats = tracer.supply.given(callee.site, scope)
            repeats = repeats or tracer.supply.repeats(callee.site, scope, cause, nested)
            level = Level(counter, repeats.number, None, repeats.spread)
            node.origin = repeats.origin
        inside = scope.inside(level)
        self._forget({one for one in callee.parameters if not _passed_on(callee, one)}, inside)
        passes = 0
        while True:
            passes += 1
            top, since = dict(memory.state), tracer.algebra.counter().rank
            exits = tracer.block(callee.body, inside.rehearsal())
            changed = memory.changes(top, exits, since, passes)
            changed -= changing | set(callee.parameters)
            memory.state = top
            if not changed:
                return inside
            changing |= changed
            self._forget(changed, inside)

    def _forget(self, keys: set[Any], scope: Scope) -> None:
        for key in keys:
            self._memory.state[key] = self._memory.like(self._memory.read(key), scope.counters)

    def _library(self, node: Expression, arguments: list[Term], scope: Scope) -> Term:
        tracer, memory, name = self._tracer, self._memory, node.name
        real = scope.nodes is not None
        if real and name in tracer.function.foreign:
            tracer.supply.note("no_source", name)
        if how := library.ending_of_call(node, tracer.function):
            tracer.halted = True
            if real and how == "failure" and (not arguments or arguments[0]):
                tracer.supply.note("stops_early", tracer.place)
            return ZERO
        if (result := tracer.arithmetic.library(name, node.type, arguments)) is not None:
            return result
        sizes = library.ALLOCATORS.get(name)
        if sizes is not None and len(arguments) > max(sizes, default=0):
            size = product(arguments[at] for at in sizes) if sizes else None
            made = memory.new_object(size=size, presumed=True)
            memory.copy_pointers(made, arguments)  # as realloc does
            return made
        if name == "posix_memalign" and len(arguments) == 3 and node.operands[0].type.element:
            made = memory.new_object(size=arguments[2], presumed=True)
            memory.store(
                arguments[0], Cell(node.operands[0].type.element, "", ""), made, scope.counters
            )
            return ZERO
        if not library.READS_ONLY.fullmatch(name):
            reach = 1 if library.WRITES_FIRST.fullmatch(name) else None
            for operand, address in list(zip(node.operands, arguments, strict=True))[:reach]:
                self._overwrite(operand, address, scope)
                memory.copy_pointers(address, arguments)
        return memory.unknown(node.type, scope.counters)

    def _overwrite(self, operand: Expression, address: Term, scope: Scope) -> None:
        while operand.op == "cast" and not _is_constant(operand):
            operand = operand.operands[0]
        if operand.type.points and not _is_constant(operand):
            inner = operand.operands[0] if operand.op == "address" else operand
            scalar = inner.op == "member" and inner is not operand and inner.type.kind != "struct"
            in_array = operand.type.element and operand.type.element.kind != "struct"
            member = inner.name if scalar else member_at(address) if in_array else ""
            self._memory.clobber(address, scope.counters, member)


def _is_constant(pointer: Expression) -> bool:
    return bool(pointer.type.element and pointer.type.element.spelling.startswith("const "))


def _lasts(key: Any, since: int) -> bool:
    if isinstance(key, Variable):
        return key.storage == "global"
    return key != RESULT and not (key[0].automatic and key[0].pointer.rank > since)


def _passed_on(function: Function, parameter: Variable) -> bool:
    """Whether every level of a recursion gets the same value."""
    if parameter.in_memory or parameter in written(function.expressions):
        return False
    if any(
        function in reached_from(one) for one in function.callees.values() if one is not function
    ):
        return False
    at = function.parameters.index(parameter)
    calls = (one for one in function.expressions if one.op == "call" and one.name == function.name)
    return all(at < len(one.operands) and one.operands[at].variable is parameter for one in calls)
