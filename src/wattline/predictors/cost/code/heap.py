"""Which of a loop's allocations get new memory, and which get what the loop has freed."""

from collections import defaultdict
from typing import NamedTuple

from wattline.predictors.cost.code.trace import Pass, Run


class _Blocks(NamedTuple):
    """Numbers of blocks, by the address that stands for all those of one call site."""

    made: dict[int, float]
    held: dict[int, float]  # at the end; below zero where more were freed than made


class Heap:
    def __init__(self) -> None:
        self._of_run: dict[Run, _Blocks] = {}

    def new_shares(self, run: Run) -> dict[int, float]:
        """By address: the first iteration's blocks are new, and as many more as are held."""
        made, held = self._in_run(run)
        first = 1 / max(run.trips, 1)
        return {
            at: first + (1 - first) * max(held[at], 0) / count
            for at, count in made.items()
            if count
        }

    def _in_run(self, run: Run) -> _Blocks:
        if run not in self._of_run:
            total = self._of_run[run] = _Blocks(defaultdict(float), defaultdict(float))
            for one in run.samples:
                _add(total, self._in_pass(one.body), one.stands_for)
        return self._of_run[run]

    def _in_pass(self, body: Pass) -> _Blocks:
        made, held = total = _Blocks(defaultdict(float), defaultdict(float))
        for one in body.allocations:
            made[one.target] += one.weight
            held[one.target] += one.weight
        for at, weight in body.frees:
            held[at] -= weight
        for run in body.runs:
            _add(total, self._in_run(run), run.weight)
        # A pointer that was read from data, as in free(rows[i]), may be to any block still held.
        live = sum(count for count in held.values() if count > 0)
        unmatched = -sum(count for count in held.values() if count < 0)
        matched = min(live, unmatched)
        for at, count in held.items() if matched else ():
            held[at] *= 1 - matched / (live if count > 0 else unmatched)
        return total


def _add(total: _Blocks, part: _Blocks, times: float) -> None:
    for sums, counts in zip(total, part, strict=True):
        for at, count in counts.items():
            sums[at] += times * count
