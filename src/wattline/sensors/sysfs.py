"""Small files of the kernel's."""

import os
import re

from wattline.sensors.sensor import Missing

_MOST_BYTES = _MOST_CPUS = 2**16


def read_text(*path: str) -> str:
    fd = os.open(os.path.join(*path), os.O_RDONLY)
    try:
        return os.read(fd, _MOST_BYTES).decode(errors="replace").strip()
    finally:
        os.close(fd)


def read_number(*path: str) -> float:
    """Raises OSError or ValueError."""
    return float(int(read_text(*path)))


def text(*path: str) -> str:
    """Nothing, if it cannot be read."""
    try:
        return read_text(*path)
    except OSError:
        return ""


def whole_number(*path: str) -> int | None:
    try:
        return int(read_text(*path))
    except (OSError, ValueError):
        return None


def cpu_list(listed: str) -> list[int]:
    """From the kernel's form, such as `0-3,8`."""
    spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", listed)
    ranges = (range(int(first), min(int(last or first) + 1, _MOST_CPUS)) for first, last in spans)
    return sorted(set().union(*ranges))


def own_supplies(folder: str) -> dict[str, str]:
    """The type of each of the machine's power supplies. A mouse's has the scope `Device`."""
    return {one: text(one, "type") for one in entries(folder) if text(one, "scope") != "Device"}


def entries(*path: str) -> list[str]:
    """The paths in a folder, if there is one, with hwmon9 before hwmon10."""
    folder = os.path.join(*path)
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return [f"{folder}/{name}" for name in sorted(names, key=lambda name: (len(name), name))]


def is_asleep(device: str) -> bool:
    """Reading this wakes nothing, whereas reading a sleeping GPU's sensors does."""
    return text(device, "power/runtime_status") in ("suspended", "suspending")


def unreadable(name: str, component: str, path: str, error: OSError | ValueError) -> Missing:
    if isinstance(error, ValueError):
        return Missing(name, component, f"{path} holds no usable reading", present=True)
    path, remedy = error.filename or path, None
    if isinstance(error, PermissionError):
        import shlex

        remedy = group_remedy("power", shlex.quote(path))
    reason = f"cannot read {path}: {str(error.strerror).lower()}"
    return Missing(name, component, reason, remedy, present=True)


def group_remedy(group: str, files: str) -> str:
    return (
        "Let one group read the counters, not everyone: they can leak secrets.\n"
        f'sudo groupadd -f {group} && sudo usermod -aG {group} "$USER"   # then log in again\n'
        f"sudo chgrp {group} {files} && sudo chmod 0440 {files}   # until the next boot"
    )
