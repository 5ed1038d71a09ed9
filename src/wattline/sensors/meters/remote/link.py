"""One connection: lines of JSON, each signed with a key made from the token.

The token itself is never sent. Both sides add a nonce to the key and count their messages, so
none can be forged, altered or replayed. Messages are not encrypted.
"""

import hmac
import ipaddress
import json
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 9759
Message = dict[str, Any]
_GREETING = b"wattline-meter-1"
_LOCKED, _OPEN = b"token", b"open"
_LONGEST_GREETING, _LONGEST_REQUEST, _LONGEST_REPLY = 256, 2**16, 2**26


class ForgedError(OSError):
    """A message that was not signed with our token."""


class Link:
    """Every failure is an `OSError`."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._file = connection.makefile("rb")
        self._nonce = secrets.token_hex(16).encode()
        self._key = b""
        self._messages = 0  # requests and replies alternate, so one count orders both
        self._longest = _LONGEST_REQUEST

    def greet(self, token: bytes) -> None:
        """The server's side."""
        self._socket.sendall(b"%s %s %s\n" % (_GREETING, _LOCKED if token else _OPEN, self._nonce))
        self._key = hmac.digest(token, self._nonce + self._line(_LONGEST_GREETING), "sha256")

    def answer(self, token_for: Callable[[bool], bytes]) -> None:
        """The client's side. `token_for` is told whether the server asks for a token."""
        words = self._line(_LONGEST_GREETING).split()
        if len(words) != 3 or words[0] != _GREETING:
            raise OSError("what answers there is no meter server of this version")
        self._key = hmac.digest(token_for(words[1] == _LOCKED), words[2] + self._nonce, "sha256")
        self._longest = _LONGEST_REPLY
        self._socket.sendall(self._nonce + b"\n")

    def send(self, message: Message) -> None:
        body = json.dumps(message).encode()
        self._socket.sendall(b"%s %s\n" % (self._sign(body), body))

    def receive(self) -> Message:
        signature, _, body = self._line(self._longest).partition(b" ")
        if not hmac.compare_digest(signature, self._sign(body)):
            raise ForgedError("the two machines' tokens differ")
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(body), dict):
                return message
        raise OSError("a message is damaged")

    def close(self) -> None:
        self._file.close()
        self._socket.close()

    def _sign(self, body: bytes) -> bytes:
        self._messages += 1
        return hmac.digest(self._key, b"%d %s" % (self._messages, body), "sha256").hex().encode()

    def _line(self, longest: int) -> bytes:
        line = self._file.readline(longest)
        if not line.endswith(b"\n"):
            raise OSError("the connection was closed")
        return line[:-1]


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).lower()
