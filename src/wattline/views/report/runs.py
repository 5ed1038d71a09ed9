"""Everything that the page knows of one run. js/model/run.js is its other side."""

import os
from collections.abc import Sized
from typing import Any

from wattline.analysis.parallel import for_each
from wattline.core.profile import Profile
from wattline.core.results import NodeProfile
from wattline.views.job import job_facts
from wattline.views.report.code import Code
from wattline.views.report.curves import CAUSES, Clock, power_curves, usage_curves
from wattline.views.report.page import Section
from wattline.views.report.sources import source_files
from wattline.views.report.work import Work

# What a page may hold, before and after adding so much for each second of the run, then the
# least for a node. Beyond it, neighbours in time are joined: totals stay exact, and a range's
# ends get less sharp.
_STRETCHES = (60_000, 320, 1_200_000, 500)
_READINGS = (120_000, 800, 3_000_000, 2500)
_STRETCH_BYTES = 6  # and one more for each counter
_TITLES = {"flame": "Flame graph"}


def run_sections(runs: Sized, *views: str) -> list[Section]:
    """Each view of each run, side by side."""
    return [
        Section(view, _TITLES.get(view, view.title()), run=run)
        for view in views
        for run in range(len(runs))
    ]


def run_data(profile: Profile, code: Code, *, source: bool) -> dict[str, Any]:
    counters = list(dict.fromkeys(name for node in profile.nodes for name in node.counters))
    regions = list(dict.fromkeys(name for node in profile.nodes for name in node.regions.names))
    region_numbers = {name: index for index, name in enumerate(regions)}
    name = profile.recording.name
    file = os.path.basename(name) if os.path.isfile(name) else None
    stretches = (
        _allowance(profile, *_STRETCHES) * _STRETCH_BYTES // (_STRETCH_BYTES + len(counters))
    )
    readings = _allowance(profile, *_READINGS)

    def node_data(index: int) -> dict[str, Any]:
        node = profile.nodes[index]
        clock = Clock.spanning(node.duration_s)
        work = Work(node, clock, stretches)
        steps = readings // (len(node.domains) + len(CAUSES) + 1)
        return {
            "name": node.name,
            "is_network": node.is_network,
            "offset_s": node.placing.offset_s,
            "duration_s": node.duration_s,
            "tick_s": clock.tick_s,
            "power": power_curves(node, clock, steps, work.curves()),
            "usage": usage_curves(node, clock, steps // 4),
            "costs": work.costs(code.stack_of[index], counters),
            "spans": work.spans(region_numbers, counters),
            **_tasks(node),
        }

    return {
        "title": profile.command or file or "A run",
        "file": file,
        "summary": profile.summary(),
        "start_unix_s": profile.start_unix_s,
        "job": job_facts(profile.job),
        "has_stacks": profile.has_stacks,
        "has_source": source,
        "counters": counters,
        "regions": regions,
        "nodes": for_each(node_data, len(profile.nodes)),
        "code": code.data(),
        "sources": source_files(profile.nodes, text=source),
    }


def _allowance(
    profile: Profile, least: int, per_second: int, most: int, least_per_node: int
) -> int:
    whole = min(least + int(per_second * profile.duration_s), most)
    return max(whole // len(profile.nodes), least_per_node)


def _tasks(node: NodeProfile) -> dict[str, Any]:
    born, died = (times.tolist() for times in node.thread_lifetimes)
    lives = zip(node.threads, node.thread_idle_j.tolist(), born, died, strict=True)
    return {
        "processes": [process._asdict() for process in node.processes],
        "threads": [
            thread._asdict() | {"idle_j": idle_j, "born_s": born_s, "died_s": died_s}
            for thread, idle_j, born_s, died_s in lives
        ],
    }
