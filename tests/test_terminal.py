"""What a first run prints, and options that several verbs share."""

import json

import numpy as np
import pytest
from consumers.runs import simulated
from support.commands import wattline
from support.synthetic import PID, Script

from wattline.cli.verbs import VERBS, parser_for
from wattline.core import schema
from wattline.core.caveat import Caveat
from wattline.core.frame import Frame
from wattline.views.terminal import Look, render
from wattline.views.text import notes


@pytest.mark.parametrize("folder", ["/env/lib/python3.12/site-packages", "/home/me"])
def test_the_line_that_calls_a_costly_library_is_shown(folder):
    script = Script(1.0)
    script.runs(PID, 0, 1)
    stack = script.stack(Frame("main", "/job.py", 7), Frame("sub", f"{folder}/re/__init__.py", 3))
    script.samples(PID, np.arange(0.001, 1, 0.002), stack)
    script.lists["sources"] = [{"file": "/job.py", "length": 9, "lines": {"7": "tidy(text)"}}]
    text = render(script.profile(), Look())
    assert "re/__init__.py:3" in text
    assert ("tidy(text)" in text) == ("site-packages" in folder)


def test_a_handful_of_fresh_samples_does_not_decide_a_crowded_profile():
    script = Script(5.0)
    starts = np.arange(0, 5, 0.01)
    script.runs(PID, starts, starts + 0.001)
    wall = {"period_s": 0.015, "clock": schema.CLOCK_WALL}
    script.samples(PID, starts[::25] + 0.0005, script.stack("by_chance"), **wall)
    script.samples(PID, starts + 0.005, script.stack("hot"), **wall)
    assert script.profile().rows("function")[0]["name"] == "hot"


def test_what_ran_in_a_gap_is_listed_as_unknown():
    lines = [line.split() for line in render(simulated("unseen"), Look()).splitlines()]
    assert [words[0] for words in lines if "hidden" in words] == ["unknown", "unknown"]


def test_the_models_assumptions_are_left_to_its_own_note():
    caveats = [Caveat("modelled", "A range."), Caveat("guest_share", "A guest.")]
    assert notes(caveats, 80) == ["note: A range."]
    assert notes(caveats[1:], 80) == ["note: A guest."]


def test_a_flag_has_the_same_other_spellings_in_every_verb():
    verbs = parser_for(VERBS)._subparsers._group_actions[0].choices
    spellings = {}
    for parser in verbs.values():
        for names in (action.option_strings for action in parser._actions):
            for name in {"--runs", "--output", "--param", "--compiler"} & set(names):
                assert spellings.setdefault(name, names) == names, parser.prog


def test_trials_take_a_meter_and_times_with_units():
    meter = ("--meter", "command,period_s=0.02:echo 40")
    done = wattline("compare", "--json", "-r", "1", "--timeout", "2min", *meter, "true", "true")
    assert json.loads(done.stdout)["covers"] == ["system"]
