"""The no-sensor model: plausible everywhere, and honest about what it assumes."""

import json
import os
import random
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from wattline.core.machine import Machine
from wattline.models.estimate import power_curve
from wattline.models.server_power import load_model

ROOT = Path(__file__).parent.parent
GUEST, OUTSIDE = "guest_share", "outside_training"


def x86(name, family, model, cores, sockets=1, gib=16, ghz=2.4, **facts):
    return Machine(
        cpu_name=name,
        arch="x86_64",
        cpus=2 * cores,
        cores=cores,
        sockets=sockets,
        memory_bytes=gib * 2**30,
        cpu_vendor="amd" if "AMD" in name else "intel",
        cpu_family=family,
        cpu_model=model,
        base_hz=ghz * 1e9,
        **facts,
    )


def arm(cores, **facts):
    return Machine(arch="aarch64", cpu_vendor="arm", cpus=cores, cores=cores, sockets=1, **facts)


SERVER = x86("Intel(R) Xeon(R) Platinum 8280", 6, 85, 56, sockets=2, gib=192, ghz=2.7)
EPYC_GUEST = x86("AMD EPYC", 25, 1, 1, gib=24, virtual=True)
LAPTOP = x86("Intel(R) Core(TM) i7-1165G7", 6, 140, 4, chassis="laptop")
DESKTOP = x86("AMD Ryzen 5 5600X 6-Core Processor", 25, 33, 6, ghz=3.7)
# Bounds of common sense, not measurements: idle watts, full-load watts and the notes expected.
PLAUSIBLE = {
    "server": (SERVER, (40, 130), (300, 600), []),
    "192 cores": (x86("AMD EPYC 9654", 25, 17, 192, 2, 768), (90, 300), (550, 1200), [OUTSIDE]),
    "small EPYC": (x86("AMD EPYC 7232P", 23, 49, 8, gib=32), (15, 90), (45, 200), [OUTSIDE]),
    "guest": (EPYC_GUEST, (0.4, 3), (3, 12), [GUEST]),
    "masked CPU": (x86("QEMU CPU", 15, 107, 1, virtual=True), (0.4, 3), (3, 15), [GUEST, OUTSIDE]),
    "laptop": (LAPTOP, (2, 12), (15, 60), [OUTSIDE]),
    "mini PC": (x86("Intel(R) N100", 6, 190, 4, chassis="desktop"), (2, 12), (10, 40), [OUTSIDE]),
    "desktop": (DESKTOP, (15, 60), (70, 180), [OUTSIDE]),
    "WSL2": (
        LAPTOP._replace(chassis=None, virtual=True, wsl=True),
        (2, 12),
        (15, 60),
        [GUEST, OUTSIDE],
    ),
    "Raspberry Pi": (arm(4, chassis="board"), (1, 4), (3, 10), [OUTSIDE]),
    "Graviton guest": (arm(4, virtual=True), (1, 6), (5, 20), [GUEST, OUTSIDE]),
    "ARM server": (arm(64, chassis="server"), (25, 120), (120, 350), [OUTSIDE]),
    "nothing known": (Machine(), (5, 60), (20, 120), [OUTSIDE]),
}


@pytest.mark.parametrize(("machine", "idle", "full", "codes"), PLAUSIBLE.values(), ids=PLAUSIBLE)
def test_plausible_watts_and_notes(machine, idle, full, codes):
    curve = power_curve(machine)
    assert idle[0] < curve.watts[0] < idle[1]
    assert full[0] < curve.watts[-1] < full[1]
    assert [code for code, _ in curve.notes] == codes
    if codes:
        fitted = power_curve(SERVER)
        assert curve.low < fitted.low and curve.high > fitted.high


def test_a_busy_guest_cpu_costs_the_same_in_any_size_of_guest():
    small, large = (power_curve(EPYC_GUEST._replace(cpus=cpus)).watts for cpus in (2, 20))
    assert small[5] - small[0] == pytest.approx(large[1] / 2 - large[0] / 2, rel=1e-3)


def test_a_guest_ignores_its_made_up_chassis_and_sockets():
    disguised = EPYC_GUEST._replace(chassis="desktop", sockets=2, cores=2)
    assert power_curve(disguised) == power_curve(EPYC_GUEST)


def test_container_limits_are_left_to_the_accounting():
    assert power_curve(SERVER._replace(usable_cpus=0.5)) == power_curve(SERVER)


def test_any_machine_gets_a_rising_and_bounded_curve():
    rng = random.Random(7)
    choices = {
        "cpu_name": ["Xeon", "AMD EPYC 7763 64-Core Processor", "Core(TM) i5-8250U", "Ryzen 7"],
        "arch": ["x86_64", "aarch64"],
        "cpus": [1, 2, 6, 24, 128, 768, 4096],
        "cores": [1, 3, 12, 64, 384],
        "sockets": [1, 2, 8, 32],
        "memory_bytes": [2**27, 2**34, 2**44],
        "virtual": [False, True],
        "cpu_vendor": ["intel", "amd", "arm", "apple", "CentaurHauls"],
        "cpu_family": [6, 15, 16, 23, 25, 26, 99],
        "cpu_model": [1, 15, 45, 85, 106, 143],
        "base_hz": [1e8, 2.5e9, 6e9],
        "chassis": ["server", "desktop", "laptop", "board"],
        "wsl": [False, False, False, True],
    }
    model = load_model()
    for _ in range(3000):
        machine = Machine(**{key: rng.choice([None, *some]) for key, some in choices.items()})
        curve = power_curve(machine, model)
        cpus = machine.cpus or machine.cores or 1
        assert len(curve.watts) == 11
        assert all(0 < lower < higher for lower, higher in pairwise(curve.watts)), machine
        assert 1 < curve.watts[-1] < 400 * cpus, machine
        assert 0.2 < curve.low < 1 < curve.high < 5
        json.dumps(curve, allow_nan=False)


def run_python(*arguments):
    inherited = {key: value for key, value in os.environ.items() if key != "WATTLINE_DATA"}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=inherited | {"PYTHONPATH": str(ROOT / "src"), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def test_start_up_imports_nothing_heavy():
    code = "import sys, wattline.models.estimate, wattline.sensors.machine; print(*sys.modules)"
    loaded = set(run_python("-S", "-c", code).split())
    assert not loaded & {"numpy", "dataclasses", "pathlib", "importlib.resources", "subprocess"}


def test_fit_says_that_it_was_skipped_without_data(tmp_path):
    output = tmp_path / "model.json"
    assert "Skipped" in run_python(ROOT / "scripts/fit_estimate.py", "-o", output)
    assert not output.exists()


@pytest.mark.skipif(not os.environ.get("WATTLINE_DATA"), reason="WATTLINE_DATA is not set")
def test_refit_meets_the_target_and_matches_the_shipped_model(tmp_path):
    output = tmp_path / "model.json"
    report = run_python(ROOT / "scripts/fit_estimate.py", os.environ["WATTLINE_DATA"], "-o", output)
    assert float(re.search(r"Grouped split, 609 systems: MAPE ([\d.]+)%", report)[1]) <= 16
    for machine, *_ in PLAUSIBLE.values():
        refitted = power_curve(machine, load_model(str(output)))
        assert refitted.watts == pytest.approx(power_curve(machine).watts, rel=1e-3)
