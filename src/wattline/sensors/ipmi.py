"""A server's draw, from its BMC through `ipmitool dcmi power reading`."""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress

from wattline.core.domain import Domain
from wattline.core.errors import WattlineError
from wattline.sensors.device import Device
from wattline.sensors.sensor import Discovery, Missing, Sensor, without_secrets

_BMC = Domain("ipmi", "system", "ipmi", "power", resolution_s=1.0)
_UNASKED_PATIENCE_S, _PATIENCE_S = 2.0, 10.0
# A child that we started during a run would be taken for the program's, so a shell that is
# already there starts them. It ends when we do, since its input then closes.
_LOOP = """
while read -r request; do
    "$0" dcmi power reading </dev/null 2>&1 &
    echo "#pid $!"
    wait "$!"
    echo "#status $?"
done
"""
_PID, _STATUS = re.compile(r"#pid (\d+)\n"), re.compile(r"#status (\d+)\n")
_WATTS = re.compile(r"Instantaneous power reading: *(\d+) Watts")
_STATE = re.compile(r"Power reading state is: *(\w+)")


class _Ipmitool:
    def __init__(self, patience_s: float) -> None:
        program = shutil.which("ipmitool")
        if program is None:
            raise ValueError("ipmitool is not installed")
        self.patience_s = patience_s
        self._reading = threading.Lock()
        self._is_owed_an_answer = False
        self._output = ""
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _LOOP, program],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=without_secrets(os.environ),
            start_new_session=True,  # out of reach of Ctrl-C, after which we still read once
        )

    def watts(self) -> float:
        with self._reading:
            if self._is_owed_an_answer:  # from a call that was given up on
                self._answer()
            assert self._shell.stdin
            self._shell.stdin.write(b"\n")
            self._is_owed_an_answer = True
            return _watts(self._answer())

    def close(self) -> None:
        if self._shell.poll() is None:
            with suppress(OSError):
                os.killpg(self._shell.pid, signal.SIGKILL)
        # A read ends with the shell's output, unless ipmitool is stuck in the kernel.
        if self._reading.acquire(timeout=0.2):
            self._shell.__exit__(None, None, None)
            self._reading.release()

    def _answer(self) -> str:
        assert self._shell.stdout
        waiting = select.poll()
        waiting.register(self._shell.stdout, select.POLLIN)
        deadline = time.monotonic() + self.patience_s
        while not _STATUS.search(self._output):
            if not waiting.poll(max(deadline - time.monotonic(), 0) * 1000):
                if pid := _PID.search(self._output):
                    with suppress(OSError):  # the shell has not reaped it, so the id is its own
                        os.kill(int(pid[1]), signal.SIGKILL)
                raise ValueError(f"ipmitool did not answer within {self.patience_s:g} s")
            if not (data := self._shell.stdout.read(4096)):
                raise ValueError("the shell that runs ipmitool has ended")
            self._output += data.decode(errors="replace")
        answer, self._output, self._is_owed_an_answer = self._output, "", False
        return _PID.sub("", answer)


def _watts(answer: str) -> float:
    watts, state = _WATTS.search(answer), _STATE.search(answer)
    if not watts or not answer.endswith("#status 0\n"):
        said = _STATUS.sub("", answer).strip().partition("\n")[0][:200]
        raise ValueError(f"ipmitool gave no power reading: {said or 'it printed nothing'}")
    # A BMC that is not measuring still prints numbers, and the call succeeds.
    if state and state[1] != "activated":
        raise ValueError("the BMC's power readings are deactivated")
    if not int(watts[1]):
        raise ValueError("the BMC reports 0 W, so it has no power sensor")
    return float(watts[1])


def _open(patience_s: float) -> Sensor:
    tool = _Ipmitool(patience_s)
    try:
        tool.watts()
    except BaseException:
        tool.close()
        raise
    tool.patience_s = _PATIENCE_S
    return Device({_BMC: tool.watts}, closers=[tool.close])


def open_ipmi(patience_s: float = _PATIENCE_S) -> Sensor:
    """This machine's own BMC. The network is not used."""
    try:
        return _open(patience_s)
    except (OSError, ValueError) as error:
        raise WattlineError(f"cannot read the BMC through IPMI: {error}") from None


def find_ipmi(device: str) -> Discovery:
    if not os.access(device, os.R_OK | os.W_OK):
        reason = f"this user may not open {device}"
        remedy = (
            f"Access to {shlex.quote(device)} is full control of the BMC. A read-only BMC account "
            "is safer:\nwattline run --meter redfish:https://BMC -- COMMAND"
        )
        return Discovery([], [Missing(_BMC.name, "system", reason, remedy)], [])
    try:
        return Discovery([_open(_UNASKED_PATIENCE_S)], [], [])
    except (OSError, ValueError) as error:
        return Discovery([], [Missing(_BMC.name, "system", str(error), _remedy(str(error)))], [])


def _remedy(reason: str) -> str | None:
    remedies = {
        "not installed": "Install the ipmitool package.",
        "did not answer": "To wait longer for it, name it: --meter ipmi",
    }
    return next((remedy for words, remedy in remedies.items() if words in reason), None)
