"""Profile a whole job with a meter on only one of its nodes.

The job is repeated with that node in each place, and the result is labelled as assembled.
In the command, {hosts} is the hosts in order and {hostfile} a file of them.

examples:
  wattline remap --hosts a,b,c,d -o job.wattline -- mpiexec -hosts {hosts} wattline run -- ./solver
  wattline remap run0.wattline run1.wattline run2.wattline run3.wattline -o job.wattline
"""

import argparse
import sys

from wattline.cli.output import add_view_options, print_profile
from wattline.cli.trials import add_trial_options, command_line, trial_options
from wattline.core.errors import WattlineError
from wattline.experiment.assembly import assemble
from wattline.experiment.remap import remap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("given", nargs="*", metavar="FILE|-- COMMAND", help="recordings, or the job to run")
    add("-o", "--output", metavar="FILE", help="keep the assembled recording in this file")
    add("--node", metavar="NAME", help="the one with the meter (the first host, or best measured)")
    add("--hosts", metavar="A,B,...", help="run the job on these")
    add("-r", "--runs", type=int, default=1, metavar="N", help="in each place; the median counts")
    add("--keep", metavar="FOLDER", help="keep each run's recording here")
    add("--recording", metavar="FILE", help="each run writes this, as a batch script may")
    add_view_options(parser)
    add_trial_options(parser, logs=False)


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.given:
        raise WattlineError("give recordings to assemble, or --hosts and a command after `--`")
    if arguments.hosts is None:
        if any("{host" in word for word in arguments.given):
            raise WattlineError("name the job's nodes with --hosts")
        profile = assemble(arguments.given, arguments.output, node=arguments.node)
    else:
        own = {
            name: getattr(arguments, name)
            for name in ("node", "runs", "keep", "prepare", "cleanup")
        }
        with trial_options(arguments) as options:
            given = options._replace(recording=arguments.recording)._asdict()
            command = command_line(arguments.given) or ""
            profile = remap(command, arguments.hosts, arguments.output, **own, **given)
    print_profile(profile, arguments, sys.stdout)
    return 0
