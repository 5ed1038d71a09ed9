"""`report`, `export`, `top` and `serve`, on generated inputs that are each large in one way."""

import subprocess
import sys

import numpy as np
from harness import Case
from support.jobs import generated_node
from support.synthetic import PID, Script

from wattline.core import schema
from wattline.core.frame import Frame
from wattline.core.recording import Recording

FILE, PERIOD_S, FUNCTIONS, FILES = "run.wattline", 0.002, 2000, 50
SLEEPERS = """
import os, sys
for _ in range(int(sys.argv[1])):
    os.posix_spawnp("cat", ["cat"], {})
print(flush=True)
for _ in range(int(sys.argv[1])):
    os.wait()
"""


def sampled(parents, stacks, threads=4):
    """Threads that take turns in these stacks, of a tree whose frames are drawn at random."""
    script = Script(max(len(stacks) * PERIOD_S / threads, 1), cpus=threads)
    for n in range(FUNCTIONS):
        frame = Frame(f"function_{n}", f"module_{n % FILES}.py", n + 1, n)
        script.lists["symbols"].append((n, [frame]))
        script.lists["locations"].append((None, None))
    locations = np.random.default_rng(0).integers(FUNCTIONS, size=len(parents))
    script.add(schema.STACKS, parent=parents, location=locations)
    for tid, own in enumerate(np.array_split(stacks, threads), PID):
        if tid != PID:
            script.task(tid, PID)
        script.runs(tid, 0, len(own) * PERIOD_S)
        script.samples(tid, (np.arange(len(own)) + 0.5) * PERIOD_S, own, PERIOD_S)
    return script


def many_stacks(count):
    """Each is sampled once."""
    random = np.random.default_rng(1)
    parents = (np.arange(count) * random.random(count) ** 0.5).astype(int) - 1
    return [sampled(parents, random.permutation(count))]


def deep_stacks(depth):
    """A recursion that goes down and up again ten times."""
    depths = np.abs(np.linspace(0, 20, 20_000) % 2 - 1) * (depth - 1)
    return [sampled(np.arange(depth) - 1, depths.astype(int), threads=1)]


def long_sources(lines):
    (script,) = many_stacks(FUNCTIONS)
    text = {
        str(n + 1): f"    total_{n} = weigh(items[{n}], 'by {n}')" for n in range(lines // FILES)
    }
    script.lists["sources"] = [
        {"file": f"module_{n}.py", "length": len(text), "lines": text} for n in range(FILES)
    ]
    return [script]


def many_processes(count):
    """As in a build: each runs for 8 ms."""
    script = Script(count * 0.01 + 0.01)
    pids, starts = PID + 1 + np.arange(count), np.arange(count) * 0.01
    script.lists["names"].append("cc")
    for times, event in ((starts, schema.TASK_START), (starts + 0.009, schema.TASK_EXIT)):
        script.add(schema.TASKS, time=times, event=event, pid=pids, tid=pids, parent=PID, name=1)
    script.runs(pids, starts + 0.0005, starts + 0.0085)
    return [script]


def many_regions(count):
    """A thousand threads, whose regions each have a name of their own."""
    script, tids = Script(10, cpus=1000), PID + np.arange(1000)
    for tid in tids[1:]:
        script.task(tid, PID)
    for tid in tids:
        script.runs(tid, 0, 10)
    script.lists["regions"] = [f"request {n}" for n in range(count)]
    region, length_s = np.arange(count), 10 / -(-count // len(tids))
    start = region // len(tids) * length_s
    span = {"start": start, "end": start + 0.9 * length_s, "open_ns": 0.9e9 * length_s}
    script.add(schema.SPANS, tid=tids[region % len(tids)], region=region, calls=1, kind=3, **span)
    return [script]


def many_nodes(count):
    return (generated_node(number, duration_s=20)[0] for number in range(count))


def save(scripts, path=FILE):
    chunks = []
    for node, script in enumerate(scripts):
        if not script.lists["domains"]:
            script.counter(lambda times: 50 * times + 5 * np.sin(times))
        chunks.append(script.chunk(node))
    Recording(chunks).save(path)


def writing(shape, output, by=None):
    def prepare(size):
        save(shape(size))
        verb = "report" if output.endswith(".html") else "export"
        words, option = (["--by", by], f", by={by!r}") if by else ([], "")
        return [verb, FILE, "-o", output, *words], f"wattline.{verb}({FILE!r}, {output!r}{option})"

    return prepare


def beside_sleepers(words, code):
    def prepare(count):
        command = [sys.executable, "-c", SLEEPERS, str(count)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as crowd:
            crowd.stdout.readline()
            yield words, code

    return prepare


STACKS, DEPTHS = (1000, 100_000, 1_000_000), (10, 100, 1000)
TASKS, NODES, SLEEPING = (10, 10_000, 100_000), (2, 50, 500), (10, 500, 5000)
TOP = ["top", "--interval", "0.05", "--count", "20"], "list(wattline.top(0.05, 20))"
SERVE = None, "with wattline.serve(port=0, interval_s=0.05): __import__('time').sleep(1)"
CASES = [
    Case("report, distinct stacks", "stacks", STACKS, writing(many_stacks, "a.html")),
    Case("report, a build", "processes", TASKS, writing(many_processes, "a.html")),
    Case("report, 1,000 threads", "regions", TASKS, writing(many_regions, "a.html")),
    Case("report, source text", "lines", (50, 20_000, 200_000), writing(long_sources, "a.html")),
    Case("report, a job", "nodes", NODES, writing(many_nodes, "a.html")),
    Case(
        "export pprof, distinct stacks",
        "stacks",
        (1000, 30_000, 300_000),
        writing(many_stacks, "a.pb.gz"),
    ),
    Case("export speedscope, deep", "frames", DEPTHS, writing(deep_stacks, "a.speedscope.json")),
    Case("export perfetto, deep", "frames", DEPTHS, writing(deep_stacks, "a.perfetto.json")),
    Case(
        "export firefox, a build",
        "processes",
        (10, 2000, 20_000),
        writing(many_processes, "a.firefox.json"),
    ),
    Case("export csv, a build", "processes", TASKS, writing(many_processes, "a.csv")),
    Case(
        "export parquet, a job's power", "nodes", NODES, writing(many_nodes, "a.parquet", "power")
    ),
    Case("top, 20 snapshots in 1 s", "sleeping processes", SLEEPING, beside_sleepers(*TOP)),
    Case("serve, 20 samples in 1 s", "sleeping processes", SLEEPING, beside_sleepers(*SERVE)),
]
