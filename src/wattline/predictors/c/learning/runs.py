"""Builds the copy that counts, and runs it at growing sizes for a few seconds."""

import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.predictors.c.learning.instrument import Slots, size_parameters
from wattline.predictors.c.program import Program
from wattline.predictors.cost.driver import DRIVER, PRUNED, driver_source, including
from wattline.predictors.cost.settings import Override, with_settings
from wattline.predictors.cost.timing import filled
from wattline.predictors.cost.toolchain import Build, compile_c, ending, run_quietly

_SIZE_MACRO = re.compile(r"-D(\w+)=(\d+)[uUlL]*")
_SMALLEST_SCALED = 64  # a smaller setting beside a larger one is a shape or a choice, not a size
_FIRST_SIZE = 8
_LONGEST_RUN_S = 1.0  # expected, once there are enough sizes
_ENOUGH_SIZES = 4
_LIMIT_S, _LIMIT_OF_ONLY_RUN_S = 20, 120
_MOST_STRETCHES = 1000


class Sample(NamedTuple):
    settings: Mapping[str, float]  # the sizes of the run, or else the integers that the entry got
    counts: list[int]


def size_macros(program: Program) -> dict[str, int]:
    found = (_SIZE_MACRO.fullmatch(flag) for flags in program.flags.values() for flag in flags)
    return {one[1]: int(one[2]) for one in found if one and int(one[2]) >= _SMALLEST_SCALED}


def ladder(sizes: Mapping[str, float]) -> Iterator[dict[str, int]]:
    """Halves keep a power of two one. A small size may well be an exponent, so it goes by steps."""
    largest = int(max(sizes.values()))
    least = min(largest, max(_SMALLEST_SCALED, largest // 1000))
    scaled = {name: int(value) for name, value in sizes.items() if value >= least}
    if largest < 2 * _SMALLEST_SCALED:
        steps = range(largest, min(largest - 1, 2), -max(largest // 20, 1))
        fractions = [step / largest for step in steps]
    else:
        fractions = [2.0**-n for n in range((min(scaled.values()) // _FIRST_SIZE).bit_length())]
    for fraction in reversed(fractions):
        yield {name: round(value * fraction) for name, value in scaled.items()}


class Runner:
    def __init__(
        self,
        program: Program,
        arguments: str | None,
        overridden: Sequence[Override],
        build: Build,
        folder: Path,
    ) -> None:
        self._program, self._arguments, self._overridden = program, arguments, overridden
        self._build, self._folder = build, folder
        self.slots = Slots(program)
        self._texts: dict[tuple[str, tuple[str, ...]], bytes] = {}
        self._built: list[bytes] = []
        self._support: list[Path] = []

    def climb(self, values: Mapping[str, float], sizes: Mapping[str, float]) -> list[Sample]:
        """A size at which the program fails is passed over, as one that it may not accept."""
        samples: list[Sample] = []
        failure, work, worked, spent = None, 0, 0, 0.0
        for step in ladder(sizes):
            self._compile({**values, **step})
            began = time.monotonic()
            try:
                found = self._run({**values, **step}, _LIMIT_S)
            except WattlineError as error:
                failure = error
                if time.monotonic() - began > _LONGEST_RUN_S:
                    break
                continue
            samples += [one._replace(settings=step) for one in found]
            before, work, worked = work, sum(sum(one.counts) for one in found), worked + 1
            seconds = time.monotonic() - began
            spent += seconds
            expected = seconds * work / max(before, 1) if before else seconds
            allowed = _LONGEST_RUN_S if worked >= _ENOUGH_SIZES else _LIMIT_S / 2
            if expected > allowed or spent > 3 * allowed:
                break
        if failure and not samples:
            raise failure
        return samples

    def once(self, values: Mapping[str, float]) -> list[Sample]:
        self._compile(values)
        return self._run(values, _LIMIT_OF_ONLY_RUN_S)

    def _instrumented(self, path: Path, values: Mapping[str, float]) -> bytes:
        def resized(flag: str) -> str:
            found = _SIZE_MACRO.fullmatch(flag)
            return (
                flag.replace(f"={found[2]}", f"={values.get(found[1], found[2])}")
                if found
                else flag
            )

        flags = tuple(resized(one) for one in self._program.flags[path] if one[:2] != "-O")
        edited = with_settings(self._program, values, self._overridden).get(path)
        text = including(path, self._arguments is not None, edited)
        if (text, flags) not in self._texts:
            source, output = self._folder / "source.c", self._folder / "source.i"
            source.write_bytes(os.fsencode(text))
            options = [*flags, f"-iquote{path.parent}", "-w", "-E"]
            compile_c(self._build.compiler, [*options, source, "-o", output])
            self._texts[text, flags] = self.slots.instrument(path, output.read_bytes())
        return self._texts[text, flags]

    def _compile(self, values: Mapping[str, float]) -> None:
        program, folder, compiler = self._program, self._folder, self._build.compiler
        texts = [self._instrumented(path, values) for path in program.files]
        if self._arguments is None:
            home = program.files.index(program.file_of(program.entry))
            texts[home] += driver_source(program, values).encode()
        if texts == self._built:
            return
        objects = []
        for number, (path, text) in enumerate(zip(program.files, texts, strict=True)):
            objects.append(folder / f"{number}.o")
            if text not in self._built[number : number + 1]:
                (source := folder / f"{number}.i").write_bytes(text)
                flags = [*program.flags[path], "-O1", "-w", "-fno-openmp", *PRUNED[:2]]
                compile_c(compiler, [*flags, "-c", source, "-o", objects[-1]])
        self._support = self._support or self._compile_support()
        libraries = [*self._build.link_flags, "-lm", "-pthread", PRUNED[2]]
        libraries += {"-fopenmp"}.intersection(*program.flags.values())
        compile_c(compiler, [*objects, *self._support, *libraries, "-o", folder / "program"])
        self._built = texts

    def _compile_support(self) -> list[Path]:
        sources = [Path(__file__).with_name("counters.c"), DRIVER]
        objects = [self._folder / f"{one.stem}.o" for one in sources]
        flags = [f"-DSLOTS={self.slots.size}", f"-DMOST_STRETCHES={_MOST_STRETCHES}", "-O1", "-w"]
        flags.append(f"-DFUNCTIONS={len(self._program.functions)}")
        for source, made in zip(sources, objects, strict=True):
            compile_c(self._build.compiler, [*flags, "-c", source, "-o", made])
        return objects

    def _run(self, values: Mapping[str, float], limit_s: float) -> list[Sample]:
        (log := self._folder / "counts").write_text("")
        words = filled(self._arguments or "", values)
        run = f"the run with {' '.join(words)!r}" if words else "the run"
        command = [str(self._folder / "program"), *words]
        try:
            status, complaint = run_quietly(command, limit_s, WATTLINE_COUNTS=str(log))
        except subprocess.TimeoutExpired:
            raise WattlineError(f"cannot learn: {run} did not end within {limit_s} s") from None
        entry, rows = self._program.entry, log.read_text().splitlines()
        if status < 0 or not rows:
            advice = "; it had random data, so give your main's arguments with --learn ARGS"
            raise WattlineError(
                f"cannot learn: {run} ended ({ending(status, complaint)}) before {entry.name} "
                f"had run to its end{advice * (self._arguments is None)}"
            )
        names = [one.name for one in size_parameters(entry)]
        return [
            Sample(
                dict(zip(names, map(int, given.split()), strict=True)), [*map(int, counts.split())]
            )
            for given, _, counts in (row.partition(":") for row in rows)
        ]
