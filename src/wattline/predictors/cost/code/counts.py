"""The front end's counts by line, for wherever data decide the compiled code's path."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from wattline.predictors.c.flow import Access, Arm, Branch, Call, Flow, Loop, Node, Step
from wattline.predictors.c.syntax import Place
from wattline.predictors.cost.code.graph import Block, CodeLoop

SAMPLES = 6  # iterations that stand for a loop with branches
_RARE = 0.4  # of a branch's runs; the first two iterations show an arm that takes turns
_MATTERS = 0.05  # of all the work
_real_path = lru_cache(maxsize=1024)(os.path.realpath)


def real_place(place: Place) -> Place:
    return Place(_real_path(place.file), place.line)


def is_indirect(access: Access) -> bool:
    """As in x[column[i]]."""
    subscripts = (one.operands[1] for one in access.expression.walk() if one.op == "index")
    return any(one.op in ("index", "deref") for subscript in subscripts for one in subscript.walk())


def _most_indices(access: Access) -> float:
    """As in counts[byte] and table[hash & 1023]."""
    if access.expression.op != "index":
        return math.inf
    index = access.expression.operands[1]
    while index.op == "cast" and index.type.size > 2:
        index = index.operands[0]
    if index.op in ("&", "%") and index.operands[1].op == "constant":
        return abs(index.operands[1].value) + 1
    return 256**index.type.size if index.type.size <= 2 else math.inf


@dataclass(eq=False)
class SourceLoop:
    """One loop of the source, on all its call paths."""

    place: Place
    depth: int  # within its function
    nodes: list[Loop] = field(default_factory=list)
    stride: float = 0  # the shortest of its accesses, in bytes
    iterations: float = 0
    entries: float = 0

    @property
    def trips(self) -> float:
        return self.iterations / self.entries if self.entries else 0.0

    @property
    def origin(self) -> str:
        return self.nodes[0].origin


class SourceCounts:
    def __init__(self, flow: Flow, data: Mapping[str, float] | None = None) -> None:
        """`data` has the sizes that the data were made for, where `flow` is of a slice of them."""
        self.root = flow.root
        self.loops: dict[Loop, SourceLoop] = {}
        self.nodes: dict[Place, list[Node]] = defaultdict(list)
        self.irregular: dict[Place, list[Access]] = defaultdict(list)
        self._around: dict[Place, list[SourceLoop]] = defaultdict(list)  # outermost first
        self._of_code: dict[CodeLoop, SourceLoop | None] = {}
        self._runs: dict[Place, float] = {}
        self._values, self._data = flow.values, data or flow.values
        calls, outer_calls = defaultdict[str, float](float), defaultdict[str, float](float)
        known: dict[tuple[Place, int], SourceLoop] = {}
        self._rare: set[Branch] = set()
        self._work = flow.work
        pending: list[tuple[Node, int, Loop | None]] = [(flow.root, 0, None)]
        while pending:
            node, depth, around = pending.pop()
            self.nodes[place := real_place(node.place)].append(node)
            if isinstance(node, Loop):
                depth, around = depth + 1, node
                self._add(known.setdefault((place, depth), SourceLoop(place, depth)), node)
            elif isinstance(node, Call):
                depth = 0
                calls[node.name] += node.runs.value
                outer_calls[node.name] += 0 if node.recursive else node.runs.value
            elif isinstance(node, Step):
                self._note_accesses(node, place)
            elif isinstance(node, Branch) and around and self._eludes_samples(node, around):
                self._rare.add(node)
            pending += [(child, depth, around) for child in node.children]
        self.calls_per_recursion = {
            name: calls[name] / outer
            for name, outer in outer_calls.items()
            if calls[name] > outer > 0
        }

    def _add(self, loop: SourceLoop, node: Loop) -> None:
        if not loop.nodes:
            for line in range(node.place.line, node.last_line + 1):
                self._around[Place(loop.place.file, line)].append(loop)
        self.loops[node] = loop
        loop.nodes.append(node)
        loop.iterations += node.iterations.value
        loop.entries += node.runs.value

    def _eludes_samples(self, branch: Branch, loop: Loop) -> bool:
        """As in `if (i % 100 == 0) save()`: it matters whether a sample meets a rare arm."""
        for arm in branch.arms if branch.origin == "exact" else ():
            if 0 < (runs := arm.runs.value) < _RARE * branch.runs.value:
                # One that runs about once an entry may be missed, but is seldom met too often.
                met = 0 if runs <= 2 * loop.runs.value else branch.runs.value / SAMPLES
                if sum(one.work for one in arm.walk()) * max(met / runs, 1) > _MATTERS * self._work:
                    return True
        return False

    def is_rare(self, block: Block) -> bool:
        return bool(self._rare) and self.branch_at(block) in self._rare

    def _note_accesses(self, step: Step, place: Place) -> None:
        for access in step.accesses:
            if not access.affine or None in access.strides.values():
                self.irregular[place].append(access)
            for node, stride in access.strides.items():
                if stride and (loop := self.loops.get(node)):
                    loop.stride = min(loop.stride or abs(stride), abs(stride))

    def array_bytes(self, place: Place | None, element_bytes: int) -> float:
        """Of what a line reaches irregularly. If undeclared, it is as long as the largest size."""
        accesses = self.irregular.get(place, []) if place else []
        if known := max((one.array_bytes or 0 for one in accesses), default=0):
            return known
        if (
            accesses
            and (bounded := max(one.size * _most_indices(one) for one in accesses)) < math.inf
        ):
            return bounded
        sizes = self._data if self.is_indirect(place) else self._values
        longest = max(sizes.values(), default=0) or max(
            (one.trips for one in self.loops.values()), default=1
        )
        return longest * max((one.size for one in accesses), default=element_bytes)

    def is_indirect(self, place: Place | None) -> bool:
        return place in self.irregular and any(map(is_indirect, self.irregular[place]))

    def scatters(self, place: Place | None) -> bool:
        """As in counts[key[i]]++."""
        accesses = self.irregular.get(place, []) if place else []
        return any(one.write and is_indirect(one) for one in accesses)

    def transfer_bytes(self, place: Place | None) -> float:
        """Of a memset or memcpy, written or made from a loop, whose length is not in the code."""
        for node in self.nodes.get(place, []) if place else []:
            if isinstance(node, Call) and len(node.arguments) == 3:
                return node.arguments[2] or 0.0
        around = self._around.get(place) if place else None
        return around[-1].trips * around[-1].stride if around else 0.0

    def depth_at(self, place: Place) -> int:
        return len(self._around.get(place, ()))

    def loop_of(self, code: CodeLoop) -> SourceLoop | None:
        """None for a loop that the compiler made."""
        if code not in self._of_code:
            own = sorted((one for one in code.blocks if one.loop is code), key=lambda b: b.order)
            lines = Counter(one.place for block in own for one in block.instructions if one.place)
            tests = [place for block in code.exits for place in block.test_places]
            nests = [self._around[it] for it in (*tests, *lines) if self._around.get(it)]
            heads = [self._around[it] for it in tests if self._is_head(it)]
            nest = [*heads, *nests, []][0]
            same_line = [one for one in nest if one.place == nest[-1].place]
            self._of_code[code] = (
                same_line[max(len(same_line) - 1 - code.height, 0)] if nest else None
            )
        return self._of_code[code]

    def _is_head(self, place: Place) -> bool:
        return any(loop.place == place for loop in self._around.get(place, ()))

    def branch_at(self, block: Block) -> Branch | None:
        """None for a test that the compiler made, or a loop's own."""
        nodes = (node for place in block.test_places for node in self.nodes.get(place, ()))
        branches = (one for one in nodes if isinstance(one, Branch))
        return max(branches, key=lambda one: one.runs.value, default=None)

    def shares(self, block: Block) -> list[float]:
        """How often each successor follows."""
        successors, branch = block.successors, self.branch_at(block)
        tests = block.test_places
        if branch is None and len(successors) == 2:
            # Compilers lay the likely path out straight, but for the call that sets errno.
            return [1.0, 0.0] if successors[1].last.target.startswith("sqrt") else [0.0, 1.0]
        whole = max(map(self.runs_at, tests), default=0.0)
        counts = [self._own_runs(one, tests) for one in successors]
        known = [count for count in counts if count is not None]
        if known and whole:
            rest = max(whole - sum(known), 0) / max(len(counts) - len(known), 1)
            filled = [rest if count is None else count for count in counts]
            if total := sum(filled):
                return [count / total for count in filled]
        if branch and branch.kind != "switch" and branch.runs.value and len(successors) == 2:
            then = min(branch.arms[0].runs.value / branch.runs.value, 1.0)
            # The arm with code of its own is `then`, where only one has any.
            first = len(successors[0].predecessors) == 1 < len(successors[1].predecessors)
            return [then, 1 - then] if first else [1 - then, then]
        return [1 / len(successors)] * len(successors)

    def runs_at(self, place: Place) -> float:
        if place not in self._runs:
            # The first node of a line on each call path; those within it would count twice.
            nodes = [one for one in self.nodes.get(place, ()) if not isinstance(one, Arm)]
            inner = {child for one in nodes for child in one.walk() if child is not one}
            self._runs[place] = sum(one.runs.value for one in nodes if one not in inner)
        return self._runs[place]

    def _own_runs(self, block: Block, tests: list[Place]) -> float | None:
        if len(block.predecessors) > 1:
            return None
        places = {one.place for one in block.instructions if one.place in self.nodes} - set(tests)
        return min(
            (self.runs_at(one) for one in places if one and not self._is_head(one)), default=None
        )
