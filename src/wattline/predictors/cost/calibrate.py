"""Builds this machine's table from micro-benchmarks."""

import os
import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from wattline.analysis.attribution import attribute
from wattline.core.errors import WattlineError
from wattline.core.files import check_outputs
from wattline.core.machine import Machine
from wattline.core.recording import Recording
from wattline.predictors.cost import instructions, opcodes
from wattline.predictors.cost.code.pipeline import TAKEN_JUMP_CYCLES
from wattline.predictors.cost.table import CURVES, MachineTable, Power, modelled_power, save_table
from wattline.predictors.cost.toolchain import compile_c
from wattline.record.program import Launch
from wattline.record.recorder import Recorder
from wattline.record.settings import Settings
from wattline.sensors.discovery import discover
from wattline.sensors.machine import describe_machine

Progress = Callable[[float, str], None]
Times = Mapping[tuple[str, int], Sequence[float]]  # seconds a step, by benchmark and its argument

DEFAULT_SECONDS = 20.0
_MOST_PASSES = 15
_CORE_S, _MEMORY_S = 0.0002, 0.002
_POWER_SHARE = 0.15  # of the time, for each of the two loads
_SENSOR_RANGE = 1.25  # other code draws more or less than those loads
_FLAGS = ("-w", "-fno-builtin", "-fno-tree-vectorize", "-fno-unroll-loops")
_UNDISTURBED, _TYPICAL = 0.06, 0.4  # quantiles
_MOST_SLOWDOWN = 2  # from the core's other thread; beyond that the benchmark was interrupted
_MIB = 1 << 20
# How fast the core takes in instructions is best told by a compiler's own, which fill no one unit.
_MIX = """void mix(int n, double grid[][300], int *cells) {
  for (int i = 1, j = 0; j < n; j++) {
#if WORK
    grid[i][j] = grid[i + 1][j + 2] - grid[i - 1][j];
    cells[i * n + j] = cells[j] ^ 3;
#endif
  }
}
"""
_LOOP_INSTRUCTIONS = 3


def calibrate_costs(
    progress: Progress | None = None,
    meters: Sequence[str] = (),
    output: str | os.PathLike[str] | None = None,
    *,
    seconds: float = DEFAULT_SECONDS,
) -> dict[str, Any]:
    """Keeps the table for `predict`, and writes a copy to `output`. The benchmarks are repeated
    for about `seconds`."""
    began, report = time.monotonic(), progress or (lambda share, step: None)
    machine, caches = describe_machine(), _caches()
    if machine.arch not in instructions.ISAS:
        raise WattlineError(f"there are no micro-benchmarks for {machine.arch}")
    check_outputs([output])
    sizes = _working_sets(machine, caches)
    with tempfile.TemporaryDirectory(prefix="wattline-") as folder:
        report(0.0, "compiling the benchmarks")
        command = [_build(Path(folder), instructions.ISAS[machine.arch]), str(sizes[-1])]
        mix_length = _mix_length(Path(folder, "mix.c"))
        times = _run_passes(command, sizes, seconds, report)
        report(0.9, "power")
        power = _power(command, machine, meters, seconds * _POWER_SHARE)
    table = _table(times, machine, caches, sizes, power, mix_length)
    path = save_table(table)
    if output is not None:
        save_table(table, output)
    report(1.0, "done")
    return {
        "path": path,
        "output": output and os.fspath(output),
        "duration_s": time.monotonic() - began,
        "clock_hz": table.clock_hz,
        "power_origin": power.origin,
        "idle_w": power.idle_w,
        "busy_w": power.compute_w,
    }


def _caches() -> list[dict[str, float]]:
    found: list[dict[str, float]] = []
    for cache in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")):
        if (cache.parent / "type").read_text().strip() != "Instruction":
            level, kib = (cache.parent / "level").read_text(), cache.read_text().strip("K\n")
            found.append({"level": int(level), "bytes": int(kib) * 1024})
    return found


def _working_sets(machine: Machine, caches: Sequence[Mapping[str, float]]) -> list[int]:
    """Two to an octave, from within the first cache to well beyond the last."""
    last = max((cache["bytes"] for cache in caches), default=32 * _MIB)
    most = min(max(4 * last, 128 * _MIB), 512 * _MIB, (machine.memory_bytes or 1 << 32) / 8)
    sizes = (size << octave for octave in range(20) for size in (16384, 24576))
    return [size for size in sizes if size <= most]


def _build(folder: Path, isa: instructions.Isa) -> str:
    (folder / "generated.h").write_text(f"{instructions.benchmarks(isa)}\n{opcodes.benchmarks()}\n")
    (folder / "opcodes.c").write_text(opcodes.source())
    (folder / "mix.c").write_text(_MIX)
    plain, mix, program = folder / "opcodes.o", folder / "mix.o", folder / "micro"
    compile_c(None, ["-O0", "-DWORK=1", "-c", folder / "mix.c", "-o", mix])
    compile_c(None, ["-O0", "-w", "-c", folder / "opcodes.c", "-o", plain])
    micro = Path(__file__).with_name("micro.c")
    compile_c(None, ["-O2", *_FLAGS, f"-I{folder}", micro, plain, mix, "-lm", "-o", program])
    return str(program)


def _mix_length(source: Path) -> int:
    listings = (compile_c(None, ["-O0", f"-DWORK={n}", "-S", "-o", "-", source]) for n in (1, 0))
    full, bare = (len(re.findall(r"^\s+[a-z]", text, re.MULTILINE)) for text in listings)
    return full - bare + _LOOP_INSTRUCTIONS


def _jobs(names: list[str], sizes: list[int]) -> list[tuple[str, int]]:
    """One pass. The core's benchmarks are brief, so they are repeated between the others."""
    core = [(name, 0) for name in names if not name.startswith(("memory", "opcode"))]
    jobs = [(name, 0) for name in names if name.startswith("opcode")]
    for name in (one for one in names if one.startswith("memory")):
        jobs += [*((name, size) for size in sizes), *core, ("branch", 1)]
    return [
        job for number, job in enumerate(jobs) if job[0] != "page_fault" or job not in jobs[:number]
    ]


def _run_passes(command: list[str], sizes: list[int], seconds: float, report: Progress) -> Times:
    """Every benchmark in turn, many times over, so that a busy moment spoils none of them."""
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
        assert process.stdin and process.stdout
        jobs = _jobs(process.stdout.readline().split(), sizes)
        began = time.monotonic()
        for done in range(_MOST_PASSES):
            for number, (name, argument) in enumerate(jobs):
                print(name, argument, _MEMORY_S if argument > 1 else _CORE_S, file=process.stdin)
                if not (answer := process.stdout.readline()):
                    raise WattlineError(f"the micro-benchmark {name} ended without a result")
                times[name, argument].append(float(answer))
                spent = (time.monotonic() - began) / seconds
                by_passes = (done + number / len(jobs)) / _MOST_PASSES
                if done and spent > 1:
                    return times
                step = "caches and memory" if "memory" in name else "operations"
                report(0.1 + 0.8 * min(max(spent, by_passes), 1), step)
    if not times:
        raise WattlineError("there is too little free memory for the micro-benchmarks")
    return times


def _power(command: list[str], machine: Machine, meters: Sequence[str], seconds: float) -> Power:
    profiles = []
    for job in ("throughput_instruction 0", f"memory_update {command[1]}"):
        with closing(discover(meters=meters)) as found, tempfile.TemporaryFile("w+") as jobs:
            if not found.sensors:
                return modelled_power(machine)
            jobs.write(f"{job} {seconds / 10}\n" * 8)
            jobs.seek(0)
            # The computing load needs no large arena, whose filling would be measured with it.
            words = command if "memory" in job else [command[0], "0"]
            launch = Launch(words, stdin=jobs, stdout=subprocess.DEVNULL)
            chunks = Recorder(Settings(meters=meters), found).record(launch).chunks
        profiles.append(attribute(Recording(chunks)))
    if any(one.origin != "measured" or not one.active_j or not one.cpu_s for one in profiles):
        return modelled_power(machine)
    compute_w, memory_w = (_short((one.active_j or 0) / one.cpu_s) for one in profiles)
    idle_w = _short((profiles[0].idle_j or 0) / profiles[0].duration_s)
    covers = ", ".join(profiles[0].covers)
    return Power("measured", idle_w, compute_w, memory_w, 1 / _SENSOR_RANGE, _SENSOR_RANGE, covers)


def _table(
    times: Times,
    machine: Machine,
    caches: list[dict[str, float]],
    sizes: list[int],
    power: Power,
    mix_length: int,
) -> MachineTable:
    def seconds(name: str, argument: int = 0) -> float:
        """The core's figures are from moments when it was not shared. The last cache always is."""
        found = sorted(times[name, argument])
        return found[int(len(found) * (_TYPICAL if argument > _MIB else _UNDISTURBED))]

    cycle_s = seconds("latency_integer")

    def cycles(prefix: str) -> dict[str, float]:
        names = [name for name, _ in times if name.startswith(prefix) and seconds(name)]
        return {name.removeprefix(prefix): seconds(name) / cycle_s for name in names}

    throughput, latency = cycles("throughput_"), cycles("latency_")
    # Take off the instructions that only keep a chain going.
    latency["square_root"] -= latency["vector"]
    latency["float_forward"] -= latency["float_add"]
    latency["transfer"] /= 2
    for name in ("divide", "divide_long"):
        latency[name] -= 1
    latency["forward"] = max(latency["forward"] - 1, 0.01)
    throughput["instruction"] = (throughput["instruction"] - TAKEN_JUMP_CYCLES) / mix_length
    chain = instructions.WINDOW_TRIPS * latency["float_multiply"]
    length = instructions.WINDOW_TRIPS * instructions.WINDOW_LENGTH
    window = length * max(chain / throughput.pop("window") - 1, 0.01)
    speeds = sorted(times["throughput_instruction", 0])
    clock_s = statistics.median(times["latency_integer", 0])
    usual_s = statistics.fmean(min(one, _MOST_SLOWDOWN * speeds[0]) for one in speeds)
    slowdown = usual_s / clock_s / (seconds("throughput_instruction") / cycle_s)
    waits = cycles("call_latency_")
    chaining = latency["float_add"] + latency["float_multiply"]
    return MachineTable(
        name=machine.cpu_name or str(machine.arch),
        machine=machine,
        clock_hz=_short(1 / clock_s),
        throughput_cycles={name: _short(value) for name, value in throughput.items()},
        latency_cycles={name: _short(value) for name, value in latency.items()},
        short_loop_cycles=[_short(value) for value in cycles("loop_").values()],
        window_instructions=_short(window),
        # A coin toss is mispredicted half of the time.
        mispredict_cycles=_short(max(seconds("branch", 1) - seconds("branch"), 0) * 2 / cycle_s),
        page_fault_s=_short(seconds("page_fault")),
        unsteadiness=_short(speeds[-1 - len(speeds) // 8] / speeds[len(speeds) // 8]),
        call_cycles={
            name: [_short(value), _short(max(waits[name] - chaining, value))]
            for name, value in cycles("call_throughput_").items()
        },
        caches=caches,
        working_set_bytes=sizes,
        line_s={
            name: [_short(seconds(f"memory_{name}", size)) for size in sizes] for name in CURVES
        },
        power=power,
        opcode_s={
            name: _short(value)
            for name, value in opcodes.prices(lambda name: seconds(f"opcode_{name}")).items()
        },
        corrections={},
        pairs=[],
        mean_slowdown=_short(max(slowdown, 1)),
    )


def _short(value: float) -> float:
    return float(f"{value:.4g}")
