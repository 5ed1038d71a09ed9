"""Shares the time of each line among the nodes of the control flow that stand on it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping

from wattline.predictors.c.flow import Call, Flow, Node
from wattline.predictors.c.syntax import Place
from wattline.predictors.cost.code.counts import real_place
from wattline.predictors.cost.estimate import LoopCost

_LEAST_S = 1e-10  # of an operation whose own time vanished in its overhead


class Placing:
    def __init__(self, flow: Flow, opcode_s: Mapping[str, float]) -> None:
        self._root = flow.root
        self._weights: dict[Place, dict[Node, float]] = defaultdict(dict)
        for node in flow.walk():
            each = sum(n * (opcode_s.get(op) or _LEAST_S) for op, n in node.operations.items())
            if weight := node.times.value * (each or _LEAST_S):
                self._weights[real_place(node.place)][node] = weight
                if isinstance(node, Call) and node.callee:  # it bears the callee's entry
                    self._weights[real_place(node.callee.place)][node] = weight
        self._places = sorted(self._weights)

    def shares(self, costs: Iterable[tuple[LoopCost, float]]) -> dict[Node, float]:
        """By node, the seconds of each cost times its factor."""
        found: dict[Node, float] = defaultdict(float)
        lines: dict[Place, float] = defaultdict(float)
        for cost, factor in costs:
            owners: list[Node] = [*cost.nodes] or [self._root]
            for place, seconds in cost.by_place.items():
                if line := self._line(place):
                    lines[line] += seconds * factor
                    continue
                for owner in owners:
                    found[owner] += seconds * factor / len(owners)
        for line, amount in lines.items():
            whole = sum(self._weights[line].values())
            for node, weight in self._weights[line].items():
                found[node] += amount * weight / whole
        return found

    def _line(self, place: Place | None) -> Place | None:
        """A line with no node of its own goes on from the one before."""
        before = bisect_right(self._places, place) - 1 if place else -1
        if place and before >= 0 and self._places[before].file == place.file:
            return self._places[before]
        return None
