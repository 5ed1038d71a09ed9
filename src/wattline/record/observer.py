"""All that watches a program, from the first reading to the last. Others start and end it."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from wattline.core.files import cannot_write
from wattline.core.schema import TASK_START
from wattline.core.units import NS_PER_S
from wattline.record import usage
from wattline.record.activity import Activity
from wattline.record.easing import easing
from wattline.record.journal import Journal
from wattline.record.loop import Loop
from wattline.record.marks import Marks
from wattline.record.model import with_model
from wattline.record.output import Output
from wattline.record.pacer import Paced
from wattline.record.poller import Poller
from wattline.record.scratch import Scratch
from wattline.record.settings import DEFAULT_RATE_HZ, Settings
from wattline.record.tree import ProcessTree
from wattline.regions.protocol import VARIABLE
from wattline.sensors.sensor import Discovery
from wattline.sensors.usage import MachineUsage

if TYPE_CHECKING:
    from wattline.record.perf.counting import Counting
    from wattline.record.perf.sampling import Sampler
    from wattline.record.stacks import Stacks

_FLUSH_PERIOD_S = 0.5


class Observer:
    """Call `watch`, `count`, `begin` and `observe`, in that order."""

    marks: Marks | None = None
    stacks: "Stacks | None" = None
    counting: "Counting | None" = None

    def __init__(
        self,
        settings: Settings,
        found: Discovery,
        output: Output,
        facts: Mapping[str, object],
        loop: Loop,
        cleanup: ExitStack,
        node: int = 0,
    ) -> None:
        self._loop = loop
        try:
            self.journal = journal = Journal(output.file, node)
        except OSError as error:
            raise cannot_write(output.name, error) from None
        journal.facts.update(facts, stacks=settings.stacks)
        self._settings = settings = with_model(settings, journal)
        for caveat in found.caveats:
            journal.caveat(*caveat)
        self.poller = Poller(found.sensors, journal)
        self.poll_job = Paced(self.poller.poll, 1 / (settings.rate_hz or DEFAULT_RATE_HZ))
        journal.flush()
        if journal.write_error:
            raise cannot_write(output.name, journal.write_error)

        machine = MachineUsage()
        cleanup.callback(machine.close)
        self.tree = ProcessTree(journal, machine.last_pid)
        self.usage = usage.UsageLog(journal, machine, self.tree)
        scratch = Scratch()
        cleanup.callback(scratch.close)
        try:
            folder = scratch.folder_for_program()
            self.marks = Marks(journal, self.tree, folder, os.environ.get(VARIABLE))
        except OSError as error:
            journal.caveat("marks_lost", f"Regions need a writable temporary folder: {error}.")
        if settings.stacks:  # these two are slow to import, and most runs do without
            from wattline.record.stacks import Stacks

            self.stacks = Stacks(journal, self.tree, keep_source=settings.source)
            cleanup.callback(self.stacks.close)
        if settings.counters:
            from wattline.record.perf.counting import Counting

            self.counting = Counting(journal, self.tree, loop, settings)
            cleanup.callback(self.counting.close)
        self.activity = Activity(journal, self.tree, loop, stacks=settings.stacks)
        cleanup.callback(self.activity.close)

    @property
    def marks_folder(self) -> str | None:
        return self.marks.folder if self.marks else None

    def watch(self, tids: Sequence[int] = (), mpi_ranks: int = 0) -> None:
        """Opens the kernel's records: of these threads, or of what this thread starts next."""
        sampler: Sampler | None = self.stacks.native if self.stacks else None
        if mpi_ranks and sampler is None:
            from wattline.record.mpi import MpiSampler

            sampler = MpiSampler(self.journal, mpi_ranks)
        self.activity.open(sampler, tids)

    def count(self, *, attached: bool) -> None:
        if self.counting:
            self.counting.open(attached=attached)

    def begin(self) -> None:
        """Takes the first readings."""
        jobs = self._loop.jobs
        self.start_ns = self.poller.start()
        self.journal.facts.update(start_ns=self.start_ns, start_unix_s=time.time())
        self.usage.begin(self.start_ns)
        if self.poller.quick.sensors:
            jobs.append(self.poll_job)
        # Before the others: if our waking has preempted the program, its stack is fair only now.
        sampling = self.stacks.jobs(has_perf=bool(self.activity.perf)) if self.stacks else []
        jobs += sampling
        self.activity.begin(self.start_ns)
        jobs.append(Paced(self._read_usage, usage.PERIOD_S, budget=0.02))
        jobs += self.marks.jobs if self.marks else []
        is_default = self._settings.rate_hz in (None, DEFAULT_RATE_HZ)
        eased = [self.poll_job, *sampling] if is_default else sampling
        jobs += [easing(eased, self.start_ns), Paced(self.flush, _FLUSH_PERIOD_S)]

    def add_program(self, pid: int, name: str, since_ns: int) -> None:
        """One that has just been started."""
        self.tree.add(pid)
        self.journal.task(since_ns, TASK_START, pid, pid, name)
        if self.counting:
            self.counting.find_threads()

    def observe(self, last_readings: Callable[[], int], *, expects_end: bool) -> None:
        """Until the loop is stopped. `last_readings` is called then, and returns their time."""
        try:
            self.poller.quick.guarded(self._run_loop, interrupt=self._loop.stop.ring)
            self._finish(last_readings(), expects_end)
        except Exception as error:
            # Our failure must not cost the user their run.
            self.journal.caveat("recorder_failed", f"Recording stopped early: {error!r}")
        self.poller.stop_slow()

    def read_all(self) -> int:
        """Takes readings that may be the last, and returns their time."""
        now = self.poller.read_all()
        self.tree.discover(now)
        self.usage.poll(now, everything=True)
        return now

    def complete(self, exit_status: int | None) -> None:
        self.journal.facts.update(exit_status=exit_status, complete=True)
        self.journal.flush()

    def flush(self, now: int) -> None:
        self.poller.collect()
        if self.marks:
            self.marks.flush(now)
        if self.stacks:
            self.stacks.name_new_code()
        self.journal.facts["end_ns"] = now
        self.journal.flush()
        if self.journal.write_error and self.journal.full:
            raise self.journal.write_error

    def _run_loop(self) -> None:
        """Begun again if a sensor hangs in it."""
        self.flush(time.monotonic_ns())
        self._loop.run(self.start_ns)

    def _read_usage(self, now: int) -> None:
        self.poller.notice_suspend(now)
        self.usage.poll(now)

    def _finish(self, now: int, expects_end: bool) -> None:
        self.poller.stop_slow()
        self.activity.catch_up(now)
        if self.counting:
            self.counting.finish(now)
        running = [pid for pid, stat in self.tree.members.items() if not stat.ended]
        if running and expects_end:
            self.journal.caveat(
                "left_running",
                f"The program left {len(running)} of its processes running; what they use from "
                "now on is not counted.",
            )
        self.poller.settle((now - self.start_ns) / NS_PER_S)
        if self.marks:
            self.marks.finish(now)
        self.flush(now)
        if self.stacks:
            self.stacks.finish()
