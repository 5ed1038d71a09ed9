"""Starts and ends the process that records for `wattline.measure()`, from inside the program.

It imports next to nothing, since the measured block waits for it. meter.py is the other side.
"""

import fcntl
import marshal
import os
import sys
from collections.abc import Callable, Mapping

from wattline.core.errors import WattlineError
from wattline.record.anonymous import anonymous_fd
from wattline.regions.protocol import MARKS_SUFFIX, NAMES_SUFFIX

# Isolated, so it runs no start-up file; our import path comes after the standard library, so no
# file of the user's can shadow that.
_PROGRAM = (
    "import gc, sys; gc.set_threshold(100_000); sys.path += sys.argv[1:]; "
    "from wattline.record.meter import main; main()"
)
# Other users can read a command line, and a meter's address is none of their business.
REQUEST_VARIABLE = "WATTLINE_MEASURE"
_SIGTERM, _SIGCONT = 15, 18
_FIRST_FREE_FD = 10


class Helper:
    def __init__(self, options: Mapping[str, object], meanwhile: Callable[[], object]) -> None:
        """`options` are those of `measure`, in Python's own types."""
        self._fds: list[int] = []
        try:
            self._recording = self._own(anonymous_fd())
            self._answers, sink = map(self._own, os.pipe())
            starter = _spawn(options, self._recording, sink)
        except OSError as error:
            self.forget()
            raise WattlineError(f"cannot start the recording process: {error}") from None
        os.close(self._fds.pop())
        meanwhile()
        answer = b""
        while not answer.endswith(b"\n") and (part := os.read(self._answers, 8192)):
            answer += part
        _reap(starter)
        word, _, text = os.fsdecode(answer).removesuffix("\n").partition(" ")
        if not word.isdigit():
            self.forget()
            raise WattlineError(text or f"the recorder did not start under {sys.executable}")
        self._pid, self.marks = int(word), text

    def take_marks_from(self, other: "Helper | None") -> None:
        """Those that a later measurement's recorder has not yet passed on."""
        if not (other and other.marks and self.marks):
            return
        for name in os.listdir(other.marks):
            if name.endswith((MARKS_SUFFIX, NAMES_SUFFIX)):
                try:
                    os.link(f"{other.marks}/{name}", f"{self.marks}/{name}")
                except OSError:
                    continue

    def end(self) -> bytes:
        """The recording."""
        try:
            os.set_blocking(self._answers, False)
            try:
                os.read(self._answers, 1)  # the end of the pipe: it has already gone
            except BlockingIOError:
                self._ask_to_end()
                os.set_blocking(self._answers, True)
                os.read(self._answers, 1)
            _reap(self._pid)  # it is our child again if we are a container's first process
            with open(self._recording, "rb", closefd=False) as file:
                file.seek(0)
                return file.read()
        finally:
            self.forget()

    def forget(self) -> None:
        while self._fds:
            os.close(self._fds.pop())

    def _ask_to_end(self) -> None:
        try:
            os.kill(self._pid, _SIGTERM)
            os.kill(self._pid, _SIGCONT)  # if it was stopped, we would wait for ever
        except ProcessLookupError:
            return

    def _own(self, fd: int) -> int:
        """Moved clear of the numbers that the helper's own descriptors get."""
        self._fds.append(fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE_FD))
        os.close(fd)
        return self._fds[-1]


def _spawn(options: Mapping[str, object], recording: int, answers: int) -> int:
    package_root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    # Installed libraries before the script's own folders.
    path = sorted(filter(None, map(str, sys.path)), key=lambda entry: "-packages" not in entry)
    request = marshal.dumps((os.getpid(), dict(options))).hex()
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-ISc", _PROGRAM, *path, package_root],
        {**os.environ, "OPENBLAS_NUM_THREADS": "1", REQUEST_VARIABLE: request},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, answers, 1),
            (os.POSIX_SPAWN_DUP2, recording, 3),
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0),
        ],
        setpgroup=0,  # Ctrl-C is for the program
        setsigmask=(),
    )


def _reap(pid: int) -> None:
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:
        return
