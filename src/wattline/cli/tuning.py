"""What `tune` and `flags` share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wattline.cli.output import add_json_option, print_result
from wattline.cli.trials import add_objective_option, add_trial_options, assignments, trial_options
from wattline.core.files import check_outputs
from wattline.experiment.parameters import parse_share
from wattline.views.tuning import render

if TYPE_CHECKING:
    from wattline.experiment.tuning import Tuning

_SHARED = ("objective", "max_slowdown", "max_power_w", "trials", "finalists", "rounds")


def add_search_options(parser: argparse.ArgumentParser) -> None:
    add_objective_option(parser)
    add = parser.add_argument_group("search").add_argument
    add("--max-slowdown", type=parse_share, metavar="P%", help="against the default or the fastest")
    add("--max-power", type=float, metavar="W", dest="max_power_w", help="on average over a run")
    add("--trials", type=int, metavar="N", help="settings to try (50; all of up to 100)")
    add("--finalists", type=int, metavar="N", help="settings that are measured again (3)")
    add("--rounds", type=int, metavar="N", help="most runs of each finalist (16)")
    add_trial_options(parser)
    parser.set_defaults(warmup=None)  # so that even 0 overrides a file
    parser.add_argument("--env", action="append", metavar="NAME=VALUE", help="for every step")
    parser.add_argument("--report", metavar="PAGE", help="write an HTML page with the Pareto front")
    add_json_option(parser)


def search_and_print(
    search: Callable[..., "Tuning"],
    arguments: argparse.Namespace,
    given: dict[str, Any],
    saved: dict[str, Any],
) -> int:
    """Options override `saved` settings; tables of both are joined."""
    given |= {name: getattr(arguments, name) for name in (*_SHARED, "prepare", "cleanup")}
    given["env"] = assignments("--env", arguments.env)
    with trial_options(arguments) as options:
        given |= {name: value for name, value in options._asdict().items() if value is not False}
        settings = dict(saved)
        for name, value in given.items():
            if value is not None:
                settings[name] = saved.get(name, {}) | value if type(value) is dict else value
        inputs = (settings.get("replay"), settings.get("log"), getattr(arguments, "config", None))
        check_outputs([arguments.report], inputs)
        tuning = search(**settings)
    try:
        if arguments.report:
            from wattline.views.tuning_report import tuning_report

            tuning_report(tuning, arguments.report)
    finally:  # neither a full disk nor a closed pipe may lose the other copy
        print_result(arguments, tuning, render)
    return 0
