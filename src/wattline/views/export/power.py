"""Each domain's energy over time, for the formats that have a time axis."""

from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Flags, Floats, distinct, ratio
from wattline.core.results import DomainResult, NodeProfile
from wattline.core.units import NS_PER_S

_ROUNDING = 1e-12  # of the total


class Steps(NamedTuple):
    """A domain between successive edges."""

    edges: Floats
    joules: Floats
    seen: Flags
    watts: Floats  # over the time that was seen; NaN in a gap

    @property
    def gaps(self) -> list[tuple[float, float]]:
        changes = self.edges[np.flatnonzero(np.diff(~self.seen, prepend=False, append=False))]
        return list(zip(changes[::2].tolist(), changes[1::2].tolist(), strict=True))


def steps(domain: DomainResult, edges: Floats | None = None) -> Steps:
    """By default at the domain's own readings, to the nanosecond that viewers can tell apart."""
    if edges is None:
        edges = distinct(np.round(domain.times * NS_PER_S)) / NS_PER_S
    joules = np.diff(np.interp(edges, domain.times, domain.cumulative_j))
    seen_s = np.diff(np.interp(edges, domain.times, domain.cumulative_seen_s))
    seen = seen_s > 0.5 / NS_PER_S
    return Steps(edges, joules, seen, np.where(seen, ratio(joules, seen_s), np.nan))


def is_unknown(node: NodeProfile, start: Floats, end: Floats, joules: Floats) -> Flags:
    """What was given no energy, and lies mostly in a gap, did use some."""
    return (joules <= _ROUNDING * (node.split.total_j or 0.0)) & (node.unseen(start, end) > 0.5)


def known_domains(node: NodeProfile) -> list[DomainResult]:
    return [domain for domain in node.domains if domain.split.total_j is not None]


def common_edges(node: NodeProfile) -> Floats:
    """The readings of the most often read domain, and the ends of every domain's gaps."""
    each = [steps(domain) for domain in known_domains(node)]
    finest = max((one.edges for one in each), key=len, default=node.edges[[0, -1]])
    ends = [np.append(one.edges[[0, -1]], one.gaps) for one in each]
    return distinct(np.concatenate((finest, *ends)))


def track_name(domain: DomainResult) -> str:
    """Says which tracks add up to the total: those with nothing but an origin in brackets."""
    if domain.counted:
        return f"{domain.name} ({domain.origin})"
    place = f"part of {domain.inside}" if domain.inside else "not in the total"
    return f"{domain.name} ({domain.origin}, {place})"


def gap_name(domain: DomainResult) -> str:
    return f"gap: {domain.name} is unknown here, not zero"
