"""Records one program: starts it or attaches to it, and follows it to its end."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, NamedTuple

from wattline.core.container import Chunk
from wattline.core.errors import WattlineError
from wattline.core.files import cannot_write
from wattline.record import procfs
from wattline.record.cluster.launcher import find_placement
from wattline.record.command import describe_command
from wattline.record.cputimes import announce_running_tasks
from wattline.record.facts import machine_facts
from wattline.record.loop import Loop
from wattline.record.observer import Observer
from wattline.record.output import Output
from wattline.record.pacer import Paced
from wattline.record.settings import Settings
from wattline.record.tree import ProcessTree
from wattline.regions.protocol import VARIABLE
from wattline.sensors.discovery import discover
from wattline.sensors.sensor import Discovery

if TYPE_CHECKING:
    from wattline.record.program import Launch  # `measure()` need not wait for `subprocess`


class Outcome(NamedTuple):
    chunks: list[Chunk]
    exit_status: int | None
    path: str | None  # where the recording is
    earlier: str | None  # where the file that it replaced was kept
    write_error: str | None


class Recorder:
    def __init__(self, settings: Settings, sensors: Discovery | None = None) -> None:
        self._settings = settings
        self._given_sensors = sensors
        self._loop = Loop()
        self.stop = self._loop.stop

    def record(
        self,
        program: "Launch | int",
        *,
        read_back: bool = True,
        when_ready: Callable[[str | None], None] | None = None,
    ) -> Outcome:
        """Runs a program to its end, or follows a running one until it ends or `stop` rings.

        `when_ready` is given the folder for marks, once recording has begun.
        """
        with ExitStack() as cleanup:
            cleanup.callback(self._loop.close)
            self._settings.check(attached=isinstance(program, int))
            if isinstance(program, int):
                _check_attachable(program)
            output = Output(self._settings.output)
            cleanup.callback(output.file.close)
            try:
                observer = self._begin(program, output, cleanup)
            except OSError as cause:
                output.discard()
                raise WattlineError(f"cannot start recording: {cause}") from None
            except BaseException:
                output.discard()
                raise
            output.begin()
            if when_ready:
                observer.flush(time.monotonic_ns())  # from here on, a kill leaves a file that opens
                when_ready(observer.marks_folder)
            status = _follow(observer, None if isinstance(program, int) else program)
            error = observer.journal.write_error
            path = output.keep(whole=error is None, succeeded=not status)
            chunks = list(observer.journal.chunks(output.name)) if read_back else []
        # With no file asked for, what could not be written is still in the chunks.
        error = None if self._settings.output is None else error or output.failure
        message = str(cannot_write(output.name, error)) if error else None
        return Outcome(chunks, status, path, output.earlier, message)

    def _begin(self, program: "Launch | int", output: Output, cleanup: ExitStack) -> Observer:
        if isinstance(program, int):
            pid, environment = program, procfs.environment(program)
        else:
            pid, environment = None, dict(program.environment)
        found = self._given_sensors or cleanup.enter_context(
            closing(discover(environment, self._settings.meters))
        )
        facts = machine_facts(found, pid)
        observer = Observer(self._settings, found, output, facts, self._loop, cleanup)
        if isinstance(program, int):
            self._attach(observer, program)
            self._stop_with(program, cleanup)
        else:
            self._start(observer, program)
        return observer

    def _start(self, observer: Observer, launch: "Launch") -> None:
        name = os.path.basename(launch.argv[0])
        observer.tree.exclude_existing()
        observer.tree.adopted = launch.adopted
        observer.usage.reaped_cpu_s = lambda: launch.reaped_cpu_s
        # The program may be a launcher, or a lone rank.
        uses_mpi = name.startswith(("mpiexec", "mpirun")) or find_placement(
            launch.environment, os.getpid()
        )
        observer.watch(mpi_ranks=1 if uses_mpi else 0)
        observer.count(attached=False)
        observer.begin()
        marks = observer.marks_folder
        try:
            pid = launch.start(self.stop, {VARIABLE: marks} if marks else {})
        except BaseException:
            observer.poller.stop_slow()
            raise
        observer.add_program(pid, name, observer.start_ns)
        observer.tree.label_rank(observer.start_ns, pid, launch.environment)
        observer.journal.facts["command"] = describe_command(launch.argv)

    def _attach(self, observer: Observer, pid: int) -> None:
        tree = observer.tree
        tree.add(pid)
        tids = _tids(tree)
        tree.refresh(time.monotonic_ns())
        observer.watch(sorted(tids))
        if observer.activity.perf:
            observer.activity.perf.follow(sorted(_tids(tree) - tids))  # begun while we attached
        if observer.stacks:
            observer.stacks.attach()
        tree.discover(time.monotonic_ns())
        tree.refresh(time.monotonic_ns())
        observer.count(attached=True)
        observer.begin()
        announce_running_tasks(tree, observer.journal, observer.start_ns)
        observer.journal.facts["command"] = f"{tree.name_of(pid)} (process {pid})"

    def _stop_with(self, pid: int, cleanup: ExitStack) -> None:
        """When the process ends, or the time is up."""

        def stop(now: int) -> None:
            self.stop.ring()

        def stop_if_ended(now: int) -> None:
            if (stat := procfs.stat(pid)) is None or stat.ended:
                self.stop.ring()

        if self._settings.duration_s:
            self._loop.jobs.append(Paced(stop, self._settings.duration_s))
        try:
            ended = os.pidfd_open(pid)
        except (OSError, AttributeError):  # before Linux 5.3
            self._loop.jobs.append(Paced(stop_if_ended, 0.02))
        else:
            cleanup.callback(os.close, ended)
            self._loop.watch(ended, stop)


def _follow(observer: Observer, launch: "Launch | None") -> int | None:
    """Returns the exit status of a program that we started."""
    try:
        observer.observe(observer.read_all, expects_end=launch is not None)
    except BaseException:
        if launch:
            launch.kill()
            launch.reap()
        raise
    status = launch.reap() if launch else None
    observer.complete(status)
    return status


def _check_attachable(pid: int) -> None:
    stat = procfs.stat(pid) if pid > 0 else None
    if stat is None or stat.ended:
        raise WattlineError(f"there is no running process {pid}")
    if (process := procfs.status(pid, "Tgid")) != str(pid):
        raise WattlineError(f"{pid} is a thread of process {process}: pass that id")
    try:
        os.readlink(f"/proc/{pid}/exe")
    except PermissionError:
        raise WattlineError(f"process {pid} belongs to another user: run as that user") from None
    except OSError:
        pass  # a kernel thread, or a process whose main thread has exited


def _tids(tree: ProcessTree) -> set[int]:
    tree.discover(time.monotonic_ns())
    return {tid for pid in tree.members for tid in procfs.tids(pid)}
