"""Time, memory and file size of each export, for an hour at 100 Hz with a million samples.

usage: python benchmarks/export.py [SAMPLES]
"""

import os
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import harness  # noqa: F401 (puts tests/support on the path)
import numpy as np
from support.synthetic import PID, Script

import wattline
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
    frames = [Frame(f"function_{n}", f"module_{n % 50}.py", n + 1, n) for n in range(FUNCTIONS)]
    stacks = [
        script.stack("main", *(frames[n] for n in random.integers(FUNCTIONS, size=depth)))
        for depth in random.integers(4, 30, STACKS)
    ]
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


def cpu_s(function, *arguments, **options):
    began = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - began, result


def main():
    sample_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        simulated_hour(sample_count).save(recording := Path(folder, "hour.wattline"))
        seconds, profile = cpu_s(wattline.load, recording)
        print(f"{sample_count:,} samples; loading takes {seconds:.1f} s of CPU, and then:")
        for ending, by in EXPORTS:
            path = Path(folder, f"hour.{ending}")
            seconds, result = cpu_s(export, profile, path, by=by)
            tracemalloc.start()  # in a second pass, since it slows every allocation
            export(profile, path, by=by)
            peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(
                f"  {seconds:5.1f} s  {peak_mb:4.0f} MB of memory  "
                f"{os.path.getsize(path) / 1e6:6.1f} MB file  {result['format']} {by or ''}",
                flush=True,
            )


if __name__ == "__main__":
    main()
