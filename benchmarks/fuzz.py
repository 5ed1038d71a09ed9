"""Runs the tests' fuzzing targets under atheris, one at a time, and prints each distinct fault.

python benchmarks/fuzz.py [--seconds S] [--keep FOLDER] [TARGET...]

With --keep, a later run goes on from this one's inputs, and first repeats those that failed.
"""

import argparse
import hashlib
import os
import pkgutil
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from importlib import import_module
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
_MEMORY_BYTES, _HANG_CPU_S, _HANG_S = 3 * 2**30, 5, 120
# An input that begins so is the choices of Hypothesis's strategies, which keep much of it valid.
_CHOICES, _CHOICE_BYTES = b"\xfe", 128


class Hang(BaseException):
    pass


def hang(*_: object) -> None:
    raise Hang


def instrument() -> None:
    """Once for all the targets, since it is slow."""
    with atheris.instrument_imports(include=["wattline"]):
        import wattline

        for module in pkgutil.walk_packages(wattline.__path__, "wattline."):
            if not module.name.startswith(("wattline.cli.", "wattline.__main__")):
                import_module(module.name)


class Session:
    """One target's run, in a process of its own: atheris never returns."""

    def __init__(self, name: str, kept: Path, folder: Path, seconds: float) -> None:
        from support.fuzzing import TARGETS

        self._name, self._target, self._folder = name, TARGETS[name], folder
        self._corpus, self._seconds = kept / name, seconds
        self._outcomes: Counter[str] = Counter()
        self._faults: set[str] = set()
        self._input = b""
        test = self._target.hypothesis_test(folder, self._attempt)
        self._draw_from = test.hypothesis.fuzz_one_input

    def run(self) -> None:
        from support.fuzzing.changes import WORDS

        options = [f"-timeout={_HANG_S}", f"-artifact_prefix={self._corpus}/", "-rss_limit_mb=0"]
        samples = [_CHOICES + random.randbytes(_CHOICE_BYTES) for _ in range(20)]
        if self._target.samples:
            samples += self._target.samples(self._folder)
            words = ("".join(f"\\x{byte:02x}" for byte in word[:64]) for word in WORDS if word)
            (self._folder / "words").write_text("".join(f'"{word}"\n' for word in words))
            options.append(f"-dict={self._folder / 'words'}")
        else:
            options.append(f"-max_len={_CHOICE_BYTES}")
        self._corpus.mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(samples):
            (self._corpus / f"sample-{number}").write_bytes(sample)
        with open(f"{self._corpus}.log", "w") as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
        atheris.Setup([sys.argv[0], str(self._corpus), *options], self._try)
        atheris.Fuzz()

    def _try(self, content: bytes) -> None:
        self._input = content
        signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_CPU_S)
        if self._target.samples and not content.startswith(_CHOICES):
            self._attempt(content)
        else:
            self._draw_from(content[1:] + bytes(4 * _CHOICE_BYTES))
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if time.process_time() > self._seconds:
            self._finish()

    def _attempt(self, given: object) -> None:
        from hypothesis.errors import UnsatisfiedAssumption

        from wattline import WattlineError

        try:
            self._target.use(given, self._folder)
            self._outcomes["sound"] += 1
        except WattlineError:
            self._outcomes["refused"] += 1
        except UnsatisfiedAssumption:
            raise
        except (Exception, Hang) as error:
            self._outcomes["faulty"] += 1
            self._report(error)

    def _report(self, error: BaseException) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [one for one in frames if not one.filename.startswith((sys.prefix, sys.base_prefix))]
        places = [f"{Path(one.filename).name}:{one.lineno}" for one in ours[:-4:-1]]
        if (fault := f"{places[0]} {type(error).__name__}") not in self._faults:
            self._faults.add(fault)
            path = self._corpus / f"fault-{hashlib.sha1(self._input).hexdigest()[:8]}"
            path.write_bytes(self._input)
            print(f"  {path.name}: {' < '.join(places)} {ascii(error)[:150]}", flush=True)

    def _finish(self) -> None:
        from support.fuzzing.target import RUNNING

        RUNNING.close()
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.items())
        runs, spent_s = self._outcomes.total(), time.process_time()
        print(f"{self._name}: {runs} executions in {spent_s:.0f} CPU s ({counts})", flush=True)
        os._exit(bool(self._faults))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET")
    parser.add_argument("--seconds", type=float, default=5, help="of CPU time, for each target")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for inputs, faults and logs")
    arguments = parser.parse_args()
    instrument()
    from support.fuzzing import TARGETS

    warnings.simplefilter("ignore")
    failed = False
    for name in arguments.targets or TARGETS:
        if not all(map(shutil.which, TARGETS[name].tools)):
            print(f"{name}: needs {', '.join(TARGETS[name].tools)}", flush=True)
            continue
        with tempfile.TemporaryDirectory() as folder:
            if not (pid := os.fork()):
                try:
                    os.environ |= dict.fromkeys(("XDG_DATA_HOME", "WATTLINE_SYSFS"), folder)
                    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
                    signal.signal(signal.SIGVTALRM, hang)
                    kept = arguments.keep or Path(folder, "kept")
                    Session(name, kept, Path(folder), arguments.seconds).run()
                except BaseException:
                    traceback.print_exc(file=sys.stdout)
                finally:
                    sys.stdout.flush()
                    os._exit(2)
            if (status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) not in (0, 1):
                print(f"{name}: stopped with status {status}; its log is in --keep", flush=True)
            failed |= status != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
