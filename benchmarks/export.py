"""Time, memory and file size of each export, for an hour at 100 Hz with a million samples.

usage: python benchmarks/export.py [SAMPLES]
"""

import re
import sys
import tempfile
import time
from pathlib import Path

import harness  # noqa: F401 (puts tests/support on the path)
import numpy as np
from support.synthetic import PID, Script

import wattline
from wattline.core import schema
from wattline.core.frame import Frame
from wattline.views.export import export

DURATION_S, THREADS, STACKS, FUNCTIONS = 3600, 4, 20_000, 2000
EXPORTS = (
    ("pb.gz", None),
    ("speedscope.json", None),
    ("firefox.json", None),
    ("perfetto.json", None),
    ("csv", None),
    ("csv", "power"),
    ("parquet", None),
    ("parquet", "power"),
)


def simulated_hour(sample_count):
    """A hard case: stacks are 5 to 30 deep, and each sample's is unrelated to the one before."""
    random = np.random.default_rng(0)
    script = Script(DURATION_S, cpus=2 * THREADS)
    for n in range(FUNCTIONS):
        script.stack(Frame(f"function_{n}", f"module_{n % 50}.py", n + 1, n))
    # Each stack is a chain of its own below the first function.
    depths = random.integers(4, 30, STACKS)
    stacks = FUNCTIONS + np.cumsum(depths) - 1
    parent = FUNCTIONS - 1 + np.arange(depths.sum())
    parent[np.cumsum(depths) - depths] = 0
    script.add(schema.STACKS, parent=parent, location=random.integers(FUNCTIONS, size=len(parent)))
    period_s = DURATION_S * THREADS / sample_count
    times = np.arange(period_s / 2, DURATION_S, period_s)
    for tid in range(PID, PID + THREADS):
        if tid != PID:
            script.task(tid, PID)
        script.runs(tid, 0, DURATION_S)
        script.samples(tid, times, random.choice(stacks, len(times)), period_s)
    script.counter(lambda times: 50 * times + 5 * np.sin(times))
    script.calibrated(package_0=10.0)
    return script.recording()


def measure(name, function, *arguments, **options):
    """Prints the CPU time, and the whole process's peak memory meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    began = time.process_time()
    result = function(*arguments, **options)
    seconds = time.process_time() - began
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    print(f"  {name:22} {seconds:5.1f} s of CPU, peak {peak_kb / 1e3:4.0f} MB", end="")
    return result


def main():
    sample_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print(f"{sample_count:,} samples; each export follows the one load:")
    with tempfile.TemporaryDirectory() as folder:
        simulated_hour(sample_count).save(path := Path(folder, "hour.wattline"))
        profile = measure("load", wattline.load, path)
        print_size(path)
        for ending, by in EXPORTS:
            path = Path(folder, f"hour.{ending}")
            measure(f"{ending} {by or ''}", export, profile, path, by=by)
            print_size(path)


def print_size(path):
    print(f", file {path.stat().st_size / 1e6:5.1f} MB", flush=True)


if __name__ == "__main__":
    main()
