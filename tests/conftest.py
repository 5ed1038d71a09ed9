import compileall
import os
import signal

import pytest
from support.simulation import SimulatedMachine, compile_c

import wattline


def pytest_sessionstart():
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Compiled now, since Python would leave half a file in a test that limits file sizes.
    compileall.compile_dir(os.path.dirname(wattline.__file__), quiet=2)


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch):
    """No test sees this machine's sensors or its user's calibration."""
    empty = tmp_path_factory.mktemp("isolated")
    monkeypatch.setenv("WATTLINE_SYSFS", str(empty))
    monkeypatch.setenv("XDG_DATA_HOME", str(empty))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for name in list(os.environ):
        if name.startswith("WATTLINE_") and name not in ("WATTLINE_SYSFS", "WATTLINE_DATA"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Compiles a C program from tests/programs, once."""
    folder = tmp_path_factory.mktemp("programs")
    programs = {}

    def build(source):
        if source not in programs:
            programs[source] = compile_c(source, folder)
        return programs[source]

    return build


@pytest.fixture
def machine(built, tmp_path_factory, monkeypatch):
    """A simulated machine with one RAPL package, which idles at 10 W."""
    with SimulatedMachine(tmp_path_factory.mktemp("machine"), built("sensor.c")) as simulated:
        for name, value in simulated.environment.items():
            monkeypatch.setenv(name, value)
        yield simulated


@pytest.fixture(scope="session")
def perf():
    """For tests that need perf_event_open."""
    findings = {row["name"]: row for row in wattline.doctor()["features"]}
    finding = findings["native profiles and exact thread times"]
    if not finding["available"]:
        pytest.skip(finding["reason"])


@pytest.fixture(params=["perf", "no perf"])
def ordinary(request, built):
    """A prefix that runs a command as an ordinary user would, with perf allowed and refused."""
    if request.param == "perf":
        request.getfixturevalue("perf")
        return [built("ordinary.c")]
    return [built("ordinary.c"), "--no-perf"]
