"""Offers the metrics over HTTP."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Self

from wattline.core.errors import WattlineError
from wattline.core.extras import import_extra
from wattline.live.metrics import Metrics
from wattline.live.monitor import Monitor, check_interval
from wattline.sensors.sensor import Sensor

DEFAULT_HOST, DEFAULT_PORT, DEFAULT_MAX_ROWS = "127.0.0.1", 9758, 100
_FIRST_STEP_S = 0.5
_LONGEST_INTERVAL_S = 60


class Server:
    """Samples and serves in the background until it is closed."""

    def __init__(
        self, monitor: Monitor, metrics: Metrics, host: str, port: int, cleanup: ExitStack
    ) -> None:
        self.port = port
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/metrics"
        self._stopping = threading.Event()
        self._ended: Future[None] = Future()
        job = monitor, metrics, cleanup
        threading.Thread(target=self._sample, args=job, name="wattline-serve", daemon=True).start()

    def wait(self) -> None:
        """Until it is closed. Raises whatever stopped the sampling."""
        self._ended.result()

    def stop(self) -> None:
        """As `close`, without waiting."""
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _sample(self, monitor: Monitor, metrics: Metrics, cleanup: ExitStack) -> None:
        try:
            with cleanup:  # if sampling fails the port closes too: stale counters read as 0 W
                while not self._stopping.wait(monitor.wait_s):
                    metrics.add(monitor.step())
        except BaseException as error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)


def serve(
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    *,
    interval_s: float = 1.0,
    max_rows: int = DEFAULT_MAX_ROWS,
    sensors: Sequence[Sensor] | None = None,
) -> Server:
    """Starts serving Prometheus counters, and returns once the first step is in them.

    Port 0 picks a free one. At most `max_rows` processes, and as many cgroups, have series of their
    own. `sensors` replaces those that would be discovered.
    """
    check_interval(interval_s, _LONGEST_INTERVAL_S)
    if not host.strip():
        raise WattlineError(f"the host is empty; give an address such as {DEFAULT_HOST}")
    if not 0 <= port <= 65535:
        raise WattlineError(f"the port must be from 0 to 65535, not {port}")
    if max_rows < 0:
        raise WattlineError(f"the number of rows cannot be {max_rows}")
    prometheus = import_extra("prometheus_client", "serve")
    with ExitStack() as cleanup:
        monitor = Monitor(interval_s, sensors)
        cleanup.callback(monitor.close)
        metrics = Metrics(monitor, max_rows)
        time.sleep(min(interval_s, _FIRST_STEP_S))
        metrics.add(monitor.step())
        registry = prometheus.CollectorRegistry(auto_describe=True)
        registry.register(metrics)
        try:
            http, _ = prometheus.start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            raise WattlineError(f"cannot listen on {host}, port {port}: {reason.lower()}") from None
        cleanup.callback(http.server_close)
        cleanup.callback(http.shutdown)
        return Server(monitor, metrics, host, http.server_port, cleanup.pop_all())
