"""What the tests of several formats compare."""

from collections import Counter

import pytest

from wattline.views.export import export
from wattline.views.text import printable


def exported(profile, folder, ending, **options):
    path = folder / f"run.{ending}"
    export(profile, path, **options)
    return path


def added_up(pairs):
    """Amounts by name, without the names that got nothing."""
    totals = Counter()
    for name, amount in pairs:
        totals[name] += amount or 0
    return {name: amount for name, amount in totals.items() if amount > 1e-7}


def ours(profile, by, column, tolerance=1e-6):
    """What `added_up` should give, according to `wattline show`."""
    totals = added_up((printable(row["name"]), row[column]) for row in profile.rows(by))
    return pytest.approx(totals, rel=1e-6, abs=tolerance)


def in_total(track_name):
    return "part of" not in track_name and "not in the total" not in track_name
