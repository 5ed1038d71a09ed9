"""Counts that the code does not settle: given, learnt, asked for, bounded, or else an error."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, Protocol

from wattline.core.caveat import Caveat, listed
from wattline.core.errors import WattlineError
from wattline.predictors.c.flow import Origin
from wattline.predictors.c.hints import Hint, make_hint
from wattline.predictors.c.program import Program
from wattline.predictors.c.symbolic.bounds import span
from wattline.predictors.c.symbolic.terms import (
    ONE,
    ZERO,
    Odds,
    Term,
    as_term,
    by_cases,
    negate,
    total,
)
from wattline.predictors.c.syntax import Expression, Place, Site, Type
from wattline.predictors.c.tracing.evaluation import Evaluator
from wattline.predictors.c.tracing.formulas import term_of
from wattline.predictors.c.tracing.library import Ending
from wattline.predictors.c.tracing.memory import is_tame
from wattline.predictors.c.tracing.scope import Scope
from wattline.predictors.expression import ExpressionError

EVEN: Odds = (Fraction(1, 2), Fraction(0), Fraction(1))
_NUMBER = Type("float", 8, "double")
_TRIES = 3
_ROUNDING = 1e-6
_CAVEATS = {
    "unknown_branch": "Data decide the branches at {}. Each way is counted equally often, and the "
    "range covers both extremes. Narrow it with `#pragma capp If P` on the line before, or --learn",
    "assumed_success": "Checks that end the program, and tests for null of arguments and "
    "allocations, are taken to pass, at {}",
    "learnt_counts": "Data decide the counts at {}, which were learnt from runs",
    "sampled_counts": "The counts at {} have no closed form; they come from a sample of iterations",
    "no_source": "No source was given for {}, so only the call is counted. Name the file too",
    "stops_early": "With these settings the program ends in failure at {}",
    "wrapping_counter": "Counters that wrap round are taken to start at 0: {}. Change them with "
    "--set",
    "argument_count": "argc is taken to be {}; change it with --set argc=N",
    "initial_values": "Globals that nothing changes keep their initial values: {}. Change them "
    "with --set",
}


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Knowledge(Protocol):
    """What small runs showed, extrapolated to the sizes in hand. None for code they never ran."""

    def called_by(self, call: Expression | None) -> "Knowledge":
        """What holds of a function when this is its call."""

    def repeats(self, site: Site, nested: bool) -> Estimate | None:
        """Iterations per entry of a loop, or calls per outermost call of a recursion."""

    def ends_by_test(self, site: Site) -> float:
        """The share of a loop's entries that no jump ends."""

    def shares(self, site: Site) -> Sequence[float] | None:
        """Of a branch's arms."""


class Repeats(NamedTuple):
    number: Term
    origin: Origin
    spread: tuple[float, float] = (1, 1)
    last_test: Term = ONE  # how often a failed test ends the loop


class Choice(NamedTuple):
    """One arm of a branch."""

    condition: Term
    ending: Ending = None
    leaves: bool = False  # the enclosing loop


class Supply:
    def __init__(
        self,
        evaluator: Evaluator,
        program: Program,
        ask: Callable[[str], str] | None,
        learnt: Knowledge | None,
    ) -> None:
        self._evaluator = evaluator
        self._memory, self._algebra = evaluator.memory, evaluator.algebra
        self._program, self._ask, self._knowledge = program, ask, learnt
        self.notes: dict[str, dict[str, None]] = {}

    @property
    def _learnt(self) -> Knowledge | None:
        return self._knowledge and self._knowledge.called_by(self._evaluator.call)

    def note(self, code: str, subject: Place | str) -> None:
        if isinstance(subject, Place):
            subject = f"{subject.file.rpartition('/')[2]}:{subject.line}"
        self.notes.setdefault(code, {})[subject] = None

    def caveats(self) -> list[Caveat]:
        return [
            Caveat(code, _CAVEATS[code].format(listed(list(subjects), 20)) + ".")
            for code, subjects in self.notes.items()
        ]

    def require(self, wanted: frozenset[str] | set[str], place: Place) -> None:
        """An integer parameter of the predicted function is never guessed."""
        unset = [
            one.name
            for one in self._program.entry.parameters
            if one.type.kind == "int" and one.name not in self._memory.values
        ]
        if missing := [name for name in unset if name in wanted]:
            others = [name for name in unset if name not in missing]
            raise WattlineError(
                f"{place}: this needs the parameter{'s' * (len(missing) > 1)} {listed(missing)} of "
                f"{self._program.entry.name}: give {_settings(missing)}"
                + (f" (also without a value: {listed(others)})" if others else "")
            )

    def _look_up(self, name: str) -> Term | None:
        evaluator = self._evaluator
        found = evaluator.look_up(name)
        if found is not None and not found.is_data:
            return found
        if given := self._memory.setting(name, _NUMBER):
            return given
        constant = None if found else self._program.constant(name, evaluator.function)
        return None if constant is None else as_term(Fraction(str(constant)))

    def _terms(self, hint: Hint, scope: Scope) -> list[Term] | None:
        try:
            return [term_of(one, self._look_up, self._algebra) for one in hint.formulas]
        except ExpressionError as error:
            if scope.nodes is None:
                return None
            raise WattlineError(f"{hint.written}: {error}") from None

    def given(self, site: Site, scope: Scope) -> Repeats | None:
        hint = self._program.hints.get(site)
        if not (hint and (terms := self._terms(hint, scope))):
            return None
        least = int(site.kind == "function")
        if len(terms) > 1 or (not terms[0].free and not least <= terms[0].value < 1e100):
            raise WattlineError(f"{hint.written}: the count must be one number, at least {least}")
        return Repeats(terms[0], "given")

    def learnt(self, site: Site, nested: bool = False) -> Repeats | None:
        if not (self._learnt and (estimate := self._learnt.repeats(site, nested))):
            return None
        self.note("learnt_counts", site.place)
        value, low, high = estimate
        spread = (low / value, high / value) if value else (1, 1)
        last_test = _rounded(self._learnt.ends_by_test(site)) if site.kind == "loop" else ONE
        return Repeats(_rounded(value, 9), "learnt", spread, last_test)

    def repeats(self, site: Site, scope: Scope, cause: Term, nested: bool = False) -> Repeats:
        """For a loop or recursion whose count the code does not tell. `cause` is what stops it."""
        settable = all(atom.wanted for atom in cause.free if atom.is_data)
        if settable:
            self.require(cause.wanted, site.place)
        if learnt := self.learnt(site, nested):
            return learnt
        loop = site.kind == "loop"
        word = "Loop" if loop else "Calls"
        name = self._evaluator.function.name
        what = "iterations per entry of this loop"
        what = what if loop else f"calls of the recursive {name} for each outermost one"
        problem = ""
        for _ in range(_TRIES):
            if not self._ask or not (
                text := self._ask(f"{problem}{site.place}: how many {what}? ")
            ):
                break
            try:
                hint = make_hint(str(site.place), word, text, site.place.file, range(0))
                self._program.hints[site] = hint
                if answer := self.given(site, scope):
                    return answer
            except WattlineError as error:
                self._program.hints.pop(site, None)
                problem = f"{error}\n"
        ways = [f"give {_settings(sorted(cause.wanted))}"] if settable and cause.wanted else []
        ways.append(f"put `#pragma capp {word} COUNT` on the line before")
        ways.append(f"put `{site.place.line}:{word}:COUNT` in a file named with --loop-counts")
        ways.append("learn from runs that reach it" if self._learnt else "let it run with --learn")
        names = listed(sorted(cause.wanted)) if settable else ""
        state = f"depends on {names}, which has no value" if names else "is unknown"
        raise WattlineError(
            f"{site.place}: the number of {what} {state}; {', '.join(ways[:-1])}, or {ways[-1]}"
        )

    def weigh(self, site: Site, arms: Sequence[Choice], scope: Scope) -> tuple[list[Term], Origin]:
        """Each arm's condition or probability."""
        conditions = [one.condition for one in arms]
        real = scope.nodes is not None
        if hint := self._program.hints.get(site):
            shares = self._given_shares(hint, len(arms), scope)
            if shares and (real or ONE in shares):
                return shares, "given"
            return self._chances([Choice(ONE)] * len(arms), scope), "given"
        if not any(one.free for one in conditions):
            return conditions, "exact"
        data = any(one.is_data or not is_tame(one) for one in conditions)
        learnt = self._learnt.shares(site) if self._learnt and data else None
        ends = [one.ending == "failure" or bool(one.ending and data and not learnt) for one in arms]
        if any(ends) and any(one and not end for one, end in zip(conditions, ends, strict=True)):
            if real:
                self.note("assumed_success", site.place)
            arms = [Choice(ZERO) if end else one for one, end in zip(arms, ends, strict=True)]
            if sum(bool(one.condition) for one in arms) == 1:
                return [ONE if one.condition else ZERO for one in arms], "assumed"
        if not data:
            return conditions, "exact"
        if real:
            leaves = [atom for one in conditions for atom in one.free if atom.is_data]
            if all(atom.wanted for atom in leaves):
                self.require({name for atom in leaves for name in atom.wanted}, site.place)
            self.note("learnt_counts" if learnt else "unknown_branch", site.place)
        if learnt and (real or max(learnt) == 1):
            return _whole([_rounded(one, 9) for one in learnt]), "learnt"
        chances = self._chances(arms, scope)
        if len(arms) == 2 and is_tame(conditions[0]):
            taken = _blurred(conditions[0], chances[0])
            return [taken, negate(taken)], "bounded"
        return chances, "bounded"

    def _given_shares(self, hint: Hint, arms: int, scope: Scope) -> list[Term] | None:
        terms = self._terms(hint, scope)
        if terms is None or (scope.nodes is None and any(one.free for one in terms)):
            return None
        if len(terms) not in (arms - 1, arms):
            raise WattlineError(
                f"{hint.written}: this needs {arms - 1} probabilit{'ies' if arms > 2 else 'y'}"
                + ", one for each group of cases in order" * (arms > 2)
            )
        terms = [one if one.free else _rounded(self._algebra.pin(one), 15) for one in terms]
        shares = [*terms, ONE - total(terms)][:arms]
        if abs(span(total(shares))[1] - 1) > _ROUNDING or any(
            not one.free and one.value < -_ROUNDING for one in shares
        ):
            raise WattlineError(f"{hint.written}: probabilities lie from 0 to 1, and add up to 1")
        return shares

    def _chances(self, arms: Sequence[Choice], scope: Scope) -> list[Term]:
        possible = [at for at, one in enumerate(arms) if one.condition]
        possible.sort(key=lambda at: not arms[at].leaves)
        shares = [ZERO] * len(arms)
        # By halves, so that an arm of a long switch rests on few chances.
        groups = [(possible, ONE)]
        for group, share in groups:
            if not (half := len(group) // 2):
                shares[group[0]] = share
                continue
            odds = (Fraction(half, len(group)), *EVEN[1:])
            if arms[group[0]].leaves and scope.leaving and not arms[group[-1]].leaves:
                odds = scope.leaving
            chance = self._algebra.chance(odds)
            groups.append((group[:half], share * chance.term))
            groups.append((group[half:], share * chance.opposite.term))
        return shares


def _blurred(condition: Term, chance: Term) -> Term:
    """In `i > 0 && a[i] > x`, only the second part is left to chance."""
    if not condition.is_data:
        return condition
    exact = next((one for one in condition.conditions() if not one.term.is_data), None)
    return by_cases(exact, condition, lambda case: _blurred(case, chance)) if exact else chance


def _rounded(number: float, digits: int = 6) -> Term:
    if isinstance(number, int | Fraction):
        return as_term(number)
    return as_term(Fraction(f"{number:.{digits}g}"))


def _whole(shares: list[Term]) -> list[Term]:
    """The largest takes up the rounding."""
    at = shares.index(max(shares, key=lambda one: one.offset))
    return [*shares[:at], shares[at] + 1 - total(shares), *shares[at + 1 :]]


def _settings(names: Sequence[str]) -> str:
    return " ".join(f"--set {name}=VALUE" for name in names[:6])
