"""Records all the ranks of one node, none of which is this process's child."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from signal import SIGKILL, SIGTERM

from wattline.core.errors import WattlineError
from wattline.core.files import cannot_write
from wattline.core.units import NS_PER_S
from wattline.record import procfs, usage
from wattline.record.cluster.clock import Timekeeper, wall_clock_error_s
from wattline.record.cluster.folder import JobFolder
from wattline.record.cluster.launcher import Placement
from wattline.record.cluster.meters import network_meters
from wattline.record.cluster.ranks import Door, Member
from wattline.record.cluster.share import job_cpus, with_job_share
from wattline.record.facts import machine_facts
from wattline.record.loop import Loop
from wattline.record.mpi import job_period_ns
from wattline.record.observer import Observer
from wattline.record.output import Output
from wattline.record.pacer import Paced
from wattline.record.settings import DEFAULT_RATE_HZ, Settings
from wattline.record.signals import is_witness
from wattline.sensors.discovery import discover
from wattline.sensors.machine import describe_machine

LATE_RANK_S = 3.0  # how long after one rank the next is still expected
_NOT_STARTED = 2  # the status with which a rank then exits
# A job leaves no CPU free, so each time that we wake, a rank waits, and all the others for it.
_SPARING_RATE_HZ = 20.0
_CLOSE_WATCH_NS = 2 * NS_PER_S  # so that even a brief job has a profile


class NodeRecorder:
    def __init__(
        self, settings: Settings, placement: Placement, door: Door, folder: JobFolder
    ) -> None:
        self.last: Member | None = None  # the rank that ended last, and waits for us
        self._settings = settings
        self._placement = placement
        self._door = door
        self._folder = folder
        self._loop = Loop()
        self._part = os.urandom(8).hex()
        self._members: dict[int, Member] = {}
        self._parents: set[int] = set()
        self._ended_cpu_s = 0.0
        self._ended_ns = 0
        self._status = 0
        self._may_spare = settings.rate_hz is None
        self._is_sparing = False
        self._cpus: set[int] = set()
        nodes = placement.nodes or placement.size // (placement.local_size or 1)
        self._timekeeper = Timekeeper(folder, self._part, nodes)

    def record_ranks(self, first: list[Member], environment: Mapping[str, str]) -> int:
        """Until the node's last rank has ended. Returns the number of chunks written."""
        output = Output(os.open(self._folder.part, os.O_RDWR))
        output.name = str(self._settings.output)
        with ExitStack() as cleanup:
            cleanup.callback(output.file.close)
            facts = {
                "job": self._placement.job_fact(),
                "part": self._part,
                "command": first[0].command,
                "network_meters": self._claim_meters(),
                "meter_elsewhere": None if self._settings.meters else self._settings.meter_node,
                "wall_clock_error_s": wall_clock_error_s(),
            }
            found = cleanup.enter_context(closing(discover(environment, self._settings.meters)))
            facts = machine_facts(found, None) | facts
            self._observer = observer = Observer(
                self._settings, found, output, facts, self._loop, cleanup, self._folder.node
            )
            self._journal = observer.journal
            self._begin(first)
            # The last readings were taken as the last rank ended, before we waited for late ones.
            observer.observe(lambda: self._ended_ns, expects_end=True)
            self._timekeeper.settle()
            self._keep_bounds()
            observer.complete(self._status)
            self._folder.restore_part(output.file)
        if self._journal.write_error:
            raise cannot_write(self._folder.part, self._journal.write_error)
        return self._journal.chunks_written

    def _begin(self, first: list[Member]) -> None:
        """Takes from `first` each rank that it lets start."""
        observer = self._observer
        observer.tree.exclude_existing()
        observer.tree.adopted = self._is_adopted
        observer.tree.labels_ranks = False
        observer.usage.reaped_cpu_s = lambda: self._ended_cpu_s
        if observer.stacks and self._may_spare:
            observer.stacks.native.period_ns = job_period_ns()
        observer.watch(mpi_ranks=self._placement.size)
        observer.count(attached=False)
        for member in first:  # before the first reading, so that this time is not the job's
            self._expect(member)
        self._loop.jobs.append(Paced(self._keep_up, usage.PERIOD_S))
        observer.begin()
        if self._may_spare and not observer.stacks:
            self._spare(observer.start_ns)
        self._loop.watch(self._door.fd, lambda now: self._open_door())
        while first:
            self._admit(first.pop(0))

    def _claim_meters(self) -> list[str]:
        tokens = network_meters(self._settings.meters)
        if not all(self._folder.claim(f"meter-{token}") for token in set(tokens)):
            raise WattlineError(
                "several nodes would read one meter, and count it once each: name the node that "
                "it measures with --meter-node, or write {node} in its address"
            )
        return tokens

    def _open_door(self, patience_s: float = 0) -> None:
        if member := self._door.next(patience_s):
            self._expect(member)
            self._admit(member)

    def _expect(self, member: Member) -> None:
        self._members[member.rank] = member
        self._release_last()
        if member.pid:
            self._parents.add(member.pid)
            self._follow_children(member.pid)
        else:
            self._journal.caveat(
                "rank_unseen",
                "Some ranks run in a process namespace of their own, so their work counts as "
                "others'. Start wattline outside the container, or share the host's process ids.",
            )
        self._share_cpus(member)
        self._timekeeper.alone = len(self._door.seen) >= self._placement.size
        with suppress(OSError):
            self._folder.announce(len(self._door.seen))

    def _admit(self, member: Member) -> None:
        member.admitted_ns = time.monotonic_ns()
        seen_by_rank = {"reader": os.getpid(), "marks": self._observer.marks_folder}
        member.link.send(seen_by_rank if member.pid else {})
        self._loop.watch(member.link.fd, partial(self._hear, member))

    def _follow_children(self, pid: int) -> None:
        # Ranks yet to come need descriptors too, and matter more than this one's events.
        self._observer.activity.follow_children(pid, 2 * (self._placement.local_size or 1))
        if self._observer.counting:
            self._observer.counting.follow_children(pid)

    def _share_cpus(self, member: Member) -> None:
        if added := job_cpus(self._placement, member.pid) - self._cpus:
            self._cpus |= added
            with suppress(OSError):
                os.sched_setaffinity(0, self._cpus)
            machine = with_job_share(describe_machine(), self._placement, self._cpus)
            self._journal.facts["machine"] = machine._asdict()

    def _is_adopted(self, pid: int, stat: procfs.Stat) -> bool:
        return stat.parent in self._parents and not is_witness(pid, stat)

    def _hear(self, member: Member, now: int) -> None:
        news = member.link.receive(1)
        if news and "started" in news:
            self._started(member, news["started"])
            return
        self._loop.unwatch(member.link.fd)
        del self._members[member.rank]
        now = now if self._members else self._observer.poller.read_all()
        if news and "unstarted" in news:
            status: int | None = _NOT_STARTED
        else:
            status = news["ended"] if news else None
            self._account_for(member, now, news["orphans_s"] if news else 0.0)
        self._journal.append("rank_exits", (member.rank, status))
        if status != 0:
            with suppress(OSError):
                self._folder.mark_ending()
        if status != 0 and self._status in (0, -SIGKILL, -SIGTERM):  # likely the launcher's doing
            self._status = -SIGKILL if status is None else status
        if not self._members:
            self._observer.usage.poll(now, everything=True)
        self._flush(now)  # the launcher may kill us as soon as it learns
        if self._members:
            member.link.send({})
            member.link.close()
            return
        self.last = member
        member.link.send({"stay": True})
        self._ended_ns = now
        while not self._members and self._expects_more():
            self._open_door(0.02)
        if not self._members:
            self._door.close()
            self._loop.stop.ring()

    def _started(self, member: Member, pid: int) -> None:
        program = pid if member.pid else 0
        self._journal.append("ranks", (member.admitted_ns, program, member.rank))
        if program:
            member.program = program
            self._observer.add_program(program, member.name, member.admitted_ns)
        if len(self._door.seen) in (1, self._placement.local_size):
            self._flush(time.monotonic_ns())

    def _account_for(self, member: Member, now: int, orphans_s: float) -> None:
        """Its program is a zombie until we answer, unless it was killed with its rank."""
        self._observer.activity.catch_up(now)
        if member.program and (stat := self._observer.tree.remove(member.program)):
            self._ended_cpu_s += stat.cpu_s + stat.children_cpu_s + orphans_s

    def _expects_more(self) -> bool:
        """Ranks that do not use MPI may end before others, here or elsewhere, have begun."""
        in_time = time.monotonic() < self._door.last_arrival + LATE_RANK_S
        return in_time and self._folder.census().ranks < self._placement.size

    def _release_last(self) -> None:
        if self.last:
            self.last.link.send({})
            self.last.link.close()
            self.last = None

    def _keep_up(self, now: int) -> None:
        observer = self._observer
        self._keep_bounds()
        if self._may_spare and now - observer.start_ns > _CLOSE_WATCH_NS:
            self._spare(now)
        with suppress(OSError):
            if self._is_sparing and observer.marks and os.listdir(observer.marks.folder):
                self._is_sparing = False  # regions are worth the finer readings
                observer.poll_job.set_period(1 / DEFAULT_RATE_HZ, now)

    def _spare(self, now: int) -> None:
        self._may_spare, self._is_sparing = False, True
        for job in self._loop.jobs:
            job.slow_to(1 / _SPARING_RATE_HZ)
            job.begin(now)  # on one beat, they share their wake-ups

    def _flush(self, now: int) -> None:
        self._keep_bounds()
        self._observer.flush(now)

    def _keep_bounds(self) -> None:
        while self._timekeeper.bounds:
            self._journal.append("clock_bounds", self._timekeeper.bounds.popleft())
