"""One or more commands that the recorder follows as one program."""

import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

from wattline.core.errors import WattlineError
from wattline.experiment.candidate import Command, arguments
from wattline.experiment.processes import is_marked, marking, sweep
from wattline.record import procfs
from wattline.record.loop import Doorbell
from wattline.record.program import Launch


class _Member:
    """Stands in for the recorder's doorbell, to tell the team which of its commands has ended."""

    def __init__(self, team: "Team", launch: Launch, cpus: Sequence[int] | None) -> None:
        self.launch, self.cpus = launch, cpus
        self.pid = 0
        self._team = team

    def ring(self) -> None:
        self._team.notice_end(self)


class Team(Launch):
    """Ends when its last command does, or at once when one fails or the time is up."""

    def __init__(
        self,
        commands: Sequence[Command],
        environment: Mapping[str, str],
        mark: int,
        timeout_s: float | None,
        outputs: Sequence[Any],
        **popen_options: Any,
    ) -> None:
        self._members = []
        for command, stdout in zip(commands, outputs, strict=True):
            env = {**environment, **command.env}
            argv = arguments(command.line, env, popen_options.get("cwd"))
            launch = Launch(argv, env=env, stdout=stdout, process_group=0, **popen_options)
            self._members.append(_Member(self, launch, command.cpus))
        super().__init__(self._members[0].launch.argv, env=environment)
        self.timed_out = self.start_failed = False
        self._mark = mark
        self._timer = threading.Timer(timeout_s, self._time_out) if timeout_s else None
        self._lock = threading.Lock()
        self._running: list[_Member] = []
        self._unreaped: list[_Member] = []
        self._failed: _Member | None = None

    def start(self, ended: Doorbell, additions: Mapping[str, str]) -> int:
        self._ended = ended
        try:
            with self._lock, marking(self._mark):
                for member in self._members:
                    with _pinned(member.cpus):
                        member.pid = member.launch.start(cast(Doorbell, member), additions)
                    self._running.append(member)
                    self._unreaped.append(member)
        except BaseException:
            self.start_failed = True
            self.kill()
            self.reap()
            raise
        if self._timer:
            self._timer.daemon = True
            self._timer.start()
        return self._members[0].pid

    def run_unmeasured(self) -> int:
        ended = Doorbell()
        try:
            self.start(ended, {})
            os.eventfd_read(ended.fd)
        except BaseException:
            self.kill()
            raise
        finally:
            status = self.reap()
            ended.close()
        return status

    def adopted(self, pid: int, stat: procfs.Stat) -> bool:
        return is_marked(pid, [self._mark])

    def notice_end(self, member: _Member) -> None:
        with self._lock:
            self._running = [other for other in self._running if other is not member]
            if self._running and self._failed is None and _has_failed(member.pid):
                self._failed = member
                self.kill()  # the others may be waiting for it
            if not self._running:
                self._ended.ring()

    def reap(self) -> int:
        """The exit status of the command that failed first, or 0."""
        if self._timer:
            self._timer.cancel()
        members, self._unreaped = self._unreaped, []
        members.sort(key=lambda member: member is not self._failed)
        return next(filter(None, [member.launch.reap() for member in members]), 0)

    def kill(self) -> None:
        sweep([self._mark])
        for member in self._unreaped:  # in case it has changed its limits or its user
            with suppress(OSError):
                os.killpg(member.pid, signal.SIGKILL)

    def _time_out(self) -> None:
        self.timed_out = bool(self._running)
        if self.timed_out:
            self.kill()


def _has_failed(pid: int) -> bool:
    with suppress(ChildProcessError):
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | os.WNOHANG)
        return bool(ended and ended.si_status)
    return False


@contextmanager
def _pinned(cpus: Sequence[int] | None) -> Iterator[None]:
    """A child inherits the affinity of the thread that starts it."""
    if cpus is None:
        yield
        return
    usable = os.sched_getaffinity(0)
    if not cpus or not usable.issuperset(cpus):
        raise WattlineError(f"cannot pin to CPUs {list(cpus)}: the usable are {sorted(usable)}")
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, usable)
