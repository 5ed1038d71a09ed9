"""Makes a profile from a recording. docs/accounting.md gives the rules."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from wattline.analysis.alone import log_profile, supply_timelines
from wattline.analysis.counters import counter_caveats, counts_by_cost
from wattline.analysis.domains import Channel, Channels, never_falling, saw_all
from wattline.analysis.gpu import share_gpu
from wattline.analysis.idle import Idle, estimate_idle, is_slow
from wattline.analysis.load import Load, usage_timelines
from wattline.analysis.mpi import MpiFinder
from wattline.analysis.notes import attribution_caveats, gap_caveats, unsampled_caveats
from wattline.analysis.parallel import results
from wattline.analysis.regions import Spans
from wattline.analysis.samples import samples_of
from wattline.analysis.segments import Claims, Segments, claims_of, label
from wattline.analysis.sharing import idle_rates, mean_over, share_out
from wattline.analysis.slow import shaped
from wattline.analysis.soundness import check_facts, check_node, check_run, checked_profile
from wattline.analysis.stacks import GPU_STACK, call_tree, source_lines
from wattline.analysis.tasks import Tasks
from wattline.analysis.thinning import sharing_code, thinned
from wattline.analysis.timeline import placings
from wattline.analysis.watts import Weights, fit_weights
from wattline.core.arrays import (
    Floats,
    Ints,
    latest_before,
    numbered,
    part_within,
    ratio,
    running_total,
    sums,
)
from wattline.core.blas import one_thread
from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.files import Path
from wattline.core.profile import Profile
from wattline.core.recording import NodeRecording, Recording
from wattline.core.results import (
    Costs,
    DomainResult,
    MpiCalls,
    NodeProfile,
    Placing,
    RegionCosts,
    Split,
)
from wattline.core.schema import CPU_TIMES, READINGS, SAMPLES, SWITCHES
from wattline.core.units import duration

_Shares = tuple[Floats, Floats]  # the program's and others', of each interval's energy


def attribute(recording: Recording) -> Profile:
    with recording.checked():
        for node in recording.nodes:
            check_facts(node)
        if "prediction" in recording.nodes[0].facts:
            from wattline.analysis.predicted import PredictedProfile

            return checked_profile(PredictedProfile(recording))
        count = len(recording.nodes)
        detailed = partial(_node_profile, recording, placings(recording.nodes))
        if count == 1:
            return checked_profile(Profile([detailed(0)], recording))
        nodes = list(sharing_code(results(lambda index: thinned(detailed(index), count), count)))
        return checked_profile(Profile(nodes, recording, detailed))


def _node_profile(recording: Recording, placed: Sequence[Placing], number: int) -> NodeProfile:
    node = recording.nodes[number]
    check_run(node)
    with one_thread():
        profile = log_profile(node) if node.facts.get("log_alone") else _Node(node).profile()
    check_node(profile, is_imported=bool(node.lists["imports"]))
    node.release()
    return profile._replace(placing=placed[number], is_network=bool(node.facts.get("network")))


def profile_of(given: Profile | Path) -> Profile:
    """A profile as it is, or that of the recording at a path."""
    return given if isinstance(given, Profile) else attribute(Recording.open(given))


class _AboveIdle(NamedTuple):
    """One domain on the common intervals."""

    idle: Idle
    idle_j: Floats
    joules: Floats


class _Spent(NamedTuple):
    """A domain's idle, active and others' joules: in all, and at each of the common edges."""

    total_j: Floats
    cumulative_j: Floats


class _Node:
    """A long run's tables and temporaries are large, so each is dropped once it has been used."""

    def __init__(self, node: NodeRecording) -> None:
        self._node = node
        self._caveats = node.caveats
        self._tasks = Tasks(node)
        self._load = Load(node, self._tasks)
        node.release(SWITCHES, CPU_TIMES)
        self._pricing = None
        if node.facts.get("power_model"):
            from wattline.analysis.pricing import pricing_of  # most runs have no model

            self._pricing = pricing_of(node, self._tasks, self._load, self._caveats)
        self._channels = Channels(node, self._load, self._caveats, self._pricing)
        node.release(READINGS)
        self._spans = Spans(node, self._tasks, self._caveats)
        self._boundaries = self._spans.boundaries()
        tree, stack_of = call_tree(node)
        self._mpi = MpiFinder(node, self._tasks, tree, stack_of)
        self._is_sampled = len(node.table(SAMPLES)) > 0
        self._segments = label(node, self._load, self._claims(stack_of), self._boundaries[:2])
        self._tree = self._mpi.tree
        if not self._tasks.threads:
            self._tasks.add_placeholder("(program)")

        parts = [part for one in self._channels.counted for part in self._channels.parts(one)]
        self._parts = [part for part in parts if part.series.total_seen_s]
        if not self._parts:
            raise WattlineError("recording was paused for the whole run, so it holds no energy")
        self._cpu_parts = [part for part in self._parts if part.domain.component != "gpu"]
        self._edges = max((part.series.times for part in self._parts), key=len)
        machine = node.machine
        confined = machine.usable_cpus and machine.cpus
        self._share = min(machine.usable_cpus / machine.cpus, 1.0) if confined else 1.0  # type: ignore[operator]
        self._above = {
            channel.domain.name: self._above_idle(channel)
            for channel in self._channels.all
            if channel.series.total_seen_s
        }
        self._shape_slow_parts()

    def _claims(self, stack_of: Ints) -> Claims:
        node, tasks = self._node, self._tasks
        samples = samples_of(node, tasks, node.table(SAMPLES), stack_of)
        node.release(SAMPLES)
        return claims_of(node, tasks, self._load.slices, self._mpi.with_probes(samples))

    def profile(self) -> NodeProfile:
        node, tasks = self._node, self._tasks
        weights, kind_names = self._weights()
        costs, shares = self._cpu_costs(weights)
        weights = weights._replace(segment=np.empty(0))
        idle_j = sum(map(self._job_idle_j, self._parts), np.zeros(len(self._edges) - 1))
        domains, on_gpus = self._domains(shares)
        self._above.clear()
        thread_idle_j = self._idle_by_thread(idle_j)
        if on_gpus:
            costs = Costs._make(map(np.concatenate, zip(costs, *on_gpus, strict=True)))
        counters = counts_by_cost(node, tasks, costs, self._boundaries)
        self._caveats += counter_caveats(node, tasks, costs)
        if len(pauses := self._channels.asked_pauses):
            part = 1 - part_within(costs.start, costs.end, pauses)
            costs = costs._replace(cpu_s=costs.cpu_s * part)
            counters = {name: counts * part for name, counts in counters.items()}
            paused_s = self._channels.paused_s
            message = f"Recording was paused for {duration(paused_s)}; that energy is left out."
            self._caveats.append(Caveat("paused", message))
        mpi = self._mpi.calls(costs)
        regions = self._regions(costs, idle_j, counters, mpi)
        inseparable = [kind_names[kind] for kind in weights.inseparable if kind < len(kind_names)]
        self._caveats += unsampled_caveats(costs, tasks) if self._is_sampled else ()
        self._caveats += attribution_caveats(
            node, domains, regions, weights, inseparable, self._share
        )
        profile = NodeProfile(
            node.name,
            node.duration_s,
            self._edges,
            domains,
            tasks.processes,
            tasks.threads,
            thread_idle_j,
            tasks.lifetimes(node.duration_s),
            self._tree,
            costs,
            counters,
            regions,
            *source_lines(node),
            usage_timelines(node, self._load) | supply_timelines(node, self._load.times),
            "regression" if weights.fitted else "time_shares",
            weights.lag_s,
            self._caveats,
            mpi,
            self._channels.gaps(self._edges),
        )
        self._caveats += gap_caveats(profile)
        return profile

    def _domains(self, cpu_shares: _Shares) -> tuple[list[DomainResult], list[Costs]]:
        """Also returns the program's costs on the GPUs that are in the total."""
        spent, on_gpus = {}, []
        for channel in self._channels.all:
            if channel.domain.name in self._above:
                shares = cpu_shares
                if channel.domain.component == "gpu":
                    costs, shares = self._gpu_costs(channel)
                    if any(channel is part for part in self._parts):
                        on_gpus += costs
                spent[channel.domain.name] = self._spent(channel, *shares)
        return [self._result(channel, spent) for channel in self._channels.all], on_gpus

    def _regions(
        self, costs: Costs, idle_j: Floats, counters: dict[str, Floats], mpi: MpiCalls | None
    ) -> RegionCosts:
        regions = self._spans.costs(costs, self._edges, idle_j)
        in_mpi = self._spans.during(costs, mpi.amounts(costs) if mpi else {})
        paused = part_within(regions.start, regions.end, self._channels.asked_pauses)
        return regions._replace(
            duration_s=regions.duration_s * (1 - paused),
            counters=self._spans.during(costs, counters),
            mpi=self._mpi.in_spans(in_mpi, regions),
        )

    def _above_idle(self, channel: Channel) -> _AboveIdle:
        siblings = [one for one in self._channels.all if one.domain.inside == channel.domain.inside]
        idle = estimate_idle(self._node, self._load, channel, siblings)
        joules, seen_s = channel.series.steps(self._edges)
        above = never_falling(running_total(joules - idle.watts * seen_s))
        return _AboveIdle(idle, idle.watts * seen_s, np.diff(above))

    def _shape_slow_parts(self) -> None:
        """Within each update of a slow part, its energy follows the faster ones', or else load."""
        fast = [part for part in self._parts if not is_slow(part)]
        if len(fast) == len(self._parts):
            return
        pattern = sum(
            (self._above[part.domain.name].joules for part in fast),
            1e-3 * self._load.program.between(self._edges),
        )
        for part in filter(is_slow, self._parts):
            above = self._above[part.domain.name]
            joules = shaped(above.joules, pattern, self._edges, part.series.times)
            self._above[part.domain.name] = above._replace(joules=joules)

    def _cpu_joules(self) -> Floats:
        each = (self._above[part.domain.name].joules for part in self._cpu_parts)
        return sum(each, np.zeros(len(self._edges) - 1))

    def _others_s(self, edges: Floats) -> Floats:
        background = self._above[self._cpu_parts[0].domain.name].idle.background_cpus
        return self._load.others(edges, background)

    @property
    def _is_measured(self) -> bool:
        return all(part.domain.origin == "measured" for part in self._cpu_parts)

    def _weights(self) -> tuple[Weights, list[str]]:
        """Also returns the names of the kinds of work that are functions."""
        segments, pricing = self._segments, self._pricing
        if not self._is_measured:  # with no sensor, there is nothing to regress on
            plain = Weights(np.ones(len(segments.thread)))
            return pricing.weights(
                segments, self._edges, None, lambda _: plain
            ) if pricing else plain, []
        functions, of_frame = numbered(frame.function_key for frame in self._tree.frames)
        kind = of_frame[self._tree.frame][segments.stack]
        nameless = np.flatnonzero(np.isin(segments.stack, self._mpi.nameless))
        kind[nameless] = len(functions) + self._unsampled_kinds(nameless)
        usable = saw_all(self._cpu_parts, self._edges)
        joules = self._cpu_joules()

        def refine(weighted: Segments) -> Weights:
            return fit_weights(weighted, kind, self._edges, joules, usable, self._others_s)

        weights = (
            pricing.weights(segments, self._edges, joules, refine) if pricing else refine(segments)
        )
        return weights, [key[0] for key in functions]

    def _unsampled_kinds(self, chosen: Ints) -> Ints:
        """Without a stack, work is told apart by the last region mark, or else by its thread."""
        segments = self._segments
        own, middle = segments.thread[chosen], (segments.start[chosen] + segments.end[chosen]) / 2
        thread, time, place = self._boundaries
        index = latest_before(thread, time, own, middle)
        return np.where(index >= 0, len(self._tasks.threads) + np.append(place, 0)[index], own)

    def _cpu_costs(self, weights: Weights) -> tuple[Costs, _Shares]:
        edges = np.maximum(self._edges - weights.lag_s, 0)
        edges[-1] = self._edges[-1]
        joules, others_s = self._cpu_joules(), self._others_s(edges)
        seen = np.any([part.series.steps(self._edges)[1] > 0 for part in self._cpu_parts], axis=0)
        shares = share_out(
            self._segments, weights, edges, joules, others_s, seen, spill=self._is_measured
        )
        # The two agree but for rounding, which would otherwise show as rows that do not add up.
        scale = ratio(np.array(joules @ shares.program), np.array(shares.segment_j.sum()))
        program = shares.program * (scale > 0)
        return Costs(*self._segments, shares.segment_j * scale), (program, shares.others)

    def _gpu_costs(self, channel: Channel) -> tuple[list[Costs], _Shares]:
        edges, above_j = self._edges, self._above[channel.domain.name].joules
        pieces, (program, others) = [], np.zeros((2, len(above_j)))
        uses = share_gpu(self._node, self._tasks, channel.number, edges, self._caveats)
        for thread, intervals, share in uses:
            (others if thread < 0 else program)[intervals] += share
            if thread >= 0:
                joules = above_j[intervals] * share
                used = intervals.start + np.flatnonzero(joules > 0)
                owner, stack = np.full(len(used), thread), np.full(len(used), GPU_STACK)
                when, no_cpu = (edges[used], edges[used + 1]), np.zeros(len(used))
                pieces.append(Costs(owner, stack, *when, no_cpu, joules[joules > 0]))
        return pieces, (program, others)

    def _job_idle_j(self, channel: Channel) -> Floats:
        """A job confined to some CPUs bears that part of idle, but all of its GPUs'."""
        share = 1.0 if channel.domain.component == "gpu" else self._share
        return self._above[channel.domain.name].idle_j * share

    def _spent(self, channel: Channel, program: Floats, others: Floats) -> _Spent:
        above = self._above[channel.domain.name]
        steps = np.zeros((3, len(self._edges)))
        steps[0, 1:] = self._job_idle_j(channel)
        steps[1, 1:] = above.joules * program
        steps[2, 1:] = above.joules * others + (above.idle_j - steps[0, 1:])
        return _Spent(steps.sum(axis=1), steps.cumsum(axis=1, out=steps))

    def _idle_by_thread(self, idle_j: Floats) -> Floats:
        """By CPU time in each interval; equally among the living threads when none ran."""
        segments, edges, count = self._segments, self._edges, len(self._tasks.threads)
        born, died = self._tasks.lifetimes(self._node.duration_s)
        busy_w, asleep_w = idle_rates(edges, idle_j, self._load.program.between(edges), born, died)
        busy_j = segments.cpu_s * mean_over(segments.start, segments.end, edges, busy_w)
        shares = sums(segments.thread, busy_j, count)
        shares += (died - born) * mean_over(born, died, edges, asleep_w)
        if shares.sum() <= 0:
            shares = np.ones(count)
        return shares * idle_j.sum() / shares.sum()  # type: ignore[no-any-return]

    def _result(self, channel: Channel, spent: dict[str, _Spent]) -> DomainResult:
        domain = channel.domain
        names = [part.domain.name for part in self._channels.parts(channel)]
        idles = [self._above[name].idle for name in names if name in spent]
        parts = [spent[name] for name in names if name in spent]
        parts = parts or [_Spent(np.zeros(3), np.zeros((3, len(self._edges))))]
        mine = _Spent._make(reduce(np.add, column) for column in zip(*parts, strict=True))
        split = Split()
        if channel.series.total_seen_s:
            total_j = channel.series.total_j
            idle_j, active_j, others_j = mine.total_j.tolist()
            idle_j = min(idle_j, total_j)
            rest_j = total_j - idle_j - active_j - others_j
            split = Split(total_j, idle_j, active_j, others_j, rest_j * (rest_j > 1e-12 * total_j))
        return DomainResult(
            str(domain.name),
            str(domain.component),
            domain.origin,
            channel.method,
            domain.inside,
            self._channels.is_counted(channel),
            split,
            *channel.series,
            cumulative_idle_j=mine.cumulative_j[0],
            cumulative_active_j=mine.cumulative_j[1],
            cumulative_others_j=mine.cumulative_j[2],
            idle_w=float(sum(idle.watts for idle in idles)) if idles else None,
            idle_origin=idles[0].origin if idles else None,
            error_range=channel.error_range,
        )
