"""What a command costs before it has any work to do."""

from harness import Case

CASES = [
    Case("--help", "", (1,), lambda _: (["--help"], "")),
    Case("completion", "", (1,), lambda _: (["completion", "bash"], None)),
]
