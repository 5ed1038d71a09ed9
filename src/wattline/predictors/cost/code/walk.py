"""Follows compiled code through its counters and addresses, without running it.

A loop's first two iterations tell how its counters move, and so where it ends. A few more stand for
all the rest. The count is of the loops that the compiler made, however it unrolled, vectorised or
exchanged those of the source. Where data decide a branch or a loop, or an arm is too rare for a few
iterations to show, the source's counts decide.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count

from wattline.predictors.c.flow import Loop, Node
from wattline.predictors.cost.code.counts import SAMPLES, SourceCounts, SourceLoop
from wattline.predictors.cost.code.graph import Block, CodeLoop
from wattline.predictors.cost.code.integers import holds
from wattline.predictors.cost.code.library import call_library, repeat_string
from wattline.predictors.cost.code.motion import Motion, Test, last_iteration
from wattline.predictors.cost.code.trace import Callers, Pass, Run, Sample, Visit, addresses
from wattline.predictors.cost.code.values import Guess, State, merged

Resolver = Callable[[Block], tuple[str, Block] | None]  # the function that a block ends by calling
Exits = dict[Block | None, tuple[float, State]]  # None is a return

_HURRY_AFTER, _MOST_INSTRUCTIONS = 100_000, 1_500_000
_BLOCK_EFFORT = 8  # as instructions
_TOO_MUCH = "the compiled code has too many loops and call paths to follow"
_MOST_STEPS = 70  # of a loop whose counter doubles or halves
_GAUSS = ((0.0694, 0.1739), (0.33, 0.3261), (0.67, 0.3261), (0.9306, 0.1739))
_GAUSS_IN_A_HURRY = ((0.2113, 0.5), (0.7887, 0.5))
_SAMPLED = 3  # iterations of any long loop: the first two and the last
_ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")


class UnreadableError(Exception):
    """There is no compiled code to follow, or too much of it. The message says which."""


@dataclass
class _Outcome:
    body: Pass
    again: tuple[float, State] | None = None
    exits: Exits = field(default_factory=dict)
    possible_exits: Exits = field(default_factory=dict)  # those that data decide
    tests: dict[Block, Test] = field(default_factory=dict)


def refuse_deep_nests(root: Node) -> None:
    """Three iterations of each long loop are followed, and so all that it holds three times."""
    passes, pending = 0, [(root, 1)]
    for node, times in pending:
        if isinstance(node, Loop) and node.trips >= _SAMPLED:
            passes += (times := times * _SAMPLED)
        pending += ((child, times) for child in node.children)
    if passes * _BLOCK_EFFORT > _MOST_INSTRUCTIONS:
        raise UnreadableError(_TOO_MUCH)


class Walker:
    def __init__(self, counts: SourceCounts, resolve: Resolver) -> None:
        self._counts, self._resolve = counts, resolve
        self._followed = 0
        self._callers: Callers = ()
        self._active: list[str] = []
        self._shares: dict[Block, list[float]] = {}
        self.libraries: set[str] = set()
        self.entered: set[SourceLoop | None] = set()

    @property
    def has_guessed(self) -> bool:
        return bool(self._shares)

    def walk(self, entry: Block, state: State) -> Pass:
        return self._follow(entry, None, state, _Outcome(Pass())).body

    def _follow(
        self, start: Block, loop: CodeLoop | None, state: State, found: _Outcome, weight: float = 1
    ) -> _Outcome:
        """One iteration of `loop`, or a function. Paths part and meet again, each with a weight."""
        waiting: Exits = {start: (weight, state)}
        queue = [(start.order, start)]

        def go(target: Block | None, weight: float, state: State) -> None:
            if loop and target is loop.header:
                found.again = _joined(found.again, weight, state)
            elif target is None or (loop and target not in loop.blocks):
                found.exits[target] = _joined(found.exits.get(target), weight, state)
            else:
                while target.loop is not loop and target.loop and target.loop.parent is not loop:
                    target = (target.loop.parent or target.loop).header
                target = target if target.loop in (loop, None) else target.loop.header
                if target not in waiting:
                    heapq.heappush(queue, (target.order, target))
                waiting[target] = _joined(waiting.get(target), weight, state)

        while queue:
            block = heapq.heappop(queue)[1]
            weight, state = waiting.pop(block)
            if block.loop and block.loop is not loop:
                for target, (share, after) in self._enter(block.loop, weight, state, found).items():
                    go(target, weight * share, after)
                continue
            state = self._execute(block, weight, state, found.body)
            if not block.successors and block.last.name in ("ret", "jmp"):
                go(None, weight, state)
            for target, share in self._successors(block, loop, weight, state, found):
                go(target, weight * share, state if share == 1 else State(state))
        return found

    def _execute(self, block: Block, weight: float, state: State, body: Pass) -> State:
        reached = []
        if block.last.repeated:
            repeat_string(block.last, self._callers, weight, state, body)
        for address, effect in block.steps:
            if address:
                reached.append(at := address(state))
                effect(state, at)
            else:
                effect(state, 0)
        body.visits.append(Visit(block, weight, reached, self._callers))
        body.size += weight * len(block.instructions)
        self._followed += len(block.steps) + _BLOCK_EFFORT
        if self._followed > _MOST_INSTRUCTIONS:
            raise UnreadableError(_TOO_MUCH)
        if block.last.name == "call" or (block.last.name == "jmp" and not block.successors):
            return self._call(block, weight, state, body)
        return state

    def _successors(
        self, block: Block, loop: CodeLoop | None, weight: float, state: State, found: _Outcome
    ) -> list[tuple[Block, float]]:
        successors, condition = block.successors, block.last.condition
        if len(successors) < 2:
            return [(one, 1) for one in successors]
        left, right = state["left"], state["right"]
        leaving = [one for one in successors if loop and one not in loop.blocks]
        is_known = condition and type(left) is int and type(right) is int
        if is_known and (leaving or not self._counts.is_rare(block)):
            if leaving:
                found.tests[block] = Test(condition, leaving[0] is successors[0], left, right)
            return [(successors[not holds(condition, left, right)], 1)]
        if condition in ("p", "np"):  # no operand is NaN
            return [(successors[condition == "p"], 1)]
        if block not in self._shares:
            self._shares[block] = self._counts.shares(block)
        shares = dict(zip(successors, self._shares[block], strict=True))
        for target in leaving:
            found.possible_exits[target] = (1, State(state))
            del shares[target]
        whole = sum(shares.values())
        shares = {one: share / whole if whole else 1 / len(shares) for one, share in shares.items()}
        if (branch := self._counts.branch_at(block)) and branch.origin != "exact":
            found.body.surprises += weight * (1 - max(shares.values(), default=1))
        return [(one, share) for one, share in shares.items() if share > 1e-9]

    def _call(self, block: Block, weight: float, state: State, body: Pass) -> State:
        callee = self._resolve(block)
        if callee is None or callee[0] in self._active:
            call_library(block.last, self._callers, weight, state, body)
            self.libraries.update([block.last.target] if callee is None else [])
            return state
        name, entry = callee
        callers, stack = self._callers, state["rsp"]
        self._callers = (*callers, block.last)
        self._active.append(name)
        state["rsp"] = stack - 8 * (block.last.name == "call")
        if calls := self._counts.calls_per_recursion.get(name):
            # The mean call stands for all of them, so its arguments are not known.
            state.update({one: Guess(state[one]) for one in _ARGUMENTS})
            found = self._follow(entry, None, State(state), _Outcome(Pass()))
            body.visits.append(Run(None, None, [Sample(0, calls, found.body)], weight, False))
            body.size += weight * calls * found.body.size
        else:
            found = self._follow(entry, None, State(state), _Outcome(body), weight)
        self._active.pop()
        self._callers = callers
        after = found.exits.get(None, (0, state))[1]
        # What the callee left on the stack is dead.
        after = State(one for one in after.items() if not _is_below(one[0], stack))
        after["rsp"] = stack
        return after

    def _enter(self, loop: CodeLoop, weight: float, state: State, outer: _Outcome) -> Exits:
        run = Run(loop, self._counts.loop_of(loop), [], weight)
        exits = self._sample(run, loop, state, outer.body)
        run.condense()
        self.entered.add(run.source)
        outer.body.visits.append(run)
        outer.body.size += weight * run.size
        within = {
            to: how for to, how in exits.items() if not loop.parent or to in loop.parent.blocks
        }
        if within and not run.counted:  # leaving the outer loop as well is for its count to decide
            outer.possible_exits |= {to: how for to, how in exits.items() if to not in within}
            exits = within
        whole = sum(share for share, _ in exits.values())
        return {target: (share / whole, after) for target, (share, after) in exits.items()}

    def _iterate(self, loop: CodeLoop, state: State) -> _Outcome:
        return self._follow(loop.header, loop, State(state), _Outcome(Pass()))

    def _sample(self, run: Run, loop: CodeLoop, state: State, outer: Pass) -> Exits:
        states, passes = [state], list[_Outcome]()
        source = run.source
        for iteration in count():
            passes.append(latest := self._iterate(loop, states[-1]))
            run.samples.append(Sample(iteration, 1, latest.body))
            if iteration == 1:
                run.unrolling = _unrolling(run)
            if not latest.again:
                return latest.exits
            states.append(latest.again[1])
            if not iteration:
                continue
            on_data = latest.possible_exits or latest.exits
            if source and (source.origin == "given" or (on_data and source.origin != "exact")):
                break
            if iteration == 1 and (end := self._end(loop, motion := Motion(*states), *passes)):
                self._fill(run, loop, motion, *end)
                return end[1].exits
            earlier = passes[-2].tests
            moving = any(test != earlier.get(block) for block, test in latest.tests.items())
            if not moving or iteration == _MOST_STEPS:
                break
        return self._count_from_source(run, loop, states, outer)

    def _end(
        self, loop: CodeLoop, motion: Motion, first: _Outcome, second: _Outcome
    ) -> tuple[int, _Outcome] | None:
        ends = [
            (last, block.order, block)
            for block, test in second.tests.items()
            if block in first.tests and (last := last_iteration(first.tests[block], test))
        ]
        if not ends:
            return None
        last, _, block = min(ends)
        final, start = self._iterate(loop, motion.at(last)), first.tests[block].gap
        if block not in final.tests:
            return None if final.again else (last, final)
        if final.tests[block].gap == start + last * (second.tests[block].gap - start):
            return None if final.again else (last, final)
        # The counter is steady but the test is not, as in i * i < n.
        low, last, final = 1, 1, second
        while final.again and block in final.tests and last < 1 << 40:
            low, last = last, 2 * last
            final = self._iterate(loop, motion.at(last))
        while not final.again and last - low > 1:
            middle = self._iterate(loop, motion.at(half := (low + last) // 2))
            low, last, final = (half, last, final) if middle.again else (low, half, middle)
        return None if final.again else (last, final)

    def _fill(self, run: Run, loop: CodeLoop, motion: Motion, last: int, final: _Outcome) -> None:
        """Samples for the iterations between the second and the last."""
        first, second = (one.body for one in run.samples)
        between, middle = last - 2, Sample(1, 0, second)
        is_whole = len(final.body.visits) >= len(second.visits)
        if between > 1 and (not is_whole or (second.runs and self._followed < _HURRY_AFTER)):
            middle = Sample(last // 2 + 1, 0, self._iterate(loop, motion.at(last // 2 + 1)).body)
        sizes = {
            first.size,
            second.size,
            middle.body.size,
            final.body.size if is_whole else first.size,
        }
        if len(sizes) == 1 and not is_whole and any(map(_is_unusual, second.runs)):
            sizes.add(self._iterate(loop, motion.at(max(last - 1, 2))).body.size)
        branches = sum(len(one.successors) > 1 for one in loop.blocks) > len(loop.exits)
        if len(sizes) == 1 and (loop.height or not branches):
            run.samples.append(middle._replace(stands_for=between))
        else:
            run.exhaustive = False
            for iteration, stands_for in self._points(between, bool(second.runs)):
                body = self._iterate(loop, motion.at(2 + iteration)).body
                run.samples.append(Sample(2 + iteration, stands_for, body))
        run.samples.append(Sample(last, 1, final.body))

    def _points(self, span: int, nested: bool) -> Iterator[tuple[int, float]]:
        hurry = self._followed > _HURRY_AFTER
        rule = _GAUSS_IN_A_HURRY if hurry else _GAUSS
        many = len(rule) if nested or hurry else SAMPLES
        if span <= many:
            yield from ((iteration, 1) for iteration in range(span))
        elif nested or hurry:
            yield from ((int(at * span), share * span) for at, share in rule)
        else:  # with every remainder, for tests such as i % 2
            for turn in range(many):
                start = int((turn + 0.5) * span / many) // many * many
                yield min(start + turn, span - 1), span / many

    def _count_from_source(
        self, run: Run, loop: CodeLoop, states: list[State], outer: Pass
    ) -> Exits:
        trips = run.source.trips / run.unrolling if run.source else 1.0
        for earlier in outer.runs:
            if earlier.source is run.source and earlier.unrolling > run.unrolling:  # a remainder
                trips = min(trips, earlier.unrolling / run.unrolling / 2)
        motion = Motion(*states[:3])
        later = self._iterate(loop, states[2])
        shares = (min(trips, 1), max(trips - 1, 0))
        run.samples[:] = [
            one._replace(stands_for=n) for one, n in zip(run.samples, shares, strict=False)
        ]
        run.samples.append(Sample(2, 0, later.body))
        if trips > 8 and later.body.runs:  # inner loops may grow or shrink along the way
            middle = self._iterate(loop, motion.at(int(trips / 2)))
            run.samples[1] = run.samples[1]._replace(stands_for=1)
            run.samples.append(Sample(int(trips / 2), trips - 2, middle.body))
        run.counted = False
        after = motion.at(max(round(trips), 2), certain=False)
        targets = (one for block in loop.exits for one in block.successors)
        taken = later.possible_exits | later.exits
        return {
            one: (1, State(after))
            for one in taken or [it for it in targets if it not in loop.blocks]
        }


def _joined(known: tuple[float, State] | None, weight: float, state: State) -> tuple[float, State]:
    if known is None:
        return weight, state
    both = merged(known[1], state) if known[0] >= weight else merged(state, known[1])
    return known[0] + weight, both


def _is_unusual(run: Run) -> bool:
    """Whether other entries must be longer or shorter. The test runs once more than the body."""
    return bool(run.source and abs(run.trips * run.unrolling - run.source.trips) > 2)


def _is_below(key: str | int, stack: int) -> bool:
    return isinstance(key, int) and stack - (1 << 30) < key < stack


def _unrolling(run: Run) -> float:
    if not run.source or not run.source.stride:
        return 1.0
    first, second = (addresses(one.body) for one in run.samples)
    strides = [abs(at - first[site]) for site, at in second.items() if first.get(site, at) != at]
    factor = min(strides, default=0) / run.source.stride
    return factor if 1 < factor <= 256 and factor % 1 == 0 else 1.0
