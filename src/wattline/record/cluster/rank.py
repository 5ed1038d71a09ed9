"""Stands in for one rank: runs its program, and tells the node's reader of its start and end.

The first rank on a node forks the reader. That is no rank's child, since a launcher must see each
rank end when its program does, and kills the whole group of each when one fails.
"""

import errno
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from wattline.core.errors import WattlineError
from wattline.record.cluster.launcher import INSIDE_VARIABLE, Placement, digest
from wattline.record.cluster.link import Link, Message, new_socket
from wattline.record.command import describe_command
from wattline.record.loop import Doorbell
from wattline.record.program import Launch
from wattline.record.promptness import waking_promptly
from wattline.record.settings import Settings
from wattline.record.signals import RELAYED, SignalRelay
from wattline.regions.protocol import VARIABLE

if TYPE_CHECKING:
    from wattline.record.recorder import Outcome

GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
_START_PATIENCE_S, _END_PATIENCE_S, _JOIN_PATIENCE_S = 60.0, 10.0, 600.0
_MOST_TRIES = 8


class Rank:
    def __init__(
        self,
        placement: Placement,
        settings: Settings,
        report: "Callable[[Outcome], None]",
        warn: Callable[[str], None],
    ) -> None:
        """`report` is called once for the job, in the reader that joins its parts."""
        settings.check(attached=False)
        self._placement = placement
        self._settings = settings
        self._report = report
        self._warn = warn
        self._relay: SignalRelay | None = None

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        """Returns the program's exit status, which no failure of the reader changes."""
        link, welcome = self._join(command, environment)
        launch = Launch(command, self._relay or SignalRelay(), env=environment)
        # Hydra kills every rank when this closes, which must wait until we have told the status.
        if (descriptor := environment.get("PMI_FD", "")).isdecimal():
            launch.held_fds.add(int(descriptor))
        launch.tracer = welcome.get("reader")
        additions = {VARIABLE: welcome["marks"]} if welcome.get("marks") else {}
        try:
            pid = launch.start(Doorbell(), additions | {INSIDE_VARIABLE: self._placement.key})
        except WattlineError:
            if link:
                self._leave(link, {"unstarted": True})
            raise
        if link:
            link.send({"started": pid})
            with waking_promptly():  # the node's time runs on until the reader has been told
                self._leave(link, {"ended": launch.status(), "orphans_s": launch.reaped_cpu_s})
        return launch.reap()

    def _join(
        self, command: Sequence[str], environment: Mapping[str, str]
    ) -> tuple[Link | None, Message]:
        placement = self._placement
        output = os.path.realpath(str(self._settings.output))
        name = f"\0wattline-{placement.key}-{digest(os.uname().nodename, output)}"
        hello = {
            "rank": placement.rank,
            "pid": os.getpid(),
            "name": os.path.basename(command[0])[:255],
            "command": describe_command(command)[:4096],
            "gpus": {key: environment[key] for key in GPU_VARIABLES if key in environment},
        }
        taken, reason = 0, "does not answer"
        with suppress(OSError):
            for _ in range(_MOST_TRIES):
                link = self._connect(f"{name}-{taken}")
                self._relay = self._relay or SignalRelay()
                answer: Message | None = {"taken": True}
                if link.is_same_user:
                    link.send(hello, [2] if sys.stderr else [])
                    answer = link.receive(_START_PATIENCE_S)
                if answer and "error" in answer:
                    raise WattlineError(answer["error"])
                if answer and "failed" in answer:
                    reason = f"failed: {answer['failed']}"
                    break
                if answer is not None and "taken" not in answer:
                    return link, answer
                taken += answer is not None  # without an answer, that reader was just leaving
                link.close()
        self._warn(f"rank {placement.rank} is not recorded: its node's reader {reason}")
        return None, {}

    def _connect(self, name: str) -> Link:
        """Only one process can bind a name, and the name goes when its holder does."""
        deadline = time.monotonic() + _START_PATIENCE_S
        while time.monotonic() < deadline:
            with new_socket() as listener:
                try:
                    listener.bind(name)
                except OSError as error:
                    if error.errno != errno.EADDRINUSE:
                        raise
                else:
                    listener.listen(socket.SOMAXCONN)
                    self._fork_reader(listener)
            client = new_socket()
            if client.connect_ex(name) == 0:
                return Link(client)
            client.close()
            time.sleep(0.002)
        raise TimeoutError

    def _fork_reader(self, listener: socket.socket) -> None:
        if not (child := os.fork()):
            self._become_reader(listener)
        with suppress(ChildProcessError):
            os.waitpid(child, 0)

    def _become_reader(self, listener: socket.socket) -> NoReturn:
        try:
            os.setsid()
            # Slurm signals every process of a step. The reader ends when the ranks have.
            signal.pthread_sigmask(signal.SIG_BLOCK, RELAYED)
            if not os.fork():
                _keep_only(listener.fileno())
                from wattline.record.cluster.reader import read_node

                read_node(listener, self._placement, self._settings, self._report, self._warn)
        except Exception as error:  # it has no stderr, so the next rank to arrive must tell
            listener.settimeout(1)
            link = Link(listener.accept()[0])
            link.receive(1)
            link.send({"failed": repr(error)})
        finally:
            os._exit(0)

    def _leave(self, link: Link, news: Message) -> None:
        """The last rank of a node stays for the reader, which Slurm would otherwise kill."""
        link.send(news)
        with suppress(TimeoutError):
            answer = link.receive(_END_PATIENCE_S)
            if answer and answer.get("stay"):
                assert self._relay
                self._relay.detach()
                answer = link.receive(_JOIN_PATIENCE_S)
            if answer is None:
                self._warn(f"the reader of {os.uname().nodename} ended before its ranks did")


def _keep_only(kept: int) -> None:
    """A launcher waits for a rank's pipes and sockets to close."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for fd in {0, 1, 2, *map(int, os.listdir("/proc/self/fd"))} - {kept, nowhere}:
        os.dup2(nowhere, fd, inheritable=fd <= 2)
