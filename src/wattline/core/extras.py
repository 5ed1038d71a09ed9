"""Libraries that only some features need."""

import sys
from importlib import import_module
from types import ModuleType

from wattline.core.errors import WattlineError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        # This interpreter's pip finds wattline installed, from wherever it came, and adds the rest.
        command = f'{sys.executable} -m pip install "wattline[{extra}]"'
        raise WattlineError(f"this needs {module}: run {command}") from None
