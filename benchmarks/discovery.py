"""What looking for sensors adds to the start of a run, on a machine that has none.

    python benchmarks/discovery.py

The tree holds the hwmon chips and the charger of an ordinary laptop, none of which measures power.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

CHIPS = ("acpitz", "AC", "nvme", "thinkpad", "coretemp", "iwlwifi_1", "pch_cannonlake")
RUNS = 40
# The first line is what a run imports in any case.
SCRIPT = """
import ctypes, shlex, time, wattline.core.schema, wattline.core.caveat, wattline.core.domain
import wattline.sensors.machine
start = time.process_time()
from wattline.sensors.discovery import discover
discover().close()
print(time.process_time() - start)
"""

with tempfile.TemporaryDirectory(dir="/dev/shm") as sysfs:
    for number, name in enumerate(CHIPS):
        Path(sysfs, f"class/hwmon/hwmon{number}").mkdir(parents=True)
        Path(sysfs, f"class/hwmon/hwmon{number}/name").write_text(name)
    Path(sysfs, "class/power_supply/AC").mkdir(parents=True)
    Path(sysfs, "class/power_supply/AC/type").write_text("Mains")
    environment = os.environ | {"WATTLINE_SYSFS": sysfs, "WATTLINE_DEV": sysfs}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-c", SCRIPT]
    seconds = [float(subprocess.check_output(command, env=environment)) for _ in range(RUNS)]
print(f"discovery with its imports: {statistics.median(seconds) * 1e3:.2f} ms of CPU time (median)")
