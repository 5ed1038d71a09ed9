"""The secret that a meter server and its clients share.

It lives only in a file, so no argument list or environment ever holds it.
"""

import os
import secrets

from wattline.core.errors import WattlineError
from wattline.core.files import cannot_write

Path = str | os.PathLike[str]
_SHORTEST = 32


def token_path(path: Path | None) -> str:
    folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return os.path.expanduser(path or os.path.join(folder, "wattline", "meter-token"))


def create_meter_token(path: Path | None = None) -> str:
    """Writes a new token that only its owner can read, and returns the file's path."""
    path = token_path(path)
    try:
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{secrets.token_hex(32)}\n")
    except OSError as error:
        raise cannot_write(path, error) from None
    return path


def read_token(path: Path | None) -> bytes:
    path = token_path(path)
    try:
        with open(path, "rb") as file:
            mode, token = os.fstat(file.fileno()).st_mode, file.read(4096).strip()
    except OSError as error:
        raise WattlineError(
            f"a token is needed, and {path} cannot be read: {error.strerror}. Make one with "
            "`wattline meter token`, and copy it to the other machine"
        ) from None
    if os.name == "posix" and mode & 0o077:
        raise WattlineError(f"other users can read the token: run chmod 600 {path}")
    if len(token) < _SHORTEST:
        raise WattlineError(f"the token in {path} has fewer than {_SHORTEST} characters")
    return token
