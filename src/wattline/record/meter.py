"""The process that records on behalf of `wattline.measure()`.

A thread would have to fight the measured program for the interpreter's lock. This reads nothing
of the program's but its id, writes the recording to descriptor 3, and answers on stdout: one line
when it is recording, with the folder for marks, or else one that says why it cannot.
"""

import os
import signal
from contextlib import suppress

from wattline.core.errors import WattlineError
from wattline.core.schema import METER_NAME
from wattline.record.recorder import Recorder
from wattline.record.settings import Settings


def main(pid: int, rate_hz: float) -> None:
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write(METER_NAME)

    def answer(word: str, text: str) -> None:
        os.write(1, os.fsencode(f"{word} {text}\n"))

    try:
        recorder = Recorder(Settings(output=3, rate_hz=rate_hz))
        signal.signal(signal.SIGTERM, lambda *_: recorder.stop.ring())
        recorder.record(
            pid, read_back=False, when_ready=lambda marks: answer("recording", marks or "")
        )
    except WattlineError as error:
        answer("failed", str(error))
    os._exit(0)
