"""The report's size, and how long it takes to write, to open and to answer.

usage: python benchmarks/report.py [RECORDING...]

Without arguments it takes a real ten-second profile, and two made-up ones that compress badly:
every sample has a random stack, and every reading is noisy.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import WATTLINE, wall_s
from support.browser import PAINTED, chromium, opened
from support.synthetic import PACKAGE, PID, Script

from wattline.core import schema
from wattline.core.frame import Frame

THREADS, FUNCTIONS, LINES_EACH = 8, 3000, 4
REAL_PROGRAM = """
import ast, difflib, inspect, json, time, argparse, asyncio, decimal, email.parser, unittest
end, text = time.monotonic() + 10, inspect.getsource(argparse)
while time.monotonic() < end:
    again = ast.unparse(ast.parse(text))
    json.dumps(list(difflib.unified_diff(text.split()[:900], again.split()[:900])), indent=1)
"""
# From the event until the frame that shows its result has been drawn.
TIMED = """async ([selector, type, options]) => {
    await new Promise(requestAnimationFrame);
    const began = performance.now();
    document.querySelector(selector).dispatchEvent(new WheelEvent(type, options));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - began;
}"""


def made_up(duration_s, samples, stacks):
    random = np.random.default_rng(1)
    script = Script(duration_s, cpus=THREADS)
    for location in range(FUNCTIONS * LINES_EACH):
        function, line = divmod(location, LINES_EACH)
        first = 10 * (function % 30) + 1
        frame = Frame(f"function_{function}", f"src/file_{function // 30}.c", first + line, first)
        script.lists["symbols"].append((location, [frame]))
        script.lists["locations"].append((None, None))
    parents = (np.arange(stacks) * random.random(stacks) ** 0.5).astype(int) - 1
    locations = random.integers(FUNCTIONS * LINES_EACH, size=stacks)
    script.add(schema.STACKS, parent=parents, location=locations)

    script.lists["regions"] = ["step", "solve"]
    each = samples // THREADS
    period_s = 0.8 * duration_s / each
    for tid in range(PID, PID + THREADS):
        if tid != PID:
            script.task(tid, PID)
        # A thread runs for about five samples at a time, four fifths of the time.
        lengths = random.exponential(size=(each // 5, 2)) * (4, 1)
        edges = np.cumsum(lengths) * duration_s / lengths.sum()
        starts, ends = np.append(0, edges[1:-1:2]), edges[::2]
        script.runs(tid, starts, ends)
        done = np.cumsum(ends - starts)
        at = (np.arange(each) + 0.5) * done[-1] / each
        within = np.searchsorted(done, at)
        times = ends[within] - (done[within] - at)
        script.samples(tid, times, random.integers(stacks, size=each), period_s)
        steps = np.arange(0, duration_s - 1, 1.0)
        for region, length_s in enumerate((0.9, 0.5)):
            span = {"start": steps, "end": steps + length_s, "open_ns": length_s * 1e9}
            script.add(schema.SPANS, tid=tid, region=region, calls=1, kind=3, **span)

    times = np.arange(0, duration_s + 0.02, 0.01)
    times[1:] += random.normal(0, 2e-4, len(times) - 1)
    cpu_s = np.diff(script.cpu_s(times), prepend=0)
    core = PACKAGE._replace(name="core-0", inside=PACKAGE.name)
    memory = PACKAGE._replace(name="dram-0", component="memory")
    for domain, idle_w, busy_w in ((PACKAGE, 20, 9), (core, 4, 7), (memory, 3, 1)):
        joules = (idle_w * 0.01 + busy_w * cpu_s) * random.normal(1, 0.04, len(times))
        script.readings(domain, times, np.floor(np.cumsum(joules) / domain.scale % domain.wrap))
    return script.recording()


def answers_ms(report):
    """The slowest case is a range that holds nearly the whole run."""
    page, (_, duration_s) = report.page, report.in_view()
    x, _ = report.point(duration_s / 2)
    zooms, selections = [], []
    for step in range(12):
        wheel = {"ctrlKey": True, "deltaY": 10 if step % 2 else -10, "clientX": x}
        zooms.append(page.evaluate(TIMED, [".stage", "wheel", wheel]))
        field = page.locator(".range input").first
        field.evaluate("(field, value) => (field.value = value)", duration_s * (step + 1) / 200)
        selections.append(page.evaluate(TIMED, [".range input", "change", {}]))
    return {"zoom": zooms, "selection": selections}


def measure(browser, title, recording, output):
    writing_s = [wall_s([WATTLINE, "report", recording, "-o", output]) for _ in range(3)]
    print(f"{title}:\n  {output.stat().st_size / 1e6:8.2f} MB")
    print(f"  {statistics.median(writing_s):8.2f} s   to write, from the command line")
    with opened(browser, output):  # the first page also pays for the browser's start
        pass
    with opened(browser, output) as report:
        report.page.evaluate(PAINTED)
        print(f"  {report.page.evaluate('performance.now()') / 1e3:8.2f} s   until interactive")
        for action, times in answers_ms(report).items():
            print(f"  {statistics.median(times):8.0f} ms  a {action}; the slowest {max(times):.0f}")


def recordings(folder):
    if sys.argv[1:]:
        yield from ((name, name) for name in sys.argv[1:])
        return
    path = folder / "run.wattline"
    command = [WATTLINE, "profile", "-o", path, "--", sys.executable, "-c", REAL_PROGRAM]
    subprocess.run(command, capture_output=True, check=True)
    yield "Ten seconds of Python, real", path
    made_up(10, 40_000, 10_000).save(path)
    yield "Ten seconds, 8 threads, 40,000 samples of 10,000 stacks, made up", path
    made_up(3600, 1_000_000, 100_000).save(path)
    yield "An hour at 100 Hz, 3 sensors, a million samples of 100,000 stacks, made up", path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for title, recording in recordings(Path(folder)):
            measure(browser, title, recording, Path(folder, "page.html"))
