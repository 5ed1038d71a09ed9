"""How much memory each loop covers, and how much of it an iteration is the first to touch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from wattline.predictors.cost.code.counts import SourceCounts
from wattline.predictors.cost.code.regions import LINE, NEAR, Region, lines_of
from wattline.predictors.cost.code.trace import Pass, Run, Site, Transfer, addresses
from wattline.predictors.cost.code.values import OBJECT_BITS, Guess, is_named

Regions = dict[Site, Region]
IRREGULAR = ("scattered", "tree")
ELSEWHERE = 1 << OBJECT_BITS - 4  # a step this long leads to another object


class Movement(NamedTuple):
    """Of one of a loop's own accesses."""

    address: int
    stride: float
    pattern: str  # stream, strided, scattered, or tree: each step twice or half the last
    first_step: float = 0  # in a ring, as in a[i % 256], the mean stride is almost none


def _told(address: int, stride: float | None) -> Movement:
    if stride is None:
        return Movement(address, LINE, "scattered")
    return Movement(address, stride, "stream" if abs(stride) <= NEAR else "strided")


class Footprints:
    def __init__(self, counts: SourceCounts) -> None:
        self._counts = counts
        self._of_run: dict[Run, Regions] = {}
        self._of_pass: dict[Pass, Regions] = {}
        self._movements: dict[Run, dict[Site, Movement]] = {}
        self._arrays: dict[Site, object] = {}

    def array(self, site: Site) -> object:
        return self._arrays.get(site)

    def lines_by_array(self, regions: Mapping[Site, Region]) -> dict[object, float]:
        grouped = defaultdict(list)
        for site, region in regions.items():
            grouped[self._arrays[site]].append(region)
        return {array: lines_of(some) for array, some in grouped.items()}

    def transfer_bytes(self, transfer: Transfer) -> float:
        known = transfer.size >= 0
        return transfer.size if known else self._counts.transfer_bytes(transfer.site[1].place)

    def movements(self, run: Run) -> dict[Site, Movement]:
        if run.strides is not None and run not in self._movements:
            own = addresses(run.typical.body).items()
            self._movements[run] = {site: _told(at, run.strides.get(site, 0)) for site, at in own}
        if run not in self._movements:
            seen = [(one.iteration, addresses(one.body)) for one in run.samples]
            self._movements[run] = {
                site: self._movement(site, [(n, at[site]) for n, at in seen if site in at])
                for site in {site: None for _, at in seen for site in at}
            }
        return self._movements[run]

    def _movement(self, site: Site, points: list[tuple[int, int]]) -> Movement:
        points = sorted(dict(points).items())
        steps = [(b - a) / (n - m) for (m, a), (n, b) in pairwise(points)]
        address, stride = points[0][1], max(steps, key=steps.count, default=0)
        is_listed = site[1].place in self._counts.irregular
        on_data = is_listed or any(type(at) is Guess for _, at in points)
        erratic = on_data and len(set(steps)) > min(len(steps) - 1, 2) > 0
        if erratic and points[2][0] == 2 and all(steps[:2]):
            shorter, longer = sorted(map(abs, steps[:2]))
            if (
                1.3 < longer / shorter < 3.1
                and longer < ELSEWHERE
                and not self._counts.is_indirect(site[1].place)
            ):
                return Movement(address, stride, "tree")
        if abs(stride) <= NEAR:
            return Movement(address, stride, "stream", steps[0] if steps else 0)
        if erratic or abs(stride) > ELSEWHERE or (is_listed and len(steps) == 1):
            return Movement(address, stride, "scattered")
        return Movement(address, stride, "strided")

    def of_pass(self, body: Pass) -> Regions:
        if body not in self._of_pass:
            found = self._of_pass[body] = {}
            for site, address in addresses(body).items():
                if not site[1].memory or site[1].memory.base != "rsp":
                    found[site] = Region(address, site[1].memory_bytes)
            for transfer in body.transfers:
                (callers, call), size = transfer.site, self.transfer_bytes(transfer)
                found[callers, call] = Region(transfer.target, size)
                if transfer.source is not None:
                    found[(*callers, call), call] = Region(transfer.source, size)
            for site, region in found.items():
                self._arrays.setdefault(site, region.start >> OBJECT_BITS)
            for run in body.runs:
                found |= self.of_run(run)
        return self._of_pass[body]

    def of_run(self, run: Run) -> Regions:
        if run not in self._of_run:
            typical, own = run.typical, self.movements(run)
            others = sorted(run.samples, key=lambda one: abs(one.iteration - typical.iteration))
            found = self._of_run[run] = {}
            for site, region in self.of_pass(typical.body).items():
                if site in own and own[site].pattern in IRREGULAR:
                    found[site] = self._scattered(site, own[site], run.trips)
                    continue
                told = (run.strides or {}).get(site, 0.0)
                stride = own[site].stride if site in own else ELSEWHERE if told is None else told
                for other in others if site not in own else ():
                    apart = other.iteration - typical.iteration
                    if apart and (there := self.of_pass(other.body).get(site)):
                        swaps = (
                            is_named(region.start) and abs(there.start - region.start) > ELSEWHERE
                        )
                        stride = 0 if swaps else (there.start - region.start) / apart
                        break
                if region.most_lines < float("inf") and stride:
                    found[site] = region.swept(region.extent, run.trips)
                else:
                    start = region.start - round(stride * typical.iteration)
                    found[site] = region._replace(start=start).swept(stride, run.trips)
        return self._of_run[run]

    def gapped(self, run: Run) -> frozenset[Site]:
        """The accesses that leave a gap between the rows of two iterations."""
        rows = self.of_pass(run.typical.body)
        swept = (site for site, one in self.of_run(run).items() if one.repeats)
        return frozenset(site for site in swept if not rows[site].repeats)

    def _scattered(self, site: Site, movement: Movement, trips: float) -> Region:
        size = self._counts.array_bytes(site[1].place, site[1].memory_bytes)
        # Where each element is an object of its own, as in a list, it takes a line at least.
        if abs(movement.stride) > ELSEWHERE:
            size = max(size, trips * LINE)
        return Region(movement.address, trips * LINE, (), max(size / LINE, 1))

    def total_bytes(self, regions: Mapping[Site, Region]) -> float:
        return LINE * sum(self.lines_by_array(regions).values())

    def asked_lines(self, body: Pass) -> dict[object, float]:
        """Those that each of an iteration's parts would fetch on its own."""
        asked: dict[object, float] = defaultdict(float)
        inner = [self.of_run(run) for run in body.runs]
        within = set[Site]().union(*inner)
        own = {site: one for site, one in self.of_pass(body).items() if site not in within}
        parts: Iterable[Regions] = (own, *inner)
        for part in parts:
            for array, lines in self.lines_by_array(part).items():
                asked[array] += lines
        return asked
