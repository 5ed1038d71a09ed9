"""What is predicted: C files, or a cflow file. Either is read once, and counted at any size."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from wattline.core.errors import WattlineError
from wattline.logs.table import read_text
from wattline.predictors.c.flow import Flow
from wattline.predictors.cost.toolchain import Build
from wattline.predictors.inputs import Path
from wattline.predictors.psim.cflow import parse_cflow
from wattline.predictors.psim.counting import count_cflow

if TYPE_CHECKING:
    from wattline.predictors.c.learning.learnt import Learnt

_PLAIN = Build()
Lines = Mapping[str, Mapping[int, str]]


class CSource:
    """`learn` lets the code run: with these arguments for its `main` or, if True, by a driver."""

    def __init__(
        self,
        files: Sequence[Path],
        function: str | None = None,
        *,
        build: Build = _PLAIN,
        compile_commands: Path | None = None,
        counts_file: Path | None = None,
        learn: str | bool | None = None,
        ask: Callable[[str], str] | None = None,
    ) -> None:
        from wattline.predictors.c.program import analyse

        self.file = os.fspath(files[0])
        self.program = analyse(
            files, function, build.flags, compile_commands=compile_commands, counts_file=counts_file
        )
        self._learn, self._build, self._ask = learn, build, ask
        self.arguments = learn if isinstance(learn, str) else None
        self._learnt: Learnt | None = None

    def flow(self, values: Mapping[str, float]) -> Flow:
        from wattline.predictors.c.counting import count

        if self._learn not in (None, False) and self._learnt is None:
            with suppress(WattlineError):
                flow = count(self.program, values)
                if all(one.code != "unknown_branch" for one in flow.caveats):
                    return flow  # there is nothing to learn
            from wattline.predictors.c.learning.learnt import learn

            self._learnt = learn(self.program, values, self.arguments, self._build)
        return count(self.program, values, ask=self._ask, learnt=self._learnt)

    def lines(self) -> Lines:
        return self.program.sources()


class CflowSource:
    def __init__(self, path: Path, function: str | None = None) -> None:
        self.file, self._function = os.fspath(path), function
        self._text = read_text(path)
        self._document = parse_cflow(self._text, self.file)

    def flow(self, values: Mapping[str, float]) -> Flow:
        return count_cflow(self._document, self._function, values)

    def lines(self) -> Lines:
        lines = self._text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
        return {self.file: dict(enumerate(lines, 1))}


Source = CSource | CflowSource
