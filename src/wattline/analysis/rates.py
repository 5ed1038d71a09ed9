"""What a program did between given times, as a power model reads it."""

from collections.abc import Mapping

import numpy as np

from wattline.analysis.counters import Pieces
from wattline.analysis.slices import spread
from wattline.core.arrays import Floats, ratio
from wattline.core.counters import CLOCK_CYCLES
from wattline.core.recording import NodeRecording
from wattline.models.power_model import CPU_TIME

_AWAKE_CPUS = 0.01
_HARDLY_RAN_S = 0.02


def with_cpu_time(
    node: NodeRecording, pieces: Pieces, counts: Mapping[str, Floats]
) -> dict[str, Floats]:
    """A program that hardly ran may have counted nothing, and nothing is then the truth."""
    unstirred = node.lists["counters"] if pieces.cpu_s.sum() < _HARDLY_RAN_S else ()
    return {CPU_TIME: pieces.cpu_s, **dict.fromkeys(unstirred, 0 * pieces.cpu_s), **counts}


def program_rates(pieces: Pieces, counts: Mapping[str, Floats], edges: Floats) -> dict[str, Floats]:
    return {
        name: spread(pieces.start, pieces.end, amounts, edges) / np.diff(edges)
        for name, amounts in counts.items()
    }


def frequency_hz(rates: Mapping[str, Floats], clock: str = CLOCK_CYCLES) -> Floats:
    """The mean clock of the CPUs that ran the program; that of the whole run while it slept."""
    busy = rates[CPU_TIME]
    if clock not in rates or not rates[clock].any():
        return np.full(len(busy), np.nan)
    is_awake = (busy > _AWAKE_CPUS) & (rates[clock] > 0)
    return np.where(is_awake, ratio(rates[clock], busy), rates[clock].sum() / busy.sum())
