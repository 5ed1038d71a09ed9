"""Targets for what meters, BMCs, the kernel's files and launchers tell us."""

import json
import math
import os
import shutil
import socket
from contextlib import closing, suppress
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import strategies as st

import wattline
from support import bmc, sensor_trees
from support.fuzzing.changes import changed, edited
from support.fuzzing.target import RUNNING, assert_figures, target, written
from support.meters import packet, printing
from wattline.live.cgroups import Cgroups
from wattline.record.cluster.launcher import find_placement
from wattline.record.perf.pmus import core_pmus
from wattline.sensors import ipmi
from wattline.sensors.discovery import discover
from wattline.sensors.machine import describe_machine
from wattline.sensors.meters import open_meter, radioshack
from wattline.sensors.meters.meter import Field, MeterError
from wattline.sensors.meters.remote.link import Link
from wattline.sensors.redfish import open_redfish


def _assert_readings(sensor):
    """A reading may be unknown."""
    with suppress(OSError, ValueError):
        assert not any(math.isinf(value) for value in sensor.read())
    assert_figures([domain._asdict() for domain in sensor.domains])


@target(b"\1\2" + packet("1.234") + packet("-0.L ", "A"))
def serial_packets(content, folder):
    # A checksum is added, since a fuzzer would seldom get one right.
    received = bytearray(content + bytes([(sum(content[-8:]) + 57) % 256]))
    for one in radioshack.take_packets(received):
        meter_lines(radioshack.decode(one, 0).text.encode(), folder)
    assert len(received) < 9


@target("12.5 mW, 3e-2;4", "+1.2E-03", "1,5 A")
def meter_lines(content, folder):
    for field in (Field(None, "W"), Field(2, "mA"), Field(1, "V", decimal_comma=True)):
        with suppress(MeterError):
            assert math.isfinite(field.read(content.decode(errors="replace"))[0])


@target(bmc.dcmi() + "#status 0\n")
def ipmitool_output(content, folder):
    with suppress(ValueError):
        assert 0 < ipmi._watts(content.decode(errors="replace")) < math.inf


@cache
def _redfish(folder):
    return RUNNING.enter_context(bmc.Redfish({}))


@target()
def redfish_replies(draw, folder):
    metrics = {"PowerWatts": {"Reading": 200, "DataSourceUri": "/sensor"}}
    documents = bmc.service(a={"metrics": metrics, "inside": "b"}, b={"power": 99, "computers": 2})
    documents["/sensor"] = {"SensingInterval": "PT1M0.5S"}
    server = _redfish(folder)
    server.documents = draw(changed(documents).filter(lambda found: isinstance(found, dict)))
    for path, document in server.documents.items():
        server.documents[path] = json.dumps(document).encode()  # or a text would be a redirect
    with closing(open_redfish(server.url, {})) as sensor:
        _assert_readings(sensor)


@cache
def _meter_server(folder):
    return RUNNING.enter_context(wattline.MeterServer(printing("5"), port=0))


@target()
def meter_requests(draw, folder):
    server = _meter_server(folder)
    mark = {"do": "mark", "name": "a", "id": "1", "mark": {"action": "start", "fix": [1, 2, 3]}}
    ending = mark | {"id": "2", "mark": {"action": "end"}}
    with closing(Link(socket.create_connection(("127.0.0.1", server.port), 30))) as link:
        link.answer(lambda is_locked: b"")
        for request in (mark, {"do": "fetch", "name": "a", "after": 0}, ending):
            link.send(draw(changed(request).filter(lambda found: isinstance(found, dict))))
            assert "now_ns" in link.receive()
        link.send({"do": "forget", "name": "a"})
        link.receive()


@cache
def _address_of_no_server(folder):
    held = RUNNING.enter_context(socket.socket())
    held.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{held.getsockname()[1]}"


@target()
def meter_replies(draw, folder):
    head, end_ns = {"now_ns": 10**18, "life": "a"}, 10**18 + 10**9
    domain = {"name": "a", "component": "system", "source": "rig", "kind": "power"}
    domain |= {"resolution_s": 0.01, "origin": "measured"}
    marks = [
        {"action": "start", "label": "x", "fix": [10**18, 10**18, 5]},
        {"action": "end", "label": None, "fix": [end_ns, end_ns, 5]},
    ]
    rows = {"rows": [[10**18, 5.0], [end_ns, 6.0]], "last": 2, "more": False, "faults": {"x": 1}}
    replies = {
        "time": head,
        "mark": head | {"marks": marks, "domains": [domain], "notes": [["code", "A note."]]},
        "fetch": head | rows,
    }
    kind = draw(st.sampled_from(list(replies)))
    replies[kind] = draw(changed(replies[kind]).filter(lambda found: isinstance(found, dict)))
    # Fetched again, it has the rows up to any time, so that no one waits.
    fetches = [head | rows | {"rows": [[2**63 - 1, 6.0]]}, replies["fetch"]]
    asked, address = [], _address_of_no_server(folder)

    def receive():
        if asked[-1] == "fetch":
            return fetches.pop() if fetches[1:] else fetches[0]
        return replies.get(asked[-1], head)

    link = SimpleNamespace(send=lambda one: asked.append(one["do"]), receive=receive, close=list)
    with patch("wattline.sensors.meters.remote.client.Client._connect", return_value=link):
        if draw(st.booleans()):
            assert_figures(wattline.MeterCapture(address).end(folder / "out.csv").to_dict())
        else:
            with closing(open_meter(f"server:{address}")) as meter:
                _assert_readings(meter)


def _changed_tree(draw, root, files):
    """Writes the files, with changes to one of them."""
    shutil.rmtree(root, ignore_errors=True)
    sensor_trees.write(root, files)
    path = root / draw(st.sampled_from(list(files)))
    written(path, draw(edited(path.read_bytes())).replace(b"\0", b""))  # as no path has one
    return str(root)


_ZONE, _CHIP = "class/powercap/intel-rapl:0", "class/hwmon/hwmon"
_SENSOR_FILES = {
    _ZONE: {"name": "package-0", "energy_uj": 5000, "max_energy_range_uj": 10**9},
    f"{_ZONE}:0": {"name": "dram", "energy_uj": 5000, "max_energy_range_uj": 10**9},
    f"{_CHIP}0": {"name": "ina3221", "in1_label": "VDD_IN", "in1_input": 5000, "curr1_input": 9},
    f"{_CHIP}1": {"name": "power_meter", "power1_average": 10**8, "power1_average_interval": 999},
    f"{_CHIP}2": {"name": "amd_energy", "energy1_label": "Esocket0", "energy1_input": 99},
    f"{_CHIP}3": {"name": "amdgpu", "power1_average": 10**7, "power1_cap": 10**8},
    "class/power_supply/BAT0": {"type": "Battery", "status": "Discharging", "power_now": 10**7},
    "cray/pm_counters": {"energy": "99 J 1 us", "power": "9 W 1 us", "raw_scan_hz": 10},
}


@target()
def sensor_files(draw, folder):
    device = draw(st.sampled_from(list(_SENSOR_FILES)))
    files = {f"{device}/{name}": text for name, text in _SENSOR_FILES[device].items()}
    with patch.dict(os.environ, WATTLINE_SYSFS=_changed_tree(draw, folder / "sys", files)):
        found = discover({})
    with closing(found):
        for sensor in found.sensors:
            _assert_readings(sensor)


_PMU_FILES = {
    "cpu/type": 4,
    "cpu/cpus": "0-3,8",
    "cpu/format/event": "config:0-7,32-35",
    "cpu/events/misses": "event=0x1d2",
}


@target("event=0xd2,misses,config1=5")
def pmu_terms(content, folder):
    (pmu,) = core_pmus(str(_pmus(folder)))
    assert 0 <= pmu.encode(os.fsdecode(content).replace("\0", "")).config < 2**64


@cache
def _pmus(folder):
    return sensor_trees.write(folder / "pmus", _PMU_FILES)


_CONTAINER = "0123456789abcdef" * 4
_MACHINE_FILES = {
    "proc/cpuinfo": "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 85\n"
    "model name : Xeon @ 2.10GHz\ncpu cores : 2\nsiblings : 4\nflags : hypervisor",
    "proc/meminfo": "MemTotal: 1024 kB",
    "proc/self/status": "Cpus_allowed_list: 0-1",
    "proc/self/cgroup": "0::/job",
    "proc/self/mountinfo": "1 2 0:3 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
    "proc/1/cgroup": f"2:cpuacct:/machine-a\\x2db.scope\n0::/docker-{_CONTAINER}.scope",
    f"var/lib/docker/containers/{_CONTAINER}/config.v2.json": '{"Name": "/web"}',
    "sys/fs/cgroup/job/cpu.max": "50000 100000",
    "sys/devices/system/cpu/online": "0-3",
    "sys/devices/system/cpu/cpu0/cpufreq/base_frequency": 2100000,
    "sys/class/dmi/id/chassis_type": 17,
}


@target()
def machine_files(draw, folder):
    root = _changed_tree(draw, folder / "root", _MACHINE_FILES)
    json.dumps(describe_machine(f"{root}/proc", f"{root}/sys"), allow_nan=False)
    Cgroups(root).of(1).cpu_s()


@target(
    "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=7 WATTLINE_JOB=a/b",
    "PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=2",
    "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=11 SLURM_NODEID=1 "
    "SLURM_STEP_TASKS_PER_NODE=4(x2),3 SLURM_JOB_CPUS_PER_NODE=8(x3) SLURM_STEP_NODELIST=n[1-3]",
)
def launcher_variables(content, folder):
    environment = dict(word.partition("=")[::2] for word in os.fsdecode(content).split(" "))
    if placement := find_placement(environment, os.getpid()):
        assert 0 <= placement.rank < placement.size and "/" not in placement.id
