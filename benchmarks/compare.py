"""False alarms and power of `compare`, and what the runner adds to a trial.

usage: compare.py [simulated] [repeats] [overhead] [live]

`repeats` reads published measurements from $WATTLINE_DATA, and is skipped without it.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
from harness import SimulatedMachine, compile_c

from wattline.experiment.compare import compare
from wattline.experiment.figures import Basis
from wattline.experiment.samples import Sample
from wattline.experiment.statistics import paired_ratio, unpaired_ratio
from wattline.experiment.stopping import Plan, repeat
from wattline.experiment.trials import Candidate, Command, Orders, Runner, Trial, TrialOptions

BASIS = Basis("measured", ["package-0"], "replayed")
SIMULATIONS, LIVE_COMPARISONS, OVERHEAD_TRIALS = 1000, 100, 300


def replay(joules_of_run, factors, plan, seed):
    """The verdicts and rounds of the real stopping rule, where the n-th run, whichever candidate
    it falls to, takes a second and `joules_of_run(n)` times that candidate's factor."""
    samples = [Sample(str(index), str(index), 0, BASIS) for index in range(len(factors))]
    orders, runs, rounds = Orders(seed), count(), count()

    def run_round(left):
        number = next(rounds)
        for index in orders.next(len(factors)):
            joules = joules_of_run(next(runs)) * factors[index]
            samples[index].trials.append(Trial("", energy_j=joules, duration_s=1.0, round=number))
        return (number + 1.0) * len(factors)

    risk, _ = repeat(samples, plan, run_round)
    return [one.verdict for one in plan.standings(samples, risk)[1:]], len(samples[0].trials)


def is_alarm(verdicts):
    return any(verdict != "indistinguishable" for verdict in verdicts)


def noises(random, length=600):
    normal = 1 + 0.02 * random.standard_normal(length)
    return {
        "2% normal": normal,
        "skewed": random.lognormal(0, 0.5, length),
        "1 run in 10 tripled": normal * np.where(random.random(length) < 0.1, 3, 1),
        "drifting": normal * np.exp(np.cumsum(random.normal(0.002, 0.01, length))),
        "every other run dearer": normal * (1 + 0.2 * (np.arange(length) % 2)),
    }


def simulated():
    random = np.random.default_rng(0)
    plans = {"default, 1 s runs": Plan(), "up to 100 rounds": Plan(max_runs=100)}
    plans |= {"--runs 5": Plan(runs=5)}
    for title, plan in plans.items():
        print(f"Simulated, {title}:")
        alarms, found, rounds = defaultdict(int), 0, 0
        for seed in range(SIMULATIONS):
            series = noises(random)
            for name, joules in series.items():
                alarms[name] += is_alarm(replay(joules.item, [1, 1], plan, seed)[0])
            four = replay(series["drifting"].item, [1] * 4, plan, seed)[0]
            alarms["drifting, four candidates"] += is_alarm(four)
            verdicts, took = replay(series["2% normal"].item, [1, 1.05], plan, seed)
            found, rounds = found + (verdicts == ["more"]), rounds + took
        for name, number in alarms.items():
            print(f"  {number / SIMULATIONS:6.1%} false alarms  {name}")
        print(
            f"  {found / SIMULATIONS:6.1%} of 5% differences found at 2% noise, "
            f"in {rounds / SIMULATIONS:.1f} rounds",
            flush=True,
        )


def xeon_languages(folder):
    for path in sorted(folder.glob("*/*/*.json")):
        runs = [json.loads(line)["energy_samples"] for line in path.read_text().splitlines()]
        yield [
            sum(socket["pkg"] + socket["dram"] for sample in run for socket in sample["energy"])
            for run in runs
        ]


def python_compilers_nuc(folder):
    programs = defaultdict(list)
    with open(folder / "nuc_data.csv", newline="") as file:
        for row in csv.DictReader(file):
            programs[row["subject"], row["target"]].append(float(row["PACKAGE_ENERGY (J)"]))
    return programs.values()


def repeats():
    if not (data := os.environ.get("WATTLINE_DATA")):
        print("Real repeats: skipped, as WATTLINE_DATA is not set.")
        return
    for read in (xeon_languages, python_compilers_nuc):
        name = read.__name__.replace("_", "-")
        programs = [np.array(runs) for runs in read(Path(data, "machines", name))]
        alarms = defaultdict(list)
        for runs in programs:
            half = len(runs) // 2
            odd, even = runs[::2], runs[1::2]
            for split, ratio in {
                "odd against even, as rounds": paired_ratio(odd[:half], even),
                "odd against even, as saved results": unpaired_ratio(odd, even),
                "first half against second, as saved": unpaired_ratio(runs[:half], runs[half:]),
            }.items():
                alarms[split].append(is_alarm([ratio.verdict]))
            for size in (2, 3):
                plan = Plan(max_runs=len(runs) // size)
                alarms[f"{size} candidates, sequential, 20 shuffles each"] += [
                    is_alarm(replay(runs.item, [1] * size, plan, seed)[0]) for seed in range(20)
                ]
        print(f"False alarms on {name}:")
        for split, fired in alarms.items():
            print(f"  {np.mean(fired):6.1%}  {sum(fired)} of {len(fired)}  {split}", flush=True)


@contextmanager
def with_a_sensor():
    with (
        tempfile.TemporaryDirectory() as folder,
        SimulatedMachine(folder, compile_c("sensor.c", folder)) as machine,
        mock.patch.dict(os.environ, machine.environment),
    ):
        yield


def _cpu_s():
    return sum(os.times()[:4])


def added_by_runner(title):
    candidate = Candidate("sleep", [Command(["sleep", "0.005"])])
    with tempfile.TemporaryDirectory() as folder:  # noqa: SIM117
        with Runner(TrialOptions(timeout_s=60, log=Path(folder, "log"))) as runner:
            runner.run(candidate)
            costs = []
            for run in (
                lambda: subprocess.run(candidate.commands[0].line),
                lambda: runner.run(candidate),
            ):
                walls, began_cpu_s = [], _cpu_s()
                for _ in range(OVERHEAD_TRIALS):
                    began = time.perf_counter()
                    run()
                    walls.append(time.perf_counter() - began)
                costs.append([statistics.median(walls), (_cpu_s() - began_cpu_s) / len(walls)])
    wall_ms, cpu_ms = 1000 * np.subtract(costs[1], costs[0])
    print(f"  {wall_ms:5.1f} ms, {cpu_ms:5.1f} ms on a CPU  {title}", flush=True)


def overhead():
    print("The runner adds to a trial, with a log and a time-out:")
    added_by_runner("this machine")
    with with_a_sensor():
        added_by_runner("with a simulated sensor")


def live():
    command = ["sh", "-c", "i=0; while [ $i -lt 8000 ]; do i=$((i + 1)); done"]
    results = [compare(command, command, max_runs=16) for _ in range(LIVE_COMPARISONS)]
    alarms = sum(is_alarm([result.candidates[1].verdict]) for result in results)
    print(f"Live, {results[0].origin}, a program against itself: {alarms} of {len(results)} alarms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, repeats, overhead, live)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
