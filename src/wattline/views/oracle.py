"""The oracle's verdicts, sign matrices and fits as text for a terminal."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from wattline.core.units import duration, quantity
from wattline.views.text import OBJECTIVE_NAMES, printable, table, with_notes

if TYPE_CHECKING:
    from wattline.predictors.oracle.campaign import Campaign
    from wattline.predictors.oracle.signs import Program, SignMatrix
    from wattline.predictors.oracle.verdict import Judgement

_RANKINGS = {"oracle": "the oracle", "cycles": "cycles alone", "instructions": "instruction count"}
_WIDEST_MATRIX = 30


def render_judgement(judgement: "Judgement", width: int) -> str:
    images = [one.image for one in judgement.candidates]
    rows = [
        [
            quantity(one.image.energy_j, "J"),
            duration(one.image.duration_s),
            quantity(one.image.power_w, "W"),
            f"{one.image.cycles:,}",
            f"{one.image.instructions:,}",
            "" if one.verdict == "baseline" else f"{one.ratio - 1:+.1%}",
            one.verdict,
            one.image.name,
        ]
        for one in judgement.candidates
    ]
    header = ["energy", "time", "power", "cycles", "instructions", "change", "verdict", "image"]
    lines = [
        f"Predicted {OBJECTIVE_NAMES[judgement.objective]} on {printable(images[0].board)}",
        *table(header, rows, 6, width),
    ]
    if images[0].power_model:
        shares = [[*_shares(image.figures()["shares"]), image.name] for image in images]
        lines += ["", "Cycles priced by the complete / reduced / constant model"]
        lines += table(["instructions", "overheads", "image"], shares, 2, width)
    if not judgement.passed:
        lines += ["", f"Failed: over {judgement.fail_above or 0:.1%} above the baseline"]
    return with_notes(lines, judgement.caveats, width)


def _shares(shares: Mapping[str, Mapping[str, float] | None]) -> list[str]:
    return [
        " / ".join(f"{share:.0%}" for share in part.values()) if part else "none"
        for part in shares.values()
    ]


def render_signs(matrix: "SignMatrix", width: int) -> str:
    what, unit = ("energy", "J") if matrix.quantity == "energy_j" else ("power", "W")
    clear = f"over {100 * matrix.threshold:g}%"
    lines = [
        f"Signs of differences in {what}: predicted on {printable(matrix.images[0].board)}, "
        "against those measured",
        f"  + right   X wrong, where measurements differ by {clear}   x wrong, where by less",
    ]
    predicted = {
        one.name: getattr(image, matrix.quantity)
        for one, image in zip(matrix.programs, matrix.images, strict=True)
    }
    for group, programs in matrix.groups.items():
        shown = programs if len(programs) <= _WIDEST_MATRIX else []
        rows = [
            [
                quantity(one.measured, unit),
                quantity(predicted[one.name], unit),
                str(number),
                *(_mark(one, other, matrix.threshold) for other in shown),
                one.name,
            ]
            for number, one in enumerate(programs, 1)
        ]
        header = ["measured", "predicted", "", *map(str, range(1, len(shown) + 1)), group]
        lines += ["", *table(header, rows, 3 + len(shown), width)]
    rates = [
        [_rate(found["clear"]), _rate(found["all"]), _RANKINGS[ranking]]
        for ranking, found in matrix.rates().items()
    ]
    lines += [
        "",
        "Right signs",
        *table([f"pairs {clear} apart", "all pairs", "by"], rates, 2, width),
    ]
    return with_notes(lines, matrix.caveats, width)


def _mark(first: "Program", second: "Program", threshold: float) -> str:
    from wattline.predictors.oracle.signs import Pair

    pair = Pair(first, second)
    if first is second:
        return "·"
    return "+" if pair.is_right() else "X" if pair.difference > threshold else "x"


def _rate(found: Mapping[str, Any]) -> str:
    return (
        f"{found['right']} of {found['pairs']}, {found['rate']:.1%}" if found["pairs"] else "none"
    )


def render_campaign(campaign: "Campaign", width: int) -> str:
    counts = f"{campaign.singles:,} loops of single instructions and {campaign.pairs:,} of pairs"
    if campaign.fit is None:
        sheet = printable(os.path.join(campaign.path, "loops.csv"))
        lines = [f"Built {counts}.", f"Fill in power_w in {sheet}, and give it to --replay."]
        return with_notes(lines, campaign.caveats, width)
    rows = [
        [
            f"{one.r_squared:.3f}",
            f"{one.mape_pct:.2f}%",
            f"{one.ten_fold_mape_pct:.2f}%",
            str(len(one.coefficients)),
            "unknown" if one.insignificant_pct is None else f"{one.insignificant_pct:.0f}%",
            f"{one.model}, {one.tier}",
        ]
        for one in campaign.fit.goodness
    ]
    worst = [
        [quantity(one["power_w"], "W"), f"{one['error']:+.1%}", one["name"]]
        for one in campaign.loops_by_error()[:5]
    ]
    lines = [
        f"Fitted {counts} at {quantity(campaign.clock_hz, 'Hz')}",
        *table(["R²", "MAPE", "ten-fold MAPE", "terms", "with p > 0.05", "model"], rows, 5, width),
        "",
        "Worst predicted when held out",
        *table(["measured", "error", "loop"], worst, 2, width),
        "",
        f"Use it with --board {printable(campaign.path)}",
    ]
    return with_notes(lines, campaign.caveats, width)
