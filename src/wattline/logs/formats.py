"""The table formats, each as a description. Patterns match a column's `column_key` in full."""

from typing import NamedTuple

from wattline.core.domain import Kind, Origin
from wattline.logs.units import AMPERES, JOULES, SECONDS, VOLTS, WATTS, Unit

_MS = Unit("time", 1e-3)


class Wanted(NamedTuple):
    """Columns that are read unless the user names others."""

    pattern: str
    component: str
    role: str = ""  # put before the column's own name; the first of several patterns wins
    inside: str | None = None  # the role that includes it
    shown_only: bool = False


class Format(NamedTuple):
    name: str
    needs: tuple[str, ...] = ()  # columns that tell the format
    wanted: tuple[Wanted, ...] = ()
    component: str = "system"
    units: tuple[tuple[str, Unit], ...] = ()  # that the format's own documentation fixes
    power_rule: Kind = "power"
    energy_rule: Kind | None = None
    time: str | None = None
    from_zero: bool = False  # the first row covers the time since 0
    wall_clock: str | None = None  # the time of day, beside an elapsed time
    length: str | None = None  # each row is an interval this long
    latest_by: str | None = None  # of rows that share this column, the last sums up the others
    dates: str | None = None
    keys: str | None = None  # columns that tell apart the devices which share a table
    phases: str | None = None
    ignore: str | None = None  # lines that are no readings, and no fault either
    ragged: bool = False
    never_negative: bool = False  # it writes a negative number for a failed reading
    origin: Origin = "measured"


def _rapl(package: str, dram: str, core: str, graphics: str) -> tuple[Wanted, ...]:
    return (
        Wanted(package, "cpu", "package"),
        Wanted(core, "cpu", "core", "package"),
        Wanted(graphics, "cpu", "uncore", "package"),
        Wanted(dram, "memory", "dram"),
    )


NVIDIA_SMI = Format(
    "nvidia-smi",
    needs=(r"power_draw(_average|_instant)?(_w)?",),
    wanted=tuple(
        Wanted(f"power_draw{kind}(_w)?", "gpu", "gpu") for kind in ("", "_instant", "_average")
    ),
    component="gpu",
    units=((r"power_draw.*", WATTS),),
    keys="index|uuid|gpu_uuid|pci_bus_id|gpu_bus_id|serial|name|gpu_name",
)
PERF_STAT = Format(
    "perf-stat",
    wanted=(
        *_rapl(".*energy_pkg", ".*energy_ram", ".*energy_cores?", ".*energy_gpu"),
        Wanted(".*energy_psys", "platform", "psys", shown_only=True),
    ),
    component="cpu",
    units=(("time", SECONDS),),
    energy_rule="steps",
    from_zero=True,
    keys="event|part",
    ignore=r"^(?!.*(?i:joules|energy))",
    ragged=True,
)
PTDAEMON = Format(
    "ptdaemon",
    wanted=(Wanted("watts", "system"),),
    dates="mdy",
    phases="mark",
    ragged=True,
    never_negative=True,
)
TURBOSTAT = Format(
    "turbostat",
    needs=(r"(pkg|cor|ram)_?(watt|j)",),
    wanted=(
        *_rapl("pkg_?(watt|j)", "ram_?(watt|j)", "cor_?(watt|j)", "gfx_?(watt|j)"),
        Wanted("sys_?(watt|j)", "platform", "psys", shown_only=True),
    ),
    component="cpu",
    units=((".*watt", WATTS),),
    power_rule="mean",
    energy_rule="steps",
    time="time_of_day_seconds",
    ragged=True,
)
OTII = Format("otii", needs=("timestamp", "value"), units=(("timestamp", SECONDS),))
GENERIC = Format(
    "table",
    keys="gpu|gpu_id|gpu_index|device|device_id|channel|sensor|entity_id|field"
    "|host|hostname|node|server|machine|instance",
    phases="phase|region|stage",
)

FORMATS = (
    Format(
        "psim",
        needs=("time", "power|current", "cpu", "mem", "operation"),
        wanted=(Wanted("power|current", "system"),),
        units=(("power", WATTS), ("current", AMPERES), ("time", _MS)),
        phases="operation",
        ragged=True,
    ),
    Format(
        "joulescope",
        needs=("time", "current", "voltage", "power", "charge", "energy"),
        wanted=(Wanted("energy", "system"),),
        units=(
            ("time", SECONDS),
            ("current", AMPERES),
            ("voltage", VOLTS),
            ("power", WATTS),
            ("energy", JOULES),
        ),
        power_rule="mean",
        energy_rule="counter",
    ),
    Format(
        "keithley",
        needs=("reading", "units?"),
        wanted=(Wanted("reading", "system"),),
        units=(("(relative_)?time", SECONDS),),
        dates="mdy",
    ),
    Format(
        "monsoon",
        needs=(r"main_avg_(power|current)_m?[wa]",),
        wanted=(
            Wanted("main_avg_power_m?w", "system", "main"),
            Wanted("main_avg_current_m?a", "system", "main"),
        ),
    ),
    Format("ppk2-csv", needs=("timestamp_ms", "current_ua")),
    Format(
        "intel-power-gadget",
        needs=("elapsed_time_sec", r"(cumulative_)?(processor|package)_(power|energy)_\d+_\w+"),
        wanted=(
            *_rapl(
                *(
                    rf"cumulative_{part}_energy_\d+_joules"
                    for part in ("(processor|package)", "dram", "ia", "gt")
                )
            ),
            Wanted(r"(processor|package)_power_\d+_watt", "cpu", "package"),
        ),
        component="cpu",
        power_rule="mean",
        energy_rule="counter",
        time="elapsed_time_sec",
        from_zero=True,
        wall_clock="system_time",
        ignore=" = ",
    ),
    Format(
        "energibridge",
        needs=("delta", "time", r"\w+_(energy_j|power_m?watts)"),
        wanted=(
            Wanted("system_power_watts", "system"),
            *_rapl("(package|cpu)_energy_j", "dram_energy_j", "pp0_energy_j", "pp1_energy_j"),
            Wanted("cpu_power_watts", "cpu", "package"),
            Wanted(r"gpu\d+_power_m?watts", "gpu"),
        ),
        component="cpu",
        units=(("time", _MS),),
        energy_rule="counter",
        time="time",
    ),
    Format(
        "powerjoular",
        needs=("date|timestamp", "cpu_utilization|cpu_usage", "cpu_power"),
        wanted=(
            Wanted("total_power", "platform", "total"),
            Wanted("cpu_power", "cpu", "cpu", "total"),
            Wanted("gpu_power", "gpu", "gpu", "total"),
        ),
        units=((".*_power", WATTS),),
    ),
    NVIDIA_SMI,
    TURBOSTAT,
    Format(
        "codecarbon",
        needs=("duration", "energy_consumed", "emissions"),
        wanted=(
            Wanted("energy_consumed", "platform", "energy"),
            Wanted("cpu_energy", "cpu", "cpu", "energy"),
            Wanted("gpu_energy", "gpu", "gpu", "energy"),
            Wanted("ram_energy", "memory", "ram", "energy"),
        ),
        units=((".*energy.*", Unit("energy", 3.6e6)), (".*_power", WATTS), ("duration", SECONDS)),
        power_rule="mean",
        energy_rule="steps",
        length="duration",
        latest_by="run_id",
        phases="project_name",
        origin="modelled",
    ),
    Format(
        "hwinfo",
        needs=("date", "time", r".*_(mb|mhz)", r".*cpu.*_w"),
        wanted=(
            Wanted("cpu_package_power(_smu)?_w", "cpu", "package"),
            # In other languages it is the first of the CPU's powers.
            Wanted(r"(?#first)(.*_)?cpu.*_w", "cpu", "package"),
            Wanted("ia_cores_power_w", "cpu", "core", "package"),
            Wanted("(total_)?dram_power_w", "memory", "dram"),
            # Whether these lie in the package, or hold the GPU, varies by machine.
            Wanted("gpu_power_w", "gpu", shown_only=True),
            Wanted("total_system_power_w", "platform", shown_only=True),
        ),
        component="cpu",
        ignore=r'^(("")?[,;\t|]){2}',
    ),
    Format(
        "voltcraft",
        needs=("actual_consumption_w",),
        wanted=(Wanted("actual_consumption_w", "system"),),
        dates="dmy",
    ),
)
