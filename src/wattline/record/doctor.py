"""What can be measured on this machine, and the remedy for what cannot. Changes nothing."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from wattline.core.errors import WattlineError
from wattline.core.machine import Machine
from wattline.models.calibration import calibration_path, load_calibration
from wattline.models.estimate import power_curve
from wattline.record import procfs
from wattline.record.perf import syscall
from wattline.record.perf.rings import online_cpus
from wattline.sensors.discovery import discover
from wattline.sensors.machine import describe_machine
from wattline.sensors.sensor import Sensor

_PATIENCE_S = 0.25


def examine(meters: Sequence[str] = ()) -> dict[str, Any]:
    machine = describe_machine()
    with closing(discover(meters=meters)) as found:
        domains = [row for sensor in found.sensors for row in _sensor_rows(sensor)]
    for missing in found.missing:
        domains.append(_domain(missing.name, missing.component, missing.reason, missing.remedy))
    with_cpu = ("cpu", "platform", "system")
    measured = any(row["available"] and row["component"] in with_cpu for row in domains)
    if not measured:
        curve = power_curve(machine)
        detail = (
            f"stands in for a CPU sensor: {curve.watts[0]:.3g} W idle to {curve.watts[-1]:.3g} W "
            f"at full load, within {curve.low:.2f} to {curve.high:.2f} times; covers {curve.covers}"
        )
        domains.append(_domain("cpu-model", "cpu", detail=detail) | {"origin": "modelled"})
    features = [_perf(), _attaching()]
    if found.sensors:
        features.append(_calibration(machine))
    return {"machine": machine._asdict(), "domains": domains, "features": features}


def finding(
    name: str, reason: str | None = None, remedy: str | None = None, detail: str | None = None
) -> dict[str, Any]:
    return {
        "name": name,
        "available": reason is None,
        "reason": reason,
        "remedy": remedy,
        "detail": detail,
    }


def _domain(
    name: str,
    component: str,
    reason: str | None = None,
    remedy: str | None = None,
    detail: str | None = None,
) -> dict[str, Any]:
    return finding(name, reason, remedy, detail) | {"origin": "measured", "component": component}


def _sensor_rows(sensor: Sensor) -> list[dict[str, Any]]:
    first = sensor.read()
    deadline = time.monotonic() + _PATIENCE_S
    while (still := sensor.read() == first) and time.monotonic() < deadline:
        time.sleep(0.005)
    rows: dict[str, dict[str, Any]] = {}
    for domain in sensor.domains:
        detail = f"{domain.source} {'energy counter' if domain.kind == 'counter' else 'power'}"
        detail += f", part of {domain.inside}" if domain.inside else ""
        detail += f"; it did not change in {_PATIENCE_S} s, and a frozen one is not used" * (
            still and domain.kind == "counter"
        )
        row = _domain(domain.name, domain.component, detail=detail) | {"origin": domain.origin}
        rows.setdefault(domain.name, row)
    return list(rows.values())


def _perf() -> dict[str, Any]:
    name = "native profiles and exact thread times"
    event = syscall.Event(syscall.DISABLED | syscall.EXCLUDE_KERNEL)
    try:
        os.close(syscall.open_event(event, 0, online_cpus()[0], 0))
    except OSError as error:
        return finding(name, *syscall.explain_refusal(error))
    return finding(name, detail="perf_event_open works")


def _attaching() -> dict[str, Any]:
    name = "Python stacks with --pid"
    scope = int(procfs.read("/proc/sys/kernel/yama/ptrace_scope") or 0)
    if scope == 0 or (scope < 3 and os.geteuid() == 0):
        return finding(name, detail="your own processes may be read")
    remedy = (
        "Start the program with `wattline profile --` instead, which level 1 allows. "
        "To attach, until the next boot:\nsudo sysctl kernel.yama.ptrace_scope=0"
    )
    return finding(name, f"kernel.yama.ptrace_scope is {scope}", remedy)


def _calibration(machine: Machine) -> dict[str, Any]:
    name, remedy = "idle calibration", "While the machine is idle, run:\nwattline calibrate"
    try:
        calibration = load_calibration(machine)
    except WattlineError as error:
        return finding(name, str(error), remedy)
    if calibration is None:
        return finding(name, "there is none for this machine", remedy)
    return finding(name, detail=calibration_path())
