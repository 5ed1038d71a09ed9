"""Instruments that answer SCPI queries, through PyVISA."""

import re
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from wattline.core.extras import import_extra
from wattline.core.units import NS_PER_S
from wattline.sensors.meters.meter import UNITS, Line, MeterError
from wattline.sensors.meters.options import Options
from wattline.sensors.meters.spec import Spec

_ANSWER_PATIENCE_S = 2.0
_NO_ERROR = re.compile(r"(:\S+ )?[-+]?0+\b")


class Instrument(NamedTuple):
    identity: str | None  # part of its answer to *IDN?
    setup: list[str]
    errors: str | None  # the query that takes one error from its queue
    query: str
    unit: str
    period_s: float
    lag_s: float  # how old a reading is when it is asked for
    termination: str


def describe_instrument(table: Options) -> Instrument:
    table.need("query", "unit")
    instrument = Instrument(
        table.text("identity"),
        table.texts("setup"),
        table.text("errors"),
        table.text("query") or "",
        table.text("unit", UNITS) or "",
        table.number("period_s", 0.001, 60) or 0.1,
        table.number("lag_s", 0, 1) or 0.0,
        {"cr": "\r", "crlf": "\r\n"}.get(table.text("end", ("lf", "cr", "crlf")) or "", "\n"),
    )
    table.refuse_others()
    return instrument


class ScpiMeter:
    def __init__(self, spec: Spec, instrument: Instrument) -> None:
        self._address = spec.need_address("RESOURCE, such as TCPIP::HOST::INSTR")
        self._instrument = instrument
        self._period_s = spec.options.number("period_s", 0.001, 60) or instrument.period_s
        self._baud = spec.options.whole("baud", 10**7)
        self.period_s: float | None = self._period_s
        self.unit = instrument.unit
        self._visa = import_extra("pyvisa", "meters")
        warnings.filterwarnings("ignore", "read string doesn't end with termination")

    def lines(self, stopping: threading.Event) -> Iterator[Line]:
        """After a failure we connect afresh, or a late answer would be taken for the next one."""
        device = self._connect()
        try:
            self._set_up(device)
            due = time.monotonic()
            while not stopping.wait(max(due - time.monotonic(), 0)):
                asked_ns = time.monotonic_ns()
                answer = self._send(device, self._instrument.query)
                middle_ns = (asked_ns + time.monotonic_ns()) // 2
                yield Line(middle_ns - round(self._instrument.lag_s * NS_PER_S), answer)
                due = max(due + self._period_s, time.monotonic())
        finally:
            with suppress(Exception):
                device.close()

    def _connect(self) -> Any:
        end = self._instrument.termination
        try:
            # Every meter shares the manager, so it stays open. PYVISA_LIBRARY chooses its backend.
            return self._visa.ResourceManager().open_resource(
                self._address,
                open_timeout=round(1000 * _ANSWER_PATIENCE_S),
                timeout=1000 * _ANSWER_PATIENCE_S,
                read_termination=end[-1],
                write_termination=end,
                **({"baud_rate": self._baud} if self._baud else {}),
            )
        except Exception as error:  # backends raise every kind, a bare Exception included
            why = error if "::" in self._address else "a VISA name is like TCPIP::HOST::INSTR"
            raise MeterError("cannot open the instrument", f"{self._address}: {why}") from None

    def _set_up(self, device: Any) -> None:
        instrument = self._instrument
        if instrument.identity:
            answer = self._send(device, "*IDN?")
            if instrument.identity.lower() not in answer.lower():
                raise MeterError(f"the instrument is no {instrument.identity}", answer)
        for command in instrument.setup:
            self._send(device, command, answered="?" in command)
            if instrument.errors:
                answer = self._send(device, instrument.errors)
                if not _NO_ERROR.match(answer):
                    raise MeterError("the instrument refused a command", f"{command}: {answer}")

    def _send(self, device: Any, command: str, *, answered: bool = True) -> str:
        try:
            device.write(command)
            return str(device.read()).strip() if answered else ""
        except Exception as error:
            detail = f"{command} to {self._address}: {error}"
            raise MeterError("the instrument did not answer", detail) from None
