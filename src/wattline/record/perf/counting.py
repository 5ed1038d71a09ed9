"""The recorder's performance counters."""

import errno
import time

from wattline.record.journal import Journal
from wattline.record.loop import Loop
from wattline.record.pacer import Paced
from wattline.record.perf import syscall
from wattline.record.perf.backoff import Backoff
from wattline.record.perf.inherited import Inherited
from wattline.record.perf.plan import Plan, frequency_hz, plan_for
from wattline.record.perf.pmus import core_pmus
from wattline.record.perf.polled import Polled
from wattline.record.perf.rings import online_cpus
from wattline.record.perf.tally import Tally
from wattline.record.settings import Settings
from wattline.record.tree import ProcessTree

# Of a thread's CPU time. Neither is a multiple of the kernel's turns, or of a round period.
_PERIOD_NS, _PERIOD_WITH_STACKS_NS = 10_070_000, 5_030_000
_TAKE_PERIOD_S, _POLL_PERIOD_S = 0.25, 0.05
# A new thread gets a copy of every event on every CPU, each for about a microsecond and 1 kB.
_MOST_INHERITED_EVENTS = 1024
_RING_BYTES = (256 * 1024, 64 * 1024, 16 * 1024)
_ALL_RINGS_BYTES = 4 * 2**20
_WHOLE, _NOTABLE_REST = 0.95, 0.2


class Counting:
    def __init__(self, journal: Journal, tree: ProcessTree, loop: Loop, settings: Settings) -> None:
        self._journal, self._tree, self._loop = journal, tree, loop
        self._period_ns = _PERIOD_WITH_STACKS_NS if settings.stacks else _PERIOD_NS
        self._reader: Inherited | Polled | None = None
        self._plan: Plan | None = None
        self._backoff = Backoff(tree, time.monotonic_ns())
        try:
            self._plan = plan_for(settings.counters)
        except OSError as error:
            reason, remedy = syscall.explain_refusal(error)
            journal.caveat("counters_refused", f"Nothing was counted: {reason}. {remedy}")

    def open(self, *, attached: bool) -> None:
        """Just before a launch, on the thread that launches; or once the tree is known."""
        if not (plan := self._plan):
            return
        has_frequency = frequency_hz(online_cpus()[0]) is not None
        self._tally = Tally(self._journal, list(plan.events), has_frequency=has_frequency)
        if inherited := None if attached else self._inherit(plan):
            self._reader = inherited
            self._loop.jobs.append(Paced(self._take, _TAKE_PERIOD_S))
            self._loop.watch_rings(inherited.wake_fds, self._take)
        else:
            self._reader = Polled(plan.groups, self._tally, self._tree)
            self._reader.find(from_their_start=False)
            self._loop.jobs.append(Paced(self._take, _POLL_PERIOD_S, budget=0.02))
        self._describe(plan)

    def follow_children(self, pid: int) -> None:
        """Before another process than ours starts a part of the program."""
        if isinstance(self._reader, Inherited):
            syscall.allow_descriptors(_MOST_INHERITED_EVENTS)
            try:
                self._reader.follow(pid)
            except OSError as error:
                reason, remedy = syscall.explain_refusal(error)
                message = f"Some ranks were not counted: {reason}. {remedy}"
                self._journal.caveat("counters_refused", message)

    def find_threads(self) -> None:
        """Once the program is in the tree."""
        if isinstance(self._reader, Polled):
            self._reader.find()

    def _take(self, now: int) -> None:
        if self._reader:
            self._reader.take(now)
        if isinstance(self._reader, Inherited):
            resting = self._backoff.should_rest(now)
            self._reader.rest_timers(resting)
            if resting:
                self._journal.facts["counting"] = self._fact | {"rested": True}

    def finish(self, now: int) -> None:
        if not self._reader:
            return
        self._reader.finish(now)
        shares = self._tally.counted_shares
        if scaled := {name: share for name, share in shares.items() if 0 < share < _WHOLE}:
            self._journal.caveat(
                "counters_scaled",
                "Some counters ran for only part of the time, and are scaled up to the whole: "
                f"{', '.join(f'{name} {share:.0%}' for name, share in scaled.items())}.",
            )
        if (rested := self._backoff.rested_share) > _NOTABLE_REST:
            self._journal.caveat(
                "counters_sparse",
                f"Threads switched so often that counters were not read for {rested:.0%} of the "
                "run, to spare the program. Totals are whole; functions and regions are rougher.",
            )
        if isinstance(self._reader, Polled) and self._reader.ran_out:
            self._journal.caveat(
                "counters_limit",
                f"Only {self._reader.most_threads:,} threads could be counted at once: "
                "ask for fewer counters, or raise `ulimit -n`.",
            )

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def _inherit(self, plan: Plan) -> Inherited | None:
        events = sum((len(members) + 1) * len(cpus) for members, cpus in plan.groups)
        if events > syscall.allow_descriptors(min(events, _MOST_INHERITED_EVENTS)):
            return None
        largest = max(_ALL_RINGS_BYTES // (2 * len(online_cpus())), _RING_BYTES[-1])
        for ring_bytes in (size for size in _RING_BYTES if size <= largest):
            reader = Inherited(plan.groups, self._tally, self._period_ns, ring_bytes)
            try:
                reader.follow(0)
            except OSError as error:
                reader.close()
                if error.errno != errno.ENOMEM:
                    break  # an older kernel
            else:
                return reader
        return None

    def _describe(self, plan: Plan) -> None:
        method = "polled" if isinstance(self._reader, Polled) else "inherited"
        self._fact = self._journal.facts["counting"] = {"events": plan.events, "method": method}
        caveat = self._journal.caveat
        if plan.lacking and not core_pmus():
            caveat(
                "no_pmu",
                "There are no hardware counters: the kernel shows no PMU, as in most virtual "
                "machines. Software events were counted instead, so cycles, IPC, misses and "
                "stalls are unknown.",
            )
        elif plan.lacking:
            names = ", ".join(plan.lacking)
            caveat("counters_lacking", f"This machine cannot count {names}, or not for this user.")
        if plan.crowded_out:
            caveat(
                "counters_left_out",
                f"The PMU has no room for {', '.join(plan.crowded_out)} beside the rest, and "
                "taking turns is slow in a virtual machine. `--counters all` does so anyway.",
            )
