"""Passes signals on to the program, so that it gets each one exactly once."""

import os
import signal
import threading
import time
from contextlib import suppress

from wattline.record import procfs

_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_OURS = {
    *(signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ),
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL),
}
RELAYED = signal.valid_signals() - _OURS
_FROM_TERMINAL = 0x80  # SI_KERNEL
_LATE_S = 0.3
_WAKE = signal.SIGRTMAX  # from one of our threads to another
_SHELLS = ("sh", "ash", "dash", "bash", "ksh", "mksh", "zsh", "busybox")


def end_helper(pid: int) -> None:
    """Even a stopped one. If it was killed and collected, its id may be a stranger's by now."""
    with suppress(ChildProcessError, ProcessLookupError):
        if not os.waitpid(pid, os.WNOHANG)[0]:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


class _Witness:
    """A process in our group that blocks every signal.

    Nothing tells a receiver whether a signal was sent to it alone or to its whole group, program
    included. One that is pending here as well was sent to the group.
    """

    def __init__(self) -> None:
        self.pid: int | None = None
        source, self._lifeline = os.pipe()  # it ends when this closes, even if we are killed
        actions = procfs.only_stdin(source)
        with suppress(OSError):
            self.pid = os.posix_spawn(
                "/bin/cat", ["cat"], {}, file_actions=actions, setsigmask=signal.valid_signals()
            )
        os.close(source)

    def seen(self) -> int:
        """A bit for each signal, from the lowest."""
        pending = procfs.status(self.pid, "ShdPnd") if self.pid else None
        return int(pending or "0", 16)

    def close(self) -> None:
        os.close(self._lifeline)
        if self.pid:
            end_helper(self.pid)


def _ignored_before_python() -> set[int]:
    """Python ignores these two as it starts, and forgets how it found them. A shell passes on
    what it ignores; other parents, such as Python, Node and Rust programs, mostly do not."""
    if os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid()):
        return {signal.SIGPIPE}  # a service's default, without which a server could die of it
    parent = os.getppid()
    with suppress(OSError):
        if os.path.basename(os.readlink(f"/proc/{parent}/exe")) in _SHELLS:
            mask = int(procfs.status(parent, "SigIgn") or "0", 16)
            return {one for one in (signal.SIGPIPE, signal.SIGXFSZ) if mask >> (one - 1) & 1}
    return set()


def is_witness(pid: int, stat: procfs.Stat) -> bool:
    """Of another wattline process."""
    return stat.name == "cat" and not procfs.environment(pid)


class SignalRelay:
    """Takes over this process's signals for good, so it is only for the command line.

    Create it before any other thread.
    """

    def __init__(self) -> None:
        self.original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, RELAYED)
        self.ignored = _ignored_before_python()  # by our caller, but no longer through us
        if signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN:
            self.ignored.add(signal.SIGCHLD)
        self._witness = _Witness()
        self._helpers = {self._witness.pid}
        self._lock = threading.Lock()
        self._program: int | None = None
        self._launched = threading.Event()
        self._stop_asked = False
        self._ended_at = 0.0
        self._sent_to_group = 0
        # Started now, so that it and later witnesses do not inherit the program's perf events.
        self._thread = threading.Thread(target=self._relay, name="wattline-signals", daemon=True)
        self._thread.start()

    def is_helper(self, pid: int) -> bool:
        with self._lock:
            return pid in self._helpers

    def child_killed(self, pid: int) -> None:
        """Without a witness, a signal to the group would reach the program twice."""
        if pid == self._witness.pid:
            signal.pthread_kill(self._thread.ident or 0, _WAKE)

    def attach(self, pid: int) -> None:
        self._program = pid
        self._launched.set()

    def detach(self) -> None:
        """The program has ended. From here on, Ctrl-C or a kill is meant for us."""
        with self._lock:
            if self._program is not None:
                self._program, self._ended_at = None, time.monotonic()
                self._witness.close()

    def follow_stop(self) -> None:
        """The shell sees a job as stopped only when we are, and the program may decline to stop."""
        stat = procfs.stat(self._program) if self._program else None
        if self._stop_asked and stat and stat.state == "T":
            self._stop_asked = False
            signal.pthread_kill(threading.get_ident(), signal.SIGTSTP)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTSTP})
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})

    def _relay(self) -> None:
        self._launched.wait()
        while True:
            info = signal.sigwaitinfo(RELAYED)
            number = info.si_signo
            if number == _WAKE and info.si_pid == os.getpid():
                with self._lock:
                    if self._program is not None:
                        self._replace_witness()
                continue
            time.sleep(0.005)  # the kernel signals a group's members one after the other
            with self._lock:
                if self._program is None:
                    # One that comes as the program ends is likely the one that ended it.
                    late = time.monotonic() - self._ended_at > _LATE_S
                    if late and number in (signal.SIGINT, signal.SIGTERM):
                        os._exit(128 + number)
                    continue
                self._pass_on(self._program, number, info.si_code == _FROM_TERMINAL)
            if number in _STOPS or number == signal.SIGCONT:
                self._stop_asked = number in _STOPS
                self.follow_stop()

    def _replace_witness(self) -> None:
        """Only a new witness forgets, so keep what the old one knew."""
        old, self._witness = self._witness, _Witness()
        self._helpers.add(self._witness.pid)
        self._sent_to_group |= old.seen()
        old.close()

    def _pass_on(self, program: int, number: int, from_terminal: bool) -> None:
        if self._witness.seen():
            self._replace_witness()
        bit = 1 << (number - 1)
        to_group = self._sent_to_group & bit if self._witness.pid else from_terminal
        self._sent_to_group &= ~bit
        with suppress(ProcessLookupError, PermissionError):
            if not to_group or os.getpgid(program) != os.getpgrp():  # it may have left the group
                os.kill(program, number)
