"""How fast and how lean `import` is, and how exactly it aligns a simulated meter with a run.

usage: python benchmarks/logs.py [speed] [memory] [alignment]
`memory` writes a file of 1.7 GB, and removes it.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars
from harness import WATTLINE
from support.meter_logs import Meter, Run

from wattline import WattlineError
from wattline.logs.importing import import_log

PANDAS = """
import sys, numpy, pandas
table = pandas.read_csv(sys.argv[1])
times = table.iloc[:, 0]
if times.name == "timestamp":
    times = pandas.to_datetime(times, format="ISO8601")
    times = (times - times[0]).dt.total_seconds()
print(numpy.trapezoid(table.power_w, times))
"""
ROUNDS = 3
FORMS = ("four decimals", "full precision", "ISO stamps")


def write_table(path, rows, form=FORMS[0]):
    random = np.random.default_rng(0)
    with open(path, "wb") as file:
        for start in range(0, rows, 10**6):
            ticks = np.arange(start, start + 10**6)
            times = {"time_s": ticks / 1e4}
            if form == "ISO stamps":
                times = {"timestamp": np.datetime64("2024-05-20", "us") + ticks * 100}
            block = polars.DataFrame(times | {"power_w": 5 + random.random(len(ticks))})
            decimals = None if form == "full precision" else 4
            block.write_csv(file, include_header=not start, float_precision=decimals)


def cost(command):
    """Wall seconds, CPU seconds and peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def importing(folder):
    return [WATTLINE, "import", folder / "log.csv", "-o", folder / "log.wattline"]


def speed(folder):
    for form in FORMS:
        write_table(folder / "log.csv", 10**7, form)
        print(f"10 million rows, {form}, whole commands:")
        race(folder)


def race(folder):
    commands = {
        "pandas and a trapezoid": [sys.executable, "-c", PANDAS, folder / "log.csv"],
        "wattline import": importing(folder),
    }
    results = {name: [] for name in commands}
    for _, name in itertools.product(range(ROUNDS), commands):
        results[name].append(cost(commands[name]))
    medians = {name: np.median(costs, axis=0) for name, costs in results.items()}
    for name, (wall_s, cpu_s, megabytes) in medians.items():
        print(f"  {wall_s:6.2f} s wall  {cpu_s:6.2f} s CPU  {megabytes:5.0f} MB  {name}")
    wall, cpu, _ = np.divide(*medians.values())
    print(f"  {wall:6.2f} x wall  {cpu:6.2f} x CPU")


def memory(folder):
    write_table(folder / "log.csv", 10**8)
    wall_s, cpu_s, megabytes = cost(importing(folder))
    print(f"100 million rows: {megabytes:.0f} MB, {wall_s:.1f} s wall, {cpu_s:.1f} s CPU")


def alignment(folder):
    print("simulated: offsets up to an hour, 100 ppm, 10 W of noise on bursts of 20 and 45 W:")
    random = np.random.default_rng(0)
    cases = ((120, 3, 1), (3600, 5, 1), (30, 0.8, 10), (1800, 1, 10), (60, 0.2, 100))
    for duration_s, burst_s, rate_hz in cases:
        errors, refused = [], 0
        for seed in range(10):
            run = Run(duration_s, burst_s, seed)
            meter = Meter(rate_hz, random.uniform(0, 3600), 30, random.choice([-100, 100]), 10)
            log = run.write_log(folder / "log.csv", meter._replace(neighbours=seed % 2 == 1))
            try:
                (imported,) = import_log(log, into=run.script.profile()).imports
                errors.append(run.error_s(imported["alignment"], meter) * rate_hz)
            except WattlineError:
                refused += 1
        print(
            f"  {duration_s:5} s run, {rate_hz:3} Hz meter: {statistics.median(errors):.2f} "
            f"samples out at the median, {max(errors):.2f} at worst; {refused} of 10 refused"
        )


if __name__ == "__main__":
    parts = {"speed": speed, "memory": memory, "alignment": alignment}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
