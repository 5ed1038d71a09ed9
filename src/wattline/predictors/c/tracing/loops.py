"""One entry into a loop.

The body is first rehearsed with a placeholder for each variable that it changes. That shows how
they move and when the loop stops, and then the body is traced once for all its iterations.
"""

from contextlib import suppress
from fractions import Fraction
from math import ceil, inf, log2
from typing import TYPE_CHECKING, Any

from wattline.predictors.c.flow import Loop
from wattline.predictors.c.opcodes import LOOPS
from wattline.predictors.c.symbolic.bounds import first, span
from wattline.predictors.c.symbolic.terms import (
    ONE,
    ZERO,
    Atom,
    Odds,
    StuckError,
    Term,
    as_term,
    negate,
)
from wattline.predictors.c.syntax import Repeat, Type, Variable
from wattline.predictors.c.tracing.arithmetic import is_bool, is_narrow
from wattline.predictors.c.tracing.memory import RESULT, Object, cell_of, is_tame, object_of
from wattline.predictors.c.tracing.recurrences import Recurrence, Solver
from wattline.predictors.c.tracing.scope import (
    Exit,
    Level,
    Scope,
    State,
    differing,
    guard_of,
    scaled,
)
from wattline.predictors.c.tracing.supply import EVEN, Repeats

if TYPE_CHECKING:
    from wattline.predictors.c.tracing.tracer import Tracer

_ENDS = ("done", "break", "return", "halt")


class LoopTrace:
    def __init__(self, tracer: "Tracer", loop: Repeat, scope: Scope) -> None:
        self._tracer, self._loop, self._scope = tracer, loop, scope
        self._memory, self._algebra = tracer.memory, tracer.algebra
        self._counter = self._algebra.counter()
        self._varies = scope.counters | {self._counter}
        self._before = self._memory.state
        self._placeholders: dict[Any, Atom] = {}
        self._tops: State = {}  # what each key holds as an iteration begins
        self._entered = ONE  # the test, in a loop that has it first

    def run(self) -> list[Exit]:
        tracer, scope, site = self._tracer, self._scope, self._loop.site
        given = tracer.supply.given(site, scope)
        exits = self._rehearse()
        system = self._system(exits)
        stop = guard_of(exits, *_ENDS)
        solver = Solver(tracer.arithmetic, self._counter, system, stop)
        for name in sorted(solver.restarted):
            tracer.supply.note("wrapping_counter", name)
        unwrapped = dict(solver.solved)
        last = None if given or site in tracer.program.hints else self._last(solver, stop)
        repeats = given
        if last is not None:
            entered = self._at(self._algebra.substitute(self._entered, solver.solved), last)
            repeats = Repeats(last + entered, "exact")
            if repeats.number.free and scope.guard.denominator > 1:
                # Data choose which entries happen, and they may favour the long or the short ones.
                repeats = tracer.supply.learnt(site) or repeats
        elif not repeats and scope.nodes is not None:
            self._memory.state = self._before
            cause = self._cause(system, stop)
            repeats = tracer.supply.repeats(site, scope, cause)
        self._bound(repeats)
        if repeats and (wrapping := self._overflowing(unwrapped, stop, repeats.number)):
            self._memory.state = self._before
            tracer.wrapping |= wrapping
            exits = LoopTrace(tracer, self._loop, scope).run()
            tracer.wrapping -= wrapping
            return exits
        heads = self._heads(solver, system)
        returns = EVEN
        if repeats and scope.nodes is not None:
            returns = self._trace(repeats, last, heads, exits)
        if last is not None and not self._counter.is_data:
            with suppress(StuckError), self._algebra.limited():
                return self._after(last, heads, exits)
        return self._after_unknown(repeats, heads, exits, returns)

    def _rehearse(self) -> list[Exit]:
        memory, changing = self._memory, self._tracer.changing(self._loop)
        inside = self._scope.inside(Level(self._counter, ONE)).rehearsal()
        passes = 0
        while True:
            passes += 1
            for key in changing:
                local = isinstance(key, Variable) and key.storage != "global"
                if key not in self._placeholders and (key in self._before or not local):
                    made = self._placeholders[key] = Atom("placeholder")
                    kind = self._type(key)
                    made.varies, made.real = self._varies, bool(kind and kind.kind == "float")
                    # A pointer's placeholder is its offset, so that its object cancels in tests.
                    target = object_of(memory.read(key, self._before))
                    self._tops[key] = made.term + (target.pointer.term if target else 0)
            top = self._before | self._tops
            memory.state = dict(top)
            exits = self._iteration(inside, inside, None)
            changed = memory.changes(top, exits, self._counter.rank, passes)
            if changed <= self._placeholders.keys():
                return exits
            changing |= dict.fromkeys(changed)

    def _type(self, key: Any) -> Type | None:
        cell = cell_of(key)
        return key.type if isinstance(key, Variable) else cell.type if cell else None

    def _system(self, exits: list[Exit]) -> dict[Atom, Recurrence]:
        memory, system = self._memory, {}
        following = next((one.state for one in exits if one.kind == "next"), self._tops)
        for key, placeholder in self._placeholders.items():
            base = self._tops[key] - placeholder.term
            start, then = (memory.read(key, state) - base for state in (self._before, following))
            system[placeholder] = Recurrence(self._type(key), start, then)
        return system

    def _iteration(self, testing: Scope, inside: Scope, node: Loop | None) -> list[Exit]:
        """In a real trace, the loop's extent already says where the test passes."""
        tracer, loop, memory = self._tracer, self._loop, self._memory
        exits: list[Exit] = []
        passes = ONE
        if loop.kind != "do":
            passes = self._test(testing, node)
            exits = scaled([Exit("done", ONE, dict(memory.state))], negate(passes))
            if node is None:
                self._entered = passes
            else:
                passes = ONE if node.iterations.high else ZERO
            if not passes:
                return exits
        body = tracer.block(loop.body, inside)
        onward = [one for one in body if one.kind in ("next", "continue")]
        body = [one for one in body if one.kind in _ENDS]
        if onward:
            guard = guard_of(onward, "next", "continue") if body else ONE
            memory.state = memory.merge(onward, self._varies)
            if loop.advance:
                _, step = tracer.evaluate(
                    loop.test_place, loop.advance, inside.where(guard), "loop"
                )
                if node:
                    node.advance = step
            if loop.kind == "do":
                again = self._test(inside.where(guard), node)
                body += scaled([Exit("done", guard, dict(memory.state))], negate(again))
                guard *= again
            body.append(Exit("next", guard, memory.state))
        return exits + scaled(body, passes)

    def _test(self, scope: Scope, node: Loop | None) -> Term:
        if not self._loop.test:
            return ONE
        place, test = self._loop.test_place, self._loop.test
        passes, step = self._tracer.evaluate(place, test, scope, "loop", as_test=True)
        if node:
            node.test = step
        return passes

    def _last(self, solver: Solver, stop: Term) -> Term | None:
        """The iteration in which the loop stops, if the code tells."""
        with suppress(StuckError):
            with self._algebra.limited():
                closed = self._algebra.substitute(stop, solver.solved)
                if closed.is_data or not closed.free.isdisjoint(self._placeholders.values()):
                    raise StuckError
                exists, at = first(self._algebra, closed, self._counter)
                endless = negate(exists)
            if exists and is_tame(at) and not self._tracer.reaches(endless, self._scope):
                return at
        return solver.follow() if stop else None

    def _overflowing(
        self, forms: dict[Atom, Term], stop: Term, trips: Term
    ) -> set[Variable | Object]:
        """The narrow variables that their formulas take beyond what they can hold."""
        tracer, found = self._tracer, set[Variable | Object]()
        for key, placeholder in self._placeholders.items():
            kind, form = self._type(key), forms.get(placeholder)
            if not kind or not is_narrow(kind) or is_bool(kind) or form is None:
                continue
            if self._counter.is_data or (final := self._at(form, trips)).is_data:
                continue
            beyond = tracer.arithmetic.overflow(final, kind, placeholder in stop.free)
            if beyond == ONE or tracer.reaches(beyond, self._scope):
                found.add(key if isinstance(key, Variable) else key[0])
        return found - tracer.wrapping

    def _cause(self, system: dict[Atom, Recurrence], stop: Term) -> Term:
        """The data on which the stop depends, to tell a missing setting from unknown data."""
        needed = list(stop.free)
        for atom in needed:
            if rule := system.get(atom):
                needed += (rule.start.free | rule.following.free).difference(needed)
        data = [one for one in needed if one.is_data and not (one.target and one.target.presumed)]
        return Term({(one,): 1 for one in data})

    def _bound(self, repeats: Repeats | None) -> None:
        counter = self._counter
        if repeats is None:
            return
        number = repeats.number
        whole = number.denominator == 1 and number.is_rational
        counter.is_data = repeats.origin == "learnt" or (repeats.origin == "given" and not whole)
        if (most := span(number)[1]) < inf:
            counter.most = max(ceil(most), 0) + 1  # the test runs once more
        counter.trips = None if number.free else number

    def _heads(self, solver: Solver, system: dict[Atom, Recurrence]) -> dict[Atom, Term]:
        """What each placeholder stands for."""
        heads = dict(solver.solved)
        for placeholder, ratio in solver.growing.items():
            bits = 8 * (system[placeholder].type or Type("int", 8, "")).size
            if (self._counter.most - 2) * log2(ratio) > bits and self._scope.nodes is not None:
                heads = {
                    key: form for key, form in heads.items() if not _grows(form, self._counter)
                }
        for key, placeholder in self._placeholders.items():
            if placeholder not in heads:
                _, start, following = system[placeholder]
                base = self._tops[key] - placeholder.term
                other = self._memory.like(start + base, self._varies, following + base)
                heads[placeholder] = other - base
        return heads

    def _trace(
        self,
        repeats: Repeats,
        last: Term | None,
        heads: dict[Atom, Term],
        rehearsed: list[Exit],
    ) -> Odds:
        """Count the body, and return how likely the loop is to end in a `return`."""
        tracer, loop, scope, counter = self._tracer, self._loop, self._scope, self._counter
        node = Loop(
            **tracer.node(loop.site.place, "loop", scope),
            operations={LOOPS[loop.kind]: 1},
            kind=loop.kind,
            last_line=loop.last_line,
            origin=repeats.origin,
        )
        tracer.add(node, scope)

        def level(number: Term) -> Level:
            extent = number if counter.is_data else self._algebra.holds(number - counter.term - 1)
            return Level(counter, extent, node, repeats.spread)

        node.iterations = tracer.count(scope.inside(level(repeats.number)), loop.site.place)
        middle = int(node.trips / 2) if node.trips > 2 else 0
        inside = scope.inside(level(repeats.number)._replace(typical=middle)).into(node.body)
        ways = [one for one in rehearsed if one.kind in _ENDS]
        tests = repeats.number + repeats.last_test if last is None or counter.is_data else last + 1
        if last is None and ways:
            once = Fraction(1 / max(node.trips, 1)).limit_denominator(10**12)
            inside = inside._replace(leaving=(once / len(ways), once * (len(ways) == 1), once))
        testing = scope.inside(level(tests)._replace(typical=middle))
        if last == repeats.number and not counter.is_data:
            tracer.tally.derive(testing, inside, 1, scope)
        self._memory.state = self._before | self._with(heads)
        exits = self._iteration(testing, inside, node)
        tracer.forget_changing(loop)
        if not any(one.kind == "return" for one in ways):
            return EVEN
        returns = tracer.count(inside.where(guard_of(exits, "return")))
        shares = (min(Fraction(one / node.runs.value), Fraction(1)) for one in returns[:3])
        middle_share, low, high = (one.limit_denominator(10**9) for one in shares)
        return (middle_share, low, high) if node.origin != "learnt" else (middle_share,) * 3

    def _with(self, heads: dict[Atom, Term]) -> State:
        return {key: self._algebra.substitute(top, heads) for key, top in self._tops.items()}

    def _at(self, term: Term, iteration: Term) -> Term:
        return self._algebra.substitute(term, {self._counter: iteration})

    def _after(self, last: Term, heads: dict[Atom, Term], exits: list[Exit]) -> list[Exit]:
        algebra, memory, varies = self._algebra, self._memory, self._scope.counters
        finals = {placeholder: self._at(head, last) for placeholder, head in heads.items()}
        ends = [one for one in exits if one.kind in _ENDS]
        results = []
        for kind, guard, state in ends:
            taken = ONE if len(ends) == 1 else algebra.substitute(guard, finals)
            if not taken:
                continue
            after = dict(state)
            for key in differing(state, self._before):
                if not (value := state[key]).free.isdisjoint(finals):
                    final = algebra.substitute(value, finals)
                    after[key] = final if is_tame(final) else memory.like(value, varies)
            results.append(Exit("next" if kind in ("done", "break") else kind, taken, after))
        return results

    def _after_unknown(
        self,
        repeats: Repeats | None,
        heads: dict[Atom, Term],
        exits: list[Exit],
        returns: Odds,
    ) -> list[Exit]:
        kinds = {one.kind for one in exits if one.kind in _ENDS}
        given = repeats and repeats.origin == "given" and not self._counter.is_data
        if repeats and given and kinds == {"done"} and self._loop.kind != "do":
            return self._after(repeats.number, heads, exits)
        varies = self._scope.counters
        after = dict(self._before)
        for key, head in self._with(heads).items():
            steady = self._counter not in head.varies and all(
                self._memory.read(key, one.state) == self._tops[key] for one in exits
            )
            after[key] = head if steady else self._memory.like(head, varies)
        if "return" not in kinds:
            return [Exit("halt" if kinds == {"halt"} else "next", ONE, after)]
        returned = after | {RESULT: self._memory.unknown(self._tracer.function.result, varies)}
        if not kinds & {"done", "break"}:
            return [Exit("return", ONE, returned)]
        certain = returns[1] == returns[2]
        if repeats and repeats.origin == "exact" and returns[0] not in (0, 1):
            certain, returns = False, EVEN  # which entries return is no longer known
            if self._scope.nodes is not None:
                self._tracer.supply.note("unknown_branch", self._loop.site.place)
        chance = as_term(returns[0]) if certain else self._algebra.chance(returns).term
        ways = [Exit("return", chance, returned), Exit("next", negate(chance), after)]
        return [one for one in ways if one.guard]


def _grows(form: Term, counter: Atom) -> bool:
    return any(one.kind == "power" and counter in one.free for one in form.atoms())
