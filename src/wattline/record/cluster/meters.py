"""Every rank has the same command line, but a meter measures one node."""

import os
import re
from collections.abc import Sequence

from wattline.core.errors import WattlineError
from wattline.record import procfs
from wattline.record.cluster.launcher import digest
from wattline.record.settings import Settings
from wattline.sensors.discovery import meters_in_environment

_ON_THE_NETWORK = re.compile(r"\b(?:server|redfish)\b[^:\s]*:[^\s\"']+|TCPIP\d*::[^\s\"']+", re.I)
_THIS_NODE = re.compile(r"\blocalhost\b|\b127\.\d|\[::1\]|\b169\.254\.", re.I)


def meters_here(settings: Settings, *, is_job: bool) -> list[str]:
    """The specs of those that this node is to read."""
    specs, node = settings.meters or meters_in_environment(), settings.meter_node
    if node and not specs:
        raise WattlineError("--meter-node goes with --meter")
    host = os.uname().nodename
    short = host.partition(".")[0]
    if node is None or node in (host, short, os.environ.get("SLURMD_NODENAME")):
        return [spec.replace("{node}", short) for spec in specs]
    if not is_job:
        raise WattlineError(f"this is {host}, not {node}")
    os.environ.pop("WATTLINE_METER", None)
    return []


def network_meters(specs: Sequence[str]) -> list[str]:
    """A token for each meter that is the same device from whichever node it is read."""
    tokens = []
    for spec in specs:
        rig = procfs.read(spec.removeprefix("rig:"), 2**20) if spec.endswith(".toml") else None
        text = re.sub(r"(?m)^\s*#.*", "", rig.decode(errors="replace")) if rig else spec
        remote = [found for found in _ON_THE_NETWORK.findall(text) if not _THIS_NODE.search(found)]
        if remote and not spec.startswith("command"):
            tokens.append(digest(text))
    return tokens
