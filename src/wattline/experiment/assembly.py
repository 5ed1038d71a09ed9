"""Puts a whole job together from runs in which one metered node took each place in turn."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from wattline.analysis.attribution import attribute, profile_of
from wattline.analysis.timeline import placings
from wattline.core.caveat import listed
from wattline.core.container import Chunk
from wattline.core.errors import WattlineError
from wattline.core.files import Path, check_outputs
from wattline.core.job import job_state
from wattline.core.profile import Profile
from wattline.core.recording import NodeRecording, Recording
from wattline.core.results import NodeProfile
from wattline.core.units import duration


class Turn(NamedTuple):
    """The metered node's part in one run."""

    source: str
    node: NodeProfile
    recorded: NodeRecording
    offset_s: float  # from the start of the job
    job_s: float
    uncertainty_s: float

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(sorted({int(entry[2]) for entry in self.recorded.lists["ranks"]}))

    @property
    def job(self) -> tuple[Any, Any]:
        facts = self.recorded.facts
        return facts.get("command"), (facts.get("job") or {}).get("size")


def assemble(
    recordings: Iterable[Profile | Path], output: Path | None = None, *, node: str | None = None
) -> Profile:
    """The job's profile, from recordings in which `node` held different ranks.

    By default that is the best measured node. Of several runs in one place, the median counts.
    """
    if isinstance(recordings, str | os.PathLike | Profile):
        raise WattlineError("give a list of recordings, one or more for each place in the job")
    turns = []
    for given in recordings:
        recording = given.recording if isinstance(given, Profile) else Recording.open(given)
        check_outputs([output], [recording.name])
        node = node or _best_measured(profile_of(given))
        turns.append(turn_of(recording, node))
    return assembled(turns, output)


def turn_of(job: Recording, name: str) -> Turn:
    """Only that node is analysed and kept, or the cost would go with the square of the nodes."""
    with job.checked():
        index = _index_of(job, name)
        state, placed = job_state(job), placings(job.nodes)
        ends_s = [at.offset_s + one.duration_s for at, one in zip(placed, job.nodes, strict=True)]
        uncertainty_s = max(at.uncertainty_s or 0.0 for at in placed) if placed[1:] else 0.0
        statuses = [one.facts.get("exit_status") for one in job.nodes]
        alone = attribute(Recording(job.nodes[index].chunks(0), job.name))
    (node,), (recorded,) = alone.nodes, alone.recording.nodes
    if alone.assembled or not alone.has_activity or alone.origin == "predicted":
        raise WattlineError(f"{job.name} is not the recording of one run of a job")
    has_failed = any(statuses) or state["failed_ranks"] or state["lost_nodes"]
    if has_failed or not recorded.facts.get("complete"):
        raise WattlineError(f"{job.name} is of a run that failed, so it cannot stand for the job")
    return Turn(job.name, node, recorded, placed[index].offset_s, max(ends_s), uncertainty_s)


def _index_of(job: Recording, name: str) -> int:
    """A host may be named with or without its domain."""
    names = [node.name for node in job.nodes]
    short = [one.partition(".")[0] for one in names]
    if name not in names and short.count(name.partition(".")[0]) != 1:
        raise WattlineError(f"{job.name} has no node {name}, only {listed(names)}")
    return names.index(name) if name in names else short.index(name.partition(".")[0])


def assembled(turns: Sequence[Turn], output: Path | None) -> Profile:
    if not turns:
        raise WattlineError("there are no recordings to assemble")
    profile = attribute(Recording(_chunks(turns), "the assembled job"))
    if output is not None:
        profile.save(output)
    return profile


def _best_measured(profile: Profile) -> str:
    """A meter around the whole node beats sensors within it, and more sensors beat fewer."""

    def standing(node: NodeProfile) -> tuple[bool, bool, int]:
        measured = [one for one in node.domains if one.origin == "measured"]
        is_whole = any(one.component == "system" and one.counted for one in measured)
        return node.origin == "measured", is_whole, len(measured)

    best = max(map(standing, profile.nodes))
    names = [node.name for node in profile.nodes if standing(node) == best]
    if len(names) > 1:
        raise WattlineError(f"say which node has the meter with --node: one of {listed(names)}")
    return names[0]


def _by_place(turns: Sequence[Turn]) -> dict[tuple[int, ...], list[Turn]]:
    """Without ranks, each recording is taken for a place of its own."""
    first = turns[0]
    places: dict[tuple[int, ...], list[Turn]] = {}
    owners: dict[int, Turn] = {}
    for number, turn in enumerate(turns):
        footings = [(one.node.origin, {d.name for d in one.node.counted}) for one in (first, turn)]
        other = next((owners[rank] for rank in turn.ranks if rank in owners), turn)
        if turn.job != first.job or bool(turn.ranks) != bool(first.ranks):
            raise WattlineError(f"{first.source} and {turn.source} are not runs of the same job")
        if footings[0] != footings[1]:
            raise WattlineError(f"{first.source} and {turn.source} did not read the same sensors")
        if other.ranks != turn.ranks:
            raise WattlineError(f"{other.source} and {turn.source} divide the ranks differently")
        owners |= dict.fromkeys(turn.ranks, turn)
        places.setdefault(turn.ranks or (number,), []).append(turn)
    if len(places) == 1 < len(turns) and len(first.ranks) != first.job[1]:
        raise WattlineError(
            f"{first.node.name} held the same ranks in every run: the launcher must place ranks "
            "in the order of the hosts that it is given"
        )
    return dict(sorted(places.items()))


def _chunks(turns: Sequence[Turn]) -> Iterator[Chunk]:
    turns = list(
        {
            (one.recorded.facts["start_ns"], one.recorded.facts.get("part"), one.ranks): one
            for one in turns
        }.values()
    )
    places = _by_place(turns)
    chosen = {
        place: sorted(runs, key=lambda one: one.node.split.energy_j or 0.0)[(len(runs) - 1) // 2]
        for place, runs in places.items()
    }
    name = turns[0].node.name
    shortest, longest = (pick(one.job_s for one in chosen.values()) for pick in (min, max))
    message = (
        f"This job never ran as shown: it is assembled from {len(turns)} runs, in which {name} "
        f"took {len(places)} places. That holds if the nodes are alike and the job repeats itself; "
        f"the runs took {duration(shortest)} to {duration(longest)}."
    )
    state: dict[str, list[Any]] = {"caveats": [["assembled", message]]}
    held = {rank for turn in turns for rank in turn.ranks}
    if missing := sorted(set(range(turns[0].job[1] or max(held, default=0))) - held):
        ranks = listed([str(rank) for rank in missing])
        message = f"{name} never held these ranks, so their nodes are not counted: {ranks}."
        state["missing_ranks"] = missing
        state["caveats"].append(["job_ranks_missing", message])
    began_s = turns[0].recorded.facts["start_unix_s"]
    for index, (place, turn) in enumerate(chosen.items()):
        yield from turn.recorded.chunks(index)
        clock = {
            "offset_s": began_s + turn.offset_s - turn.recorded.facts["start_unix_s"],
            "uncertainty_s": longest - shortest + turn.uncertainty_s,
            "method": "assembled",
        }
        facts = {
            "node": f"{name}@{place[0]}",
            "clock": clock,
            "job_state": None if index else state,
            "assembled": {"node": name, "runs": len(turns), "places": len(places)},
        }
        yield Chunk(index, facts, {}, {})
