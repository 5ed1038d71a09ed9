"""A meter server as a sensor of the measured machine."""

import secrets
import threading
from collections import Counter

from wattline.core.caveat import Caveat
from wattline.core.domain import Domain
from wattline.core.errors import WattlineError
from wattline.core.units import NS_PER_S, duration
from wattline.sensors.meters.feed import Feed, Row
from wattline.sensors.meters.remote.client import DEFAULT_PATIENCE_S, Client, RefusedError
from wattline.sensors.meters.spec import Spec

_FETCH_PERIOD_S, _HURRIED_S, _CLOSING_S = 0.25, 0.02, 4.0


class RemoteMeter(Feed):
    """The server keeps each row until we ask for a later one, so a dropped link loses none."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._client = Client(spec.need_address("HOST"), spec.options.text("token_file"))
        self._patience_s = spec.options.number("timeout_s", 0.1, 86400) or DEFAULT_PATIENCE_S
        spec.options.refuse_others()
        self._wake = threading.Event()
        self._hurried = self._stranded = self._is_current = False
        self._failure: WattlineError | None = None
        self._error_ns = 0
        try:
            self.domains = self._start()
            self._fetch()
        except BaseException:
            self._client.close()
            raise
        self._thread = threading.Thread(target=self._follow, name="wattline-meter", daemon=True)
        self._thread.start()

    def begin(self) -> None:
        super().begin()
        self._error_ns = 0

    def close(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._thread.join(_CLOSING_S)

    def _catch_up(self, end_ns: int) -> list[Caveat]:
        self._hurried = True
        self._wake.set()
        self._changed.wait_for(lambda: self._has_reached(end_ns), 2 * self.period_s + 1)
        self._is_current = False
        self._changed.wait_for(
            lambda: self._has_reached(end_ns) or self._is_current, self._patience_s
        )
        self._hurried = False
        caveats = list(self._notes)
        if self._error_ns:
            error = duration(self._error_ns / NS_PER_S)
            message = f"The meter server's readings are placed in time to within {error}."
            caveats.append(Caveat("meter_clock", message))
        if not self._has_reached(end_ns) and not self._is_current:
            self._stranded = True
            message = (
                f"The last readings did not arrive: {self._failure or 'the server is silent'}. If "
                "it is still running, it keeps them for a day: `wattline meter end "
                f"{self._client.address} --name {self._name} -o readings.csv` fetches them for "
                "`wattline import --into`."
            )
            caveats.append(Caveat("meter_link_lost", message))
        return caveats

    def _start(self) -> list[Domain]:
        name = f"run-{secrets.token_hex(4)}"
        reply = self._client.mark(name, "start", follow=True)
        self._name, self._after = name, 0
        self._server_faults: Counter[str] = Counter()
        self._notes = [Caveat(*note) for note in reply["notes"]]
        return [Domain(**fields) for fields in reply["domains"]]

    def _follow(self) -> None:
        while not self._stopping.is_set():
            try:
                self._fetch_or_restart()
                self._failure = None
            except WattlineError as error:
                self._failure = error
            self._wake.wait(_HURRIED_S if self._hurried and not self._failure else _FETCH_PERIOD_S)
            self._wake.clear()
        if not self._stranded:
            self._client.forget(self._name)
        self._client.close()

    def _fetch_or_restart(self) -> None:
        try:
            self._fetch()
        except RefusedError as refusal:
            if refusal.code != "unknown":
                raise
            self._note_fault("The meter server was restarted, and lost what it had not yet sent")
            if [one[:2] for one in self._start()] != [one[:2] for one in self.domains]:
                self._note_fault("The meter server came back with other components, so is not used")
                self._stopping.set()

    def _fetch(self) -> None:
        more = True
        while more:
            reply = self._client.ask({"do": "fetch", "name": self._name, "after": self._after})
            rows = []
            for server_ns, *values in reply["rows"]:
                fix = self._client.clock.at(server_ns)
                self._error_ns = max(self._error_ns, fix.error_ns)
                rows.append(Row(fix.local_ns, values))
            self._after, more = reply["last"], reply["more"]
            faults: Counter[str] = Counter(reply["faults"])
            with self._changed:
                for message, times in (faults - self._server_faults).items():
                    self._note_fault(message, times)
                self._server_faults, self._is_current = faults, not more
                self._deliver(rows)
