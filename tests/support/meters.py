"""Stand-ins for bench meters, and a link that can be cut."""

import os
import select
import shlex
import socket
import socketserver
import sys
import threading
import time
import tty
from contextlib import closing, contextmanager, suppress

from wattline.sensors.meters import open_meter

_SEGMENTS = dict(zip("0123456789 L", bytes.fromhex("D750B5F172E3E751F7F30086"), strict=True))
_MODES = {"V": (0, 0x02), "mV": (0, 0x03), "A": (4, 0x04), "mA": (3, 0x05), "ACV": (1, 0x02)}


def packet(display, unit="mV", *, byte2=0, status=0x03):
    """What a 22-812 sends while it shows four characters, with a point and sign if any."""
    mode, byte1 = _MODES[unit]
    digits, point = [], 0
    for character in display.removeprefix("-"):
        if character != ".":
            digits.append(_SEGMENTS[character] | point)
        point = 0x08 * (character == ".")
    body = bytes([mode, byte1, byte2, *digits[::-1], status | 0x08 * display.startswith("-")])
    return body + bytes([(sum(body) + 57) % 256])


class _Background:
    def __enter__(self):
        self.stopping = threading.Event()
        self._thread = threading.Thread(target=self.run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.stopping.set()
        self._thread.join()


class SerialMeter(_Background):
    """Repeats `sends` on a pseudo-terminal."""

    def __init__(self, sends):
        self.sends = sends
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port = os.ttyname(self._slave)

    def run(self):
        while not self.stopping.wait(0.02):
            with suppress(BlockingIOError):
                os.write(self._master, self.sends)
        os.close(self._master)
        os.close(self._slave)


class _Loopback(_Background):
    def __init__(self):
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._handle)
        self._server.timeout = 0.02
        self.port = self._server.server_address[1]

    def run(self):
        with self._server:
            while not self.stopping.is_set():
                self._server.handle_request()

    def _handle(self, connection, *_):
        with suppress(OSError):
            self.serve(connection)


class ScpiServer(_Loopback):
    """`answers` has a text or a function for each query. Any other gets none, as in SCPI."""

    def __init__(self, answers):
        super().__init__()
        self.answers = answers
        self.heard = []
        self.resource = f"TCPIP0::127.0.0.1::{self.port}::SOCKET"

    def serve(self, connection):
        for line in connection.makefile("r"):
            self.heard.append(command := line.strip())
            if answer := self.answers.get(command):
                connection.sendall(f"{answer() if callable(answer) else answer}\r\n".encode())


class Cable(_Loopback):
    """Forwards to a port on loopback. While `cut`, it loses what it had in hand and hangs up."""

    def __init__(self, target):
        super().__init__()
        self.target = target
        self.cut = False
        self.reply_delay_s = 0
        self.carried = b""
        self.address = f"127.0.0.1:{self.port}"

    def serve(self, near):
        with socket.create_connection(("127.0.0.1", self.target)) as far:
            while not self.stopping.is_set():
                for source in select.select([near, far], [], [], 0.05)[0]:
                    data = source.recv(2**16)
                    if not data or (self.cut and source is far):
                        return
                    self.carried += data
                    time.sleep(self.reply_delay_s * (source is far))
                    (far if source is near else near).sendall(data)


def printing(expression, settings="", period_s=0.02):
    """A spec for a program that prints this Python expression for ever; `n` counts its lines."""
    code = f"import time; [print({expression}) or time.sleep({period_s}) for n in range(10**6)]"
    return f"command{settings}:{shlex.join([sys.executable, '-ISc', code])}"


@contextmanager
def opened(spec):
    with closing(open_meter(spec)) as meter:
        meter.begin()
        yield meter


def first_watts(spec):
    with opened(spec) as meter:
        return dict(zip((domain.name for domain in meter.domains), meter.read(), strict=True))


def finish(meter):
    """The rows until now, and the caveats' messages by code."""
    rows, caveats = meter.finish(time.monotonic_ns())
    messages = {}
    for code, message in caveats:
        messages[code] = messages.get(code, "") + message
    return rows, messages


def yokogawa():
    """A WT310 that reads 80 W."""
    answers = {"*IDN?": "YOKOGAWA,WT310", ":STAT:ERR?": '0,"No error"', ":NUM:NORM:VAL?": "80E+00"}
    return ScpiServer(answers)
