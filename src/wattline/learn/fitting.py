"""`wattline fit`, as a function."""

import os
from collections.abc import Sequence
from dataclasses import replace

from wattline.analysis.attribution import profile_of
from wattline.core.caveat import listed
from wattline.core.container import MAGIC
from wattline.core.errors import WattlineError
from wattline.core.files import Path, cannot_read, check_outputs
from wattline.core.profile import Profile, file_of
from wattline.learn.method import DEFAULT_MOST_COUNTERS, Method
from wattline.learn.observations import DEFAULT_FOLDS, Observations
from wattline.learn.recordings import from_recordings
from wattline.learn.result import Fit
from wattline.learn.tables import Naming, from_table
from wattline.learn.validation import validated
from wattline.models.power_model import recorded_name

# ePRO-MP's L2 is its last level, and its stalls are those on data dependencies.
_EPRO_MP = ("instructions", "l1_accesses", "llc_accesses", "stalls", "coherence")
_FEWEST_WORKLOADS = 3
_MOST_FOLDS, _MOST_CHOSEN = 1000, 32


def fit(
    data: Path | Profile | Sequence[Path | Profile],
    *,
    power: str | None = None,
    group: str | None = None,
    per: str | None = None,
    counters: str | Sequence[str] = (),
    output: Path | None = None,
    frequency: str | None = None,
    voltage: str | None = None,
    interval: str | float | None = None,
    preset: str | None = None,
    max_counters: int = DEFAULT_MOST_COUNTERS,
    linear: bool = False,
    folds: int = DEFAULT_FOLDS,
    cpu: str | None = None,
) -> Fit:
    """Fits power to counters, from one table or from measured recordings. See docs/fit.md."""
    sources = [data] if isinstance(data, str | os.PathLike | Profile) else list(data)
    _check(sources, preset, max_counters, folds)
    check_outputs([output], map(file_of, sources))
    given = counters.split(",") if isinstance(counters, str) else counters
    names = list(dict.fromkeys(name.strip() for name in given if name.strip()))
    tables = [os.fspath(one) for one in sources if not isinstance(one, Profile) and _is_table(one)]
    if not tables:
        if any(one is not None for one in (group, per, frequency, voltage, interval)):
            raise WattlineError(
                "--group, --per, --frequency, --voltage and --interval name a table's columns; "
                "recordings are grouped by their program"
            )
        seen = from_recordings(_workloads([*map(profile_of, sources)]), folds, names, power)
    elif len(sources) > 1:
        raise WattlineError(f"{tables[0]} is not a recording: give one table, or only recordings")
    elif power is None:
        raise WattlineError(f"name the column of {tables[0]} that holds the power, with `--power`")
    else:
        naming = Naming(power, group, per, names, frequency, voltage, interval)
        seen = from_table(tables[0], naming, folds)
    if cpu:
        seen.machine = seen.machine._replace(cpu_name=cpu)
    if preset:
        seen = _for_preset(seen, are_named=bool(names))
    result = validated(seen, Method(max_counters, not linear, not tables, bool(preset)), folds)
    if output is not None:
        result.save(output)
    return result


def _check(sources: Sequence[object], preset: str | None, max_counters: int, folds: int) -> None:
    if not sources:
        raise WattlineError("give a table, or recordings")
    if preset is not None and preset.casefold() not in ("epro-mp", "epro"):
        raise WattlineError(f"there is no preset {preset!r}: the only one is epro-mp")
    if not 1 <= max_counters <= _MOST_CHOSEN:
        raise WattlineError(f"a model has 1 to {_MOST_CHOSEN} counters, not {max_counters}")
    if not 2 <= folds <= _MOST_FOLDS:
        raise WattlineError(f"validation takes 2 to {_MOST_FOLDS:,} folds, not {folds}")


def _is_table(path: Path) -> bool:
    """A pipe can be read only once, and is taken for a table."""
    if os.path.exists(path) and not os.path.isfile(path):
        return True
    try:
        with open(path, "rb") as file:
            return file.read(len(MAGIC)) != MAGIC
    except OSError as error:
        raise cannot_read(path, error) from None


def _workloads(profiles: list[Profile]) -> list[tuple[str, Profile]]:
    """Runs of one program are one workload, unless there are hardly any other programs."""
    programs = []
    for profile in profiles:  # a stored command has lost most of its arguments
        busiest = max(profile.rows("process"), key=lambda row: row["cpu_s"] or 0, default=None)
        programs.append(f"{busiest and busiest['name']} ({profile.command})")
    if len(set(programs)) >= min(_FEWEST_WORKLOADS, len(profiles)):
        return list(zip(programs, profiles, strict=True))
    return [(f"{number}: {one.recording.name}", one) for number, one in enumerate(profiles, 1)]


def _for_preset(seen: Observations, *, are_named: bool) -> Observations:
    rates = seen.rows.activity.rates
    if are_named and len(rates) == len(_EPRO_MP):
        return seen
    column = {recorded_name(event): name for name, event in reversed(list(seen.events.items()))}
    if absent := [event for event in _EPRO_MP if event not in column]:
        raise WattlineError(
            f"ePRO-MP's formula needs {listed(absent)}, not found in {seen.source}. Give "
            "`--counters` five names: instructions, L1 data accesses, L2 accesses, data stalls "
            "and coherence transactions"
        )
    activity = seen.rows.activity._replace(
        rates={column[one]: rates[column[one]] for one in _EPRO_MP}
    )
    return replace(seen, rows=seen.rows._replace(activity=activity))
