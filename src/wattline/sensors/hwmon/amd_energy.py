"""AMD's socket counters, through the amd_energy module or its fork zenergy."""

import re
from functools import partial

from wattline.core.domain import Domain
from wattline.sensors.device import fault_of
from wattline.sensors.rapl import Counter, counter_sensors
from wattline.sensors.search import Search
from wattline.sensors.sensor import Discovery, Finish
from wattline.sensors.sysfs import entries, text, unreadable


def search_sockets(folder: str) -> Finish:
    return Search("amd_energy", "cpu", partial(_find_sockets, folder)).result


def _find_sockets(folder: str) -> Discovery:
    counters, missing = {}, []
    for label in (path for path in entries(folder) if path.endswith("_label")):
        # The other channels are single cores, which lie inside their sockets.
        if socket := re.fullmatch(r"Esocket(\d+)", text(label)):
            domain = Domain(f"socket-{int(socket[1])}", "cpu", "amd_energy", scale=1e-6)
            path = label.removesuffix("label") + "input"
            counter = Counter(path)
            if fault := fault_of(counter.read):
                counter.close()
                missing.append(unreadable(domain.name, "cpu", path, fault))
            else:
                counters[domain] = counter
    return Discovery(counter_sensors(counters), missing, [])
