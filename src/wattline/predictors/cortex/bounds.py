"""How often the loops of a function go round, where a counter with a constant step decides."""

from collections.abc import Mapping

from wattline.predictors.cortex.graph import BasicBlock, Graph, Loop
from wattline.predictors.cortex.image import Image
from wattline.predictors.cortex.instruction import CONDITIONS, Instruction
from wattline.predictors.cortex.symbolic import (
    FLAGS,
    MASK,
    REGISTER_NAMES,
    Linear,
    State,
    constant,
    run,
    signed,
)

_MOST_VISITS = 50_000  # of blocks; nested loops are gone through several times for each level
# Each as a test of left - right: at least 0, or above 0. The next of CONDITIONS is its opposite.
_ORDERINGS = {"hs": 0, "pl": 0, "ge": 0, "hi": 1, "gt": 1}

Comparison = tuple[str, Linear, Linear]
Exits = list[tuple[BasicBlock, BasicBlock, State]]


class TooNestedError(Exception):
    pass


class Bounds:
    def __init__(self, graph: Graph, image: Image, arguments: Mapping[str, int]) -> None:
        self._graph, self._image = graph, image
        self.passes: dict[Loop, tuple[BasicBlock, int]] = {}  # the test that ends it, and its runs
        self.after: dict[BasicBlock, State] = {}  # only of the blocks that can be reached
        self._visits = 0
        entry: State = {name: Linear(name, 0) for name in REGISTER_NAMES}
        entry |= {name: constant(value) for name, value in arguments.items()}
        try:
            if not graph.is_reducible:
                raise TooNestedError
            self._walk(graph.blocks, entry, None)
        except (TooNestedError, RecursionError):
            self.passes, self.after = {}, {block: {} for block in graph.blocks}

    def _walk(self, blocks: list[BasicBlock], entry: State, loop: Loop | None) -> Exits:
        """Once through. Returns the edges that leave, or go back to the start."""
        arriving: dict[BasicBlock, list[State]] = {blocks[0]: [entry]}
        inside, exits = set(blocks[1:]), []
        for block in blocks:
            self.after.pop(block, None)
        for block in blocks:
            if block not in arriving:
                continue
            state = _joined(arriving.pop(block), block)
            inner = self._graph.loops.get(block)
            edges = (
                self._loop(inner, state) if inner and inner != loop else self._block(block, state)
            )
            for edge in edges:
                if edge[1] in inside:
                    arriving.setdefault(edge[1], []).append(edge[2])
                else:
                    exits.append(edge)
        return exits

    def _block(self, block: BasicBlock, state: State) -> Exits:
        self._visits += 1
        if self._visits > _MOST_VISITS:
            raise TooNestedError
        for instruction in block.instructions[:-1]:
            passes = _decided(_comparison(instruction, state))
            if passes is not False:
                certain = instruction._replace(condition=None) if passes else instruction
                run(certain, state, self._image)
        self.after[block] = dict(state)  # with a call's arguments still in place
        run(block.last, state, self._image)
        taken = _is_taken(block, self.after[block])
        successors = [
            one for one in block.successors if taken in (None, one.address == block.last.target)
        ]
        return [(block, one, state) for one in successors]

    def _loop(self, loop: Loop, entry: State) -> Exits:
        start = {place: value for place, value in entry.items() if place not in FLAGS}
        while True:
            edges = self._walk(loop.blocks, dict(start), loop)
            back = [state for _, successor, state in edges if successor is loop.header]
            again = _joined(back, loop) if back else start
            changed = [
                place
                for place, value in start.items()
                if again.get(place) != value and value.unknown != (loop, place)
            ]
            if not changed:
                break
            start |= {place: Linear((loop, place), 0) for place in changed}
        # For each counter's unknown: its first value, and its step.
        counters: dict[object, tuple[Linear, int]] = {
            value.unknown: (entry[place], signed(again[place].offset))
            for place, value in start.items()
            if value.unknown == (loop, place) and again.get(place, entry[place])[0] == value.unknown
        }
        tests = [test for test in loop.tests if test in self.after]
        runs = {test: _runs(loop, test, self.after[test], counters) for test in tests}
        known = [(test, count) for test, count in runs.items() if count]
        self.passes.pop(loop, None)
        if known or (tests and not back):
            self.passes[loop] = min(known, key=lambda pair: pair[1]) if back else (tests[-1], 1)
        exits = [edge for edge in edges if edge[1] is not loop.header]
        if loop not in self.passes:
            return exits
        test, count = self.passes[loop]

        def final(value: Linear) -> Linear:
            first, step = counters.get(value.unknown, (None, 0))
            return value if first is None else first.plus(value.offset + step * (count - 1))

        return [
            (block, to, {p: final(v) for p, v in state.items()} if block is test else state)
            for block, to, state in exits
        ]


def _joined(states: list[State], where: object) -> State:
    first, *rest = states
    return {
        place: value if all(s[place] == value for s in rest) else Linear((where, place, 0), 0)
        for place, value in first.items()
        if all(place in state for state in rest)
    }


def _comparison(one: Instruction, state: State) -> Comparison | None:
    """What makes a conditional instruction take effect."""
    condition, left, right = one.condition, *map(state.get, FLAGS)
    if one.mnemonic in ("cbz", "cbnz"):
        condition = "eq" if one.mnemonic == "cbz" else "ne"
        left, right = state.get(one.sources[0]), constant(0)
    is_known = condition not in ("vs", "vc")
    return (condition, left, right) if is_known and condition and left and right else None


def _branching(block: BasicBlock, state: State) -> Comparison | None:
    last = block.last
    return _comparison(last, state) if last.branches and not last.calls else None


def _difference(condition: str, left: Linear, right: Linear) -> int | None:
    if left.unknown != right.unknown:
        return None
    if left.unknown is not None or condition in ("mi", "pl"):
        return signed(left.offset - right.offset)
    if condition in ("ge", "lt", "gt", "le"):
        return signed(left.offset) - signed(right.offset)
    return left.offset - right.offset


def _opposite(condition: str) -> str:
    return CONDITIONS[CONDITIONS.index(condition) ^ 1]


def _holds(condition: str, difference: int) -> bool:
    if condition in ("eq", "ne"):
        return (difference == 0) == (condition == "eq")
    if condition in _ORDERINGS:
        return difference >= _ORDERINGS[condition]
    return not _holds(_opposite(condition), difference)


def _is_taken(block: BasicBlock, state: State) -> bool | None:
    return _decided(_branching(block, state)) if block.last.target != block.last.end else None


def _decided(comparison: Comparison | None) -> bool | None:
    difference = _difference(*comparison) if comparison else None
    return None if comparison is None or difference is None else _holds(comparison[0], difference)


def _runs(
    loop: Loop, test: BasicBlock, state: State, counters: Mapping[object, tuple[Linear, int]]
) -> int | None:
    """How many times the test runs before it ends the loop."""
    if not (comparison := _branching(test, state)):
        return None
    condition, left, right = comparison
    if not any(one.address == test.last.target for one in test.successors if one in loop.body):
        condition = _opposite(condition)  # now the condition for going on
    (a, a_step), (b, b_step) = (
        counters.get(side.unknown, (Linear(side.unknown, 0), 0)) for side in (left, right)
    )
    difference = _difference(condition, a.plus(left.offset), b.plus(right.offset))
    step = a_step - b_step
    if difference is None or not step:
        return None
    if not _holds(condition, difference):
        return 1
    if condition == "eq":
        return 2
    if condition == "ne":
        distance = (-difference if step > 0 else difference) & MASK
        return None if distance % step or distance >> 31 else distance // abs(step) + 1
    if condition in _ORDERINGS:
        return (difference - _ORDERINGS[condition]) // -step + 2 if step < 0 else None
    return (_ORDERINGS[_opposite(condition)] - 1 - difference) // step + 2 if step > 0 else None
