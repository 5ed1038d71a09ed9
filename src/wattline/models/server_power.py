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
    threads_per_core: float
    gib_per_core: float

    @property
    def threads(self) -> float:
        return self.sockets * self.cores_per_socket * self.threads_per_core


class ServerModel(NamedTuple):
    """What the fit produces."""

    least: Server  # the range of each input in the training set
    most: Server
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
    inputs = (
        (server.year - 2014) / 6,
        2 * server.amd - 1,
        math.log2(server.ghz / 2.5) * 2,
        math.log2(server.sockets / 2),
        math.log2(server.cores_per_socket / 12) / 2,
        2 * server.threads_per_core - 3,
        math.log2(server.gib_per_core / 2) / 2,
    )
    products = [first * second for at, first in enumerate(inputs) for second in inputs[at:]]
    return [1.0, *inputs, *products]


def load_terms(load: float) -> tuple[float, ...]:
    return (1.0, load - 0.5, math.sqrt(load) - 0.7, (load - 0.5) ** 2)


def within_training(server: Server, model: ServerModel) -> Server:
    """The nearest inputs in the training range: beyond it, products of inputs run away."""
    ranges = zip(server, model.least, model.most, strict=True)
    return Server(*(min(max(value, least), most) for value, least, most in ranges))


def server_watts(server: Server, model: ServerModel) -> list[float]:
    """Wall watts at each of LOADS."""
    known = within_training(server, model)
    terms = server_terms(known)
    factors = [_dot(weights, terms) for weights in model.weights]
    extra_cores = max(1.0, server.cores_per_socket / known.cores_per_socket)
    scale = server.sockets / known.sockets * math.pow(extra_cores, _EXTRA_CORES_EXPONENT)
    watts: list[float] = []
    for load in LOADS:
        estimate = scale * math.exp(_dot(factors, list(load_terms(load))))
        watts.append(max(estimate, watts[-1] * _LEAST_STEP) if watts else estimate)
    return watts


def _dot(left: list[float], right: list[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=True))
