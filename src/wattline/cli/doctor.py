"""Tell what can be measured here, and the safest remedy for what cannot. Changes nothing.

example:
  wattline doctor
"""

import argparse
from typing import Any

from wattline.api import doctor
from wattline.cli.output import add_json_option, add_meter_option, print_result
from wattline.core.caveat import Caveat
from wattline.views.text import labelled, printable, with_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_meter_option(parser)
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    print_result(arguments, doctor(meters=arguments.meter), _render)
    return 0


def _render(findings: dict[str, Any], width: int) -> str:
    lines = []
    if machine := findings["machine"]:
        guest = ", in a virtual machine" if machine["virtual"] else ""
        lines.append(f"{machine['cpu_name'] or machine['arch']}, {machine['cpus']} CPUs{guest}")
    rows = [*findings["domains"], *findings["features"]]
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        state = row.get("origin", "ok") if row["available"] else "missing"
        facts = [(state, f"{row['name']}: {row['reason'] or row['detail']}")]
        if not following or following["remedy"] != row["remedy"]:  # once for all that share it
            facts += [("", f"  {line}") for line in (row["remedy"] or "").splitlines()]
        lines += labelled(facts)
    caveats = [Caveat(**one) for one in findings.get("caveats", ())]
    return with_notes(list(map(printable, lines)), caveats, width)
