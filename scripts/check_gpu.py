"""Checks wattline against NVML's own energy counter, with a PyTorch job on an NVIDIA GPU.

    python scripts/check_gpu.py

Exits 0 if they agree within 2%, 1 if not, and 2 if the check cannot run here.
"""

import sys

import pynvml

import wattline

JOB = """
import time, torch
matrix = torch.randn(8192, 8192, device="cuda")
end = time.monotonic() + 20
while time.monotonic() < end:
    (matrix @ matrix).sum().item()
"""


def main():
    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(n) for n in range(pynvml.nvmlDeviceGetCount())]
        wattline.run(["true"])  # so that loading wattline does not fall between the two readings
        before = [pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) for handle in handles]
        profile = wattline.run([sys.executable, "-c", JOB])
        after = [pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) for handle in handles]
    except pynvml.NVMLError as error:
        print(f"skipped: {error}")
        return 2
    rows = [row for row in profile.rows("domain") if row["component"] == "gpu"]
    if profile.exit_status or not rows:
        print("skipped: the PyTorch job did not run on a GPU")
        return 2
    errors = []
    for row in rows:
        index = int(row["name"].removeprefix("gpu-"))
        counter_j = (after[index] - before[index]) / 1000
        errors.append(row["total_j"] / counter_j - 1)
        print(
            f"{row['name']}: wattline {row['total_j']:.1f} J ({row['method']}; the job's own "
            f"{row['active_j']:.1f} J), NVML {counter_j:.1f} J, {errors[-1]:+.2%}"
        )
    return int(max(map(abs, errors)) > 0.02)


sys.exit(main())
