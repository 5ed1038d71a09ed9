"""Time and memory to show and report a day's recording, at the default rates. Usage: day.py [HOURS]

The recordings are synthetic: two counters, and a thread that works for 90 ms in every 100, with and
without native stacks. tests/test_faults_scale.py checks the recorder's own memory over a day.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile

import numpy as np
from harness import WATTLINE
from support.synthetic import PACKAGE, PID, Script, nanoseconds

from wattline.core import schema
from wattline.core.container import Chunk, ChunkWriter
from wattline.core.recording import row_type
from wattline.record import easing
from wattline.record.native.sampler import PERIOD_NS


def write(path, seconds, stacks):
    script = Script(seconds)
    starts = np.arange(0.003, seconds - 0.1, 0.1)
    script.runs(PID, starts, starts + 0.09)
    hours = np.arange(0, seconds, easing.STEP_S)
    times = np.concatenate([np.arange(0, easing.STEP_S, easing.period_s(at)) + at for at in hours])
    chance = np.random.default_rng(0)
    for domain in (PACKAGE, PACKAGE._replace(name="dram-0", component="memory")):
        joules = 10 * times + 20 * script.cpu_s(times) + chance.uniform(0, 0.005, len(times))
        script.readings(domain, times, np.floor(joules * 1e6 % domain.wrap))
    if stacks:
        functions = np.array([script.stack("main", f"f{number}") for number in range(50)])
        periods_s = np.repeat(np.arange(1, 51) * PERIOD_NS / 1e9, easing.SAMPLES_PER_STEP)
        cpu_s = np.cumsum(periods_s)
        cpu_s = cpu_s[cpu_s < 0.09 * len(starts)]
        times = starts[(cpu_s / 0.09).astype(int)] + cpu_s % 0.09
        script.samples(PID, times, chance.choice(functions, len(times)), periods_s[: len(times)])
    save_as_recorded(script, path)


def save_as_recorded(script, path):
    """In a chunk for every half-second, which takes longer to open than a few large ones."""
    whole = script.chunk()
    ends = nanoseconds(np.arange(0.5, script.duration_s, 0.5))
    pieces = {}
    for table in (schema.READINGS, schema.USAGE, schema.SWITCHES, schema.SAMPLES):
        rows = np.frombuffer(whole.tables.pop(table.name, b""), row_type(table))
        rows = rows[np.argsort(rows["time"], kind="stable")]
        pieces[table.name] = np.split(rows, np.searchsorted(rows["time"], ends))
    with open(path, "wb", buffering=0) as file:
        writer = ChunkWriter(file)
        writer.append(whole)
        for each in zip(*pieces.values(), strict=True):
            tables = {name: rows.tobytes() for name, rows in zip(pieces, each, strict=True)}
            writer.append(Chunk(0, {"end_ns": whole.facts["end_ns"]}, {}, tables))


def main(hours, stacks):
    with tempfile.TemporaryDirectory() as folder:
        path, page = f"{folder}/day.wattline", f"{folder}/day.html"
        # In a child, since a command's peak memory would otherwise begin at ours.
        writer = multiprocessing.Process(target=write, args=[path, hours * 3600, stacks])
        writer.start()
        writer.join()
        verb = "profile" if stacks else "run"
        print(f"{hours} hours of {verb}: {os.path.getsize(path) / 1e6:.0f} MB")
        for words in (["show", path], ["report", path, "-o", page]):
            process = subprocess.Popen([WATTLINE, *words], stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(process.pid, 0)
            assert status == 0
            cpu_s = used.ru_utime + used.ru_stime
            print(f"  {words[0]}: {cpu_s:.1f} s of CPU, {used.ru_maxrss / 1e3:.0f} MB", flush=True)
        print(f"  the page: {os.path.getsize(page) / 1e6:.1f} MB")


if __name__ == "__main__":
    for stacks in (False, True):
        main(int(sys.argv[1]) if sys.argv[1:] else 24, stacks)
