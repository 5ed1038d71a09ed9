"""Several predictions as one table."""

from wattline.core.units import duration
from wattline.experiment.statistics import Estimate
from wattline.predictors.ranking import Ranking
from wattline.views.prediction import with_range
from wattline.views.text import joules, table, with_notes

_VERDICTS = {"less": "less", "more": "more", "indistinguishable": "within the ranges"}


def describe_ratio(ratio: Estimate, is_baseline: bool) -> str:
    if is_baseline or ratio.value is None:
        return "baseline" if is_baseline else "unknown"
    bounds = (ratio.low or 0.0, ratio.high or 0.0)
    return f"{with_range(ratio.value, bounds, '{:.3g}x'.format)}: {_VERDICTS[ratio.verdict]}"


def title(ranking: Ranking) -> str:
    return f"Predicted, least {'energy' if ranking.objective == 'energy' else 'time'} first"


def render_ranking(ranking: Ranking, width: int) -> str:
    cells = []
    for index in ranking.order:
        profile = ranking.profiles[index]
        cells.append(
            [
                with_range(profile.energy_j, profile.energy_range_j, joules),
                with_range(profile.duration_s, profile.duration_range_s, duration),
                ranking.names[index],
                describe_ratio(ranking.ratio(index), not index),
            ]
        )
    lines = [title(ranking), *table(["energy", "time", "", "ratio"], cells, 2, width)]
    return with_notes(lines, (caveat for one in ranking.profiles for caveat in one.caveats), width)
