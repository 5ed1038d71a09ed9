"""Running totals for a bounded number of owners. No total falls, and together they lose nothing."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from itertools import count

from wattline.live.activity import UNSEEN
from wattline.live.cgroups import Owner
from wattline.live.monitor import IDLE, UNATTRIBUTED

Source = tuple[str, str]  # component and origin: unlike joules are never added up
OTHER = Owner("other", "(other)")
RETIRED = Owner("retired", "(retired)")

_LINGER_S = 120.0  # long enough for a scrape to fetch the last value
_SWEEP_S = 10.0
_HALF_LIFE_S = 30.0
# These keep a crowd of like processes from replacing each other all the time.
_MOST_REPLACED_A_STEP = 4
_LEAST_SHARE_TO_REPLACE = 0.001
_LEAST_LEAD_TO_REPLACE = 2.0


class _Account:
    __slots__ = ("charged_at", "joules", "number", "recent_w")

    def __init__(self, number: int | None = None) -> None:
        self.number = number  # tells it from earlier accounts of the same owner
        self.joules: dict[Source, float] = {}
        self.recent_w = 0.0  # a peak that fades
        self.charged_at = 0.0

    def add(self, source: Source, joules: float) -> None:
        self.joules[source] = self.joules.get(source, 0.0) + joules


class Ledger:
    def __init__(self, most: int, living: Callable[[], set[Owner]]) -> None:
        self._most = most
        self._living = living
        self._fixed = {one: _Account() for one in (IDLE, UNSEEN, UNATTRIBUTED, OTHER, RETIRED)}
        self._accounts: dict[Owner, _Account] = {}
        self._numbers = count(1)
        self._now = self._swept_at = 0.0

    def add(self, step: Mapping[Source, Mapping[Owner, float]], seconds: float) -> None:
        self._now += seconds
        watts: dict[Owner, float] = {}
        for amounts in step.values():
            for owner, joules in amounts.items():
                watts[owner] = watts.get(owner, 0.0) + joules / seconds
        least_w = _LEAST_SHARE_TO_REPLACE * sum(watts.values())
        for owner in self._fixed:
            watts.pop(owner, None)
        fading = 0.5 ** (seconds / _HALF_LIFE_S)
        for owner, account in self._accounts.items():
            if owner in watts:
                account.charged_at = self._now
            account.recent_w = max(account.recent_w * fading, watts.pop(owner, 0.0))
        self._sweep()
        self._admit(watts, least_w)
        open_accounts, other = self._accounts | self._fixed, self._fixed[OTHER]
        for source, amounts in step.items():
            for account in self._fixed.values():
                account.add(source, 0.0)  # a rate needs the counter before its first rise
            for owner, joules in amounts.items():
                open_accounts.get(owner, other).add(source, joules)

    def totals(self) -> Iterator[tuple[Owner, int | None, Source, float]]:
        for owner, account in (self._fixed | self._accounts).items():
            for source, joules in account.joules.items():
                yield owner, account.number, source, joules

    def _sweep(self) -> None:
        if self._now - self._swept_at < _SWEEP_S:
            return
        self._swept_at = self._now
        since = self._now - _LINGER_S
        if quiet := {owner for owner, one in self._accounts.items() if one.charged_at < since}:
            for owner in quiet - self._living():
                self._retire(owner)

    def _admit(self, newcomers: dict[Owner, float], least_w: float) -> None:
        wanted = self._most - len(self._accounts) + _MOST_REPLACED_A_STEP
        for owner in heapq.nlargest(wanted, newcomers, key=newcomers.__getitem__):
            watts = newcomers[owner]
            if len(self._accounts) >= self._most:
                if watts <= least_w or not self._accounts:
                    return
                weakest = min(self._accounts, key=lambda one: self._accounts[one].recent_w)
                if watts < _LEAST_LEAD_TO_REPLACE * self._accounts[weakest].recent_w:
                    return
                self._retire(weakest)
            account = self._accounts[owner] = _Account(next(self._numbers))
            account.recent_w, account.charged_at = watts, self._now

    def _retire(self, owner: Owner) -> None:
        for source, joules in self._accounts.pop(owner).joules.items():
            self._fixed[RETIRED].add(source, joules)
