"""Sources that the user names: bench meters, rigs of them, meter servers and BMCs."""

import os

from wattline.core.errors import WattlineError
from wattline.sensors.meters.spec import parse_spec
from wattline.sensors.sensor import Sensor


def open_meter(spec: str | os.PathLike[str]) -> Sensor:
    """A source that has given its first reading. docs/meters.md lists the forms of `spec`."""
    parsed = parse_spec(os.fspath(spec))
    if parsed.kind == "redfish":
        from wattline.sensors.redfish import open_redfish

        parsed.options.refuse_others()
        return open_redfish(parsed.need_address("URL"))
    if parsed.kind == "ipmi":
        from wattline.sensors.ipmi import open_ipmi

        parsed.options.refuse_others()
        if parsed.address:
            raise WattlineError("the meter ipmi reads this machine's BMC, and takes no address")
        return open_ipmi()
    if parsed.kind == "server":
        from wattline.sensors.meters.remote.sensor import RemoteMeter

        return RemoteMeter(parsed)
    from wattline.sensors.meters.bench import open_bench

    return open_bench(parsed)
