"""`run`, `profile`, `mark` and `doctor`. The times include the measured program's own."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from harness import Case

WORK = """
import sys, threading, time
def work(depth):
    if depth:
        return work(depth - 1)
    end = time.thread_time() + 1
    while time.thread_time() < end:
        sum(range(1000))
"""
REGIONS = "for number in range({}):\n    with wattline.region(f'step {{number % 100}}'): pass\n"


def recorded(verb, *command):
    return [verb, "--", *command], f"wattline.{verb}({list(command)}).rows('process')"


def build(verb, processes):
    targets = " ".join(f"t{number}" for number in range(processes))
    Path("Makefile").write_text(f"all: {targets}\n{targets}:\n\t@cat Makefile\n")
    return recorded(verb, "make", "-j8")


def sleeping_threads(count):
    Path("job.py").write_text(
        f"{WORK}for _ in range({count}):\n"
        "    threading.Thread(target=time.sleep, args=[99], daemon=True).start()\nwork(0)\n"
    )
    return recorded("profile", sys.executable, "job.py")


def recursion(depth):
    Path("job.py").write_text(f"{WORK}sys.setrecursionlimit(10**6)\nwork({depth})\n")
    return recorded("profile", sys.executable, "job.py")


def large_program(functions):
    """With debug information. Each function has an equal part of the same work."""
    body = "(long n) { long x = 1; while (n--) x = x * 31 + n; return x; }\n"
    calls = "".join(f"f{number}({3 * 10**8 // functions});\n" for number in range(functions))
    source = "".join(f"long f{number}{body}" for number in range(functions))
    Path("large.c").write_text(f"{source}int main(void) {{ {calls} }}\n")
    subprocess.run(["cc", "-g", "large.c", "-o", "large"], check=True)
    return recorded("profile", "./large")


def regions(count):
    loop = REGIONS.format(count)
    command = ["run", "--", sys.executable, "-c", f"import wattline\n{loop}"]
    return command, f"run = wattline.measure().start()\n{loop}run.stop().rows('region')"


def marks(count):
    mark = f"{Path(sys.executable).with_name('wattline')} mark"
    loop = f"for _ in $(seq {count}); do {mark} begin step; {mark} end step; done"
    return ["run", "--", "sh", "-c", loop], None


CASES = [
    Case("run, make -j8", "processes", (1, 500, 5_000), partial(build, "run")),
    Case("profile, make -j8", "processes", (1, 500, 5_000), partial(build, "profile")),
    Case("profile, 1 s of Python beside sleepers", "threads", (1, 100, 1_000), sleeping_threads),
    Case("profile, 1 s of Python, deep", "frames", (10, 500, 5_000), recursion),
    Case("profile, a large C program", "functions", (10, 2_000, 20_000), large_program),
    Case("run and measure, regions", "calls", (10, 200_000, 2_000_000), regions),
    Case("mark, in a shell loop", "regions", (1, 10, 100), marks),
    Case("doctor", "machine", (1,), lambda _: (["doctor"], "wattline.doctor()")),
]
