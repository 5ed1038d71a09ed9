"""Supply rails behind INA2xx and INA3221 current monitors, as on a Jetson."""

import errno
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from wattline.core.caveat import Caveat, listed
from wattline.core.domain import Domain
from wattline.sensors.combine import Summed, reshaped
from wattline.sensors.device import Read, fault_of, probed
from wattline.sensors.search import Search
from wattline.sensors.sensor import Discovery, Finish, merged
from wattline.sensors.sysfs import entries, read_number, text, whole_number

_INPUTS = ("VDD_IN", "POM_5V_IN")
_JETSON_5V = ("VIN_SYS_5V0", "SYS5V")  # on the larger modules, which have no input monitor
_CARRIER_INPUT = "VIN"  # too common a name to trust on any board but a Jetson
_INSIDE = {"VDDQ_VDD2_1V8AO": "VIN_SYS_5V0"}
_COMPONENTS = {"CPU": "cpu", "GPU": "gpu", "DDR": "memory", "VDDQ": "memory", "VDDRQ": "memory"}
_SHORTEST_UPDATE_MS = 50  # each reading is a transfer on a slow bus


class _Rail(NamedTuple):
    label: str
    watts: Read


def search_rails(chips: Mapping[str, str], old_jetson: Sequence[str]) -> Finish:
    rails = {folder: list(_hwmon_rails(folder, name)) for folder, name in chips.items()}
    for path in (path for chip in old_jetson for path in entries(chip)):
        if os.path.basename(path).startswith("iio:device"):
            rails[path] = list(_iio_rails(path))
    seen: Counter[str] = Counter()
    searches = []
    for folder, on_chip in rails.items():
        reads = {}
        for label, watts in (rail for rail in on_chip if rail.label != "NC"):
            seen[label] += 1  # two domains of one name would be taken for views of one rail
            reads[label if seen[label] == 1 else f"{label}-{seen[label]}"] = watts
        if reads:
            searches.append(Search(listed(list(reads)), "other", partial(_find, folder, reads)))
    return lambda: _placed(merged(search.result() for search in searches), list(seen))


def _hwmon_rails(folder: str, chip: str) -> Iterator[_Rail]:
    address = os.path.basename(os.path.realpath(f"{folder}/device"))
    name = f"{chip}-{os.path.basename(folder) if address == 'device' else address}"
    if chip != "ina3221":
        label = text(folder, "label") or text(folder, "device/of_node/label").strip("\0")
        if os.path.exists(f"{folder}/power1_input"):
            yield _Rail(label or name, lambda: read_number(folder, "power1_input") / 1e6)
        return
    for channel in (1, 2, 3):  # the higher numbers are shunt voltages and sums
        if os.path.exists(f"{folder}/in{channel}_input"):
            label = text(folder, f"in{channel}_label") or f"{name}-{channel}"
            yield _Rail(label, partial(_volts_times_amperes, folder, channel))


def _volts_times_amperes(folder: str, channel: int) -> float:
    millivolts = read_number(folder, f"in{channel}_input")
    # The current of an unloaded rail can come out a step below zero.
    return millivolts * max(read_number(folder, f"curr{channel}_input"), 0) / 1e6


def _iio_rails(folder: str) -> Iterator[_Rail]:
    """JetPack 4's driver, which counts in milliwatts."""
    for channel in range(3):
        if os.path.exists(path := f"{folder}/in_power{channel}_input"):
            label = text(folder, f"rail_name_{channel}") or f"rail-{channel}"
            yield _Rail(label, partial(lambda file: read_number(file) / 1e3, path))


def _find(folder: str, rails: Mapping[str, Read]) -> Discovery:
    update_s = max(whole_number(folder, "update_interval") or 0, _SHORTEST_UPDATE_MS) / 1e3
    reads = {
        Domain(name, "other", "ina", "power", resolution_s=update_s): watts
        for name, watts in rails.items()
        if getattr(fault_of(watts), "errno", None) != errno.ENODATA  # a disabled channel
    }
    return probed(reads, folder)


def _placed(found: Discovery, labels: list[str]) -> Discovery:
    names = [domain.name for sensor in found.sensors for domain in sensor.domains]
    if not names:
        return found
    if not {*_INPUTS, *_JETSON_5V}.intersection(labels):
        return _of_unknown_board(found, names)
    whole = next((name for name in (*_INPUTS, _CARRIER_INPUT) if name in names), None)

    def place(domain: Domain) -> Domain:
        words = domain.name.split("_")
        component = next((_COMPONENTS[word] for word in _COMPONENTS if word in words), "other")
        inside = _INSIDE.get(domain.name)
        return domain._replace(
            component="system" if domain.name == whole else component,
            inside=inside if inside in names else None,
        )

    return found._replace(sensors=reshaped(found.sensors, place))


def _of_unknown_board(found: Discovery, names: list[str]) -> Discovery:
    """As a platform domain, rails of unknown reach are never added to a CPU's own sensor."""
    message = (
        f"Nothing says what {listed(names)} supplies on this board. Several rails are taken to be "
        "side by side, and a wrong shunt_resistor setting scales the readings."
    )
    if len(names) == 1:
        sensors = reshaped(found.sensors, lambda domain: domain._replace(component="platform"))
    else:
        sensors = [Summed(found.sensors, "rails")]
    return Discovery(sensors, found.missing, [Caveat("unknown_rails", message)])
