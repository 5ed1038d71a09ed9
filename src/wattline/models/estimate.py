"""A power curve for a machine with no readable sensor, from what it tells of itself.

Only the x86 server regression is fitted. The constants here are assumptions that carry it to other
machines: each one in use adds a note and widens the range, and docs/model.md lists them.
"""

import math
import re
from typing import NamedTuple

from wattline.core.curve import PowerCurve
from wattline.core.machine import Machine
from wattline.models.cpu_generation import generation_year
from wattline.models.machine_kind import machine_kind
from wattline.models.server_power import (
    LOADS,
    Server,
    ServerModel,
    as_server,
    load_model,
    server_watts,
)


class _Doubt(NamedTuple):
    code: str
    message: str
    factor: float  # how far off, either way, this alone may put the estimate


class _AssumedWatts(NamedTuple):
    idle_w: float
    busy_w: float  # added at full load, whatever the number of cores
    busy_core_w: float


_ASSUMED_WATTS = {
    "desktop": _AssumedWatts(idle_w=30.0, busy_w=30.0, busy_core_w=7.0),
    "laptop": _AssumedWatts(idle_w=6.0, busy_w=10.0, busy_core_w=3.0),
    "board": _AssumedWatts(idle_w=2.5, busy_w=0.0, busy_core_w=0.8),
}
_ARM_SERVER_SCALE = 0.7
_ARM_HOST_CORES = 64
_PERSONAL_HOST_CORES = 8

_GUEST_FACTOR = 1.7
_UNFITTED_KIND_FACTOR = 2.0
_UNUSUAL_SERVER_FACTOR = 1.5


def power_curve(machine: Machine, model: ServerModel | None = None) -> PowerCurve:
    """Wall power against load; for a guest, its share. `model` replaces the shipped fit."""
    model = model or load_model()
    kind = machine_kind(machine)
    arm = machine.arch == "aarch64"
    host = _plausible_host(machine, kind, model) if machine.virtual else as_server(machine)
    watts = _whole_machine_watts(host, kind, arm, model)
    doubts = _training_doubts(machine, host, kind, model)
    covers = "the whole machine at the wall, without GPUs or displays"
    if machine.virtual:
        cpus = machine.cpus or 1
        # A guest barely moves its host along the curve, so each busy CPU costs the same.
        idle, full = watts[0], watts[-1]
        watts = [(idle + (full - idle) * load) * cpus / host.threads for load in LOADS]
        covers = "this guest's share of its host at the wall, without GPUs or displays"
        message = (
            f"This is a virtual machine, charged for {cpus} of the {host.threads:.0f} CPUs of an "
            f"assumed {kind} host, since the real host cannot be seen."
        )
        doubts.insert(0, _Doubt("guest_share", message, _GUEST_FACTOR))
    # Independent errors add in quadrature, here on a log scale.
    widening = [math.log(doubt.factor) for doubt in doubts]
    return PowerCurve(
        watts=tuple(round(value, 4) for value in watts),
        low=round(math.exp(-math.hypot(math.log(model.low), *widening)), 2),
        high=round(math.exp(math.hypot(math.log(model.high), *widening)), 2),
        covers=covers,
        notes=tuple((doubt.code, doubt.message) for doubt in doubts),
    )


def _plausible_host(guest: Machine, kind: str, model: ServerModel) -> Server:
    seen = as_server(guest)
    arm = guest.arch == "aarch64"
    if kind != "server":
        threads_per_core = 1 if arm else 2
        # WSL shows all of the computer's CPUs by default.
        cores = seen.threads / threads_per_core if guest.wsl else _PERSONAL_HOST_CORES
        host = seen._replace(sockets=1, cores_per_socket=cores, threads_per_core=threads_per_core)
    elif arm:
        host = as_server(Machine(cpus=_ARM_HOST_CORES))
    else:
        host = _typical_host(seen, model)._replace(year=seen.year)
    # AMD's names give the size of the socket away: "EPYC 7763 64-Core Processor".
    if named := re.search(r"([1-9]\d{0,2})-Core", guest.cpu_name or ""):
        host = host._replace(cores_per_socket=int(named[1]))
    if seen.threads <= host.threads:
        return host
    if kind == "server":
        return host._replace(sockets=math.ceil(host.sockets * seen.threads / host.threads))
    return host._replace(cores_per_socket=seen.threads / host.threads_per_core)


def _typical_host(like: Server, model: ServerModel) -> Server:
    return min(model.hosts, key=lambda host: (host.amd != like.amd, abs(host.year - like.year)))


def _whole_machine_watts(host: Server, kind: str, arm: bool, model: ServerModel) -> list[float]:
    if assumed := _ASSUMED_WATTS.get(kind):
        busy_w = assumed.busy_w + assumed.busy_core_w * host.sockets * host.cores_per_socket
        return [assumed.idle_w + busy_w * load for load in LOADS]
    if arm:
        # Firmware often shows clusters as sockets, and the data's many-core sockets are all EPYC.
        cores = host.sockets * host.cores_per_socket
        sockets = min(host.sockets, math.ceil(cores / _ARM_HOST_CORES))
        epyc = host._replace(amd=1.0, sockets=sockets, cores_per_socket=cores / sockets)
        return [_ARM_SERVER_SCALE * value for value in server_watts(epyc, model)]
    return server_watts(host, model)


def _training_doubts(machine: Machine, host: Server, kind: str, model: ServerModel) -> list[_Doubt]:
    """At most one note on how the machine differs from those that the model was fitted on."""
    factor = _UNUSUAL_SERVER_FACTOR
    if kind in _ASSUMED_WATTS:
        reason = (
            f"this computer is of {kind} class, so its watts are assumed from its number of cores"
        )
        factor = _UNFITTED_KIND_FACTOR
    elif machine.arch == "aarch64":
        reason = f"this is an ARM server, assumed to draw {_ARM_SERVER_SCALE:.0%} of an x86 one"
        factor = _UNFITTED_KIND_FACTOR
    elif differences := _server_differences(machine, host, model):
        reason = f"this one is scaled from the nearest of them: {', '.join(differences)}"
    else:
        return []
    message = f"The model was fitted on x86 servers of up to 2022, and {reason}."
    return [_Doubt("outside_training", message, factor)]


def _server_differences(machine: Machine, host: Server, model: ServerModel) -> list[str]:
    least, most = model.least, model.most
    needed: list[float | None] = [generation_year(machine), machine.cpus]
    if not machine.virtual:
        needed += [machine.cores, machine.sockets, machine.base_hz, machine.memory_bytes]
    # The data has small Xeons of most generations, but only the largest EPYCs.
    fewest_cores = _typical_host(host, model).cores_per_socket / 2 if host.amd else 0
    checks = {
        "its CPU is newer": host.year > most.year,
        "it has more cores a socket": host.cores_per_socket > most.cores_per_socket,
        "it has few cores for its generation": host.cores_per_socket < fewest_cores,
        "it has more sockets": host.sockets > most.sockets,
        "it has more memory a core": host.gib_per_core > most.gib_per_core,
        "its clock is outside their range": not least.ghz <= host.ghz <= most.ghz,
        "its CPU or memory is not fully known": not all(needed),
    }
    return [difference for difference, found in checks.items() if found]
