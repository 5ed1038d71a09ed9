"""What a table's column is, going by its name."""

import re
from collections.abc import Collection, Sequence

from wattline.logs.table import column_key
from wattline.logs.units import header_unit
from wattline.models.power_model import CPU_TIME
from wattline.record.perf.events import standard_name

# Each pattern is searched for among a name's words, which are lower-case and joined by spaces.
_UNITS = "s|ms|us|ns|secs?|seconds|millis"
_ROLES = {
    "tells of power or energy": (
        r".*(power|energy|watt|joule|rapl|emission).*|pwr|k?wh|[mu]?j|m?w|current|amps?|ed2?p|co2e?"
        r"|carbon|cost|estimated?|^predict(ed|ion)$|modell?ed|residual|tdp"
        r"|^(p )?(pkg|package|dram|pp|psys|uncore|platform|soc|total|wall|y|target)( \d+)?$"
        r"|^p( [a-z].*)?$"
    ),
    "is a voltage": r"volt(age)?s?|v(dd|core|id)|^m?v$",
    "is a frequency": r"freq(uency)?|[kmg]?hz",
    "is a temperature": r"temp(erature)?s?|tmp|celsius|thermal|fan|rpm",
    "is a duration": (
        r"duration|runtime|interval|dt|(run|wall|exec|execution|real|sample) time"
        rf"|^period( ({_UNITS}))?$"
    ),
    "is a time": (
        r"time ?stamp|date|datetime|ts|epoch|elapsed"
        rf"|^(t|time|start|end|seconds)( time)?( ({_UNITS}))?$"
    ),
    "is an amount of memory": (
        r"(total|used|free|virtual|process) (memory|swap)$|memory (usage )?bytes|rss"
    ),
    "is a label or a setting": (
        r"^(unnamed.*|index|idx|row|n|no)?$|id$|^run( (no|number|index))?$|rep(eat|etition)?s?"
        r"|trial|iterations?|^samples?( averaged| no| number)?$|seed|mask|status|pid|tid|fold"
        r"|^(core|socket|node|rank|phase|step|group|block|label|input|size)$|type$"
    ),
}
LEAK, VOLTAGE, FREQUENCY, TEMPERATURE, DURATION, TIME, MEMORY, LABEL = _ROLES
_BY_UNIT = {"power": LEAK, "energy": LEAK, "current": LEAK, "voltage": VOLTAGE}
_WORKLOAD = re.compile(r"(workload|bench(mark)?|program|app(lication)?)( name)?")
_LEVEL = re.compile(
    r"%|/ ?s|percent|pct|ratio|util|ipc|cpi|busy|(?<![a-z])(per|rate|cores|threads)(?![a-z])"
    r"|usage(_\d+)?$"
)
_GENERIC_WORDS = {"power", "energy", "average", "avg", "mean", "total", "w", "mw", "j"}
_EVENTS = {
    CPU_TIME: "cpu_time cpu_s busy busy_cpus busy_cores cpus_utilized task_clock cpu_clock",
    "cycles": "cycles cyclecount cycle_count clk_unhalted_thread",
    "instructions": "instructions instr inst_retired inst_retired_any instructions_retired",
    "l1_accesses": "l1_accesses l1_dcache_loads l1d_cache l1d_cache_access dl1access dl1_access",
    "l1_misses": "l1_misses l1_dcache_load_misses l1d_cache_refill",
    "llc_accesses": "llc_accesses cache_references l2d_cache l2d_cache_access l2access l2_access "
    "l2_accesses",
    "llc_misses": "llc_misses cache_misses cache_miss l2d_cache_refill",
    "stalls": "stalls stalled_cycles_backend stall_backend datadep data_dep",
    "branches": "branches branch_instructions branch_pred",
    "branch_misses": "branch_misses branch_mispred br_mis_pred",
    "coherence": "coherence cohtrans coh_trans",
    "page_faults": "page_faults faults",
    "context_switches": "context_switches",
    "migrations": "migrations",
}
_EVENT_OF = {alias: event for event, aliases in _EVENTS.items() for alias in aliases.split()}
_TRIMMINGS = re.compile(
    r"^(perf_count_[hs]w_)?(cpu_(?!time|clock|s$))?"
    r"|(_([mun]?s|[mun]?secs?|u))?(_(per_s(ec|econd)?|s|rate))?$"
)
_WITH_KERNEL = re.compile(":(uk|ku|k)$")
_CLOCK_UNITS = {"ms": 1e3, "msec": 1e3, "us": 1e6, "usec": 1e6, "ns": 1e9, "nsec": 1e9}
_MOST_BUSY_CPUS = 500


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def roles(header: Sequence[str]) -> dict[str, str | None]:
    """Why each column is not a counter; None if it may be one."""
    spelt = {tuple(words(name)) for name in header}
    return {name: _role(name, spelt) for name in header}


def _role(name: str, spelt: Collection[tuple[str, ...]] = ()) -> str | None:
    if (event := event_of(name)) in _EVENTS or standard_name(event):
        return None
    *stem, last = words(name) or [""]
    if len(last) == 1 and last.isalpha() and (*stem, "b") in spelt:
        return _role(" ".join(stem)) if stem else None  # beside `event_b`, `event_a` has no unit
    unit = header_unit(name)
    if unit and unit.quantity in _BY_UNIT:
        return _BY_UNIT[unit.quantity]
    text = " ".join(words(name))
    found = (why for why, one in _ROLES.items() if re.search(rf"(^| )({one})( |$)", text))
    return next(found, None)


def is_level(name: str) -> bool:
    """Whether it is surely not a count: a rate, a share or a setting."""
    return bool(_LEVEL.search(name.casefold()))


def event_of(name: str) -> str:
    """What `--counters` would record for a column; its own name if that is not known."""
    stem = _WITH_KERNEL.sub("", name)
    for key in (column_key(stem), _TRIMMINGS.sub("", column_key(stem))):
        if event := _EVENT_OF.get(key) or standard_name(key):
            return event if event == CPU_TIME else event + name.removeprefix(stem)
    return name


def units_per_cpu_s(name: str, most_per_s: float) -> float:
    """perf prints CPU time in ms and counts it in ns. The name tells which, or else the size."""
    named = (_CLOCK_UNITS[word] for word in words(name) if word in _CLOCK_UNITS)
    sized = (one for one in (1.0, 1e3, 1e6) if most_per_s < _MOST_BUSY_CPUS * one)
    return next(named, None) or next(sized, 1e9)


def workload_column(header: Sequence[str]) -> str | None:
    return next((name for name in header if _WORKLOAD.fullmatch(" ".join(words(name)))), None)


def nearest(names: Sequence[str], power: str) -> str | None:
    """The one that goes with the power: `Voltage A15` for `Power A15`."""
    wanted = set(column_key(power).split("_")) - _GENERIC_WORDS
    scores = [len(wanted & set(column_key(name).split("_"))) for name in names]
    is_clear = scores.count(max(scores, default=0)) == 1
    return names[scores.index(max(scores))] if is_clear else None


def hertz_per_unit(name: str, usual: float) -> float:
    """From the name, or else from the size of a CPU's clock."""
    units = {"ghz": 1e9, "mhz": 1e6, "khz": 1e3, "hz": 1.0}
    named = (units[word] for word in words(name) if word in units)
    return next(named, None) or next((one for one in units.values() if usual * one < 2e10), 1.0)
