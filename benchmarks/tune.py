"""How close the search comes to the best setting, and how long it thinks.

usage: python benchmarks/tune.py [--seeds 20] [--first-seed 0] [--rivals] [SUITE ...]

Measured spaces are read from $WATTLINE_DATA/machines, and left out without it. --rivals puts
scikit-learn's models into the same search. A row that failed costs a trial, as it would live.
"""

import argparse
import csv
import itertools
import math
import os
import statistics
import time
import warnings
from collections import defaultdict
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

from wattline.experiment.parameters import parameter
from wattline.experiment.tuning.goal import Goal
from wattline.experiment.tuning.replay import Replay
from wattline.experiment.tuning.search import Search
from wattline.experiment.tuning.space import Space

DATA = Path(os.environ.get("WATTLINE_DATA", "/nonexistent"))
DATA = DATA / "machines" if (DATA / "machines").exists() else DATA
SWEEPS = (
    "black_3 bodytrack_1 canneal_3 dedup_3 ferret_3 fluid_2 freqmine_1 rtview_2 swaptions_1 "
    "vips_3 x264_3"
)


def tabulated(costs):
    """A space and its costs by point, from costs by a tuple of values."""
    columns = [[str(value) for value in column] for column in zip(*costs, strict=True)]
    parameters = [parameter(f"p{index}", column) for index, column in enumerate(columns)]
    places = [map(p.values.index, column) for p, column in zip(parameters, columns, strict=True)]
    points = list(zip(*places, strict=True))
    by_point = dict(zip(points, costs.values(), strict=True))
    return Space(parameters, rows=np.array(points, np.int32)), by_point


def gemm(objective):
    goal = Goal(objective)
    for path in DATA.glob("ps3-gemm/*.json"):
        table = Replay(path, goal, {}, [])
        points = map(tuple, table.space.known.tolist())
        yield table.space, {p: goal.cost(table.trials(table.space.params(p))[0]) for p in points}


def parsec(*inputs):
    sweeps = defaultdict(dict)
    for path in DATA.glob("parsec-freq-cores/speedups.csv"):
        for row in csv.DictReader(path.read_text().splitlines()):
            if (
                row["name"].removeprefix("completo_") in SWEEPS.split()
                and float(row["input"]) in inputs
            ):
                setting = (row["frequency"], row["cores"])
                sweeps[row["name"], row["input"]][setting] = float(row["ipmi_energy"])
    return map(tabulated, sweeps.values())


def loghin():
    """The sweeps of more than eight thread counts. Their energy is time times power."""
    for path in sorted(DATA.glob("loghin-cores/*/*.csv")):
        rows = [line.split(";") for line in path.read_text().splitlines() if line[:1].isdigit()]
        if len(rows) > 8:
            yield tabulated({(row[1],): float(row[3]) * float(row[6]) for row in rows})


def synthetic(shape):
    """Five spaces of one kind, each with its own optimum and 2% of noise."""
    for seed in range(5):
        random = np.random.default_rng(seed)
        axes, cost = shape(random)
        yield tabulated(
            {
                values: cost(values) * random.lognormal(0, 0.02)
                for values in itertools.product(*axes)
            }
        )


def valley(random):
    """Smooth, but not along the axes."""
    centre, mixing = random.uniform(1, 8, 4), random.normal(0, 0.1, (4, 4))
    return [range(10)] * 4, lambda x: 1 + np.sum((mixing @ (x - centre)) ** 2)


def cliff(random):
    """Larger tiles are better until they spill, and then fail; one parameter does nothing."""
    cache, threads = 2 ** random.integers(9, 14), random.integers(3, 14)
    speeds = dict(zip(("rows", "columns", "z", "blocks"), random.uniform(1, 1.4, 4), strict=True))

    def cost(values):
        x, y, n, order, _ = values
        spill = math.inf if x * y > 8 * cache else 1.6 if x * y > cache else 1
        return (1 + 6 / x + 3 / y) * spill * (threads / n + n / threads) * speeds[order]

    sizes = [2**power for power in range(1, 10)]
    return [sizes, sizes, range(1, 17), speeds, range(3)], cost


def switches(random):
    """Flags: a few matter, and some only together."""
    alone = random.normal(0, 0.08, 13) * (random.random(13) < 0.5)
    paired = random.normal(0, 0.08, (13, 13)) * (random.random((13, 13)) < 0.05)
    return [(0, 1)] * 13, lambda x: math.exp(alone @ x + np.array(x) @ paired @ x)


SUITES = {
    "gemm": (50, lambda: gemm("energy")),
    "gemm-edp": (50, lambda: gemm("edp")),
    "gemm-delay": (50, lambda: gemm("delay")),
    "parsec": (20, lambda: parsec(5)),
    "parsec-1-to-3": (20, lambda: parsec(1, 2, 3)),
    "loghin": (8, loghin),
    "valley": (40, lambda: synthetic(valley)),
    "cliff": (40, lambda: synthetic(cliff)),
    "switches": (40, lambda: synthetic(switches)),
}


class Rival:
    def __init__(self, space):
        self.spans = np.maximum(space.counts - 1, 1)

    def predict(self, tried, costs, wanted):
        return self.fit_and_predict(tried / self.spans, costs, wanted / self.spans)


class Forest(Rival):
    def fit_and_predict(self, x, y, wanted):
        from sklearn.ensemble import ExtraTreesRegressor

        trees = ExtraTreesRegressor(50, random_state=len(y)).fit(x, y).estimators_
        guesses = np.array([tree.predict(wanted) for tree in trees])
        return guesses.mean(0), guesses.std(0)


class Process(Rival):
    kernel = None

    def fit_and_predict(self, x, y, wanted):
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        shape = kernels.Matern(np.full(x.shape[1], 0.7), (0.1, 10), nu=2.5)
        first = kernels.ConstantKernel(1, (0.1, 10)) * shape + kernels.WhiteKernel(0.02, (1e-3, 1))
        with warnings.catch_warnings(action="ignore"):
            model = GaussianProcessRegressor(self.kernel or first).fit(x, y - y.max())
        self.kernel = model.kernel_
        mean, spread = model.predict(wanted, return_std=True)
        return mean + y.max(), spread


def search(space, costs, trials, seed, model):
    """The cheapest cost found. The search is told only the costs that it asked for."""
    chooser, seen = Search(space, trials, seed, model and model(space)), {}
    for _ in range(trials):
        point = chooser.propose(seen)
        seen[point] = costs[point]
    return min(seen.values())


def at_random(costs, trials):
    random, values = np.random.default_rng(0), np.array(list(costs.values()))
    return statistics.fmean(random.choice(values, trials, replace=False).min() for _ in range(1000))


def thinking_ms(count, values, trials):
    """The slowest tenth of the steps, in a space too large to list."""
    space = Space([parameter(f"p{index}", map(str, range(values))) for index in range(count)])
    chooser, seen, spent = Search(space, trials, 0), {}, []
    for _ in range(trials):
        began = time.process_time()
        point = chooser.propose(seen)
        spent.append(time.process_time() - began)
        seen[point] = 1 + sum((at - index % values) ** 2 for index, at in enumerate(point))
    return 1000 * np.quantile(spent, 0.9)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("suites", nargs="*", default=[*SUITES, "time"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rivals", action="store_true")
    options = parser.parse_args()
    rivals = {"scikit-learn's extra trees": Forest, "scikit-learn's Gaussian process": Process}
    for name in (one for one in options.suites if one != "time"):
        trials, load = SUITES[name]
        if not (spaces := list(load())):
            print(f"{name}: skipped, since WATTLINE_DATA does not hold it")
            continue
        print(f"{name}, {len(spaces)} spaces, {trials} trials: % above the best")
        chance = [at_random(costs, trials) / min(costs.values()) - 1 for _, costs in spaces]
        print(f"  {100 * statistics.fmean(chance):6.2f}         random search")
        for label, model in ({"wattline": None} | (rivals if options.rivals else {})).items():
            began = time.process_time()
            excess = [
                statistics.fmean(
                    100 * (search(space, costs, trials, seed, model) / min(costs.values()) - 1)
                    for space, costs in spaces
                )
                for seed in range(options.first_seed, options.first_seed + options.seeds)
            ]
            step_ms = 1000 * (time.process_time() - began) / len(excess) / len(spaces) / trials
            error = np.std(excess) / math.sqrt(max(len(excess) - 1, 1))
            figure = f"{statistics.fmean(excess):6.2f} ± {error:4.2f}"
            print(f"  {figure}  {label}, {step_ms:.1f} ms of CPU a trial", flush=True)
    if "time" in options.suites:
        for shape in ((30, 3, 100), (8, 20, 300)):
            print(
                "{1} parameters of {2} values, {3} trials: {0:.1f} ms".format(
                    thinking_ms(*shape), *shape
                )
            )


if __name__ == "__main__":
    main()
