"""Adds the switches between a job's nodes, which no node's own sensors see."""

import math
from copy import copy

import numpy as np

from wattline.analysis.alone import log_profile
from wattline.analysis.attribution import profile_of
from wattline.core.arrays import Floats, distinct, quantile
from wattline.core.container import Chunk
from wattline.core.domain import Domain, Origin
from wattline.core.errors import WattlineError
from wattline.core.files import Path
from wattline.core.machine import Machine
from wattline.core.profile import Profile
from wattline.core.recording import NodeRecording, row_type
from wattline.core.results import NETWORK, Placing
from wattline.core.schema import READINGS
from wattline.core.units import NS_PER_S, quantity

_RESTING_SHARE = 0.05  # of a log's readings lie below its idle power


def with_network(profile_or_path: Profile | Path, network: float | Profile | Path) -> Profile:
    """A job with its network's power added: steady watts, or the recording of a meter's log."""
    job = profile_of(profile_or_path)
    if not job.has_activity or job.origin == "predicted":
        raise WattlineError("network power can be added only to the recording of a run")
    if any(node.is_network for node in job.nodes):
        raise WattlineError(f"{job.recording.name} already includes its network")
    if isinstance(network, int | float):
        recorded = _steady(job, network)
    else:
        recorded = _logged(job, profile_of(network))
    recording = copy(job.recording)
    recording.nodes = [*recording.nodes, recorded]
    placing = Placing(0.0, job.start_unix_s, "reference", 0.0)
    node = log_profile(recorded)._replace(placing=placing, is_network=True)
    return Profile([*job.nodes, node], recording, job.in_detail)


def _steady(job: Profile, watts: float) -> NodeRecording:
    if not 0 <= watts < math.inf:
        raise WattlineError(f"network power must be 0 W or more, not {watts}")
    node = _network(job, np.array([0.0, job.duration_s]), np.array([watts]), watts, "modelled")
    message = f"The network is taken to draw a steady {quantity(watts, 'W')}; that is not measured."
    node.lists["caveats"].append(["network_assumed", message])
    return node


def _logged(job: Profile, log: Profile) -> NodeRecording:
    name = log.recording.name
    if log.has_activity or len(log.nodes) > 1:
        raise WattlineError(f"{name} is not a meter's log: make one with `wattline import`")
    if log.start_unix_s is None or job.start_unix_s is None:
        raise WattlineError(f"{name} has no dates, so it cannot be aligned with the job")
    (meter,), began_s = log.nodes, job.start_unix_s - log.start_unix_s
    edges = distinct(np.clip([-np.inf, *(meter.edges - began_s), np.inf], 0, job.duration_s))
    watts = log.power_w(edges + began_s)
    if np.isnan(watts).all():
        raise WattlineError(f"by its dates, {name} was not taken while the job ran")
    if log.idle_j is None:
        always = log.power_w(meter.edges)
        idle_w = quantile(always[np.isfinite(always)], _RESTING_SHARE)
    else:
        idle_w = sum(domain.idle_w or 0.0 for domain in meter.counted)
    return _network(job, edges, watts, idle_w, log.origin)


def _network(
    job: Profile, edges: Floats, watts: Floats, idle_w: float, origin: Origin
) -> NodeRecording:
    readings = np.zeros(len(edges), row_type(READINGS))
    readings["time"] = np.round(edges * NS_PER_S)
    readings["value"][1:] = watts * np.diff(edges)
    domain = Domain("network", "network", "given", "steps", origin=origin, read_as="mean")
    facts = {
        "node": NETWORK,
        "network": True,
        "log_alone": True,
        "complete": True,
        "machine": Machine()._asdict(),
        "calibration": {"idle_w": {domain.name: idle_w}, "background_cpus": 0.0},
        "start_ns": 0,
        "end_ns": int(readings["time"][-1]),
        "start_unix_s": job.start_unix_s,
        "clock": {"offset_s": 0.0, "uncertainty_s": 0.0, "method": "reference"},
    }
    node = NodeRecording()
    node.extend(
        Chunk(0, facts, {"domains": [domain._asdict()]}, {READINGS.name: readings.tobytes()})
    )
    return node
