"""Time and memory of every command and its library call: small, usual, and ten times the usual.

python benchmarks/growth.py [--sizes 0,1,2] [--wattline PATH] [AREA or part of a case's name...]

Each module in growth_cases/ has a list CASES of `harness.Case(name, unit, sizes, prepare)`, such as
`Case("show, many stacks", "samples", (1_000, 100_000, 1_000_000), many_stacks)`. In an empty
current folder, `prepare(size)` writes the input. It returns the command's arguments after
`wattline`, and Python statements that do the same after `import wattline`; either may be None. It
may instead yield them once, and then clean up. What a run adds to the folder is removed after it.
"""

import argparse
import inspect
import os
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from harness import WATTLINE

AREAS = sorted(path.stem for path in Path(__file__).with_name("growth_cases").glob("*.py"))
# A process's peak memory begins at its parent's, so a small parent does the timing.
TIMER = """
import os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(pid, 0)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
sys.exit(status != 0)
"""
REPEATED_UNDER_S = 1


def timed(command):
    """Seconds, CPU seconds and MB. A quick command is run thrice, and its median run is kept."""
    runs = []
    while not runs or (len(runs) < 3 and runs[0][0] < REPEATED_UNDER_S):
        before = set(os.listdir())
        done = subprocess.run(
            [sys.executable, "-S", "-c", TIMER, *map(str, command)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
        runs.append(tuple(map(float, done.stdout.split())))
        # A trial log that was left behind would be resumed.
        subprocess.run(["rm", "-rf", "--", *set(os.listdir()) - before], check=True)
    return sorted(runs)[len(runs) // 2]


def measure(case, size, program):
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = home
        cleans_up = inspect.isgeneratorfunction(case.prepare)
        with (
            chdir(folder),
            contextmanager(case.prepare)(size)
            if cleans_up
            else nullcontext(case.prepare(size)) as (words, code),
        ):
            python = Path(program).with_name("python")
            return (
                words and timed([program, *words]),
                code and timed([python, "-c", f"import wattline\n{code}"]),
            )


def cell(run):
    return "{:.2f} s ({:.2f} CPU), {:.0f} MB".format(*run) if run else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="*")
    parser.add_argument("--sizes", default="0,1,2", help="0 is small, 1 usual, 2 ten times that")
    parser.add_argument("--wattline", default=WATTLINE, help="another installation's command")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    areas = [area for area in AREAS if area in arguments.only]
    names = [name for name in arguments.only if name not in AREAS]
    print("| Case | Size | Command | Library |\n|---|---|---|---|")
    for area in areas or AREAS:
        for case in import_module(f"growth_cases.{area}").CASES:
            if names and not any(name in case.name for name in names):
                continue
            for at, size in enumerate(case.sizes):
                if str(at) in arguments.sizes:
                    cells = " | ".join(map(cell, measure(case, size, arguments.wattline)))
                    print(f"| {case.name} | {size:,} {case.unit} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
