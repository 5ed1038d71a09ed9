"""How busy the machine was, and how much of that was the program."""

import numpy as np

from wattline.analysis.slices import Cumulative, Slices, on_cpu, spread
from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Floats, blockwise, ratio, running_total, sums
from wattline.core.recording import NodeRecording
from wattline.core.schema import CPU_TIMES, METER_NAME, SWITCHES, USAGE

# /proc counts in hundredths of a second, which is noise over any shorter time than this.
_SMOOTHING_S = 0.3
_TICK_S = 0.01
_UNSEEN = "(unseen processes)"
_LONGEST_EXIT_S = 0.002
_MOST_SWITCHING = 1.05


class Load:
    def __init__(self, node: NodeRecording, tasks: Tasks) -> None:
        self.cpus = node.machine.cpus or 1
        usage = node.table(USAGE)
        times = node.seconds(usage["time"])
        inside = (times > 0) & (times < node.duration_s)
        self.times = np.concatenate(([0.0], times[inside], [node.duration_s]))

        def sampled(column: Floats) -> Floats:
            known = np.isfinite(column)
            values = (
                np.interp(self.times, times[known], column[known])
                if known.any()
                else self.times * 0
            )
            return values - float(values[0])

        busy = self._busy_s(sampled(usage["busy_s"]), sampled(usage["idle_s"]))
        self.slices = on_cpu(node, tasks)
        reported = np.interp(self.times, times, usage["program_cpu_s"] - usage["program_cpu_s"][0])
        self._stolen = self._stolen_share(np.diff(sampled(usage["stolen_s"])), reported[-1])
        is_followed = len(node.table(SWITCHES)) > 0 and not len(node.table(CPU_TIMES))
        self._add_unseen(tasks, reported, busy, is_followed=is_followed)
        self._leave_out_meters(tasks)
        _, start, end, cpu_s = self.slices
        self.program = Cumulative(start, end, cpu_s * self.unstolen(start, end))
        program_s = self.program.at(self.times)
        self._others = self._smoothed(busy - program_s)
        # The CPUs that each kept busy, in each interval between `times`.
        self.program_cpus = np.diff(program_s) / np.diff(self.times)
        self.others_cpus = self._others / np.diff(self.times)

    def unstolen(self, start: Floats, end: Floats) -> Floats:
        """The part of the program's time on a CPU, from each start to its end, that it ran for."""
        if (stolen := self._stolen) is None:
            return np.ones(len(start))

        def part(start: Floats, end: Floats) -> Floats:
            lost = np.interp(end, self.times, stolen) - np.interp(start, self.times, stolen)
            return 1 - np.clip(ratio(lost, end - start), 0, 1)

        return blockwise(part, start, end)

    def others(self, edges: Floats, background_cpus: float = 0.0) -> Floats:
        """CPU-seconds of other processes in each interval, beyond the usual background."""
        beyond = self._others - background_cpus * np.diff(self.times)
        steps = np.maximum(beyond, 0)
        steps *= max(beyond.sum(), 0) / max(steps.sum(), 1e-12)  # or noise would count one way only
        others = np.diff(np.interp(edges, self.times, running_total(steps)))
        # On a full machine, the others ran exactly when the program did not.
        free = np.maximum(self.cpus * np.diff(edges) - self.program.between(edges), 0)
        window = np.cumsum(np.diff((edges - edges[0]) // _SMOOTHING_S) > 0)
        wanted = sums(window, others)
        for _ in range(4):
            others = np.minimum(others, free)
            others *= ratio(wanted, sums(window, others))[window]
        return np.minimum(others, free)

    def _stolen_share(self, machine_s: Floats, reported_s: float) -> Floats | None:
        """Switch records include time that a hypervisor stole; the kernel's total does not. The
        difference comes off when the machine lost time. Returns that share's integral over time."""
        excess_s = self.slices.cpu_s.sum() - reported_s - _TICK_S
        if min(excess_s, machine_s.sum()) <= _TICK_S:
            return None
        seen_s = spread(*self.slices[1:], self.times)
        stolen_s = np.clip(machine_s, 0, seen_s)
        stolen_s *= min(excess_s / max(stolen_s.sum(), 1e-9), 1.0)
        return running_total(ratio(stolen_s, seen_s) * np.diff(self.times))

    def _leave_out_meters(self, tasks: Tasks) -> None:
        """A `measure()` inside the program starts a recorder, whose work counts as others'."""
        meters = [index for index, one in enumerate(tasks.processes) if one.name == METER_NAME]
        if meters:
            is_ours = np.zeros(len(tasks.processes), bool)
            for meter in meters:
                is_ours[tasks.family(meter)] = True
            self.slices = self.slices.where(~is_ours[tasks.process_of(self.slices.thread)])

    def _busy_s(self, busy: Floats, idle: Floats) -> Floats:
        """The kernel times idleness exactly but only samples busy time, so prefer the former."""
        capacity = self.cpus * self.times
        return capacity - idle if accounts_for_all(busy[-1], idle[-1], capacity[-1]) else busy

    def _smoothed(self, cumulative: Floats) -> Floats:
        if cumulative[-1] < 1.5 * _TICK_S:
            return np.zeros(len(self.times) - 1)
        middle = (self.times[1:] + self.times[:-1]) / 2
        reach = np.maximum(np.diff(self.times), _SMOOTHING_S) / 2
        low, high = (np.clip(middle + sign * reach, 0, self.times[-1]) for sign in (-1, 1))
        rise = np.interp(high, self.times, cumulative) - np.interp(low, self.times, cumulative)
        steps = np.maximum(rise / (high - low), 0) * np.diff(self.times)
        scaled: Floats = steps * min(cumulative[-1] / max(steps.sum(), 1e-12), 1.0)
        return scaled

    def _add_unseen(
        self, tasks: Tasks, reported: Floats, busy: Floats, *, is_followed: bool
    ) -> None:
        """The kernel's total for the process tree includes time that no slice shows."""
        missing_s = reported[-1] - self.slices.cpu_s.sum()
        # A process still frees its memory after the kernel has announced its exit.
        exits = np.array(tasks.exits).reshape(-1, 2)
        if missing_s > 2 * _TICK_S and len(exits) and tasks.running:
            each_s = min(missing_s / len(exits), _LONGEST_EXIT_S)
            times, cpu_s = exits[:, 1], np.full(len(exits), each_s)
            tails = Slices(exits[:, 0].astype(np.int64), times, times + each_s, cpu_s)
            self.slices = self.slices.joined(tails.clipped(self.times[-1]))
        if reported[-1] - self.slices.cpu_s.sum() < max(2 * _TICK_S, 0.02 * reported[-1]):
            return
        seen_s = self.slices.cpu_s.sum()
        if is_followed and reported[-1] < _MOST_SWITCHING * seen_s:
            # The kernel also charges for each switch itself, which no record shows.
            self.slices = self.slices._replace(cpu_s=self.slices.cpu_s * reported[-1] / seen_s)
            return
        seen = running_total(spread(*self.slices[1:], self.times))
        unseen = np.maximum(np.minimum.accumulate((reported - seen)[::-1])[::-1], 0)
        # A child is reported when it is reaped, but it ran when the machine had room for it.
        room = np.maximum.accumulate(busy - seen)
        unseen = np.maximum(room + np.maximum.accumulate((unseen - room)[::-1])[::-1], 0)
        unseen[0] = 0
        thread = np.full(len(unseen) - 1, tasks.add_placeholder(_UNSEEN))
        extra = Slices(thread, self.times[:-1], self.times[1:], np.diff(unseen))
        self.slices = self.slices.joined(extra.clipped(self.times[-1]))


def accounts_for_all(busy_s: float, idle_s: float, capacity_s: float) -> bool:
    """False where /proc/stat tells of other CPUs than ours, as it may in a container."""
    return abs(busy_s + idle_s - capacity_s) < 0.25 * capacity_s


def usage_timelines(node: NodeRecording, load: Load) -> dict[str, Floats]:
    """Levels at the end of each interval, and rates over it; NaN where nothing was read."""
    usage = node.table(USAGE)
    times = node.seconds(usage["time"])
    timelines = {
        "time_s": load.times[1:],
        "program_cpus": load.program_cpus,
        "others_cpus": load.others_cpus,
    }
    for name in (name for name, _ in USAGE.columns if name.endswith("_bytes")):
        known = np.isfinite(usage[name])
        values = np.full(len(load.times), np.nan)
        if known.any():
            values = np.interp(load.times, times[known], usage[name][known])
        if "memory" in name:
            timelines[name] = values[1:]
        else:
            timelines[f"{name}_per_s"] = np.maximum(np.diff(values), 0) / np.diff(load.times)
    return timelines
