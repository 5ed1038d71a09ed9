"""`show` and `merge`, on generated recordings that are each large in one way."""

import os
from functools import partial

import numpy as np
from harness import Case
from support.jobs import generated_node
from support.synthetic import PACKAGE, PID, Script, nanoseconds

from wattline import merge
from wattline.core import schema
from wattline.core.container import ChunkWriter
from wattline.core.domain import Domain
from wattline.core.frame import Frame
from wattline.regions.protocol import BEGIN, FAMILY

FILE = "run.wattline"


def shown(script, by="process"):
    script.recording().save(FILE)
    return ["show", FILE], f"wattline.load({FILE!r}).to_dict({by!r})"


def add_sensor(script, domain=PACKAGE):
    script.counter(lambda times: 10 * times + 20 * script.cpu_s(times), domain)


def add_stacks(script, parent, location):
    """With ten lines to a function, and fifty functions to a file."""
    for line in range(location.max() + 1):
        script.lists["locations"].append((None, None))
        script.lists["symbols"].append((line, [Frame(f"f{line // 10}", f"{line // 500}.c", line)]))
    script.add(schema.STACKS, parent=parent, location=location)


def add_tasks(script, tids, starts, ends, pids):
    script.lists["names"].append("worker")
    name = len(script.lists["names"]) - 1
    for times, event in ((starts, schema.TASK_START), (ends, schema.TASK_EXIT)):
        script.add(schema.TASKS, time=times, event=event, pid=pids, tid=tids, parent=PID, name=name)


def add_spans(script, tids, starts, length_s, regions, kind=BEGIN):
    script.lists["regions"] = [f"step {number}" for number in range(np.max(regions) + 1)]
    when = {"start": starts, "end": starts + length_s, "open_ns": length_s * 1e9}
    script.add(schema.SPANS, tid=tids, region=regions, calls=1, kind=kind, **when)


def samples(count, threads=4):
    """Frequent switches, mostly distinct stacks, and power that depends on the function."""
    random = np.random.default_rng(0)
    script, stacks = Script(count * 0.002 / threads / 0.8, cpus=8), min(count // 5, 200_000)
    location = (min(stacks, 20_000) * random.random(stacks) ** 4).astype(int)
    parent = (np.arange(stacks) * random.uniform(0.4, 1, stacks)).astype(int) - 1
    add_stacks(script, parent, location)
    edges = np.arange(0, script.duration_s - 0.01, 0.01)
    joules = np.zeros(len(edges))
    for tid in range(PID, PID + threads):
        script.task(tid, PID)
        script.runs(tid, edges, edges + 0.008)
        stack = np.repeat(random.integers(stacks, size=len(edges)), 4)
        script.samples(tid, (edges[:, None] + np.arange(0.001, 0.008, 0.002)).ravel(), stack)
        joules += 0.008 * (5 + location[stack[::4]] // 10 % 20)
    script.counter(lambda time: 10 * time + np.interp(time, edges + 0.01, np.cumsum(joules)))
    return shown(script, "line")


def code(lines, *, deep):
    """Each is sampled once: all called by the first, or each by the one before."""
    script, numbers = Script(lines * 0.002), np.arange(lines)
    add_stacks(script, numbers - 1 if deep else np.sign(numbers) - 1, numbers)
    script.runs(PID, 0, script.duration_s)
    script.samples(PID, numbers * 0.002 + 0.001, numbers)
    add_sensor(script)
    return shown(script, "line")


def processes(count, *, busy=False):
    """A build. If `busy`, each process is sampled, has a thread, measures itself and uses a GPU."""
    script = Script(count * 0.004 + 0.1)
    pids, starts = PID + 2 + 2 * (np.arange(count) % 15_000), 0.05 + np.arange(count) * 0.004
    add_tasks(script, pids, starts, starts + 0.0035, pids)
    script.lists["commands"] = [
        (time, pid, "worker", f"cc -c {time}.c")
        for time, pid in zip(nanoseconds(starts + 1e-4).tolist(), pids.tolist(), strict=True)
    ]
    script.runs(pids, starts + 1e-4, starts + 0.0021)
    if busy:
        add_tasks(script, pids + 1, starts + 0.002, starts + 0.003, pids)
        script.runs(pids + 1, starts + 0.0022, starts + 0.0027)
        script.samples(pids, starts + 0.001, script.stack("main"), 0.01, schema.CLOCK_WALL)
        add_spans(script, pids, starts + 2e-4, 0.003, 0, BEGIN | FAMILY)
        users = slice(None, None, 25)
        script.add(schema.GPU_USE, time=starts[users] + 0.003, domain=0, pid=pids[users], share=0.5)
        add_sensor(script, Domain("gpu-0", "gpu", "nvml", scale=1e-3, limit_w=300))
    add_sensor(script)
    return shown(script)


def threads(count, cpus=128):
    """They take turns on every CPU of a large machine, 500 turns each."""
    script, tids = Script(count * 500 * 0.004 / cpus + 0.1, cpus), PID + 1 + np.arange(count)
    add_tasks(script, tids, 0.001, script.duration_s, PID)
    stack = script.stack("main", "work")
    for mine in np.array_split(tids, cpus):
        starts = 0.002 + np.arange(500 * len(mine)) * 0.004 * count / cpus / max(len(mine), 1)
        if len(mine):
            script.runs(np.tile(mine, 500), starts, starts + 0.003)
            script.samples(np.tile(mine, 500), starts + 0.0015, stack, 0.003)
    add_sensor(script)
    return shown(script, "thread")


def regions(calls):
    """Ten calls to each name, as when a name holds the number of an epoch."""
    script = Script(calls * 0.002 + 0.1)
    script.runs(PID, 0, script.duration_s)
    add_spans(script, PID, np.arange(calls) * 0.002, 0.0015, np.arange(calls) // 10)
    add_sensor(script)
    return shown(script, "region")


def domains(count):
    """Five minutes of a package with a counter for each core."""
    script = Script(300, cpus=count)
    script.runs(PID, np.arange(0, 299, 0.1), np.arange(0.07, 299, 0.1))
    add_sensor(script)
    for core in range(count - 1):
        domain = PACKAGE._replace(name=f"core-{core}", inside=PACKAGE.name)
        script.counter(lambda times: (times + 10 * script.cpu_s(times)) / count, domain)
    return shown(script, "domain")


def write_nodes(count, lines=0):
    """A minute of four ranks on each. If profiled, each rank is sampled in so many lines."""
    os.mkdir("parts")
    for number in range(count):
        script, _ = generated_node(number, duration_s=60)
        if lines:
            random, times = np.random.default_rng(number), np.arange(0, 58, 0.01)
            add_stacks(script, np.arange(lines) // 2 - 1, random.permutation(lines))
            for pid in range(PID, PID + 4):
                script.samples(pid, times, random.integers(lines, size=len(times)), 0.01)
        with open(f"parts/{number}.wattline", "wb", buffering=0) as file:
            ChunkWriter(file).append(script.chunk(number))


def merged(count):
    write_nodes(count)
    return ["merge", "parts", "-o", FILE], f"wattline.merge('parts', {FILE!r})"


def nodes(count, lines=0):
    write_nodes(count, lines)
    merge("parts", FILE)
    return ["show", FILE], f"wattline.load({FILE!r}).to_dict({'line' if lines else 'node'!r})"


CASES = [
    Case("show, samples", "samples", (1_000, 200_000, 2_000_000), samples),
    Case("show, wide code", "lines", (100, 10_000, 100_000), partial(code, deep=False)),
    Case("show, deep stacks", "frames", (100, 2_000, 20_000), partial(code, deep=True)),
    Case("show, processes", "processes", (10, 10_000, 100_000), processes),
    Case("show, busy processes", "processes", (10, 2_000, 20_000), partial(processes, busy=True)),
    Case("show, threads on 128 CPUs", "threads", (2, 200, 2_000), threads),
    Case("show, regions", "calls", (10, 50_000, 500_000), regions),
    Case("show, domains", "domains", (2, 13, 130), domains),
    Case("show, nodes", "nodes", (2, 100, 1_000), nodes),
    Case("show, profiled nodes", "nodes", (2, 20, 200), partial(nodes, lines=2_000)),
    Case("merge", "nodes", (2, 100, 1_000), merged),
]
