"""What a loop's cache misses add to the core's own time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wattline.predictors.c.syntax import Place
from wattline.predictors.cost.caches import LIGHT_STEP, Caches, Level
from wattline.predictors.cost.code.footprint import ELSEWHERE, IRREGULAR, Footprints, Movement
from wattline.predictors.cost.code.regions import LINE, PAGE, Region
from wattline.predictors.cost.code.trace import Run, Site, Transfer
from wattline.predictors.cost.table import MachineTable

_LARGEST_KEPT = 32 << 20  # by glibc
_HEADER, _ALIGNMENT = 8, 16  # of its blocks
_OVERLAP = 4  # two equal times take a fifth longer than either
_CROWDED = 16 * LINE  # rows that are a multiple of this apart


class Work(NamedTuple):
    """Of the core, in one entry into a loop."""

    instructions: float
    throughput_s: float
    latency_s: float
    chased: float  # irregular loads on the chain from one iteration to the next
    surprises: float  # mispredicted branches

    @property
    def seconds(self) -> float:
        return max(self.throughput_s, self.latency_s)


class _Group(NamedTuple):
    """A loop's accesses to one array that move alike."""

    array: object
    site: Site  # the first
    sites: frozenset[Site]
    movement: Movement
    lines: float
    most_lines: float
    writes: bool
    share: float  # of the iterations in which it is reached


def _unhidden_s(misses_s: float, core_s: float) -> float:
    """The longer of the two hides the other only if it is much longer: misses come unevenly, and
    the core looks only so far ahead."""
    return math.pow(misses_s**_OVERLAP + core_s**_OVERLAP, 1 / _OVERLAP) - core_s


class Traffic:
    def __init__(self, table: MachineTable, footprints: Footprints) -> None:
        self._table, self._caches, self._footprints = table, Caches(table), footprints

    def loop_s(
        self, run: Run, levels: Sequence[Level], work: Work
    ) -> tuple[float, dict[Place | None, float]]:
        """The whole time of one entry, and the part of it that irregular accesses add."""
        groups = self._groups(run) if run.loop else []
        streams = [one for one in groups if one.movement.pattern == "stream"]
        columns = [one for one in groups if one.movement.pattern == "strided"]
        irregular = [one for one in groups if one.movement.pattern in IRREGULAR]
        line_s, rows = self._caches.line_s, sum(one.lines for one in columns)
        streams_s = sum(
            one.lines * line_s("update" if one.writes else "read", one.array, levels)
            for one in streams
        )
        unhidden_s = sum(one.lines * line_s("stream_busy", one.array, levels) for one in streams)
        seconds = max(work.throughput_s + unhidden_s, work.latency_s, streams_s)
        restarting = (one for one in streams if levels and levels[-1].gapped & one.sites)
        seconds += max((self._restart_s(one, levels, work) for one in restarting), default=0)
        for one in columns:
            seconds += self._column_stalls_s(one, run, rows, levels, work) * one.lines / rows
        stalls_s: dict[Place | None, float] = defaultdict(float)
        accesses = run.trips * sum(one.share for one in irregular)
        for one in irregular:
            each_s = self._irregular_s(one, accesses, run, levels, work)
            stalls_s[one.site[1].place] += run.trips * one.share * each_s
        return seconds + sum(stalls_s.values()), stalls_s

    def transfer_s(self, transfer: Transfer, levels: Sequence[Level]) -> float:
        each, array = self._table.throughput_cycles, self._footprints.array
        line_cycles = 2 * each["store_32"] if "store_32" in each else 4 * each["store_16"]
        callers, call = transfer.site
        line_s = self._caches.line_s("update", array(transfer.site), levels)
        if transfer.source is not None:
            line_s += self._caches.line_s("read", array(((*callers, call), call)), levels)
        lines = self._footprints.transfer_bytes(transfer) / LINE
        return (2 * each["call"] + lines * line_cycles) / self._table.clock_hz + lines * line_s

    def page_faults_s(self, allocation: Transfer, times: float, new_share: float) -> float:
        """Freed memory is used again, but for blocks so large that malloc gives them back."""
        if times * new_share > 1 and allocation.size <= _LARGEST_KEPT:  # they lie side by side
            size = max(math.ceil((allocation.size + _HEADER) / _ALIGNMENT), 2) * _ALIGNMENT
            return times * new_share * size / PAGE * self._table.page_fault_s
        fresh = times if allocation.size > _LARGEST_KEPT else min(times, 1)
        return fresh * (max(allocation.size, 0) // PAGE) * self._table.page_fault_s

    def _groups(self, run: Run) -> list[_Group]:
        footprints = self._footprints
        movements, regions = footprints.movements(run), footprints.of_run(run)
        alike: dict[tuple[object, str], dict[Site, Region]] = defaultdict(dict)
        for site, movement in movements.items():
            if movement.stride and site in regions:
                alike[footprints.array(site), movement.pattern][site] = regions[site]
        visits = (visit for one in run.samples for visit in one.body.own)
        shares = {(it.callers, one): it.weight for it in visits for one in it.block.accesses}
        groups = []
        for (array, _), some in alike.items():
            site, lines = next(iter(some)), footprints.lines_by_array(some)[array]
            writes = any(one.stores for _, one in some)
            most, share = some[site].most_lines, max(map(shares.__getitem__, some))
            groups.append(
                _Group(array, site, frozenset(some), movements[site], lines, most, writes, share)
            )
        return groups

    def _restart_s(self, group: _Group, levels: Sequence[Level], work: Work) -> float:
        """After a gap, only the lines within the core's window are on their way. The prefetcher's
        reach then doubles with each miss that the core waits for."""
        misses = math.log2(1 + work.instructions / self._table.window_instructions)
        return misses * self._caches.line_s("chased", group.array, levels)

    def _column_stalls_s(
        self, group: _Group, run: Run, rows: float, levels: Sequence[Level], work: Work
    ) -> float:
        """Most walks down a column find the lines of the walk before. The others come in bursts,
        which the core cannot spread over the quiet walks."""
        caches, stride = self._caches, round(abs(group.movement.stride / run.unrolling))
        # Rows a power of two apart crowd into few of a cache's sets.
        crowded = rows * max(math.gcd(stride, PAGE), LINE)
        pages_s = caches.missing_s("pages", rows * min(stride, PAGE))
        if math.gcd(stride, PAGE) >= _CROWDED:
            pages_s = max(pages_s, caches.missing_s("crowded", crowded))
        reuse = caches.reuse(group.array, levels)
        # Rows that are not whole lines apart reach their next line in different walks.
        turns = min(LINE / math.gcd(stride, LINE), 1 / max(1 - reuse[0][0], 1e-9))
        stalls_s = 0.0
        for number, (share, distance) in enumerate(reuse):
            spread = turns if number else 1
            between = work.instructions / rows * spread
            miss_s = max(caches.strided_s(max(distance, crowded), between, group.writes), pages_s)
            stalls_s += share * _unhidden_s(rows * miss_s, work.seconds * spread)
        return stalls_s

    def _irregular_s(
        self, group: _Group, accesses: float, run: Run, levels: Sequence[Level], work: Work
    ) -> float:
        caches, size = self._caches, group.most_lines * LINE

        def seconds(curve: str) -> float:
            if group.movement.pattern == "tree":
                return caches.tree_s(curve, size)
            if abs(group.movement.stride) < ELSEWHERE:
                return caches.seconds(curve, size)
            return caches.line_s(curve, group.array, levels)

        # The share of misses that are waited for in full. The others overlap, within the window.
        # A load that comes before the branches may decide them; one within a branch does not.
        waited = min((work.chased * run.trips + work.surprises * (group.share == 1)) / accesses, 1)
        apart = max(work.instructions / accesses - LIGHT_STEP, 0) / self._table.window_instructions
        overlapped_s = max(seconds("scattered"), min(apart, 1) * seconds("chased"))
        return waited * seconds("chased") + (1 - waited) * overlapped_s
