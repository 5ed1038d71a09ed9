"""A command line in the form that is safe to store."""

import os
import shlex
from collections.abc import Sequence

_MOST_ARGUMENTS = 12


def describe_command(argv: Sequence[str], folder: str = ".") -> str:
    """The program, and the arguments that name a file or a module. Any other may be a secret."""
    # A process can rewrite its title, and then all its arguments are in the first one.
    program = argv[0] if os.path.exists(os.path.join(folder, argv[0])) else argv[0].split(" ")[0]
    words = [shlex.quote(program)]
    is_python = os.path.basename(program).startswith("python")
    for index, argument in enumerate(argv[1 : _MOST_ARGUMENTS + 1], 1):
        names_module = is_python and index <= 2 and argv[1] == "-m"
        if names_module or (argument and os.path.exists(os.path.join(folder, argument))):
            words.append(shlex.quote(argument))
        elif words[-1] != "…":
            words.append("…")
    if len(argv) > _MOST_ARGUMENTS + 1 and words[-1] != "…":
        words.append("…")
    return " ".join(words)
