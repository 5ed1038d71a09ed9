"""Offer energy by process and by container to Prometheus, until stopped. Needs the extra `serve`.

examples:
  wattline serve
  wattline serve --interval 5 --max-rows 50
"""

import argparse
import signal

from wattline.cli.output import add_json_option, print_json, seconds, tell
from wattline.live.server import DEFAULT_HOST, DEFAULT_MAX_ROWS, DEFAULT_PORT, serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--host", default=DEFAULT_HOST, help="address to listen on (%(default)s: this machine only)"
    )
    add("--port", type=int, default=DEFAULT_PORT, help="%(default)s; 0 picks a free one")
    add("--interval", type=seconds, default=1.0, metavar="S", help="seconds between samples (1)")
    add(
        "--max-rows",
        type=int,
        default=DEFAULT_MAX_ROWS,
        metavar="N",
        help="processes, and cgroups, with series of their own (%(default)s)",
    )
    add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    options = {"interval_s": arguments.interval, "max_rows": arguments.max_rows}
    with serve(arguments.host, arguments.port, **options) as server:
        # The first process of a container ignores a signal that it has no handler for.
        signal.signal(signal.SIGTERM, lambda *_: server.stop())
        if arguments.json:
            print_json({"url": server.url, "port": server.port})
        else:
            tell(f"serving {server.url}")
        server.wait()
    return 0
