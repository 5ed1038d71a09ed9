"""Runs a verb in this process, which saves starting Python for each case of bad input."""

import pytest

from wattline import WattlineError
from wattline.cli.verbs import parser_for


def refusal(verb, *words):
    """The one line with which the verb refuses these arguments."""
    with pytest.raises(WattlineError) as raised:
        arguments = parser_for([verb]).parse_args([verb, *map(str, words)])
        arguments.execute(arguments)
    (line,) = str(raised.value).splitlines()
    return line
