"""Simulated runs of every shape that an export has to handle."""

import os
from functools import cache

import numpy as np
from support.synthetic import PACKAGE, PID, Script, bursts, work_in_a_gap

from wattline.analysis.attribution import attribute
from wattline.core import schema
from wattline.core.domain import Domain
from wattline.core.frame import Frame
from wattline.core.recording import Recording
from wattline.regions.protocol import OPEN, WORKING

ODD_NAMES = (
    "=1+2",
    "+SUM(A1:A9)",
    "-2+3",
    "@name",
    " =3+4",
    "a;=5+6",
    'comma, "quote"',
    "line\nbreak\r\x00\x1b[31m",
    "not utf-8 \udcff",
    "<module>",
    "std::vector<int>::push_back",
    "</script>{}%s\\",
    "能量 🔋",
)
CORE = PACKAGE._replace(name="core-0", inside="package-0")
GPU = Domain("gpu-0", "gpu", "nvml", scale=1e-3)


def add_regions(script, *spans):
    """Each is a name, a thread, a start and an end."""
    names = script.lists.setdefault("regions", [])
    for name, tid, start, end in spans:
        if name not in names:
            names.append(name)
        script.add(
            schema.SPANS,
            start=start,
            end=end,
            tid=tid,
            region=names.index(name),
            calls=1,
            open_ns=round((end - start) * 1e9),
            kind=OPEN | WORKING,
        )


def rich():
    """Two threads, a neighbour, a nested domain, a GPU, and regions that overlap."""
    script, _ = bursts([5, 15, 30], 0.1, duration_s=3.0, threads=2, others_w=4.0)
    script.counter(lambda times: 6 * times, CORE)
    script.add(
        schema.GPU_USE,
        time=np.arange(0.1, 3.01, 0.1),
        domain=len(script.lists["domains"]),
        pid=PID,
        share=1.0,
    )
    script.counter(lambda times: 30 * times + 50 * np.clip(times - 1, 0, 1), GPU, period_s=0.1)
    script.calibrated(package_0=10.0, core_0=1.0, gpu_0=30.0)
    add_regions(
        script,
        ("train", PID, 0.2, 2.0),
        ("step", PID, 0.3, 0.9),
        ("step", PID, 0.7, 1.4),
        ("load", PID, 1.5, 2.8),
        ("train", PID + 1, 1.0, 2.5),
    )
    script.facts["command"] = "solver --fast"
    return [script]


def empty():
    return [Script(0.001)]


def without_stacks():
    script = Script(2.0)
    script.task(PID + 1, PID, name="helper")
    script.runs(PID, [0.0, 1.2], [0.5, 2.0])
    script.runs(PID + 1, 0.25, 1.0)
    script.counter(lambda times: 10 * times + 8 * script.cpu_s(times))
    script.calibrated(package_0=10.0)
    return [script]


def with_gap():
    """Suspended from 1 s to 2 s."""
    script, _ = bursts([5, 30], 0.1, duration_s=3.0)
    script.add(schema.PAUSES, start=1.0, end=2.0, reason=schema.PAUSE_SUSPEND)
    return [script]


def cluster():
    """Nodes with the same pids. One is shorter, and has no sensor."""
    scripts = [bursts([5, 30], 0.1, duration_s=2.0, seed=seed)[0] for seed in range(2)]
    modelled = Script(1.0)
    modelled.runs(PID, 0, 1)
    modelled.samples(PID, np.arange(0.001, 1, 0.002), modelled.stack("main", "f1", "io"))
    for rank, script in enumerate([*scripts, modelled]):
        script.facts["node"] = f"node{rank}"
        script.lists["ranks"] = [(script.facts["start_ns"], PID, rank)]
    return [*scripts, modelled]


def odd_names():
    script = Script(2.0, node=ODD_NAMES[0])
    script.facts["command"] = "".join(ODD_NAMES)
    script.task(PID, name=ODD_NAMES[8], event=schema.TASK_RENAME)
    stacks = [script.stack("main", Frame(name, f"={name}.py", 3, 1)) for name in ODD_NAMES]
    times = np.arange(0.001, 2, 0.002)
    script.runs(PID, 0, 2)
    script.samples(PID, times, np.array(stacks)[(times / 2 * len(stacks)).astype(int)])
    script.counter(lambda times: 25 * times, PACKAGE._replace(name='=zone"\udcff'))
    add_regions(script, *((name, PID, 0.5, 1.0) for name in ODD_NAMES))
    return [script]


def tangled(seed):
    """Random recursive stacks that repeat in the tree, on threads that sleep often."""
    random = np.random.default_rng(seed)
    script = Script(0.5, node=f"node{seed}")
    frames = [Frame(f"f{index % 4}", "program.c", index + 1, index % 4 + 1) for index in range(8)]
    stacks = [
        script.stack(*(frames[index] for index in random.integers(8, size=random.integers(1, 6))))
        for _ in range(30)
    ]
    for tid in range(PID, PID + random.integers(1, 4)):
        if tid != PID:
            script.task(tid, PID)
        edges = np.sort(random.uniform(0, 0.5, 40))
        script.runs(tid, edges[::2], edges[1::2])
        times = np.arange(0.001, 0.5, 0.002)
        times = times[np.searchsorted(edges, times) % 2 == 1]
        script.samples(tid, times, random.choice(stacks, len(times)))
    script.counter(lambda times: 10 * times + 12 * script.cpu_s(times))
    script.calibrated(package_0=10.0)
    return script


def unseen():
    script = work_in_a_gap()
    script.lists["regions"] = ["within", "across"]
    spans = {"start": [4.5, 2], "end": [6.5, 9], "open_ns": [2e9, 7e9]}
    script.add(schema.SPANS, tid=[200, PID], region=[0, 1], calls=1, kind=3, **spans)
    return [script]


def everything():
    """The other shapes as the nodes of one run, for viewers that are slow to start."""
    scripts = [*rich(), *with_gap(), *odd_names(), *without_stacks(), *empty(), tangled(0)]
    for index, script in enumerate(scripts):
        script.facts["node"] += f"-{index}"
    return scripts


def profile_of(scripts):
    return attribute(Recording([script.chunk(node) for node, script in enumerate(scripts)]))


_SHAPES = {
    shape.__name__: shape
    for shape in (rich, empty, without_stacks, with_gap, unseen, cluster, odd_names, everything)
}
SHAPES = list(_SHAPES)
SHAPES_FOR_SLOW_VIEWERS = SHAPES if os.environ.get("WATTLINE_EVERY_SHAPE") else ["everything"]


@cache
def simulated(shape):
    return profile_of(_SHAPES[shape]())
