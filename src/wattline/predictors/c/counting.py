"""How often each part of a program runs at given sizes. No code is run."""

from collections.abc import Callable, Mapping
from math import isfinite
from typing import TYPE_CHECKING

from wattline.core.caveat import listed
from wattline.core.errors import WattlineError
from wattline.predictors.c.flow import Call, Flow
from wattline.predictors.c.program import Program, deep_nesting
from wattline.predictors.c.symbolic.algebra import Algebra
from wattline.predictors.c.symbolic.printing import show_facts
from wattline.predictors.c.symbolic.terms import StuckError, Term, as_term
from wattline.predictors.c.syntax import Variable
from wattline.predictors.c.tracing.arithmetic import wrapped
from wattline.predictors.c.tracing.memory import Memory
from wattline.predictors.c.tracing.scope import Scope
from wattline.predictors.c.tracing.tracer import Tracer

if TYPE_CHECKING:
    from wattline.predictors.c.learning.learnt import Learnt

_MOST_ARGUMENTS = 12  # tried until main's own check of argc passes


def count(
    program: Program,
    values: Mapping[str, float],
    *,
    ask: Callable[[str], str] | None = None,
    learnt: "Learnt | None" = None,
) -> Flow:
    """`ask` gets a question about an unknown count. Its answers are kept in `program`."""
    values = {name.replace("->", "."): value for name, value in values.items()}
    _check(program, values)
    entry = program.entry
    counts_arguments = entry.name == "main" and entry.parameters[:1]
    if not counts_arguments or entry.parameters[0].name in values:
        return _trace(program, values, None, ask, learnt)
    first = None
    for argc in range(learnt.argc if learnt else 1, _MOST_ARGUMENTS + 1):
        flow = _trace(program, values, argc, ask, learnt)
        if not any(one.code == "stops_early" for one in flow.caveats):
            return flow
        first = first or flow
    return first or _trace(program, values, 1, ask, learnt)


def _trace(
    program: Program,
    values: Mapping[str, float],
    argc: int | None,
    ask: Callable[[str], str] | None,
    learnt: "Learnt | None",
) -> Flow:
    entry, algebra = program.entry, Algebra()
    kept = {name: value for name, value in program.constants.items() if name not in values}
    memory = Memory(algebra, {**kept, **values}, from_start=entry.name == "main")
    learnt = learnt and learnt.at(values)
    tracer = Tracer(program, memory, ask, learnt)
    arguments = [_argument(memory, one) for one in entry.parameters]
    memory.reserved.update(one.name for one in entry.parameters if not one.type.points)
    if argc is not None:
        arguments[0] = as_term(argc)
        if any(one.variable is entry.parameters[0] for one in entry.expressions):
            tracer.supply.note("argument_count", str(argc))
    scope = Scope(nodes=[])
    root = Call(
        **tracer.node(entry.place, "call", scope),
        operations={"FCAL": 1},
        name=entry.name,
        callee=entry,
    )
    with deep_nesting(program.files[0]):
        try:
            tracer.calls.enter(entry, arguments, scope, root)
        except StuckError:
            raise WattlineError(
                f"{tracer.place}: the conditions on the way to this line are too many to work "
                "out; give some with `#pragma capp Loop COUNT` or `#pragma capp If P`"
            ) from None
    used = {name: atom.value for name, atom in algebra.parameters.items()}
    sizing = learnt.settings if learnt else ()
    if "stops_early" not in tracer.supply.notes:
        _refuse_unused(program, [name for name in values if name not in (*used, *sizing)])
    for name in kept.keys() & used.keys():
        tracer.supply.note("initial_values", f"{name} = {kept[name]:g}")
    settings = {name: value for name, value in kept.items() if name in used} | dict(values)
    caveats = tracer.supply.caveats()
    if learnt and "learnt_counts" in tracer.supply.notes:
        caveats += learnt.caveats()
    return Flow(root, settings, show_facts(algebra.facts), caveats)


def _argument(memory: Memory, parameter: Variable) -> Term:
    if parameter.type.points or parameter.type.kind == "struct":
        return memory.new_object(parameter.name, presumed=True)
    return memory.named(parameter.name, parameter.type)


def _variables(program: Program) -> dict[str, Variable]:
    """By name; the entry's own win."""
    return {one.name: one for one in (*reversed(program.variables), *program.entry.parameters)}


def _check(program: Program, values: Mapping[str, float]) -> None:
    variables = _variables(program) if values else {}
    for name, value in values.items():
        if not isfinite(value):
            raise WattlineError(f"the value of {name} must be a finite number")
        variable = variables.get(name)
        if variable and variable.type.kind == "int" and wrapped(value, variable.type) != value:
            raise WattlineError(
                f"{variable.place}: {name} is of type {variable.type.spelling}, "
                f"which cannot hold {value}"
            )


def _refuse_unused(program: Program, unused: list[str]) -> None:
    """A setting that changes nothing is a slip, unless these sizes just do not reach its use."""
    entry = program.entry
    hinted = {
        name for hint in program.hints.values() for one in hint.formulas for name in one.names
    }
    for name in (one for one in unused if one not in hinted):
        head, *members = name.replace("[", ".").split(".")
        variable = _variables(program).get(head)
        named = {one.name for f in program.functions for one in f.expressions if one.op == "member"}
        if variable and all(one in named or one.endswith("]") for one in members):
            if members or variable.storage == "global" or variable in entry.parameters:
                continue
            raise WattlineError(
                f"{variable.place}: --set {name} has no effect, since the program itself gives "
                f"{name} its value"
            )
        if program.constant(name, entry) is not None:
            raise WattlineError(f"{name} is a macro; set it with --cflags=-D{name}=VALUE")
        own = [one.name for one in entry.parameters if one.type.kind in ("int", "float")]
        raise WattlineError(
            f"{entry.place}: {entry.name} has no parameter or variable {name[:60]}"
            + (f"; its parameters are {listed(own, 12)}" if own else "")
        )
