"""The error and speed of predictions from C. Only time is checked: energy needs a sensor.

usage: python benchmarks/predict.py POLYBENCH [PART...]

POLYBENCH is the folder of PolyBench/C 4.2.1. The parts are `medium`, `large` and `default` (its
kernels, not run), `probes`, `others` (kernels.c) and `thesis`. Each calibrates afresh,
since a shared machine changes speed from minute to minute. The truth is the shortest of a few runs.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import wattline
from wattline.predictors.api import predict
from wattline.predictors.cost.calibrate import calibrate_costs
from wattline.workloads.running import workload

HERE = Path(__file__).parent
WORKLOADS = Path(wattline.__file__).parent / "workloads" / "c"
OTHERS = {
    "triad": 4e6, "convolve": 600, "transpose": 1500, "bodies": 2000, "checksum": 1e7,
    "softmax": 1e6, "tiled": 300, "by_rows": 300, "gather": 2e6, "remainders": 3000,
    "integrate": 1e7, "knapsack": 3000,
}  # fmt: skip
OTHERS_HELD_BACK = {
    "horner": 5e5, "filter": 1e5, "tridiagonal": 1e6, "prefix_sums": 2000, "distances": 1500,
    "spectrum": 1000, "crc": 1e6, "waves": 700, "column_means": 2000, "grey": 5e6,
}  # fmt: skip
# The workload, its kernel and that one's parameter, the parameter per unit of size, and the sizes.
THESIS = (
    ("sparse", "sparse_multiply", "entries", 5, (500_000, 2_000_000, 8_000_000)),
    ("fft", "fft_transform", "n", 1, (1 << 21, 1 << 23, 1 << 24)),
    ("heapsort", "heap_sort", "n", 1, (1_000_000, 5_000_000, 25_000_000)),
    ("euler", "euler_step", "n", 1, (1000, 2000, 4000)),
)


def polybench_kernels(root):
    """Every third one, by name, was held back from the model's first form only."""
    found = sorted(
        (one for one in root.rglob("*.c") if one.stem == one.parent.name), key=lambda p: p.stem
    )
    return [(path, number % 3 == 2) for number, path in enumerate(found)]


def dataset(path, name):
    """CUT is LARGE with a tenth of its time steps, and half of N in the five longest kernels."""
    header = path.with_suffix(".h").read_text()
    block = re.search(rf"ifdef {name.replace('CUT', 'LARGE')}_DATASET(.*?)endif", header, re.S)
    sizes = {macro: int(value) for macro, value in re.findall(r"define (\w+) (\d+)", block[1])}
    if name == "CUT":
        for steps in {"TSTEPS", "TMAX"} & set(sizes) if path.stem != "jacobi-1d" else ():
            sizes[steps] //= 10
        if path.stem in ("lu", "ludcmp", "cholesky", "floyd-warshall", "nussinov"):
            sizes["N"] //= 2
    return sizes


def polybench(root, name, builds, probe=False):
    """The truth is from PolyBench's own main and timer."""
    for build in builds:
        compiler, level = build.split()
        cases = []
        for path, held_back in polybench_kernels(root):
            sizes = dataset(path, name)
            flags = [level, f"-I{root}/utilities", *(f"-D{k}={v}" for k, v in sizes.items())]
            support = ["-DPOLYBENCH_TIME", root / "utilities/polybench.c", "-lm"]
            subprocess.run([compiler, *flags, path, *support, "-o", path.stem], check=True)
            call = (
                path,
                f"kernel_{path.stem}".replace("-", "_"),
                {k.lower(): v for k, v in sizes.items()},
            )
            options = {"cflags": flags, "compiler": compiler}
            additive = predict(*call, model="additive", **options)
            cases.append((path.stem, held_back, predict(*call, probe=probe, **options), additive))
        times = {case[0]: [] for case in cases}
        for _ in range(9):
            for kernel, found in times.items():
                if sum(found) < 0.8:
                    found.append(float(subprocess.check_output([f"./{kernel}"])))
        rows = [(kernel, held, one, min(times[kernel])) for kernel, held, one, _ in cases]
        title = f"PolyBench {name}, {build}"
        summarise(title + ", with probes" * probe, rows)
        ratios = sorted(min(times[kernel]) / one.duration_s for kernel, _, _, one in cases)
        additive = statistics.median(abs(1 / ratio - 1) for ratio in ratios)
        print(f"  additive: {additive:.0%}; measured is {ratios[1]:.2f} to {ratios[-2]:.2f} of it")
        noise = [statistics.median(one) / min(one) - 1 for one in times.values() if one[2:]]
        print(
            f"  a median run is {statistics.median(noise):.1%} longer than the shortest", flush=True
        )


def summarise(title, rows):
    errors = [(name, held, one.duration_s / truth - 1) for name, held, one, truth in rows]
    medians = [
        statistics.median(abs(error) for _, held, error in errors if held in which)
        for which in ((False, True), (False,), (True,))
    ]
    within = sum(
        one.duration_range_s[0] <= truth <= one.duration_range_s[1] for *_, one, truth in rows
    )
    print("{}: median error {:.1%} (seen {:.1%}, held back {:.1%})".format(title, *medians))
    print(f"  {within} of {len(rows)} within their range")
    print(
        "  " + " ".join(f"{name}{'*' * held} {error:+.0%}" for name, held, error in errors),
        flush=True,
    )


def others():
    for build in ("gcc -O0", "gcc -O2", "gcc -O3", "clang -O2"):
        options = dict(zip(("compiler", "cflags"), build.split(), strict=True))
        rows = []
        for name, size in (OTHERS | OTHERS_HELD_BACK).items():
            call = (HERE / "kernels.c", name, {"n": size})
            (row,) = wattline.validate(*call, keep=False, seconds=0.4, **options)["rows"]
            rows.append(
                (
                    name,
                    name in OTHERS_HELD_BACK,
                    predict(*call, **options),
                    row["shortest_s"],
                )
            )
        summarise(f"Other kernels, {build}", rows)


def thesis():
    """The probes run the workload's own main. The truth is a step of `wattline workload`."""
    for name, function, parameter, each, sizes in THESIS:
        for size in sizes:
            call = (
                [WORKLOADS / f"{name}.c", WORKLOADS / "harness.c"],
                function,
                {parameter: each * size},
            )
            arguments = f"{size if name == 'sparse' else '{n}'} 1 20 0"  # threads, steps, seconds
            options = {"cflags": ["-O2", f"-I{wattline.include_path()}"], "learn": arguments}
            plain, probed = (predict(*call, probe=one, **options) for one in (False, True))
            runs = range(1 if plain.duration_s > 2 else 3)
            truth = min(
                workload(name, size=size, iterations=1, cflags="-O2")["run_s"] for _ in runs
            )
            errors = (one.duration_s / truth - 1 for one in (probed, plain))
            print(
                "{} {:,}: {:.3f} s; with probes {:+.0%}, without {:+.0%}".format(
                    name, size, truth, *errors
                ),
                flush=True,
            )


def main(root, *parts):
    root = Path(root).resolve()
    known = {
        "medium": lambda: polybench(root, "MEDIUM", ("gcc -O0", "gcc -O2", "gcc -O3", "clang -O2")),
        "large": lambda: polybench(root, "CUT", ("gcc -O2", "gcc -O0")),
        "default": lambda: polybench(root, "LARGE", ("gcc -O2",)),
        "probes": lambda: polybench(root, "CUT", ("gcc -O3", "clang -O2"), probe=True),
        "others": others,
        "thesis": thesis,
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_DATA_HOME"] = folder
        for part in parts or ("medium",):
            found = calibrate_costs()
            print(
                f"Calibrated in {found['duration_s']:.0f} s, at {found['clock_hz'] / 1e9:.2f} GHz"
            )
            known[part]()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
