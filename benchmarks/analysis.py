"""Time and peak memory of `show` on large generated recordings."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from harness import WATTLINE
from support.synthetic import PID, Script

from wattline.core import schema
from wattline.core.frame import Frame


def generate(path, samples, threads=4, functions=2000, stacks=200_000):
    """Deep, mostly distinct stacks, frequent switches, and power that depends on the function."""
    random = np.random.default_rng(0)
    duration_s = samples * 0.002 / threads / 0.8
    script = Script(duration_s, cpus=8)
    for line in range(10 * functions):
        script.lists["locations"].append((None, None))
        script.lists["symbols"].append((line, [Frame(f"f{line // 10}", f"{line // 500}.c", line)]))
    parent = (np.arange(stacks) * random.uniform(0.4, 1, stacks)).astype(int) - 1
    location = (10 * functions * random.random(stacks) ** 4).astype(int)
    script.add(schema.STACKS, parent=parent, location=location)
    edges = np.arange(0, duration_s - 0.01, 0.01)
    joules = np.zeros(len(edges))
    for tid in range(PID, PID + threads):
        script.task(tid, PID)
        script.runs(tid, edges, edges + 0.008)
        stack = np.repeat(random.integers(stacks, size=len(edges)), 4)
        script.samples(tid, (edges[:, None] + np.arange(0.001, 0.008, 0.002)).ravel(), stack)
        joules += 0.008 * (5 + location[stack[::4]] // 10 % 20)
    script.counter(lambda time: 10 * time + np.interp(time, edges + 0.01, np.cumsum(joules)))
    script.recording().save(path)


if sys.argv[1:2] == ["generate"]:  # in a process of its own, as a child inherits our peak memory
    generate(sys.argv[2], int(sys.argv[3]))
    sys.exit()

with tempfile.TemporaryDirectory() as folder:
    for samples in (10_000, 1_000_000, 10_000_000)[: 3 if "--huge" in sys.argv else 2]:
        path = f"{folder}/recording"
        subprocess.run([sys.executable, __file__, "generate", path, str(samples)], check=True)
        for options in ([], ["--json", "--by", "line"]):
            began = time.perf_counter()
            show = subprocess.Popen([WATTLINE, "show", path, *options], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(show.pid, 0)
            assert status == 0
            print(
                f"{samples:>10,} samples, show {' '.join(options):<17}"
                f"{time.perf_counter() - began:6.2f} s {usage.ru_maxrss / 1024:6.0f} MB"
            )
