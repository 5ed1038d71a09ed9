"""What a target is, and what it asserts. It may raise WattlineError; anything else is a fault."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

from support.commands import assert_adds_up
from support.fuzzing.changes import edited
from wattline.core.kinds import KINDS
from wattline.views.terminal import Look, render

ROOT = Path(__file__).parents[3]
FIXTURES = ROOT / "tests" / "fixtures"
TARGETS = {}
RUNNING = ExitStack()  # the targets' own servers and programs; whoever runs a target closes it


class Target(NamedTuple):
    """With `samples`, it takes bytes that were made from one. Else it takes Hypothesis's `draw`."""

    use: Callable  # also takes a folder, which is the same every time
    samples: Callable[[Path], list[bytes]] | None
    examples: int  # in the tests
    tools: tuple[str, ...]

    def hypothesis_test(self, folder, attempt):
        """It calls `attempt` with what the target takes."""

        @given(st.data())
        def test(data):
            if self.samples:
                attempt(data.draw(st.sampled_from(self.samples(folder)).flatmap(edited)))
            else:
                attempt(data.draw)

        return test


def target(*samples, made_by=None, examples=30, tools=()):
    """`samples` are texts, bytes or files. Others may be `made_by` a function of the folder."""

    def contents(folder):
        found = samples or made_by(folder)
        return [one.read_bytes() if isinstance(one, Path) else _encoded(one) for one in found]

    def register(use):
        TARGETS[use.__name__] = Target(
            use, contents if samples or made_by else None, examples, tools
        )
        return use

    return register


def _encoded(content):
    return content.encode(errors="replace") if isinstance(content, str) else content


def written(path, content):
    path.write_bytes(_encoded(content))
    return path


def assert_figures(value, key=""):
    """All are finite, and no energy or time is negative."""
    if isinstance(value, dict):
        for name, one in value.items():
            assert_figures(one, name)
    elif isinstance(value, list):
        for one in value:
            assert_figures(one, key)
    elif isinstance(value, float):
        assert math.isfinite(value), key
        is_amount = key.endswith(("_j", "_w", "duration_s", "cpu_s"))
        assert value >= 0 or not is_amount or key.startswith(("change", "difference")), key


def assert_sound(profile):
    """Energy is conserved and never negative, and every table can be shown."""
    kinds = getattr(profile, "kinds", KINDS)
    assert_figures([profile.summary(), *map(profile.rows, kinds)])
    if profile.has_activity and profile.energy_j is not None:
        assert_adds_up(profile)
    for kind in (None, *kinds):
        assert_plain(render(profile, Look(kind)))


def assert_plain(text):
    assert "\x1b" not in text, "the input could drive a terminal"
