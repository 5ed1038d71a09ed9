"""Asks a meter server, connecting again after a drop, and keeps track of its clock."""

import secrets
import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

from wattline.core.errors import WattlineError
from wattline.core.limits import MISFITS
from wattline.sensors.meters.remote.clock import Clock, Fix
from wattline.sensors.meters.remote.link import (
    DEFAULT_PORT,
    Link,
    Message,
    is_loopback,
    join_address,
    reason,
)
from wattline.sensors.meters.remote.replies import check_reply
from wattline.sensors.meters.remote.token import Path, read_token

DEFAULT_PATIENCE_S = 20.0
_ANSWER_PATIENCE_S, _RETRY_S = 3.0, 0.2
_FIRST_EXCHANGES = 8


class LinkError(WattlineError):
    """The server may answer later."""


class RefusedError(WattlineError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Client:
    """Its clock's local times are monotonic."""

    def __init__(self, address: str, token_file: Path | None) -> None:
        self._host, self._port = _split(address)
        self.address = join_address(self._host, self._port)
        self._token_file = token_file
        self._link: Link | None = None
        self._life = None
        self._domains = 0
        self.clock = Clock()

    def ask(self, request: Message, patience_s: float = 0.0) -> Message:
        """Tries again for `patience_s`, if the server has been reached before."""
        deadline = time.monotonic() + (patience_s if self._life else 0.0)
        while True:
            was_connected = self._link is not None  # then the server may just have hung up
            try:
                reply = self._exchange(self._link or self._connect(), request)
                break
            except (OSError, UnicodeError) as error:
                self.close()
                if not was_connected and time.monotonic() >= deadline:
                    message = f"cannot reach the meter server at {self.address}: {reason(error)}"
                    raise LinkError(message) from None
                time.sleep(0 if was_connected else _RETRY_S)
        if "refused" in reply:
            message = f"the meter server at {self.address} refused: {reply['why']}"
            raise RefusedError(reply["refused"], message)
        return reply

    def mark(
        self,
        name: str,
        action: str,
        label: str | None = None,
        *,
        follow: bool = False,
        patience_s: float = 0.0,
    ) -> Message:
        """The mark bears the time of this call, however long it takes to arrive."""
        now_ns = time.monotonic_ns()
        unix_ns = time.time_ns() - now_ns
        self.ask({"do": "time"}, patience_s)
        latest = self.clock.fixes[-1]
        fix = latest.carried_to(latest.server_ns + now_ns - latest.local_ns)
        # With our wall clock, so that a later process can tell how the two have drifted.
        mark = {"action": action, "label": label, "fix": fix._replace(local_ns=now_ns + unix_ns)}
        request = {"do": "mark", "name": name, "id": secrets.token_hex(8), "mark": mark}
        return self.ask(request | {"follow": follow}, patience_s)

    def forget(self, name: str) -> None:
        with suppress(WattlineError):
            self.ask({"do": "forget", "name": name})

    def close(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _connect(self) -> Link:
        connection = socket.create_connection((self._host, self._port), _ANSWER_PATIENCE_S)
        link = self._link = Link(connection)
        is_local = is_loopback(connection.getpeername()[0])
        try:
            link.answer(lambda is_locked: self._token(is_locked, is_local))
        except WattlineError:
            self.close()
            raise
        for _ in range(_FIRST_EXCHANGES):
            self._exchange(link, {"do": "time"})
        return link

    def _token(self, is_locked: bool, is_local: bool) -> bytes:
        if is_locked:
            return read_token(self._token_file)
        if self._token_file is not None or not is_local:
            raise WattlineError(f"the server at {self.address} has no token, so it is not trusted")
        return b""

    def _exchange(self, link: Link, request: Message) -> Message:
        asked_ns = time.monotonic_ns()
        link.send(request)
        reply = link.receive()
        answered_ns = time.monotonic_ns()
        try:
            check_reply(request, reply, self._domains)
        except MISFITS as error:
            self.close()
            message = f"the meter server at {self.address} gave a damaged reply: {error!r}"
            raise WattlineError(message) from None
        if request["do"] == "mark" and "refused" not in reply:
            self._domains = len(reply["domains"])
        fix = Fix.of_exchange(asked_ns, reply["now_ns"], answered_ns)
        if reply["life"] != self._life:
            self._life, self.clock = reply["life"], Clock()
        self.clock.add(fix)
        return reply


def _split(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.netloc == address and "@" not in address:
            return parts.hostname, DEFAULT_PORT if parts.port is None else parts.port
    raise WattlineError("a meter server's address is HOST or HOST:PORT, with IPv6 in brackets")
