"""Earlier runs at several counts: a table, recordings or a trial log."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.profile import Profile
from wattline.experiment.figures import basis_of, with_one_idle
from wattline.experiment.parameters import number
from wattline.experiment.samples import from_recordings, is_recording, read_saved
from wattline.experiment.trial_log import Trial, is_log
from wattline.experiment.tuning.goal import Goal
from wattline.experiment.tuning.replay import Entry, table_entries, table_origin
from wattline.logs.table import column_key, parse_table, read_text

Source = str | os.PathLike[str] | Profile
MOST_COUNT = 10**9
_COUNT_COLUMNS = ("n", "nodes", "threads", "ranks", "cores", "count")


class Earlier(NamedTuple):
    trials: dict[int, list[Trial]]
    origin: str
    covers: Sequence[str] = ()
    caveats: Sequence[Caveat] = ()


def whole_count(text: str, where: str) -> int:
    value = number(text)
    if not (1 <= value <= MOST_COUNT and value % 1 == 0):
        raise WattlineError(f"{where}: a count is a whole number from 1, not {text[:40]!r}")
    return int(value)


def read_earlier(sources: Sequence[Source], energy_column: str, ignore: Sequence[str]) -> Earlier:
    paths = [os.fspath(one) for one in sources if not isinstance(one, Profile)]
    if not sources:
        raise WattlineError("give a table, a log or recordings to replay")
    if len(sources) > 1 or not paths or os.path.isdir(paths[0]) or is_recording(paths[0]):
        return _from_recordings(sources)
    text = read_text(paths[0])
    if is_log(text[:100].encode()):
        return _from_log(paths[0])
    return _from_table(text, paths[0], energy_column, ignore)


def _from_table(text: str, name: str, energy_column: str, ignore: Sequence[str]) -> Earlier:
    table = parse_table(text, name, [energy_column, "duration_s"])
    spellings = {column_key(column): column for column in table.header}
    ignored = {*map(column_key, ignore)}
    usable = [spellings[key] for key in _COUNT_COLUMNS if key in spellings and key not in ignored]
    if not usable:
        raise WattlineError(f"{name} has no column n among: {', '.join(table.header)[:200]}")
    entries = table_entries(table, Goal(), energy_column)
    # A table may give the nodes, always one, beside the cores.
    column = next((one for one in usable if len(set(table.texts(one))) > 1), usable[0])
    values = table.numbers(column)
    counts = [
        whole_count(
            entry.params[column] if value is None else str(value), f"{name}, line {row.line}"
        )
        for entry, row, value in zip(entries, table.rows, values, strict=True)
    ]
    _refuse_other_settings(name, entries, counts, {*ignored, column_key(column)})
    trials: defaultdict[int, list[Trial]] = defaultdict(list)
    for count, entry in zip(counts, entries, strict=True):
        trial = Trial(str(count), energy_j=entry.energy_j, duration_s=entry.duration_s)
        if entry.error or not (entry.energy_j or entry.duration_s):
            error = entry.error or "its row has no figure above 0"
            trial = Trial(str(count), status="failed", error=error)
        trials[count].append(trial)
    caveat = Caveat("replayed", f"The figures are from {name}; nothing was run.")
    return Earlier(dict(trials), table_origin(table), caveats=[caveat])


def _refuse_other_settings(
    name: str, entries: list[Entry], counts: list[int], exempt: set[str]
) -> None:
    """Rows of two programs or inputs must not be averaged as if they were repeats."""
    for column in entries[0].params:
        pairs = {(count, one.params[column]) for count, one in zip(counts, entries, strict=True)}
        values = {value for _, value in pairs}
        if column_key(column) not in exempt and len(set(counts)) < len(pairs) >= 2 * len(values):
            raise WattlineError(
                f"{name} has several values of {column} at one count: keep the rows of one, or "
                f"give --ignore {column} if they are repeats"
            )


def _from_log(path: str) -> Earlier:
    samples = read_saved(path, 0)
    trials: defaultdict[int, list[Trial]] = defaultdict(list)
    for sample in samples:
        if set(sample.trials[0].params) != {"n"}:
            raise WattlineError(f"{path} is not the log of a search over n alone")
        trials[whole_count(str(sample.trials[0].params["n"]), path)] += sample.trials
    basis = samples[0].basis
    if basis is None:
        raise WattlineError(f"no trial in {path} succeeded")
    return Earlier(dict(trials), basis.origin, basis.covers, basis.caveats)


def _from_recordings(sources: Sequence[Source]) -> Earlier:
    """The count is the nodes' if the recordings differ in that, and otherwise the ranks'."""
    profiles = []
    for source in sources:
        found = [source] if isinstance(source, Profile) else read_saved(str(source), 0)[0].profiles
        if not found:
            raise WattlineError(f"{source} is no recording; a table or a log is given alone")
        profiles += found
    runs = from_recordings(with_one_idle(profiles), "a run")
    counts = [len(one.nodes) for one in runs.profiles]
    if len(set(counts)) == 1:
        ranks = (one.rows("rank") for one in runs.profiles)
        counts = [max(sum(row["rank"] is not None for row in rows), 1) for rows in ranks]
    bases = [basis_of(one, None) for one in runs.good_profiles]
    if len(set(counts)) == 1 or not bases:
        raise WattlineError("scaling needs whole recordings of two numbers of nodes or ranks")
    trials: defaultdict[int, list[Trial]] = defaultdict(list)
    for count, trial in zip(counts, runs.trials, strict=True):
        trials[count].append(trial)
    if unlike := [basis for basis in bases if not basis.is_like(bases[0])]:
        raise WattlineError(
            f"cannot set runs that are {bases[0].describe()} beside those {unlike[0].describe()}"
        )
    return Earlier(dict(trials), bases[0].origin, bases[0].covers, bases[0].caveats)
