"""Each known format, in small files written here, and in real ones under $WATTLINE_DATA."""

import csv
import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from support.meter_logs import write_ppk2
from support.synthetic import Script

from wattline import WattlineError
from wattline.core.schema import USAGE
from wattline.logs.importing import import_log

TURBOSTAT = (
    "Core\tCPU\tBusy%\tPkgWatt\tCorWatt\tRAMWatt\n-\t-\t5\t10\t6\t2\n0\t0\t5\t10\t6\t2\n0\t1\t5\n"
)
POWERMETRICS = """\
*** Sampled system activity (Sat Nov  8 15:54:21 2025 +0900) (500.00ms elapsed) ***
CPU Power: 1500 mW
GPU Power: 500 mW
Combined Power (CPU + GPU + ANE): 2000 mW
GPU Power: 500 mW
"""
GPUS = "".join(
    f"2024/05/20 10:00:0{second}.00{gpu}, {gpu}, {100 + 50 * gpu} W\n"
    for second in range(5)
    for gpu in range(2)
)
# File name, content, options, format, joules, seconds.
LOGS = [
    (
        "a.csv",
        "Timestamp(ms),Current(uA),D0-D7\n5,1000,00\n1005,3000,01\n",
        {"voltage": 2},
        "ppk2-csv",
        0.004,
        1,
    ),
    ("Main power - Arc.csv", '"Timestamp","Value"\n1,2\n3,4\n', {}, "otii", 6, 2),
    ("Main current - Arc.csv", '"Timestamp","Value"\n1,2\n3,4\n', {"voltage": 2}, "otii", 12, 2),
    (
        "a.csv",
        "#time,current,voltage,power,charge,energy\n0,1,5,9,0,0\n2,1,5,5,2,10\n",
        {},
        "joulescope",
        10,
        2,
    ),
    (
        "a.csv",
        "Style,Standard\nCount,9\nIndex,Reading,Unit,Date,Time,Fractional Seconds\n"
        "1,2,Amp DC,04/07/2021,23:59:59,.75\n2,2,Amp DC,04/08/2021,00:00:00,.25\n",
        {"voltage": 3},
        "keithley",
        3,
        0.5,
    ),
    (
        "a.csv",
        "Time (ms),Main Avg Current (mA),Main Avg Power (mW)\n"
        "0,00,1,000,50,050\n20,00,1,000,50,050\n",
        {},
        "monsoon",
        0.001001,
        0.02,
    ),
    (
        "a.csv",
        "System Time,Elapsed Time (sec),Cumulative Processor Energy_0(Joules),"
        "Cumulative IA Energy_0(Joules),Cumulative DRAM Energy_0(Joules)\n"
        "19:08:40:531, 1.0, 7, 5, 1\n19:08:41:531, 2.0, 15, 9, 2\n\nTotal Elapsed Time (sec) = 2\n",
        {},
        "intel-power-gadget",
        17,
        2,
    ),
    (
        "a.csv",
        "Delta,Time,CORE0_ENERGY (J),CPU_ENERGY (J)\n0,1700000000000,1,50\n"
        "99,1700000000000,2,51\n99,1700000000500,3,60\n",
        {},
        "energibridge",
        10,
        0.5,
    ),
    (
        "a.csv",
        "Date,CPU Utilization,Total Power,CPU Power,GPU Power\n"
        "2023-10-20 18:32:59,0.1,30,10,20\n2023-10-20 18:33:00,0.1,30,10,20\n",
        {},
        "powerjoular",
        30,
        1,
    ),
    ("a.csv", "timestamp, index, power.draw [W]\n" + GPUS, {}, "nvidia-smi", 1000, 4.001),
    ("a.csv", re.sub(r", \d,", ",", GPUS), {}, "nvidia-smi", 1000, 4.001),
    (
        "a.txt",
        "turbostat version 1\ncpu0: 45 Watts\n" + TURBOSTAT * 2,
        {"interval": 5},
        "turbostat",
        120,
        10,
    ),
    ("a.txt", "2.500000 sec\n" + TURBOSTAT, {}, "turbostat", 30, 2.5),
    ("a.txt", "PkgWatt\n30.00\n14.00\n16.10\n" * 2, {"interval": 1}, "turbostat", 60, 2),
    ("a.txt", "Busy%\tPkg_J\n5\t30\n5\t30\n", {"interval": 2}, "turbostat", 60, 4),
    (
        "a.csv",
        "# started on Monday\n\n"
        + "".join(
            f"  {second}.0,S{socket},1,{joules},Joules,power/energy-{event}/,9,100.00,,\n"
            f"  {second}.0,S{socket},8,99,,cycles,9,100.00,,\n"
            for second in (1, 2)
            for socket in (0, 1)
            for event, joules in (("pkg", 10.5), ("cores", 7.5), ("ram", 2.5))
        ),
        {},
        "perf-stat",
        52,
        2,
    ),
    ("a.csv", "  1.5,19,05,Joules,power/energy-pkg/,9,100,00,,\n", {}, "perf-stat", 19.05, 1.5),
    (
        "a.txt",
        "#  time  counts unit events\n  1.5   1,019.50 Joules power/energy-pkg/\n",
        {},
        "perf-stat",
        1019.5,
        1.5,
    ),
    (
        "a.txt",
        POWERMETRICS * 2 + POWERMETRICS.replace("Sampled", "Summary"),
        {},
        "powermetrics",
        2,
        1,
    ),
    (
        "a.csv",
        'Date,Time,"Used [MB]","CPU-Gesamt [W]","CPU Kern [W]",\n'
        "2.3.2025,9:6:9.335,1,50,9,\n2.3.2025,9:6:11.335,1,70,9,\n"
        'Date,Time,"Used [MB]","CPU-Gesamt [W]","CPU Kern [W]",\n,,System,CPU,CPU,\n',
        {},
        "hwinfo",
        120,
        2,
    ),
    (
        "spl.txt",
        "Time,03-04-2023 23:59:59.5,Watts,10,Volts,230,Amps,0.1,PF,0.5,Mark,a\n"
        "Time,03-05-2023 00:00:00.5,Watts,20,Volts,230,Amps,0.1,PF,0.5,Mark,a\n",
        {},
        "ptdaemon",
        15,
        1,
    ),
    (
        "a.csv",
        "run_id,duration,emissions,energy_consumed\na,10,0,0.001\na,20,0,0.002\nb,5,0,0.001\n",
        {},
        "codecarbon",
        10800,
        25,
    ),
    (
        "a.csv",
        "DateTime;Voltage/V;Actual Consumption/W;Apparent Consumption/W\n"
        "01/06/2020 23:59;230;10;99\n02/06/2020 00:00;230;10;99\n",
        {},
        "voltcraft",
        600,
        60,
    ),
]


@pytest.mark.parametrize("log", LOGS, ids=[log[3] for log in LOGS])
def test_format(tmp_path, log):
    name, content, options, known, joules, seconds = log
    (tmp_path / name).write_text(content)
    profile = import_log(tmp_path / name, **options)
    assert profile.imports[0]["format"] == known
    assert (profile.total_j, profile.duration_s) == pytest.approx((joules, seconds))
    assert profile.origin == ("modelled" if known == "codecarbon" else "measured")
    assert "broken_rows" not in {caveat.code for caveat in profile.caveats}


def test_a_named_column_is_the_whole_total(tmp_path):
    (tmp_path / "log").write_text(TURBOSTAT)
    assert import_log(tmp_path / "log", interval=1, column="CorWatt").total_j == 6


def test_psim_operations_become_regions(tmp_path):
    (tmp_path / "a.simulate").write_text(
        "A title\ntime,power,cpu,mem,operation,accum,lapse,aver\n10:00:00,10,1,1,,,,\n"
        "10:00:01,10,,,Init/Run,,\n10:00:02,10,,\n10:00:03,10,1,1,Save,,,\n10:00:04,30,1,1,,,,\n"
    )
    rows = import_log(tmp_path / "a.simulate").rows("region")
    assert {row["name"]: row["energy_j"] for row in rows} == {"Init": 5, "Run": 15, "Save": 20}


def write_ppk(path, microamperes):
    def document(fields):
        return struct.pack("<i", len(fields) + 5) + fields + b"\0"

    options = b"\x01samplesPerSecond\0" + struct.pack("<d", 1000)
    options += b"\x10index\0" + struct.pack("<i", len(microamperes))
    ring = np.append(microamperes, np.full(99, 7e6)).astype("<f4").tobytes()
    content = document(b"\x03options\0" + document(options)) + struct.pack("<I", len(ring)) + ring
    path.write_bytes(zlib.compress(content, 1, -15))


@pytest.mark.parametrize("write", [write_ppk2, write_ppk])
def test_power_profiler_kit_files(tmp_path, write):
    path, microamperes = tmp_path / "capture", np.full(1_200_000, 2000.0)
    microamperes[600_000:700_000] = np.nan  # lost on the way from the kit
    write(path, microamperes)
    profile = import_log(path, voltage=3)
    assert (profile.total_j, profile.duration_s) == pytest.approx((6.6, 1200))
    assert "gap" in {caveat.code for caveat in profile.caveats}
    with pytest.raises(WattlineError, match="--voltage"):
        import_log(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(WattlineError, match="not a whole"):
        import_log(path, voltage=3)


@pytest.fixture
def folder():
    meters = Path(os.environ.get("WATTLINE_DATA", "/nonexistent"), "meters")
    if not meters.is_dir():
        pytest.skip("needs real logs in $WATTLINE_DATA/meters")
    return meters


@pytest.mark.parametrize(("first", "last"), [(0, 887), (88, 444), (266, 444)])
def test_part_of_a_real_log_is_found_from_its_own_load(folder, first, last):
    log = folder / "powerjoular/machine.csv"
    load = np.loadtxt(log, delimiter=",", skiprows=1, usecols=1)[first + 1 : last + 1]
    script, times = Script(last - first), np.arange(last - first + 1.0)
    busy_s = script.cpus * np.append(0, np.cumsum(load))
    idle_s = script.cpus * times - busy_s
    script.add(USAGE, time=times, busy_s=busy_s, idle_s=idle_s, program_cpu_s=busy_s)
    (imported,) = import_log(log, into=script.profile(), align="correlation").imports
    assert imported["alignment"]["offset_s"] == pytest.approx(first, abs=1)


def test_real_logs(folder):
    with open(folder / "expected.csv", encoding="utf-8") as file:
        cases = list(csv.DictReader(file))
    assert cases
    for case in cases:
        stated = dict(re.findall(r"(voltage|interval|unit)=(\S+)", case["extra"]))
        options = {name: one if name == "unit" else float(one) for name, one in stated.items()}
        profile = import_log(folder / case["file"], **options)
        expected = (float(case["energy_j"]), float(case["duration_s"]))
        found = (profile.rows("domain")[0]["total_j"], profile.duration_s)
        assert found == pytest.approx(expected, rel=1e-4), case["file"]
