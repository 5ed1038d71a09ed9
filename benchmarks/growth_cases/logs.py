"""`import`, on tables of several shapes, and aligned with short and long runs."""

import gzip
import json
from functools import partial
from pathlib import Path

import numpy as np
from harness import Case
from support.meter_logs import Meter, Run

IMPORT = ["import", "log", "-o", "out.wattline"], "wattline.import_log('log', 'out.wattline')"


def columns(rows, per_moment=1):
    """Stamps ten to a second, and watts."""
    stamps = np.datetime64("2025-03-14T10:00", "ms") + np.arange(rows) // per_moment * 100
    watts = np.round(50 + 10 * np.random.default_rng(0).random(rows), 3)
    return np.datetime_as_string(stamps).tolist(), watts.tolist()


def spreadsheet(rows):
    """Gzipped, with a date and a time, decimal commas, and now and then a failed reading."""
    lines = [
        f"{stamp[:10]};{stamp[11:]};{'#N/A' if row % 50_000 == 49 else watts}\n".replace(".", ",")
        for row, (stamp, watts) in enumerate(zip(*columns(rows), strict=True))
    ]
    Path("log").write_bytes(gzip.compress("".join(["Date;Time;Power (W)\n", *lines]).encode(), 1))
    return IMPORT


def devices(rows, hosts=25):
    stamps, watts = columns(rows, hosts)
    lines = (f"{stamps[row]},node{row % hosts},{watts[row]}\n" for row in range(rows))
    Path("log").write_text("time,host,power_w\n" + "".join(lines))
    return IMPORT


def wide(width):
    others = ",41.5" * width
    header = "time,power_w" + "".join(f",sensor {number} [C]" for number in range(width))
    lines = (f"{stamp},{watts}{others}" for stamp, watts in zip(*columns(2000), strict=True))
    Path("log").write_text("\n".join((header, *lines)))
    return IMPORT


def json_lines(rows):
    records = ({"time": at, "plug": {"power_w": w}} for at, w in zip(*columns(rows), strict=True))
    Path("log").write_text("\n".join(map(json.dumps, records)))
    return IMPORT


def aligned(seconds, *, is_run_long):
    run = Run(seconds - 60 if is_run_long else 30)
    run.write_log(Path("log"), Meter(10, before_s=seconds - run.duration_s - 30))
    run.script.profile().save("run.wattline")
    return (
        [*IMPORT[0], "--into", "run.wattline"],
        "wattline.import_log('log', 'out.wattline', into='run.wattline')",
    )


CASES = [
    Case("import, a spreadsheet's CSV", "rows", (100, 200_000, 2_000_000), spreadsheet),
    Case("import, 25 hosts in turn", "rows", (100, 200_000, 2_000_000), devices),
    Case("import, 2,000 wide rows", "columns", (10, 400, 4_000), wide),
    Case("import, JSON lines", "rows", (100, 50_000, 500_000), json_lines),
    Case(
        "import --into, a 30 s run",
        "s of log at 10 Hz",
        (120, 20_000, 200_000),
        partial(aligned, is_run_long=False),
    ),
    Case(
        "import --into, a run as long as the log",
        "s at 10 Hz",
        (120, 3_600, 36_000),
        partial(aligned, is_run_long=True),
    ),
]
