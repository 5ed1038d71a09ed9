"""AMD and Intel GPUs. One that is asleep is not read, since a read would wake it."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from wattline.core.domain import Domain
from wattline.core.schema import WHOLE_GPU
from wattline.sensors.device import Read, fault_of, probed
from wattline.sensors.search import Search
from wattline.sensors.sensor import Discovery, Finish, Missing
from wattline.sensors.sysfs import is_asleep, read_number, text, whole_number

_AMD_RESOLUTION_S = 0.1  # the driver does not say; this is how often we ask
_MI300A = "0x74a0"


def _device(folder: str) -> str:
    return os.path.realpath(f"{folder}/device")


def _in_bus_order(folders: Iterable[str]) -> list[str]:
    return sorted(folders, key=lambda folder: os.path.basename(_device(folder)))


def _read_if_awake(folder: str, name: str) -> float:
    return math.nan if is_asleep(f"{folder}/device") else read_number(folder, name)


def search_amd(folders: Sequence[str], environment: Mapping[str, str]) -> Iterator[Finish]:
    folders = _in_bus_order(folders)
    visible = folders
    if "ROCR_VISIBLE_DEVICES" in environment:
        visible = _chosen(visible, environment["ROCR_VISIBLE_DEVICES"])
    if environment.get("HIP_VISIBLE_DEVICES"):  # numbers those that are left
        visible = _chosen(visible, environment["HIP_VISIBLE_DEVICES"])
    for index, folder in enumerate(folders):
        domain = Domain(
            f"amdgpu-{index}", "gpu", "amdgpu", "power", 1e-6, resolution_s=_AMD_RESOLUTION_S
        )
        # Only an APU has a north bridge, and its reading includes the CPU.
        if text(folder, "in1_label") == "vddnb" or text(folder, "device/device") == _MI300A:
            domain = domain._replace(name=f"apu-{index}", component="cpu")
        elif folder not in visible:
            continue
        yield Search(domain.name, domain.component, partial(_find_amd, folder, domain)).result


def _chosen(folders: list[str], listed: str) -> list[str]:
    chosen = []
    for entry in (part.strip().lower() for part in listed.split(",")):
        if entry.isdecimal():
            matches = folders[int(entry) : int(entry) + 1]
        elif entry.startswith("gpu-"):
            matches = [one for one in folders if text(one, "device/unique_id") == entry[4:]]
        else:
            matches = []
        if not matches:
            break
        chosen.append(matches[0])
    return chosen


def _find_amd(folder: str, domain: Domain) -> Discovery:
    # An average misses less than samples do. Some chips have both files but fill only one.
    names = [one for one in ("power1_average", "power1_input") if os.path.exists(f"{folder}/{one}")]
    if not names:
        reason = "the driver gives no power reading for it"
        missing = Missing(domain.name, domain.component, reason, present=domain.component == "gpu")
        return Discovery([], [missing], [])
    reads = [partial(_read_if_awake, folder, name) for name in names]

    def microwatts() -> float:
        try:
            return reads[0]()
        except OSError:
            return reads[-1]()

    if domain.component == "cpu":
        return probed({domain: microwatts}, folder)
    if not fault_of(limit := partial(_read_if_awake, folder, "power1_cap")):
        limit_w = limit() / 1e6
        domain = domain._replace(limit_w=limit_w if limit_w > 0 else None)
    return probed({domain: microwatts}, folder, partial(_amd_use, f"{folder}/device"))


def _amd_use(device: str) -> list[tuple[int, float]]:
    percent = None if is_asleep(device) else whole_number(device, "gpu_busy_percent")
    return [] if percent is None else [(WHOLE_GPU, percent / 100)]


def search_intel(chips: Mapping[str, str]) -> Iterator[Finish]:
    """The tiles of i915, `i915_gtN`, only divide their device's energy, and are left out."""
    cards = _in_bus_order(folder for folder, name in chips.items() if name in ("i915", "xe"))
    for index, folder in enumerate(cards):
        card = Domain(f"{chips[folder]}-{index}", "gpu", chips[folder], scale=1e-6)
        yield Search(card.name, "gpu", partial(_find_intel, folder, card)).result


def _find_intel(folder: str, card: Domain) -> Discovery:
    """xe may have a counter for the card, one for the package on it, or both."""
    names = [one for one in ("energy1_input", "energy2_input") if os.path.exists(f"{folder}/{one}")]
    reads: list[Read] = [partial(_read_if_awake, folder, name) for name in names]
    if not reads:
        reason = "the driver gives no energy counter for it"
        return Discovery([], [Missing(card.name, "gpu", reason, present=True)], [])
    widest = next((read for read in reads if not fault_of(read)), reads[0])
    return probed({card: widest}, folder)
