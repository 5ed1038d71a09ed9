"""Fetches JSON from one Redfish service, and gives its credentials to no one else.

No message quotes a credential, or a header or body from the server, which could echo one.
"""

import base64
import http.client
import ipaddress
import json
import ssl
import threading
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult, quote, urljoin, urlsplit

PREFIX = "WATTLINE_REDFISH_"
_PORTS = {"https": 443, "http": 80}
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 3
_MOST_BYTES = 4 << 20


class RedfishError(ValueError):
    """The message is safe to show."""


class AbsentError(RedfishError):
    """The service has no such resource."""


class Client:
    def __init__(self, url: str, environment: Mapping[str, str], timeout_s: float) -> None:
        address = _parse(url)
        self._origin = scheme, host, port = _origin(address)
        self._base = f"{scheme}://{address.netloc}"
        self.path = address.path.rstrip("/")
        credentials = _credentials(environment)
        self._headers = {"Accept": "application/json", "OData-Version": "4.0", **credentials}
        self._in_use = threading.Lock()
        self._is_closed = False
        self._refusal: str | None = None
        # Unlike urllib, http.client follows no redirect and uses no proxy on its own.
        self._connection: http.client.HTTPConnection
        if scheme == "https":
            context = _tls(environment.get(f"{PREFIX}CA_FILE") or None)
            self._connection = http.client.HTTPSConnection(
                host, port, timeout=timeout_s, context=context
            )
        elif credentials and not _is_loopback(host):
            raise RedfishError("http would send the credentials in the clear: use https")
        else:
            self._connection = http.client.HTTPConnection(host, port, timeout=timeout_s)

    def get(self, link: str) -> Any:
        with self._in_use:
            try:
                return self._follow(link)
            finally:
                if self._is_closed:
                    self._connection.close()

    def close(self) -> None:
        """Does not wait for a request that is under way, which then closes the connection."""
        self._is_closed = True
        if self._in_use.acquire(blocking=False):
            self._connection.close()
            self._in_use.release()

    def _follow(self, link: str) -> Any:
        if self._refusal:  # BMCs lock an account after a few wrong passwords
            raise RedfishError(self._refusal)
        path = "/"
        for _ in range(_MOST_REDIRECTS + 1):
            path = self._own_path(path, link)
            status, link, body = self._request(path)
            if status not in _REDIRECTS:
                break
        if status == HTTPStatus.UNAUTHORIZED:
            self._refusal = (
                f"it refuses the credentials: set {PREFIX}USER and {PREFIX}PASSWORD_FILE, or "
                f"{PREFIX}TOKEN_FILE"
            )
            raise RedfishError(self._refusal)
        if status != HTTPStatus.OK:
            kind = AbsentError if status == HTTPStatus.NOT_FOUND else RedfishError
            raise kind(f"it answered with HTTP status {status}")
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise RedfishError("its answer is not JSON") from None

    def _own_path(self, here: str, link: str) -> str:
        with suppress(ValueError):
            target = urlsplit(urljoin(self._base + here, link))
            if _origin(target) == self._origin:
                return quote(target.path or "/", safe="/%:@!$&'()*+,;=")
        raise RedfishError("it points to another address, which is not followed")

    def _request(self, path: str) -> tuple[int, str, bytes]:
        was_open = self._connection.sock is not None
        try:
            self._connection.request("GET", path, headers=self._headers)
            response = self._connection.getresponse()
            body = response.read(_MOST_BYTES)
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            if was_open and not isinstance(error, TimeoutError):  # it dropped an idle connection
                return self._request(path)
            raise RedfishError(_describe(error)) from None
        if not response.isclosed():
            self._connection.close()
        return response.status, response.getheader("Location", ""), body


def _parse(url: str) -> SplitResult:
    if "@" in url or "?" in url:
        raise RedfishError(
            f"the address may hold no credentials or query: set {PREFIX}USER and "
            f"{PREFIX}PASSWORD_FILE"
        )
    with suppress(ValueError):
        address = urlsplit(url if "://" in url else f"https://{url}")
        scheme, host, _ = _origin(address)
        if scheme in _PORTS and host.encode("idna") and host.isprintable() and " " not in host:
            return address
    raise RedfishError("the address is not of the form https://HOST[:PORT][/PATH]")


def _origin(address: SplitResult) -> tuple[str, str, int | None]:
    return address.scheme, address.hostname or "", address.port or _PORTS.get(address.scheme)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _secret(environment: Mapping[str, str], name: str) -> str:
    if not (path := environment.get(f"{PREFIX}{name}_FILE")):
        return environment.get(PREFIX + name, "")
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.readline(4096).rstrip("\n")
    except OSError as error:  # not naming the path, in case the secret itself was put there
        cause = str(error.strerror).lower()
        raise RedfishError(f"the file in {PREFIX}{name}_FILE cannot be read: {cause}") from None


def _credentials(environment: Mapping[str, str]) -> dict[str, str]:
    if token := _secret(environment, "TOKEN").strip():
        if not (token.isascii() and token.isprintable()):
            raise RedfishError("the token has characters that a header cannot hold")
        return {"X-Auth-Token": token}
    user, password = environment.get(f"{PREFIX}USER", ""), _secret(environment, "PASSWORD")
    if bool(user) != bool(password):
        raise RedfishError(f"set both {PREFIX}USER and {PREFIX}PASSWORD_FILE, or neither")
    pair = base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
    return {"Authorization": f"Basic {pair}"} if user else {}


def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise RedfishError(f"{ca_file} is not a readable file of PEM certificates") from None
    if ca_file:  # which may then be the BMC's own certificate
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message}): put it, or its CA's, in a "
            f"file and name that in {PREFIX}CA_FILE"
        )
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return "its answer is not HTTP"
