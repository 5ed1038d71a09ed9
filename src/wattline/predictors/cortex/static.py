"""Pricing firmware without running it: every block, once for each pass of the loops around it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wattline.core.caveat import Caveat, listed
from wattline.core.errors import WattlineError
from wattline.predictors.cortex.board import Board
from wattline.predictors.cortex.bounds import Bounds
from wattline.predictors.cortex.call import Value, integer_arguments
from wattline.predictors.cortex.callstack import STACKS_TRUNCATED
from wattline.predictors.cortex.execution import Execution, Step, Stretch
from wattline.predictors.cortex.flow import Flow
from wattline.predictors.cortex.graph import BasicBlock, Graph, Loop
from wattline.predictors.cortex.image import Image
from wattline.predictors.cortex.instruction import Instruction
from wattline.predictors.cortex.listing import Listing

_MOST_STACKS = 16  # of one function; the rest keep only their outermost and innermost calls
_MOST_STEPS = 300_000  # over all stacks; past this, the rarest lose their callers
_MOST_VERSIONS = 8  # of one function, for different constant arguments
_DEEPEST = 100


class _Callee(NamedTuple):
    address: int
    arguments: tuple[tuple[str, int], ...] = ()  # the registers that are known


class _Summary(NamedTuple):
    """Of one call."""

    steps: list[Step]
    calls: list[tuple[int, _Callee, int]]  # from where, and how many times


_Stacks = dict[_Callee, Counter[tuple[int, ...]]]  # how often each is called, by its callers


def estimate(
    image: Image,
    board: Board,
    function: str | None,
    arguments: Sequence[Value],
    values: Mapping[str, Value],
    bounds: Mapping[str, float],
) -> Execution:
    if not image.functions:
        raise WattlineError(
            f"{image.path} is stripped of symbols, so code cannot be told from data"
        )
    if (arguments or values) and not function:
        raise WattlineError("with --static, --set and --arg need --function")
    analysis = _Analysis(image, board, bounds)
    if function:
        known = integer_arguments(image, function, arguments, values)
        roots = [_Callee(image.address_of(function), tuple(known.items()))]
        if analysis.summarise(roots[0]) is None:
            raise WattlineError(f"{function} is not a function")
    else:
        # Handlers, and whatever else no direct call reaches, are counted once.
        roots = []
        first = [image.reset_address, *([image.symbols["main"]] if "main" in image.symbols else [])]
        for address in [*first, *analysis.callers_first()]:
            if address not in analysis.versions and analysis.summarise(_Callee(address)):
                roots.append(_Callee(address))
    if unused := sorted(bounds.keys() - analysis.used_bounds):
        loops = listed(sorted(analysis.loop_names), 8) or "none"
        raise WattlineError(f"--bound {unused[0]} names no loop. The loops are: {loops}")
    return Execution(list(analysis.stretches(roots)), "static", caveats=list(analysis.caveats()))


class _Analysis:
    def __init__(self, image: Image, board: Board, bounds: Mapping[str, float]) -> None:
        self._image, self._bounds = image, bounds
        self._flow, self._listing = Flow(image, board), Listing(image)
        self._clocking = board.clocking()
        self._summaries: dict[_Callee, _Summary] = {}  # a callee comes before its callers
        self._graphs: dict[int, Graph] = {}
        self._open: list[int] = []
        self._gaps: dict[str, set[str]] = {
            "unbounded": set(),
            "recursion": set(),
            "indirect": set(),
        }
        self._truncated = False
        self.versions: Counter[int] = Counter()
        self.used_bounds: set[str] = set()
        self.loop_names: set[str] = set()

    def callers_first(self) -> list[int]:
        functions = self._image.functions
        called = {
            one.target for f in functions for one in self._listing.of(f) if one.target != f.address
        }
        return sorted((function.address for function in functions), key=called.__contains__)

    def summarise(self, callee: _Callee) -> _Callee | None:
        """Returns the version that stands for it, or None if there is no code to price."""
        if callee not in self._summaries and self.versions[callee.address] >= _MOST_VERSIONS:
            callee = _Callee(callee.address)
        if callee not in self._summaries:
            function = self._image.function_at(callee.address)
            instructions = self._listing.of(function) if function else []
            if not any(one.address == callee.address for one in instructions):
                return None
            if callee.address not in self._graphs:
                self._graphs[callee.address] = Graph(instructions, callee.address, self._image)
            self.versions[callee.address] += 1
            self._open.append(callee.address)
            self._summaries[callee] = self._summary(self._graphs[callee.address], callee)
            self._open.pop()
        return callee

    def _summary(self, graph: Graph, callee: _Callee) -> _Summary:
        bounds = Bounds(graph, self._image, dict(callee.arguments))
        if not graph.is_reducible:
            self._gaps["unbounded"].add(self._image.function_name(callee.address))
        loops = [loop for header, loop in graph.loops.items() if header in bounds.after]
        passes = {loop: self._passes(loop, bounds) for loop in loops}
        summary = _Summary([], [])
        for block in (block for block in graph.blocks if block in bounds.after):
            times, leaving = 1, None
            for loop in (loop for loop in block.loops if loop in passes):
                test, count = passes[loop]
                is_late = test is not None and not block.dominates(test)
                leaving = (loop, times if block is test else 0) if loop.leaves(block) else None
                times *= max(count - is_late, 0 if loop in bounds.passes else 1)
            if times:
                successors = [one for one in block.successors if one in bounds.after]
                summary.steps.extend(self._steps(block, times, successors, leaving))
                summary.calls.extend(self._calls(block, times, bounds))
        return summary

    def _passes(self, loop: Loop, bounds: Bounds) -> tuple[BasicBlock | None, int]:
        test = next(reversed(loop.tests), None)
        frames = self._image.frames((test or loop.latches[0]).last.address)
        address, place = loop.header.address, frames[-1]
        line = f"{place.file}:{place.line}" if place.line else f"{address:#x}"
        name = line.rpartition("/")[2]
        self.loop_names.add(name)
        given = [key for key in self._bounds if f"/{line}".endswith(f"/{key.lstrip('/')}")]
        given += [
            key for key in self._bounds if key.lower() in (f"{address:#x}", f"{address:#010x}")
        ]
        by_function = [key for key in self._bounds if key in (frames[0].name, place.name)]
        self.used_bounds.update(given, by_function)
        given += [] if loop in bounds.passes else by_function
        if given:
            # A test at the top runs once more than the body does.
            is_first = test is not None and test not in loop.latches
            return test, round(self._bounds[given[0]]) + is_first
        if loop in bounds.passes:
            return bounds.passes[loop]
        self._gaps["unbounded"].add(name)
        return None, 1

    def _steps(
        self,
        block: BasicBlock,
        times: int,
        successors: list[BasicBlock],
        leaving: tuple[Loop, int] | None,
    ) -> list[Step]:
        ways: list[Instruction | None] = [one.instructions[0] for one in successors]
        if block.callee or block.last.calls:
            ways = [self._listing.at(block.callee) if block.callee else None]
        exits: Counter[Instruction | None] = Counter()
        staying = [one for one in successors if leaving and one in leaving[0].body]
        if leaving and len(staying) == 1 and not block.last.calls:
            out = next((way for way in ways if way != staying[0].instructions[0]), None)
            exits.update({out: leaving[1], staying[0].instructions[0]: times - leaving[1]})
        else:
            for at, way in enumerate(ways or [None]):
                exits[way] += (times + at) // max(len(ways), 1)
        priced = self._flow.block(block.instructions)
        steps = list(self._flow.steps(priced, times, +exits))
        if not self._clocking.cache:
            stall = sum(cycles for _, cycles in self._flow.fetches(None, priced, self._clocking))
            stall += self._clocking.wait_states * sum(i.base == "pc" for i in block.instructions)
            steps[0] = steps[0]._replace(cycles=steps[0].cycles + times * stall)
        return steps

    def _calls(
        self, block: BasicBlock, times: int, bounds: Bounds
    ) -> Iterator[tuple[int, _Callee, int]]:
        name = self._image.function_name(block.last.address)
        if block.callee in self._open or (block.callee and len(self._open) > _DEEPEST):
            self._gaps["recursion"].add(name)
        elif block.callee:
            state = bounds.after[block]
            known = ((f"r{n}", state.get(f"r{n}")) for n in range(4))
            constants = tuple((r, v.offset) for r, v in known if v and v.unknown is None)
            if callee := self.summarise(_Callee(block.callee, constants)):
                yield block.last.address, callee, times
        elif block.last.mnemonic in ("blx", "bx") and not block.last.returns:
            self._gaps["indirect"].add(name)

    def stretches(self, roots: list[_Callee]) -> Iterator[Stretch]:
        stacks = self._stacks(roots)
        for depth in (1, 0):
            rare = self._too_rare(stacks)
            for callee, found in stacks.items():
                stacks[callee] = Counter()
                for callers, times in found.items():
                    self._truncated |= times <= rare and len(callers) > depth
                    stacks[callee][callers[:depth] if times <= rare else callers] += times
        for callee, found in stacks.items():
            once = self._summaries[callee].steps
            for callers, times in found.items():
                steps = [Step(*s[:2], s.times * times, s.cycles * times) for s in once]
                yield Stretch(callers, self._clocking, steps)

    def _stacks(self, roots: list[_Callee]) -> _Stacks:
        calls: _Stacks = defaultdict(Counter, {root: Counter([()]) for root in roots})
        stacks: _Stacks = defaultdict(Counter)
        for callee, summary in reversed(self._summaries.items()):
            for at, (callers, times) in enumerate(calls.pop(callee, Counter()).most_common()):
                kept = callers if at < _MOST_STACKS else callers[:1] + callers[1:][-1:]
                self._truncated |= kept != callers
                stacks[callee][kept] += times
            for callers, times in stacks[callee].items():
                for address, inner, each in summary.calls:
                    calls[inner][*callers, address] += times * each
        return stacks

    def _too_rare(self, stacks: _Stacks) -> int:
        """Stacks that are called so often or less do not fit."""
        steps: Counter[int] = Counter()
        for callee, found in stacks.items():
            for times in found.values():
                steps[times] += len(self._summaries[callee].steps)
        room = _MOST_STEPS
        for times in sorted(steps, reverse=True):
            if (room := room - steps[times]) < 0:
                return times
        return 0

    def caveats(self) -> Iterator[Caveat]:
        cached = self._clocking.wait_states and self._clocking.cache
        yield Caveat(
            "static",
            "nothing was run, so this is not the total of a run: every block counts once for each "
            "pass of its loops, both sides of a choice included"
            + (", and the flash cache never misses" if cached else ""),
        )
        for code, text in {
            "unbounded": "loops with no known bound count once; give --bound LOOP=N for",
            "recursion": "recursive calls are left out, in",
            "indirect": "calls through pointers are not followed, in",
        }.items():
            if self._gaps[code]:
                yield Caveat(f"static-{code}", f"{text} {listed(sorted(self._gaps[code]))}")
        if self._truncated:
            yield STACKS_TRUNCATED
