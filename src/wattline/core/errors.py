"""The one exception that users are meant to see."""


class WattlineError(Exception):
    """Bad input or an unusable machine. The message is one line that names the cause."""
