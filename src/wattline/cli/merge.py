"""Join the files that a job's nodes left, where they had no folder in common.

Give each node's file, or folders of them. Parts of different jobs are refused.

examples:
  wattline merge node01/job.wattline node02/job.wattline -o job.wattline
  wattline merge collected/ --job slurm-4711.0 -o job.wattline
"""

import argparse

from wattline.cli.output import add_json_option, print_json, tell_notes
from wattline.core.units import duration
from wattline.record.cluster.merge import merge
from wattline.views.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("parts", nargs="+", metavar="PART", help="a recording, or a folder of them")
    add("-o", "--output", required=True, metavar="FILE", help="the joined recording")
    add("--job", metavar="ID", help="take only the parts of this job")
    add("--same-job", action="store_true", help="join them even if their ids or times differ")
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    result = merge(
        arguments.parts, arguments.output, job=arguments.job, same_job=arguments.same_job
    )
    if arguments.json:
        print_json(result)
        return 0
    nodes = result["nodes"]
    line = f"{result['output']}: {len(nodes)} node{'s' * (len(nodes) > 1)}"
    if ranks := sum(len(node["ranks"]) for node in nodes):
        line += f", {ranks} rank{'s' * (ranks > 1)}"
    if nodes[1:]:
        worst = max((node["clock"] for node in nodes), key=lambda clock: clock["uncertainty_s"])
        by = "by wall clocks" if worst["method"] == "wall_clock" else "through the shared folder"
        line += f", aligned {by} to within {duration(worst['uncertainty_s'])}"
    print(printable(line))
    tell_notes(result)
    return 0
