"""A report or an export is made from a profile, or from the path of a recording."""

import os

from wattline.core.profile import Profile

Path = str | os.PathLike[str]


def file_of(given: Profile | Path) -> Path:
    return given.recording.name if isinstance(given, Profile) else given
