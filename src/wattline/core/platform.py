"""Where recording works."""

import os
import sys

from wattline.core.errors import WattlineError


def recording_obstacle() -> str | None:
    here = f"Linux on {os.uname().machine}" if sys.platform == "linux" else sys.platform
    if here in ("Linux on x86_64", "Linux on aarch64") and sys.maxsize > 2**32:
        return None
    return f"recording needs 64-bit Linux on x86-64 or aarch64, and this is {here}"


def require_recording() -> None:
    if obstacle := recording_obstacle():
        raise WattlineError(f"{obstacle}; recordings made elsewhere can be read here")
