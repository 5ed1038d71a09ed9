"""Turns a meter server's times into ours."""

from bisect import bisect
from collections.abc import Iterable
from typing import NamedTuple

_DRIFT = 200e-6  # two crystals, each within 100 ppm
_KEPT_FIXES = 4096


class Fix(NamedTuple):
    """The server read its clock between our question and its answer, so at `local_ns`, give or
    take `error_ns`, however unequal the two ways were."""

    server_ns: int
    local_ns: int
    error_ns: int

    @classmethod
    def of_exchange(cls, asked_ns: int, server_ns: int, answered_ns: int) -> "Fix":
        return cls(server_ns, (asked_ns + answered_ns) // 2, abs(answered_ns - asked_ns) // 2 + 1)

    def carried_to(self, server_ns: int) -> "Fix":
        span = server_ns - self.server_ns
        return Fix(server_ns, self.local_ns + span, self.error_ns + round(_DRIFT * abs(span)))


class Clock:
    def __init__(self, fixes: Iterable[Fix] = ()) -> None:
        self.fixes: list[Fix] = []
        for fix in sorted(fixes):
            self.add(fix)

    def add(self, fix: Fix) -> None:
        """Keeps a fix that beats the last one, or that shows a clock to have jumped since."""
        if self.fixes:
            known = self.fixes[-1].carried_to(fix.server_ns)
            agrees = abs(fix.local_ns - known.local_ns) <= fix.error_ns + known.error_ns
            if agrees and fix.error_ns >= known.error_ns:
                return
        self.fixes.append(fix)
        del self.fixes[:-_KEPT_FIXES]

    def at(self, server_ns: int) -> Fix:
        """Between two fixes, the drift is taken to be steady."""
        index = bisect(self.fixes, server_ns, key=lambda fix: fix.server_ns)
        if index in (0, len(self.fixes)):
            return self.fixes[max(index - 1, 0)].carried_to(server_ns)
        before, after = self.fixes[index - 1 : index + 1]
        share = (server_ns - before.server_ns) / (after.server_ns - before.server_ns)
        return Fix(
            server_ns,
            before.local_ns + round(share * (after.local_ns - before.local_ns)),
            before.error_ns + round(share * (after.error_ns - before.error_ns)) + 1,
        )
