"""Read bench meters on a separate collection computer, and control captures there.

`run --meter server:HOST` starts and ends a capture by itself. The other actions are for scripts.

examples:
  wattline meter token                             # once; copy the file to the other machine
  wattline meter serve rig.toml --host 10.0.0.2    # on the collection computer
  wattline run --meter server:10.0.0.2 -- ./solver
  wattline meter start 10.0.0.2 setup; ./setup; wattline meter label 10.0.0.2 solve; ./solver
  wattline meter end 10.0.0.2 -o readings.csv
"""

import argparse
import signal

from wattline.cli.output import add_json_option, print_json, tell
from wattline.core.units import duration
from wattline.sensors.meters.remote.capture import DEFAULT_NAME, MeterCapture
from wattline.sensors.meters.remote.link import DEFAULT_HOST, DEFAULT_PORT
from wattline.sensors.meters.remote.token import create_meter_token

_ACTIONS = {
    "serve": "read meters here, and serve their readings until stopped",
    "token": "write a new token file",
    "start": "start a capture",
    "label": "name the readings from now on",
    "pause": "leave readings out until `resume`",
    "resume": "go on after `pause`",
    "end": "end a capture and fetch its readings",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, purpose in _ACTIONS.items():
        action = actions.add_parser(name, help=purpose, description=purpose)
        add = action.add_argument
        if name == "serve":
            add("spec", metavar="SPEC", help="a bench meter or a rig file")
            add("--host", default=DEFAULT_HOST, help="%(default)s; any other needs a token")
            add("--port", type=int, default=DEFAULT_PORT, help="%(default)s; 0 picks a free one")
        elif name != "token":
            add("address", metavar="HOST[:PORT]", help="the meter server")
            add("--name", default=DEFAULT_NAME, help="tells captures apart (%(default)s)")
        if name in ("start", "label", "resume"):
            add("label", metavar="LABEL", nargs=None if name == "label" else "?")
        if name == "end":
            add("-o", "--output", metavar="FILE", required=True, help="the CSV file to write")
        add("--token-file", metavar="FILE", help="in place of ~/.config/wattline/meter-token")
        add_json_option(action)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.action == "serve":
        _serve(arguments)
    elif arguments.action == "token":
        path = create_meter_token(arguments.token_file)
        message = f"wrote {path}; copy it to the same place on the other machine"
        print_json({"path": path}) if arguments.json else tell(message)
    else:
        _control(arguments)
    return 0


def _serve(arguments: argparse.Namespace) -> None:
    from wattline.sensors.meters.remote.server import MeterServer

    where = arguments.host, arguments.port
    with MeterServer(arguments.spec, *where, token_file=arguments.token_file) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.stop())
        if arguments.json:
            print_json({name: getattr(server, name) for name in ("address", "port", "components")})
        else:
            tell(f"serving {', '.join(server.components)} at {server.address}")
        server.wait()


def _control(arguments: argparse.Namespace) -> None:
    name = arguments.name
    with MeterCapture(arguments.address, name, token_file=arguments.token_file) as capture:
        if arguments.action != "end":
            getattr(capture, arguments.action)(*([arguments.label] if "label" in arguments else []))
            if arguments.json:
                print_json({"name": name})
            return
        readings = capture.end(arguments.output)
    if arguments.json:
        print_json({"name": name, "path": arguments.output, **readings.to_dict()})
        return
    tell(
        f"wrote {len(readings.rows)} readings to {arguments.output}, on this machine's clock to "
        f"within {duration(readings.uncertainty_s)}; the server's is {readings.offset_s:+.6f} s off"
    )
    for caveat in readings.caveats:
        tell(caveat.message)
