"""Serves a rig's readings from the computer that its meters are plugged into."""

import os
import secrets
import socket
import socketserver
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any, Self

from wattline.core.errors import WattlineError
from wattline.sensors.meters.bench import open_bench
from wattline.sensors.meters.remote.link import (
    DEFAULT_HOST,
    DEFAULT_PORT,
    ForgedError,
    Link,
    Message,
    is_loopback,
    join_address,
    reason,
)
from wattline.sensors.meters.remote.store import RefusalError, Store
from wattline.sensors.meters.remote.token import Path, read_token
from wattline.sensors.meters.spec import parse_spec

_STRANGER_PATIENCE_S, _CLIENT_PATIENCE_S = 5.0, 60.0


class MeterServer:
    """Reads the meters and serves in the background until it is closed.

    `spec` names a bench meter or a rig file. Port 0 picks a free one. Any address but loopback
    needs a token. `clock` turns this machine's monotonic nanoseconds into those that are served.
    """

    def __init__(
        self,
        spec: Path,
        host: str = DEFAULT_HOST,
        port: int = DEFAULT_PORT,
        *,
        token_file: Path | None = None,
        clock: Callable[[int], int] | None = None,
    ) -> None:
        family, address = _resolve(host, port)
        needs_token = token_file is not None or not is_loopback(address[0])
        self._token = read_token(token_file) if needs_token else b""
        self._life = secrets.token_hex(8)  # tells clients that we have been restarted
        self._stopping = threading.Event()
        self._connections: set[socket.socket] = set()
        unix_ns = time.time_ns() - time.monotonic_ns()  # the wall clock, without its later steps
        with ExitStack() as cleanup:
            try:
                listener = cleanup.enter_context(_Listener(family, address, self))
            except OSError as error:
                raise _cannot_listen(host, port, error) from None
            bench = cleanup.enter_context(closing(open_bench(parse_spec(os.fspath(spec)))))
            self._store = Store(bench, clock or (lambda time_ns: time_ns + unix_ns))
            cleanup.callback(self._store.close)
            threading.Thread(target=listener.serve_forever, args=[0.1], daemon=True).start()
            cleanup.callback(self._hang_up)
            cleanup.callback(listener.shutdown)
            self._cleanup = cleanup.pop_all()
        self.port: int = listener.socket.getsockname()[1]
        self.address = join_address(host, self.port)
        self.components = [domain.name for domain in bench.domains]

    def wait(self) -> None:
        """Until `stop` is called."""
        while not self._stopping.wait(0.5):
            pass

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _tidy(self) -> None:
        with suppress(sqlite3.Error):  # clients hear of it when they next ask
            self._store.tidy()

    def _converse(self, connection: socket.socket) -> None:
        self._connections.add(connection)
        with suppress(OSError), closing(Link(connection)) as link:
            connection.settimeout(_STRANGER_PATIENCE_S)
            link.greet(self._token)
            try:
                while not self._stopping.is_set():
                    link.send(self._reply(link.receive()))
                    connection.settimeout(_CLIENT_PATIENCE_S)
            except ForgedError:
                link.send({})  # which the client cannot verify either, and so learns why
        self._connections.discard(connection)

    def _reply(self, request: Message) -> Message:
        try:
            reply = {} if request.get("do") == "time" else self._store.serve(request)
        except RefusalError as refusal:
            reply = {"refused": refusal.code, "why": str(refusal)}
        except (sqlite3.Error, LookupError, OverflowError) as error:
            reply = {"refused": "failed", "why": f"it failed: {error}"}
        return reply | {"now_ns": self._store.now_ns(), "life": self._life}

    def _hang_up(self) -> None:
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = os.name == "posix"
    daemon_threads = True
    request_queue_size = 128  # the nodes of a job all connect at once

    def __init__(self, family: int, address: Any, owner: MeterServer) -> None:
        self.address_family = family
        self._owner = owner
        super().__init__(address, socketserver.BaseRequestHandler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._owner._converse(request)

    def service_actions(self) -> None:
        self._owner._tidy()


def _resolve(host: str, port: int) -> tuple[int, Any]:
    if not host.strip():
        raise WattlineError(f"the host is empty; give an address such as {DEFAULT_HOST}")
    if not 0 <= port <= 65535:
        raise WattlineError(f"the port must be from 0 to 65535, not {port}")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise _cannot_listen(host, port, error) from None
    return family, address


def _cannot_listen(host: str, port: int, error: Exception) -> WattlineError:
    return WattlineError(f"cannot listen on {host}, port {port}: {reason(error)}")
