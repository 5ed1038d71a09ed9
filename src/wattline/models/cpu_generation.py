"""The year in which a CPU's microarchitecture arrived, from its cpuid family and model."""

from wattline.core.machine import Machine

_INTEL_FAMILY_6 = {
    2006: (15, 22),  # Core
    2008: (23, 29),  # Penryn
    2009: (26, 30, 31, 46),  # Nehalem
    2010: (37, 44, 47),  # Westmere
    2012: (42, 45),  # Sandy Bridge
    2013: (58, 62, 55, 77),  # Ivy Bridge, Silvermont
    2014: (60, 63, 69, 70),  # Haswell
    2016: (61, 71, 79, 86, 76, 87, 92),  # Broadwell, Airmont, Knights Landing, Goldmont
    2017: (78, 85, 94, 95, 122),  # Skylake; Cascade Lake and Cooper Lake share model 85
    2018: (102, 142, 158, 165, 166),  # Kaby Lake to Comet Lake
    2021: (106, 108, 125, 126, 134, 140, 141, 150, 156, 167),  # Ice Lake to Rocket Lake, Tremont
    2023: (143, 151, 154, 183, 186, 190, 191),  # Sapphire Rapids, Alder Lake, Raptor Lake
    2024: (170, 172, 173, 174, 175, 181, 189, 197, 198, 207),  # Emerald Rapids and later
}
_OTHER_INTEL_FAMILIES = {15: 2005, 18: 2026, 19: 2026}
# Each family's (first model, year) steps.
_AMD_FAMILIES = {
    15: ((0, 2006),),  # K8
    16: ((0, 2008), (8, 2010)),  # K10 with four cores a die, then six
    21: ((0, 2012),),  # Bulldozer, Piledriver
    22: ((0, 2013),),  # Jaguar
    23: ((0, 2017), (0x30, 2019)),  # Zen, Zen 2
    24: ((0, 2017),),  # Hygon's Zen
    25: ((0, 2021), (0x10, 2023), (0x20, 2021), (0x60, 2023)),  # Zen 3 and Zen 4 alternate
    26: ((0, 2024),),  # Zen 5
}


def generation_year(machine: Machine) -> int | None:
    """None for ARM, for unlisted CPUs and for the made-up ones that hypervisors present."""
    family, model = machine.cpu_family, machine.cpu_model
    name = machine.cpu_name or ""
    if family is None or model is None or "QEMU" in name or "KVM" in name:
        return None
    if machine.cpu_vendor == "amd":
        years = [year for first, year in _AMD_FAMILIES.get(family, ()) if model >= first]
        return years[-1] if years else None
    if machine.cpu_vendor != "intel":
        return None
    if family == 6:
        return next((year for year, models in _INTEL_FAMILY_6.items() if model in models), None)
    return _OTHER_INTEL_FAMILIES.get(family)
