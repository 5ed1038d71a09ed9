"""What recording costs, beside the peers. usage: overhead.py [start] [slowdown] [cpu] [memory]"""

import subprocess
import sys
import time

from harness import (
    PROGRAMS,
    WATTLINE,
    compile_c,
    cpu_s,
    isolated_machine,
    memory_mb,
    peer,
    printed,
    report,
    report_ratios,
    rounds,
    steady_cpu_shares,
    wall_s,
)

CODEGREEN_RUN = [peer("codegreen", "codegreen"), "run", "-n1", "-w0", "--no-validate", "--"]
CODEGREEN_SLEEP = """
import time, codegreen
with codegreen.Session("sleep", save_to_file=False): time.sleep(28)
"""
BARE_LOOP = """
import os, select
counter, waiting = os.open("/sys/class/powercap/intel-rapl:0/energy_uj", 0), select.poll()
for _ in range(2800): waiting.poll(10); os.pread(counter, 32, 0)
"""


def start(folder):
    commands = {
        "wattline run": [WATTLINE, "run", "--", "true"],
        "wattline profile": [WATTLINE, "profile", "--", "true"],
        "codegreen run": [*CODEGREEN_RUN, "true"],
    }
    report("Measuring `true`", rounds(commands, wall_s, 15), 1e3, "ms")
    code = (
        "import time; t = time.perf_counter(); import {}; print(f'{{time.perf_counter() - t:f}}')"
    )
    pythons = {"wattline": sys.executable}
    pythons |= {name: peer(name) for name in ("codegreen", "codecarbon", "perun")}
    commands = {name: [python, "-c", code.format(name)] for name, python in pythons.items()}
    report("Import", rounds(commands, printed, 7), 1e3, "ms")


def slowdown(folder):
    programs = {
        "Python calls": [sys.executable, PROGRAMS / "calls.py", 34],
        "C calls": [compile_c("calls.c", folder), 42],
    }
    for title, program in programs.items():
        commands = {
            "alone": program,
            "alone again": program,
            "wattline run": [WATTLINE, "run", "-q", "--", *program],
            "wattline profile": [WATTLINE, "profile", "-q", "--", *program],
        }
        report_ratios(f"Slow-down, {title}", rounds(commands, printed, 15))


def cpu(folder):
    commands = {
        "wattline run": [WATTLINE, "run", "--", "sleep", 28],
        "codegreen run": [*CODEGREEN_RUN, "sleep", 28],
        "codegreen session": [peer("codegreen"), "-c", CODEGREEN_SLEEP],
        "a bare Python loop that reads one file": [sys.executable, "-c", BARE_LOOP],
    }
    report("Monitor's CPU at 100 Hz", steady_cpu_shares(commands), 100, "%")


def memory(folder):
    programs = {
        "Python": [sys.executable, PROGRAMS / "calls.py", "60"],
        "C": [compile_c("calls.c", folder), "70"],
    }
    print("The recorder while profiling, after 5, 15 and 30 s:")
    for title, program in programs.items():
        recorder = subprocess.Popen([WATTLINE, "profile", "-q", "--", *program])
        sizes, used = [], []
        for pause in (5, 10, 15):
            time.sleep(pause)
            sizes.append(f"{memory_mb(recorder.pid):.1f}")
            used.append(cpu_s(recorder.pid))
        recorder.terminate()
        recorder.wait()
        print(f"  {title}: {' / '.join(sizes)} MB, {(used[2] - used[0]) / 25:.1%} of a core")


with isolated_machine() as scratch:
    for name in sys.argv[1:] or ("start", "slowdown", "cpu", "memory"):
        globals()[name](scratch)
