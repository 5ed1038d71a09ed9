"""A place in a program's code."""

from typing import NamedTuple

KERNEL, UNSAMPLED, GPU = "(kernel)", "(unsampled)", "(gpu)"


class Frame(NamedTuple):
    """A line of a function. A name in brackets stands for work that no function explains."""

    name: str
    file: str | None = None
    line: int | None = None
    first_line: int | None = None
    module: str | None = None  # the executable or library, for compiled code

    @property
    def function_key(self) -> tuple[str, str | None, int | None]:
        # Lambdas and comprehensions share a name, so only their place tells them apart.
        anonymous = self.name.rpartition(".")[2].startswith("<") and self.module is None
        return self.name, self.file or self.module, self.first_line if anonymous else None

    @property
    def line_key(self) -> tuple[str, str | None, int | None]:
        return self.name, self.file or self.module, self.line


def first_line_of(frames: list[Frame]) -> int | None:
    """Of one function. An inlined one has no entry point, so its first sampled line stands in."""
    entries = [frame.first_line for frame in frames if frame.first_line]
    return min(entries or [frame.line for frame in frames if frame.line], default=None)
