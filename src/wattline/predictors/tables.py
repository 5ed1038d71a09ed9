"""From the cost of each node of a control flow to a prediction's pieces and tables."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from wattline.core.frame import Frame
from wattline.core.prediction import Piece
from wattline.core.rows import Row
from wattline.predictors.c.flow import Call, Flow, Loop, Node
from wattline.predictors.outline import Cost, outline

_OTHER = "(other)"


class Spent(NamedTuple):
    """On one kind of operation at one node, over the whole run. Joules are above idle."""

    opcode: str
    times: float
    seconds: float | None  # None where the operation has no price
    joules: float | None


class Tabulated(NamedTuple):
    pieces: list[Piece]
    tables: dict[str, list[Row]]  # operation, construct, loop and flow


def spread(node: Node, seconds: float, joules: float, weights: Mapping[str, float]) -> list[Spent]:
    """For a model that prices a node as a whole: each operation bears a share, by its weight."""
    each = {name: number * (weights.get(name) or 0.0) for name, number in node.operations.items()}
    if not any(each.values()):
        each = dict(node.operations) or {_OTHER: 1}
    whole = sum(each.values())
    return [
        Spent(
            name,
            node.operations.get(name, 0) * node.times.value,
            seconds * weight / whole,
            joules * weight / whole,
        )
        for name, weight in each.items()
    ]


def tabulate(
    flow: Flow,
    spent: Mapping[Node, Sequence[Spent]],
    idle_w: float | None,
    remarks: Mapping[Loop, Mapping[str, Any]] | None = None,
) -> Tabulated:
    """`idle_w` is None where power is unknown. `remarks` adds columns to a loop's row."""
    pieces = []
    costs: dict[Node, Cost] = {}
    groups: dict[str, dict[Any, list[Spent]]] = defaultdict(lambda: defaultdict(list))
    loops: dict[tuple[str, int, int], list[Loop]] = defaultdict(list)
    pending: list[tuple[Node, tuple[Frame, ...], Call, tuple[Any, ...]]]
    pending = [(flow.root, (), flow.root, ())]
    while pending:
        node, callers, inside, around = pending.pop()
        first_line = inside.callee.place.line if inside.callee else None
        stack = (*callers, Frame(node.function, *node.place, first_line))
        if isinstance(node, Loop):
            key = (*node.place, sum(one[:2] == node.place for one in around))
            loops[key].append(node)
            around = (*around, key)
        if own := spent.get(node):
            seconds, joules = (sum(one[at] or 0.0 for one in own) for at in (2, 3))  # type: ignore[misc]
            counts = {"operations": sum(one.times for one in own)}
            pieces.append(Piece(stack, seconds, None if idle_w is None else joules, counts))
            costs[node] = seconds, joules + (idle_w or 0.0) * seconds
            for one in own:
                groups["operation"][one.opcode].append(one)
            groups["construct"][node.construct] += own
            for key in around:
                groups["loop"][key] += own
        if isinstance(node, Call) and node is not flow.root:
            callers, inside = stack, node
        pending += [(child, callers, inside, around) for child in reversed(node.children)]
    tables = {
        kind: [_row(name, some, idle_w) for name, some in groups[kind].items()]
        for kind in ("construct", "operation")
    }
    tables["operation"] = [row for row in tables["operation"] if row["count"] or row["duration_s"]]
    tables["loop"] = [
        _loop_row(same, groups["loop"][key], idle_w, remarks or {}) for key, same in loops.items()
    ]
    tables["flow"] = outline(flow, costs, idle_w is not None)
    return Tabulated(pieces, tables)


def _row(name: str, spent: Sequence[Spent], idle_w: float | None) -> Row:
    """As a process's, its energy includes idle power for its time."""
    seconds = _known_sum(one.seconds for one in spent)
    joules = _known_sum(one.joules for one in spent)
    is_known = not (idle_w is None or seconds is None or joules is None)
    energy_j = joules + idle_w * seconds if is_known else None  # type: ignore[operator]
    count = sum(one.times for one in spent)
    return {"name": name, "count": count, "energy_j": energy_j, "duration_s": seconds}


def _known_sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _loop_row(
    same: Sequence[Loop],
    spent: Sequence[Spent],
    idle_w: float | None,
    remarks: Mapping[Loop, Mapping[str, Any]],
) -> Row:
    """One loop on all its call paths, with all that it holds."""
    busiest = max(same, key=lambda loop: loop.iterations.value)
    file, line = busiest.place
    formulas = Counter(loop.iterations.formula for loop in same)
    row = _row(f"{os.path.basename(file)}:{line}", spent, idle_w)
    operations = row.pop("count")
    return row | {
        "file": file,
        "line": line,
        "function": busiest.function,
        "operations": operations,
        "iterations": sum(loop.iterations.value for loop in same),
        "formula": " + ".join(map(_multiple, formulas.items())) if all(formulas) else None,
        "counted": busiest.origin,
        **remarks.get(busiest, {}),
    }


def _multiple(term: tuple[str, int]) -> str:
    formula, times = term
    if times == 1:
        return formula
    return f"{times}*({formula})" if " " in formula else f"{times}*{formula}"
