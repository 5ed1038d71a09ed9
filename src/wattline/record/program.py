"""Starts the program that is to be recorded, and waits for its end."""

import ctypes
import errno
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from wattline.core.errors import WattlineError
from wattline.record import procfs
from wattline.record.loop import Doorbell
from wattline.record.signals import SignalRelay
from wattline.sensors.sensor import without_secrets

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_SET_PTRACER = 0x59616D61
_prctl = ctypes.CDLL(None).prctl


class Launch:
    """With a `relay`, this process stands in for the program: it passes on signals, adopts
    orphans so that they are still counted, and takes the program with it if it is killed.
    """

    def __init__(
        self, argv: Sequence[str], relay: SignalRelay | None = None, **popen_options: Any
    ) -> None:
        self.argv = list(argv)
        self.relay = relay
        self.reaped_cpu_s = 0.0
        self.held_fds = {2}  # those that we keep open beside the program
        self.tracer: int | None = None  # may read its memory, which Yama allows only ancestors
        if subprocess.PIPE in (popen_options.get(name) for name in ("stdin", "stdout", "stderr")):
            raise WattlineError("no one would serve a pipe to the program: pass a file instead")
        self._options = popen_options
        given = popen_options.get("env")
        self.environment: Mapping[str, str] = os.environ if given is None else given
        self._open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._recorder = os.getpid()

    def start(self, ended: Doorbell, additions: Mapping[str, str]) -> int:
        options = self._options | {"env": {**without_secrets(self.environment), **additions}}
        if self.relay:
            _prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
            options |= {"close_fds": False, "preexec_fn": self._prepare_child}
        try:
            self._process = _spawn(self.argv, options)
        except OSError as error:
            missing = error.errno == errno.ENOENT and error.filename == self.argv[0]
            reason = "no such command" if missing else str(error.strerror).lower()
            raise WattlineError(f"cannot run {error.filename or self.argv[0]}: {reason}") from None
        if self.relay:
            self.relay.attach(self._process.pid)
            _let_go_of_streams(self.held_fds)
        threading.Thread(target=self._wait, args=[ended], name="wattline-wait", daemon=True).start()
        return self._process.pid

    def adopted(self, pid: int, stat: procfs.Stat) -> bool:
        if not self.relay or stat.parent != self._recorder:
            return False
        return not self.relay.is_helper(pid)

    def status(self) -> int:
        """Waits for the program's end, and leaves it a zombie."""
        end = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)
        assert end
        return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status

    def reap(self) -> int:
        """The exit status; negative for a signal."""
        if self.relay:
            self.status()
            self.relay.detach()
        try:
            self._process.returncode = self._collect(self._process.pid)
        except ChildProcessError:  # our caller ignores SIGCHLD; `subprocess` also answers 0 then
            self._process.returncode = 0
        return self._process.returncode

    def kill(self) -> None:
        with suppress(OSError):
            os.kill(self._process.pid, signal.SIGKILL)

    def _collect(self, pid: int) -> int:
        _, status, usage = os.wait4(pid, 0)
        self.reaped_cpu_s += usage.ru_utime + usage.ru_stime
        return os.waitstatus_to_exitcode(status)

    def _prepare_child(self) -> None:
        assert self.relay
        _prctl(_SET_PARENT_DEATH_SIGNAL, *map(ctypes.c_ulong, (signal.SIGKILL, 0, 0, 0)))
        if os.getppid() != self._recorder:
            os._exit(1)
        if self.tracer:
            _prctl(_SET_PTRACER, *map(ctypes.c_ulong, (self.tracer, 0, 0, 0)))
        resource.setrlimit(resource.RLIMIT_NOFILE, self._open_files)
        for number in self.relay.ignored:
            signal.signal(number, signal.SIG_IGN)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.relay.original_mask)

    def _wait(self, ended: Doorbell) -> None:
        """Leaves the program a zombie, so that its last figures can still be read."""
        pid = self._process.pid
        whom = (os.P_ALL, 0) if self.relay else (os.P_PID, pid)
        with suppress(ChildProcessError):
            while child := os.waitid(*whom, os.WEXITED | os.WSTOPPED | os.WNOWAIT):
                if child.si_code == os.CLD_STOPPED:
                    os.waitid(os.P_PID, child.si_pid, os.WSTOPPED | os.WNOHANG)
                    if self.relay:
                        self.relay.follow_stop()
                elif child.si_code != os.CLD_TRAPPED and child.si_pid == pid:
                    break
                elif child.si_code == os.CLD_TRAPPED or _is_only_traced(child.si_pid):
                    time.sleep(0.002)  # the thread that samples it is about to deal with this
                else:
                    with suppress(ChildProcessError):
                        self._collect(child.si_pid)
                    if self.relay and child.si_status == signal.SIGKILL:
                        self.relay.child_killed(child.si_pid)
        ended.ring()


def sleeper(seconds: float) -> Launch:
    """A program that does nothing. Recording it gives idle power with our own polling included."""
    return Launch([sys.executable, "-I", "-S", "-c", f"import time; time.sleep({seconds})"])


def _is_only_traced(task: int) -> bool:
    return procfs.status(task, "TracerPid") not in ("0", None) and not procfs.is_our_child(task)


def _let_go_of_streams(held: set[int]) -> None:
    """The other end of a pipe must see it close when the program closes it."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for fd in procfs.inherited_fds():
        if fd not in held:
            os.dup2(nowhere, fd, inheritable=False)
    os.close(nowhere)


def _spawn(argv: list[str], options: dict[str, Any]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(argv, **options)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script without a #! line: shells run it, so we do too.
    return subprocess.Popen(["/bin/sh", "-c", 'exec "$0" "$@"', *argv], **options)
