"""What kind of computer a machine is or, for a guest, runs on."""

import re

from wattline.core.machine import Machine

_SERVER_WORDS = ("Xeon", "EPYC", "Opteron")
_PERSONAL_WORDS = ("Core(TM)", "Ryzen", "Athlon", "Celeron", "Pentium")
# Model suffixes of mobile parts, as in i7-1165G7 and 7840HS, and Intel's low-power N and J series.
_MOBILE_NAME = r"\d(U|Y|P|V|M|MQ|H[A-Z]?|G\d)\b|Ryzen AI|Atom|\b[NJ]\d{2,4}\b"
_MOST_BOARD_CPUS = 12


def machine_kind(machine: Machine) -> str:
    """One of "server", "desktop", "laptop" and "board"."""
    name = machine.cpu_name or ""
    # A hypervisor makes its chassis up, but WSL passes a laptop's battery through.
    chassis = None if machine.virtual and not machine.wsl else machine.chassis
    if chassis == "laptop" or machine.cpu_vendor == "apple":
        return "laptop"
    if machine.arch == "aarch64":
        if machine.wsl:
            return "laptop"
        small = (machine.cpus or 1) <= _MOST_BOARD_CPUS
        # A small ARM machine with no firmware description is more often a guest than a board.
        return "board" if small and chassis in ("board", "desktop") else "server"
    if any(word in name for word in _SERVER_WORDS):
        return "server"
    if name and re.search(_MOBILE_NAME, name):
        return "laptop"  # mini PCs have the same parts
    if chassis == "desktop" or machine.wsl or any(word in name for word in _PERSONAL_WORDS):
        return "desktop"
    return "server"
