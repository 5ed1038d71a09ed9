"""Libraries that only some features need."""

from importlib import import_module
from types import ModuleType

from wattline.core.errors import WattlineError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise WattlineError(
            f'this needs {module}: in the wattline folder, run pip install ".[{extra}]"'
        ) from None
