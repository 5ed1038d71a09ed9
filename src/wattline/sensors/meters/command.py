"""Any command that prints readings, one to a line."""

import os
import select
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from wattline.core.schema import METER_NAME
from wattline.sensors.meters.meter import Line, MeterError
from wattline.sensors.meters.spec import Spec
from wattline.sensors.sensor import without_secrets

_ENDED = "\x1e"
# Both jobs are orphaned at once, so neither can be taken for a child of the measured program.
# The first ends the whole group when our end of its input closes, even if we are killed.
_SUPERVISOR = rf"""
cd -- "$3" || exit
exec 3<&0 </dev/null
(trap '' TERM; read -r _ <&3; kill -TERM 0; sleep 1; kill -KILL 0) >/dev/null 2>&1 &
exec 3<&-
while :; do /bin/sh -c "$1"; printf '\n{_ENDED}%s\n' $?; sleep "$2"; done &
"""
_RERUN_S, _GRACE_S = 0.5, 1.0
_LONGEST_LINE = 2**16


class CommandMeter:
    """A command that ends is run again, so it may print one reading or a stream of them."""

    unit = "W"

    def __init__(self, spec: Spec, folder: str) -> None:
        self._command = spec.need_address("COMMAND")
        self._folder = folder
        self.period_s = spec.options.number("period_s", 0.001, 600)
        if os.name != "posix":
            raise spec.options.error("it needs a POSIX shell")

    def lines(self, stopping: threading.Event) -> Iterator[Line]:
        with ExitStack() as cleanup:
            output, errors = self._start(cleanup)
            waiting = select.poll()
            waiting.register(output, select.POLLIN)
            waiting.register(errors, select.POLLIN)
            partial, complaint = b"", b""
            while not stopping.is_set():
                ready = [fd for fd, _ in waiting.poll(50)]
                if errors in ready:
                    complaint = (complaint + _read(errors))[-1000:]
                if output not in ready:
                    continue
                now, data = time.monotonic_ns(), _read(output)
                if not data:  # started again during a run, it would be adopted as the program's
                    yield Line(now, "", MeterError("the command was killed", _last_line(complaint)))
                    stopping.wait()
                *whole, partial = (partial + data).replace(b"\r", b"\n").split(b"\n")
                partial = partial[:_LONGEST_LINE]
                for text in (line.decode(errors="replace") for line in whole if line.strip()):
                    if not text.startswith(_ENDED):
                        yield Line(now, text)
                    elif text[1:] != "0":
                        message = f"the command ended with status {text[1:4]}"
                        yield Line(now, "", MeterError(message, _last_line(complaint)))

    def _start(self, cleanup: ExitStack) -> tuple[int, int]:
        # On a terminal, programs print each line at once; on a pipe they would hold them back.
        (output, stdout), (errors, stderr), (stdin, lifeline) = os.openpty(), os.pipe(), os.pipe()
        for fd in (output, errors, lifeline):
            cleanup.callback(os.close, fd)
        streams = (stdin, stdout, stderr)
        pause = f"{self.period_s or _RERUN_S:.3f}"
        try:
            group = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", _SUPERVISOR, METER_NAME, self._command, pause, self._folder],
                without_secrets(os.environ) | {"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat"},
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate(streams)],
                setpgroup=0,  # Ctrl-C is for the measured program
                setsigmask=(),
                setsigdef=(signal.SIGPIPE, signal.SIGTERM, signal.SIGCHLD),
            )
        finally:
            for fd in streams:
                os.close(fd)
        cleanup.callback(_end, group, output)
        with suppress(ChildProcessError):
            os.waitpid(group, 0)
        return output, errors


def _read(fd: int) -> bytes:
    try:
        return os.read(fd, _LONGEST_LINE)
    except OSError:  # how a terminal says that no one holds its other end
        return b""


def _last_line(text: bytes) -> str:
    return text.decode(errors="replace").strip().rpartition("\n")[2]


def _end(group: int, output: int) -> None:
    """Gives the command a moment to put its instrument away."""
    waiting = select.poll()
    waiting.register(output, select.POLLIN)
    deadline = time.monotonic() + _GRACE_S
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        while time.monotonic() < deadline and (not waiting.poll(20) or _read(output)):
            pass
        os.killpg(group, signal.SIGKILL)
