"""How the user names a source: `KIND[,SETTING=VALUE...][:ADDRESS]`, or a rig file's path."""

import os
import re
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.sensors.meters.options import Options

# Settings come first because an address, such as a command, may hold any character.
_SPEC = re.compile(r"([\w-]+)((?:,[^:]*)?)(?::(.*))?", re.DOTALL)


class Spec(NamedTuple):
    kind: str
    options: Options
    address: str

    def need_address(self, form: str) -> str:
        if not self.address:
            raise self.options.error(f"no address is given: write {self.kind}:{form}")
        return self.address


def parse_spec(text: str, where: str = "") -> Spec:
    """No message repeats the address, since a command or a URL may hold a password."""
    text = text.strip()
    if "\0" in text:
        raise WattlineError(f"{where}a meter cannot have a NUL character in it")
    match = _SPEC.fullmatch(text)
    has_kind = match and len(match[1]) > 1  # and not a drive letter
    if not has_kind and (text.lower().endswith(".toml") or os.path.isfile(text)):
        return Spec("rig", Options({}, "the rig"), text)
    if not match:
        raise WattlineError(
            f"{where}a meter is written KIND:ADDRESS, such as radioshack:/dev/ttyUSB0, or is the "
            "path of a rig file"
        )
    kind = match[1].lower()
    settings: dict[str, str] = {}
    options = Options(settings, f"{where}meter {kind}")
    for setting in match[2].split(",")[1:]:
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or key in settings:
            raise options.error("write each setting once, as NAME=VALUE, with a decimal point")
        settings[key] = value
    return Spec(kind, options, (match[3] or "").strip())
