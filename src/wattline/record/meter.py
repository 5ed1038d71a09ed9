"""The process that records on behalf of `wattline.measure()`.

A thread would have to fight the measured program for the interpreter's lock. This writes the
recording to descriptor 3, and answers with one line on stdout: its id and the folder for marks
once it is recording, or else why it cannot.
"""

import marshal
import os
import signal
from contextlib import suppress

from wattline.core.errors import WattlineError
from wattline.core.schema import METER_NAME
from wattline.record import procfs
from wattline.record.helper import REQUEST_VARIABLE
from wattline.record.recorder import Recorder
from wattline.record.settings import Settings

_RECORDING_FD = 3


def main() -> None:
    pid, options = marshal.loads(bytes.fromhex(os.environ.pop(REQUEST_VARIABLE)))
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write(METER_NAME)
    # Not the program's child, which it might wait for, and holding none of its pipes open.
    if os.fork():
        os._exit(0)
    os.setsid()
    for fd in procfs.inherited_fds():
        if fd > _RECORDING_FD:
            os.close(fd)
    answers = os.dup(1)  # closed on exec, so no process that we start keeps it open
    for stream in (1, 2):
        os.dup2(0, stream)

    def answer(word: object, text: object) -> None:
        os.write(answers, os.fsencode(f"{word} {text}\n"))

    try:
        recorder = Recorder(Settings(_RECORDING_FD, **options))
        signal.signal(signal.SIGTERM, lambda *_: recorder.stop.ring())
        recorder.record(
            pid, read_back=False, when_ready=lambda marks: answer(os.getpid(), marks or "")
        )
    except Exception as error:
        answer("failed", error if isinstance(error, WattlineError) else repr(error))
    os._exit(0)
