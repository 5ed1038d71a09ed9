"""How long a static prediction takes: a kernel at any size, and a program of 10,000 lines.

    python benchmarks/source_speed.py [POLYBENCH_FOLDER]

Each figure is the CPU time of a whole `wattline predict` at -O2, the compiler included.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from growth_cases.source import MULTIPLY, large_program

from wattline.predictors.c.program import analyse


def cpu_s(path, function, size, *flags, options=()):
    # The large program is not read twice for the sake of one name.
    parameters = analyse([path], function, flags).entry.parameters if flags else None
    names = [one.name for one in parameters if one.type.kind == "int"] if parameters else ["n"]
    command = [sys.executable, "-m", "wattline", "predict", path, "--function", function, *options]
    command += [*(f"--set={name}={size}" for name in names), f"--cflags=-O2 {' '.join(flags)}"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    for root in map(Path, sys.argv[1:]):
        kernels = [root / one for one in (root / "utilities/benchmark_list").read_text().split()]
        for size in (1000, 10**9):
            times = [
                cpu_s(one, f"kernel_{one.stem.replace('-', '_')}", size, f"-I{root}/utilities")
                for one in kernels
            ]
            print(f"PolyBench at {size:,}: median {median(times):.2f} s, worst {max(times):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("plain", "tiled"):
            alone = cpu_s(MULTIPLY, name, 1000)
            swept = cpu_s(MULTIPLY, name, 1000, options=["-o", Path(folder, "saved")])
            print(f"{name} multiply: {alone:.2f} s; with the 7 sizes of -o, {swept:.2f} s")
        (path := Path(folder, "large.c")).write_text(large_program(10_000))
        print(f"10,000 lines: {cpu_s(path, 'top', 1000):.1f} s")


if __name__ == "__main__":
    main()
