"""The RadioShack 22-812 multimeter, which streams images of its display, nine bytes each."""

import threading
import time
from collections.abc import Iterator

from wattline.core.extras import import_extra
from wattline.sensors.meters.meter import Line, MeterError
from wattline.sensors.meters.spec import Spec

_SIZE, _MODES, _CHECKSUM_BIAS = 9, 26, 57
_DC_UNITS = {0: "V", 2: "A", 3: "A", 4: "A"}
_DIGITS = dict(zip(bytes.fromhex("D750B5F172E3E751F7F3 00"), "0123456789 ", strict=True))
_POINT = 0x08  # before its digit; on the first digit it means MAX
# Bytes 1 and 2, as one big-endian number
_PREFIXES = {0: "", 0x2000: "k", 0x1000: "M", 0x0100: "m", 0x0080: "u", 0x0040: "n"}
_QUANTITIES = {"V": 0x0200, "A": 0x0400}
_PREFIX_BITS, _QUANTITY_BITS, _REL_OR_MIN = 0x31C0, 0xCE3C, 0x0003
# Byte 7
_HOLD, _MINUS = 0x10, 0x08


class RadioShack:
    period_s: float | None = 0.25
    unit = "V"

    def __init__(self, spec: Spec) -> None:
        self._address = spec.need_address("PORT, such as /dev/ttyUSB0")
        self._serial = import_extra("serial", "meters")

    def lines(self, stopping: threading.Event) -> Iterator[Line]:
        port = self._serial.Serial(baudrate=4800, timeout=0.1, exclusive=True)
        port.port, port.dtr, port.rts = self._address, True, False  # these two power its output
        received = bytearray()
        try:
            with port:
                while not stopping.is_set():
                    received += port.read(_SIZE - len(received))
                    for packet in take_packets(received):
                        yield decode(packet, time.monotonic_ns())
        except OSError as error:
            raise MeterError("cannot read the serial port", str(error.strerror or error)) from None


def take_packets(received: bytearray) -> Iterator[bytes]:
    """Nothing marks a packet's start, so we slide along until nine bytes make sense."""
    while len(received) >= _SIZE:
        packet = bytes(received[:_SIZE])
        flags = int.from_bytes(packet[1:3])
        valid = (
            packet[0] < _MODES
            and (sum(packet[:-1]) + _CHECKSUM_BIAS) % 256 == packet[-1]
            and (flags & _PREFIX_BITS).bit_count() <= 1
            and (flags & _QUANTITY_BITS).bit_count() <= 1
        )
        unit = _DC_UNITS.get(packet[0])
        if unit:
            valid = valid and flags & _QUANTITY_BITS == _QUANTITIES[unit]
        # Less is known of other modes, so one of those may be a chance match within two packets.
        del received[: _SIZE if valid and unit else 1]
        if valid:
            yield packet


def decode(packet: bytes, time_ns: int) -> Line:
    flags, digits, status = int.from_bytes(packet[1:3]), packet[6:2:-1], packet[7]
    shown = "".join("." * bool(code & _POINT) + _DIGITS.get(code & ~_POINT, "?") for code in digits)
    if packet[0] not in _DC_UNITS:
        fault = "the dial is on neither DC volts nor DC amperes"
    elif status & _HOLD or flags & _REL_OR_MIN or digits[0] & _POINT:
        fault = "HOLD, REL, MIN or MAX is on, so the display is not the present value"
    elif "?" in shown or not shown.strip(" ."):
        fault = "the meter is over its range"
    else:
        unit = _PREFIXES[flags & _PREFIX_BITS] + _DC_UNITS[packet[0]]
        return Line(time_ns, "-" * bool(status & _MINUS) + shown.replace(" ", "0") + unit)
    return Line(time_ns, "", MeterError(fault))
