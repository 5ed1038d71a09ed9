"""A job's nodes in full detail, with their times counted from the start of the job."""

from copy import copy

from wattline.core.profile import Profile
from wattline.core.results import NodeProfile


def on_one_timeline(profile: Profile) -> Profile:
    moved = copy(profile)
    moved.nodes = [shifted(node) for node in profile.detailed_nodes()]
    return moved


def shifted(node: NodeProfile) -> NodeProfile:
    by, costs, regions = node.placing.offset_s, node.costs, node.regions
    if not by:
        return node
    born, died = node.thread_lifetimes
    return node._replace(
        edges=node.edges + by,
        gaps=node.gaps + by,
        domains=[domain._replace(times=domain.times + by) for domain in node.domains],
        thread_lifetimes=(born + by, died + by),
        costs=costs._replace(start=costs.start + by, end=costs.end + by),
        regions=regions._replace(start=regions.start + by, end=regions.end + by),
        usage={**node.usage, "time_s": node.usage["time_s"] + by},
    )
