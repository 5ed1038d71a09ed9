"""What the benchmarks share: a simulated sensor, no network, and paired timing."""

import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.simulation import PROGRAMS, SimulatedMachine, compile_c

__all__ = ["PROGRAMS", "WATTLINE", "compile_c"]

WATTLINE = str(Path(sys.executable).with_name("wattline"))
_ISOLATED = "WATTLINE_BENCHMARK_ISOLATED"
Case = namedtuple("Case", "name unit sizes prepare")  # see growth.py


def peer(name, program="python"):
    """A program in $WATTLINE_PEERS/NAME, a virtual environment; None if it is not there."""
    path = Path(os.environ.get("WATTLINE_PEERS", "/nonexistent"), name, "bin", program)
    return str(path) if path.exists() else None


@contextmanager
def isolated_machine():
    """Yields a scratch folder. Peers contact outside addresses and read only the real /sys, so
    this restarts the benchmark without a network, and mounts the simulated sensor there."""
    if _ISOLATED not in os.environ:
        os.environ[_ISOLATED] = "1"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvp("unshare", ["unshare", *user, "--net", "--mount", sys.executable, *sys.argv])
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,  # as sysfs, it is on no disk
        SimulatedMachine(memory, compile_c("sensor.c", folder)) as machine,
    ):
        subprocess.run(["mount", "-t", "tmpfs", "simulated", "/sys/class"], check=True)
        os.mkdir("/sys/class/powercap")
        for zone in (machine.counter.parent, machine.counter.parent.parent):
            os.symlink(zone, f"/sys/class/powercap/{zone.name}")
        os.environ.update(machine.environment, HOME=folder)
        os.chdir(folder)
        yield Path(folder)


def wall_s(command):
    began = time.perf_counter()
    subprocess.run(command, capture_output=True)
    return time.perf_counter() - began


def printed(command):
    """The number that the command prints on a line of its own."""
    output = subprocess.run(command, capture_output=True, text=True).stdout
    return next(float(line) for line in output.splitlines()[::-1] if line[:1].isdigit())


def rounds(commands, measure, count):
    """Each command's results over shuffled rounds. Those whose program is missing are left out."""
    commands = {name: list(map(str, words)) for name, words in commands.items() if words[0]}
    results = {name: [] for name in commands}
    for _ in range(count + 1):
        for name in random.sample(list(commands), len(commands)):
            results[name].append(measure(commands[name]))
    return {name: values[1:] for name, values in results.items()}


def report(title, results, scale=1.0, unit=""):
    print(f"{title}:")
    for name, values in results.items():
        print(f"  {statistics.median(values) * scale:10.3f} {unit}  {name}", flush=True)


def report_ratios(title, results):
    """Against the first, round by round."""
    (_, plain), *others = results.items()
    ratios = {name: [a / b for a, b in zip(values, plain, strict=True)] for name, values in others}
    report(title, ratios, unit="x")


def family(pid):
    """A process and its descendants."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(") ")[2].split()[1])
        except OSError:
            continue
    members = [pid]
    for member in members:
        members += [child for child, parent in parents.items() if parent == member]
    return members


def cpu_s(pid):
    return time.clock_gettime(~pid << 3 | 2)


def memory_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def steady_cpu_shares(commands, settle_s=6, watch_s=4, watches=5):
    """The share of a core that each monitor takes once it has started. They run side by side,
    since on a virtual machine the cost of waking up changes from minute to minute."""
    processes = {
        name: subprocess.Popen(
            map(str, words), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        for name, words in commands.items()
        if words[0]
    }
    time.sleep(settle_s)
    families = {name: family(process.pid) for name, process in processes.items()}
    totals = {name: [] for name in processes}
    for watch in range(watches + 1):
        time.sleep(watch_s if watch else 0)
        for name, members in families.items():
            running = processes[name].poll() is None
            totals[name].append(sum(map(cpu_s, members)) if running else math.nan)
    for process in processes.values():
        process.wait()
    return {name: [(b - a) / watch_s for a, b in pairwise(used)] for name, used in totals.items()}
