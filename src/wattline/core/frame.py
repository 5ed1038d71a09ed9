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
