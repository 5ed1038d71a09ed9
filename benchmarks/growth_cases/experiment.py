"""Comparing, tuning, scaling, remapping, fitting and classifying, on generated inputs."""

import json
from pathlib import Path

import numpy as np
from harness import Case
from support.jobs import add_ranks, job_of
from support.synthetic import PID, Script, bursts

import wattline
from wattline.core import schema


def write_table(columns):
    cells = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    lines = (",".join(map(str, row)) for row in (columns, *cells))
    Path("table.csv").write_text("\n".join(lines) + "\n")


def replay(rows, parameters, trials):
    """Settings drawn from twelve values of each parameter, whose cost is a noisy bowl."""
    random = np.random.default_rng(0)
    settings = random.integers(12, size=(rows, parameters))
    seconds = 1 + np.mean((settings - 4) ** 2, axis=1) * random.lognormal(0, 0.02, rows)
    joules = seconds * (40 - settings[:, 0])
    named = {f"p{index}": column for index, column in enumerate(settings.T)}
    write_table(named | {"energy_j": joules.round(4), "duration_s": seconds.round(5)})
    words = ["tune", "--replay", "table.csv", "--trials", trials]
    return words, f"wattline.tune(replay='table.csv', trials={trials})"


def live_search(trials):
    """Nine parameters of ten values."""
    names = "abcdefghi"
    params, command = dict.fromkeys(names, "0..9"), ["true", *(f"{{{name}}}" for name in names)]
    options = [f"--param={name}={values}" for name, values in params.items()]
    code = f"wattline.tune({command}, {params}, trials={trials})"
    return ["tune", *options, "--trials", trials, "--", *command], code


def live_comparison(runs):
    return (
        ["compare", "--runs", runs, "true", "true 1"],
        f"wattline.compare('true', 'true 1', runs={runs})",
    )


def long_log(trials):
    """Of twenty candidates. One real round is repeated with noise, and then resumed."""
    commands, runs = [f"true {index}" for index in range(20)], trials // 20
    wattline.compare(*commands, runs=1, warmup=0, log="log.jsonl")
    lines, random = Path("log.jsonl").read_text().splitlines(), np.random.default_rng(0)
    with open("log.jsonl", "a") as log:
        for number in range(1, runs):
            for trial in map(json.loads, lines[2:]):
                trial |= {"round": number, "energy_j": trial["energy_j"] * random.uniform(1, 1.1)}
                print(json.dumps(trial), file=log)
    words = ["compare", "--runs", runs, "--log", "log.jsonl", *commands]
    return words, f"wattline.compare(*{commands}, runs={runs}, log='log.jsonl')"


def saved_recordings(count):
    """Profiles of ten seconds, with thirty functions."""
    for side in ("old", "new"):
        Path(side).mkdir()
        for seed in range(count // 2):
            script, _ = bursts(np.linspace(5, 30, 30), 0.1, noise=0.02, seed=seed)
            script.recording().save(f"{side}/{seed}.wattline")
    return ["compare", "old", "new"], "wattline.compare('old', 'new')"


def counts(count):
    random, n = np.random.default_rng(0), np.repeat(np.arange(1, count + 1), 5)
    seconds = (5 + 900 / n + 0.02 * n) * random.lognormal(0, 0.02, len(n))
    write_table({"n": n, "duration_s": seconds, "energy_j": seconds * (80 + 9 * n)})
    return ["scale", "--replay", "table.csv"], "wattline.scale(replay='table.csv').to_dict()"


def places(ranks):
    """Ten nodes, and a run with the metered one in each place."""
    each = ranks // 10
    for place in range(10):
        scripts = [Script(10, each, node=f"node{(at - place) % 10}") for at in range(10)]
        for at, script in enumerate(scripts):
            script.facts |= {"command": "solver", "job": {"size": ranks}, "part": str(place)}
            for pid in add_ranks(script, range(at * each, (at + 1) * each)):
                script.runs(pid, 0, 10)
        scripts[place].counter(lambda seconds: 200 * seconds)
        job_of(scripts).save(f"{place}.wattline")
    files = [f"{place}.wattline" for place in range(10)]
    return ["remap", *files], f"wattline.assemble({files})"


def counter_table(rows, counters, groups, per=1):
    random, group = np.random.default_rng(0), np.arange(rows) // per % groups
    usual = random.uniform(1e8, 1e9, (groups, counters))
    rates = (usual[group] * random.uniform(0.7, 1.3, (rows, counters))).astype(int)
    board = np.arange(rows) % per
    watts = 10 + board + rates @ (random.uniform(0, 1, counters) ** 4 * 1e-8)
    named = {f"event{index}": column for index, column in enumerate(rates.T)}
    watts = (watts * random.normal(1, 0.02, rows)).round(4)
    write_table({"workload": group, "node": board, "watts": watts} | named)
    words = ["fit", "table.csv", "--power", "watts", "--per", "node"]
    return words, "wattline.fit('table.csv', power='watts', per='node')"


def threads(count):
    """Each is placed among 200 signatures."""
    random, script = np.random.default_rng(0), Script(1, cpus=count)
    names = script.lists["counters"] = ["cycles", "instructions", "l1_misses", "llc_misses"]

    def drawn():
        return (np.array([3e9, 8e9, 2e8, 1e7]) * random.uniform(0.1, 1, 4)).tolist()

    for tid in range(PID, PID + count):
        script.task(tid, PID)
        script.runs(tid, 0, 1)
        script.add(schema.COUNTS, time=1, tid=tid, counter=range(4), value=drawn())
    script.recording().save("job.wattline")
    workloads = {
        f"w{index}": {"cpu_s": 1, "active_j": 9, "counters": dict(zip(names, drawn(), strict=True))}
        for index in range(200)
    }
    known = {"format": 1, "cpu_name": None, "origin": "measured", "covers": []}
    Path("known.json").write_text(json.dumps(known | {"workloads": workloads}))
    words = ["classify", "job.wattline", "--by", "thread", "--against", "known.json"]
    return words, "wattline.classify('job.wattline', by='thread', against='known.json')"


CASES = [
    Case("compare, live", "runs a side", (2, 20, 200), live_comparison),
    Case("compare, resuming a log", "trials", (40, 2_000, 20_000), long_log),
    Case("compare, saved profiles", "recordings", (2, 20, 200), saved_recordings),
    Case("tune, live, 10⁹ settings", "trials", (5, 50, 500), live_search),
    Case("tune, long table", "rows", (100, 10_000, 100_000), lambda n: replay(n, 6, 50)),
    Case("tune, long search", "trials", (10, 100, 1_000), lambda n: replay(5_000, 4, n)),
    Case("tune, wide table", "parameters", (2, 20, 200), lambda n: replay(2_000, n, 50)),
    Case("scale, a table", "counts", (4, 128, 1_280), counts),
    Case("remap, recordings", "ranks", (10, 1_000, 10_000), places),
    Case("fit, long table", "rows", (100, 10_000, 100_000), lambda n: counter_table(n, 15, n // 9)),
    Case("fit, wide table", "counters", (2, 20, 200), lambda n: counter_table(5_000, n, 50)),
    Case("fit, many formulas", "values", (2, 6, 60), lambda n: counter_table(200 * n, 15, 50, n)),
    Case("classify by thread", "threads", (2, 200, 2_000), threads),
    Case("workload", "", (1,), lambda _: (["workload", "empty"], "wattline.workload('empty')")),
]
