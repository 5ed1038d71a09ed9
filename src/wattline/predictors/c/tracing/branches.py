"""`if`, `switch`, and the operators that may skip an operand."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from wattline.predictors.c.flow import Arm, Branch, Origin
from wattline.predictors.c.opcodes import switch_opcode
from wattline.predictors.c.symbolic.terms import ONE, ZERO, Term, negate, select, total
from wattline.predictors.c.syntax import Case, Expression, If, Jump, Place, Site, Statement, Switch
from wattline.predictors.c.tracing.library import ending, ending_of_call
from wattline.predictors.c.tracing.memory import RESULT, is_tame
from wattline.predictors.c.tracing.scope import Exit, Scope, guard_of, scaled
from wattline.predictors.c.tracing.supply import Choice

if TYPE_CHECKING:
    from wattline.predictors.c.tracing.tracer import Tracer


def _branch(
    tracer: "Tracer", site: Site, origin: Origin, scope: Scope, **fields: Any
) -> Branch | None:
    if scope.nodes is None:
        return None
    fields |= tracer.node(site.place, "branch", scope) | {"kind": site.kind}
    made = Branch(**fields, origin=origin)
    tracer.add(made, scope)
    return made


def _arm(
    tracer: "Tracer", branch: Branch | None, label: str, place: Place, scope: Scope, reach: Scope
) -> Scope | None:
    """The scope of its body, or None if that never runs. `reach` adds cases that fall into it."""
    if branch is None:
        return reach if reach.guard else None
    branch.arms.append(Arm(**tracer.node(place, "branch", scope), label=label))
    return reach.into(branch.arms[-1].body) if tracer.count(reach, place).high else None


def _leaves(body: Sequence[Statement]) -> bool:
    return bool(body) and isinstance(body[-1], Jump) and body[-1].kind != "continue"


def _rejoined(tracer: "Tracer", exits: list[Exit], scope: Scope) -> list[Exit]:
    if exits and all(one.kind == "next" for one in exits):
        return [Exit("next", ONE, tracer.memory.merge(exits, scope.counters))]
    return exits


def two_ways(tracer: "Tracer", statement: If, scope: Scope) -> list[Exit]:
    site, bodies = statement.site, (statement.then, statement.otherwise)
    passes, step = tracer.evaluate(site.place, statement.test, scope, "branch", as_test=True)
    choices = [
        Choice(condition, ending(body, tracer.function), _leaves(body))
        for condition, body in zip((passes, negate(passes)), bodies, strict=True)
    ]
    shares, origin = tracer.supply.weigh(site, choices, scope)
    branch = _branch(tracer, site, origin, scope, test=step, operations={"IFBR": 1})
    if branch:
        tracer.tally.derive(scope.where(shares[1]), scope, -1, scope.where(shares[0]))
    before, exits = tracer.memory.state, []
    for label, share, body in zip(("then", "else"), shares, bodies, strict=True):
        taken = scope.where(share)
        if inside := _arm(tracer, branch, label, site.place, taken, taken):
            tracer.memory.state = dict(before)
            exits += scaled(tracer.block(body, inside), share)
    return _rejoined(tracer, exits, scope)


def many_ways(tracer: "Tracer", statement: Switch, scope: Scope) -> list[Exit]:
    site, memory, algebra = statement.site, tracer.memory, tracer.algebra
    value, step = tracer.evaluate(site.place, statement.test, scope, "branch")
    cases = list(statement.cases)
    if not any(case.default for case in cases):
        cases.append(Case(site.place, (), True, ()))

    def within(low: int, high: int) -> Term:
        return algebra.holds(value - low) * algebra.holds(-value + high)

    matches = [total(within(*one) for one in case.ranges) for case in cases]
    unmatched = ONE
    if ranges := sorted(one for case in cases for one in case.ranges):
        gaps = [within(a + 1, b - 1) for (_, a), (b, _) in pairwise(ranges) if a + 1 < b]
        below, above = ranges[0][0] - 1, ranges[-1][1] + 1
        unmatched = total([algebra.holds(-value + below), *gaps, algebra.holds(value - above)])
    choices = [
        Choice(one + unmatched if case.default else one, ending(case.body, tracer.function))
        for one, case in zip(matches, cases, strict=True)
    ]
    shares, origin = tracer.supply.weigh(site, choices, scope)
    own = {switch_opcode("SW", statement.test): 1}
    branch = _branch(tracer, site, origin, scope, test=step, operations=own)
    scope = scope._replace(leaving=None)
    before = memory.state
    exits: list[Exit] = []
    falling: list[Exit] = []
    for case, share in zip(cases, shares, strict=True):
        entering = [*falling, *scaled([Exit("next", ONE, dict(before))], share)]
        reach, falling = guard_of(entering, "next"), []
        inside = _arm(
            tracer, branch, _label(case), case.place, scope.where(share), scope.where(reach)
        )
        if branch:
            branch.arms[-1].operations = {switch_opcode("CA", statement.test): 1}
        if inside:
            memory.state = memory.merge(entering, scope.counters)
            for way in scaled(tracer.block(case.body, inside), reach):
                (falling if way.kind == "next" else exits).append(way)
    ends = [one._replace(kind="next") if one.kind == "break" else one for one in exits + falling]
    return _rejoined(tracer, ends, scope)


def _label(case: Case) -> str:
    values = ", ".join(str(a) if a == b else f"{a} ... {b}" for a, b in case.ranges)
    return "default" if case.default else f"case {values}"


def operator(tracer: "Tracer", node: Expression, scope: Scope) -> Term:
    """`?:`, `&&` or `||`."""
    memory, site, place = tracer.memory, node.site, tracer.place
    assert site
    passes = tracer.test(node.operands[0], scope)
    conditions = (passes, negate(passes))
    ways = {"&&": (node.operands[1], None), "||": (None, node.operands[1])}
    operands = ways.get(node.op) or node.operands[1:]
    choices = [
        Choice(condition, ending_of_call(one, tracer.function) if one else None)
        for condition, one in zip(conditions, operands, strict=True)
    ]
    shares, origin = tracer.supply.weigh(site, choices, scope)
    own = {"IFBR": 1} if node.op == "?:" else {}
    branch = _branch(tracer, site, origin, scope, expression=node, operations=own)
    before, exits, values = memory.state, [], []
    for label, share, operand in zip(("then", "else"), shares, operands, strict=True):
        taken, value = scope.where(share), None
        if inside := _arm(tracer, branch, label, site.place, taken, taken):
            memory.state, value = dict(before), ONE if label == "then" else ZERO
            if operand:
                value, step = tracer.evaluate(place, operand, inside, as_test=node.op != "?:")
                tracer.add(step, inside)
            exits.append(Exit("next", share, memory.state | {RESULT: value}))
        values.append(value)
    memory.state = memory.merge(exits, scope.counters) if exits else before
    merged = memory.state.pop(RESULT, ZERO)
    then, otherwise = values
    if node.op == "?:" or then is None or otherwise is None:
        return merged
    # The data stay in the value, so that a loop's test can tell which settings it lacks.
    if is_tame(both := select(passes, then, otherwise)):
        return both
    return tracer.algebra.holds(memory.unknown(None, scope.counters))
