"""Checks a meter server's replies, so that a faulty server cannot stop a recording."""

import math
from typing import Any

from wattline.core.domain import Domain
from wattline.sensors.meters.remote.link import Message

_LONGEST_PERIOD_S = 86400


def check_reply(request: Message, reply: Message, domains: int) -> None:
    """Raises one of MISFITS. `domains` is how many the server last said that it has."""
    _need(int, reply["now_ns"])
    _need(str, reply["life"])
    if "refused" in reply:
        _need(str, reply["refused"], reply["why"])
    elif request["do"] == "fetch":
        _need(int, reply["last"], *reply["faults"].values())
        _need(bool, reply["more"])
        _need(list, reply["rows"])
        for time_ns, *watts in reply["rows"]:
            _need(int, time_ns)
            if len(watts) != domains or any(map(math.isinf, watts)):
                raise ValueError("a row is not a reading of each component")
    elif request["do"] == "mark":
        _check_mark(reply, is_end=request["mark"]["action"] == "end")


def _check_mark(reply: Message, *, is_end: bool) -> None:
    _need(list, reply["domains"], reply["notes"], reply["marks"])
    if not reply["domains"] or (is_end and len(reply["marks"]) < 2):
        raise ValueError("it has no component, or no start")
    for fields in reply["domains"]:
        domain = Domain(**fields)
        _need(str, fields["name"], fields["origin"], domain.component, domain.source, domain.kind)
        if not 0 <= fields["resolution_s"] <= _LONGEST_PERIOD_S:
            raise ValueError("a component's period is impossible")
    for code, message in reply["notes"]:
        _need(str, code, message)
    for mark in reply["marks"]:
        server_ns, local_ns, error_ns = mark["fix"]
        _need(int, server_ns, local_ns, error_ns)
        _need(str, mark["action"], mark["label"] or "")


def _need(kind: type, *values: Any) -> None:
    for value in values:
        if not isinstance(value, kind) or (isinstance(value, int) and abs(value) >= 2**63):
            raise ValueError(f"{str(value)[:40]} is out of place")
