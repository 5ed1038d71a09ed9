"""Wall power of a server by regression. The fit script and run time share this code."""

import json
import math
import os
from typing import NamedTuple

from wattline.core.machine import Machine
from wattline.models.cpu_generation import generation_year

COEFFICIENTS_PATH = os.path.join(os.path.dirname(__file__), "server_power.json")
LOADS = tuple(step / 10 for step in range(11))

# Assumptions, not fitted: docs/model.md lists them.
_DEFAULT_YEAR = 2019
_DEFAULT_GHZ = 2.5
_DEFAULT_GIB_PER_CORE = 4.0
_EXTRA_CORES_EXPONENT = 0.8
_LEAST_STEP = 1.005  # keeps the curve strictly rising


class Server(NamedTuple):
    """The regression's inputs, with no unknowns left."""

    year: float
    amd: float
    ghz: float
    sockets: float
    cores_per_socket: float
    threads_per_core: float  # sets a guest's share, but not the watts
    gib_per_core: float

    @property
    def threads(self) -> float:
        return self.sockets * self.cores_per_socket * self.threads_per_core


class ServerModel(NamedTuple):
    """What the fit produces."""

    least: Server  # the range of each input in the training set
    most: Server
    idle_w: list[float]  # the least and most watts a socket in the training set
    full_w: list[float]
    weights: list[list[float]]  # for each load term, a weight for each server term
    hosts: list[Server]  # a typical two-socket server of each vendor and generation
    low: float
    high: float


def load_model(path: str = COEFFICIENTS_PATH) -> ServerModel:
    with open(path, "rb") as file:
        stored = json.load(file)
    return ServerModel(
        least=Server(*stored["least"]),
        most=Server(*stored["most"]),
        idle_w=stored["idle_w"],
        full_w=stored["full_w"],
        weights=stored["weights"],
        hosts=[Server(*host) for host in stored["hosts"]],
        low=stored["low"],
        high=stored["high"],
    )


def as_server(machine: Machine) -> Server:
    cpus = machine.cpus or machine.cores or 1
    cores = min(machine.cores or cpus, cpus)
    sockets = min(machine.sockets or 1, cores)
    memory = machine.memory_bytes
    return Server(
        year=generation_year(machine) or _DEFAULT_YEAR,
        amd=float(machine.cpu_vendor == "amd"),
        ghz=machine.base_hz / 1e9 if machine.base_hz else _DEFAULT_GHZ,
        sockets=sockets,
        cores_per_socket=cores / sockets,
        threads_per_core=cpus / cores,
        gib_per_core=memory / 2**30 / cores if memory else _DEFAULT_GIB_PER_CORE,
    )


def server_terms(server: Server) -> list[float]:
    """A constant, the inputs scaled to roughly -1 ... 1, and their pairwise products."""
    # Threads a core are left out: in the data, they only mark which CPUs are old.
    inputs = (
        (server.year - 2014) / 6,
        2 * server.amd - 1,
        math.log2(server.ghz / 2.5) * 2,
        math.log2(server.sockets / 2),
        math.log2(server.cores_per_socket / 12) / 2,
        math.log2(server.gib_per_core / 2) / 2,
    )
    products = [first * second for at, first in enumerate(inputs) for second in inputs[at:]]
    return [1.0, *inputs, *products]


def load_terms(load: float) -> tuple[float, ...]:
    return (1.0, load - 0.5, math.sqrt(load) - 0.7, (load - 0.5) ** 2)


def _within_training(server: Server, model: ServerModel) -> Server:
    """The nearest inputs in the training range: beyond it, products of inputs run away."""
    return Server(*map(_clamp, server, model.least, model.most))


def server_watts(server: Server, model: ServerModel) -> list[float]:
    """Wall watts at each of LOADS."""
    known = _within_training(server, model)
    terms = server_terms(known)
    factors = [_dot(weights, terms) for weights in model.weights]
    fitted: list[float] = []
    for load in LOADS:
        socket_w = math.exp(_dot(factors, list(load_terms(load)))) / known.sockets
        fitted.append(max(socket_w, fitted[-1] * _LEAST_STEP) if fitted else socket_w)
    # Inputs that are each in range can still combine into a machine that nobody measured.
    full = _clamp(fitted[-1], *model.full_w)
    idle = _clamp(fitted[0] * full / fitted[-1], *model.idle_w)
    stretch = (full - idle) / (fitted[-1] - fitted[0])
    extra_cores = max(1.0, server.cores_per_socket / known.cores_per_socket)
    scale = server.sockets * math.pow(extra_cores, _EXTRA_CORES_EXPONENT)
    return [scale * (idle + (socket_w - fitted[0]) * stretch) for socket_w in fitted]


def _clamp(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)


def _dot(left: list[float], right: list[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=True))
