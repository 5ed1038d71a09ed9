"""Checks the oracle against measurements: for each pair of programs, is the sign right?"""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from wattline.core.caveat import Caveat, listed
from wattline.core.errors import WattlineError
from wattline.logs.table import read_table
from wattline.predictors.oracle.images import Estimate, caveats_of, estimate_all

CLEAR_DIFFERENCE = 0.05
RANKINGS = ("oracle", "cycles", "instructions")
MOST_IN_GROUP = 1000
_NAMES, _QUANTITIES = ("file", "image", "binary", "elf", "name"), ("energy_j", "power_w")
_TIE = 1e-9

Path = str | os.PathLike[str]


class Program(NamedTuple):
    name: str
    group: str
    measured: float
    predicted: Mapping[str, float]  # by ranking


class Pair(NamedTuple):
    first: Program
    second: Program

    @property
    def difference(self) -> float:
        """As measured, over the smaller of the two."""
        low, high = sorted((self.first.measured, self.second.measured))
        return high / low - 1

    def is_right(self, ranking: str = "oracle") -> bool:
        """A predicted tie is wrong, unless the measurements tie too."""
        predicted = _sign(self.first.predicted[ranking], self.second.predicted[ranking])
        return predicted == _sign(self.first.measured, self.second.measured)


def _sign(first: float, second: float) -> int:
    return 0 if abs(second - first) <= _TIE * first else 1 if second > first else -1


@dataclass
class SignMatrix:
    programs: list[Program]
    quantity: str = "energy_j"  # or `power_w`
    threshold: float = CLEAR_DIFFERENCE
    images: Sequence[Estimate] = ()  # one for each program
    caveats: Sequence[Caveat] = ()

    @property
    def groups(self) -> dict[str, list[Program]]:
        groups = defaultdict(list)
        for program in self.programs:
            groups[program.group].append(program)
        return groups

    @property
    def pairs(self) -> list[Pair]:
        return [Pair(*two) for group in self.groups.values() for two in combinations(group, 2)]

    def rates(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By ranking, then for `all` pairs and the `clear` ones, over the threshold."""
        pairs = self.pairs
        sets = {"all": pairs, "clear": [one for one in pairs if one.difference > self.threshold]}

        def rate(chosen: list[Pair], ranking: str) -> dict[str, Any]:
            right = sum(pair.is_right(ranking) for pair in chosen)
            share = right / len(chosen) if chosen else None
            return {"right": right, "pairs": len(chosen), "rate": share}

        return {
            ranking: {name: rate(chosen, ranking) for name, chosen in sets.items()}
            for ranking in self.programs[0].predicted
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "origin": "predicted",
            "board": self.images[0].board,
            "quantity": self.quantity,
            "threshold": self.threshold,
            "rates": self.rates(),
            "programs": [
                image.figures() | {"name": one.name, "group": one.group, "measured": one.measured}
                for one, image in zip(self.programs, self.images, strict=True)
            ],
            "pairs": [
                {
                    "first": first.name,
                    "second": second.name,
                    "group": first.group,
                    "measured_ratio": second.measured / first.measured,
                    "predicted_ratio": second.predicted["oracle"] / first.predicted["oracle"],
                    "right": Pair(first, second).is_right(),
                }
                for first, second in self.pairs
            ],
            "caveats": [caveat._asdict() for caveat in self.caveats],
        }


def sign_matrix(
    measured: Path,
    *images: Path,
    board: Any,
    threshold: float = CLEAR_DIFFERENCE,
    **options: Any,
) -> SignMatrix:
    """Compares predicted and measured differences, pair by pair within each `group` of a table.

    The table has `file`, and `energy_j` or `power_w`. Its files are looked for among `images`, by
    name; or with none, from the table's folder. Other keywords are those of `oracle`.
    """
    quantity, readings, caveats = _read(measured)
    paths = _locate(measured, {name for _, name in readings}, [os.fspath(one) for one in images])
    rows = [(group, name) for group, name in readings if name in paths]
    sizes = Counter(group for group, _ in rows).values()
    if not 2 <= max(sizes, default=0) <= MOST_IN_GROUP:
        raise WattlineError(
            f"{os.fspath(measured)} needs from 2 to {MOST_IN_GROUP:,} measured programs in a group"
        )
    estimates = estimate_all([paths[name] for _, name in rows], board, options)
    if quantity == "power_w" and not (estimates[0].power_model and estimates[0].energy_j):
        raise WattlineError(
            "this board gives every instruction the same power, so it cannot rank programs by "
            "power: give the table a column energy_j, or fit a model with `wattline campaign`"
        )
    programs = [
        Program(name, group, fmean(readings[group, name]), _rankings(image, quantity))
        for (group, name), image in zip(rows, estimates, strict=True)
    ]
    return SignMatrix(programs, quantity, threshold, estimates, caveats + caveats_of(estimates))


def _rankings(image: Estimate, quantity: str) -> dict[str, float]:
    if quantity == "power_w":
        return {"oracle": image.cost() / image.duration_s}
    return dict(zip(RANKINGS, (image.cost(), image.cycles, image.instructions), strict=True))


def _read(path: Path) -> tuple[str, dict[tuple[str, str], list[float]], list[Caveat]]:
    table = read_table(path, _QUANTITIES)
    quantity = next(filter(table.has, _QUANTITIES), _QUANTITIES[0])
    names = table.texts(next(filter(table.has, _NAMES), _NAMES[0]))
    groups = table.texts("group") if table.has("group") else [""] * len(names)
    spellings: dict[str, str] = {}
    groups = [spellings.setdefault(group.casefold(), group) for group in groups]
    readings, empty = defaultdict(list), []
    for row, group, name, value in zip(
        table.rows, groups, names, table.numbers(quantity), strict=True
    ):
        if value is None:
            empty.append(name)
        elif value <= 0 or not name:
            raise WattlineError(f"{table.name}, line {row.line} needs a file and a figure above 0")
        else:
            readings[group, name].append(value)
    message = f"Rows without a measurement are left out: {listed(empty)}."
    return quantity, readings, [Caveat("unmeasured_rows", message)] * bool(empty)


def _locate(table: Path, names: set[str], images: list[str]) -> dict[str, str]:
    """Each name's image. A name may lack the folder and the `.elf`."""
    folder = os.path.dirname(table)
    beside = {name: os.path.join(folder, name) for name in names}
    if not images:
        return {
            name: f"{path}.elf"
            if not os.path.isfile(path) and os.path.isfile(f"{path}.elf")
            else path
            for name, path in beside.items()
        }
    at_place = defaultdict(list)
    for name, path in beside.items():
        at_place[os.path.abspath(path)].append(name)
    found: dict[str, str] = {}
    for path in dict.fromkeys(images):
        base = os.path.basename(path)
        exact = {*at_place[os.path.abspath(path)], *names & {path}}
        matching = exact or names & {base, os.path.splitext(base)[0]}
        if not matching:
            raise WattlineError(f"{os.fspath(table)} has no measurement of {path}")
        for name in matching:
            if found.setdefault(name, path) != path:
                raise WattlineError(f"{name} in {os.fspath(table)} may be {found[name]} or {path}")
    return found
