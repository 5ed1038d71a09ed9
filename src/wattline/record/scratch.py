"""A private temporary folder that does not outlive the recorder."""

import os
import signal
from contextlib import suppress

from wattline.record import procfs
from wattline.regions.protocol import FOLDER_PREFIX

_SWEEP = 'read _; sleep 0.2; rm -rf -- "$0"'


class Scratch:
    """Make it before opening perf events, so that its watcher is not taken for the program's."""

    def __init__(self) -> None:
        self._watcher: int | None = None
        self._lifeline: int | None = None
        self._failure: OSError | None = None
        for parent in (os.environ.get("TMPDIR") or "/tmp", "/dev/shm"):
            self._path = os.path.abspath(f"{parent}/{FOLDER_PREFIX}{os.urandom(8).hex()}")
            try:
                os.mkdir(self._path, 0o700)
            except OSError as error:
                self._failure = error
            else:
                self._failure = None
                self._watch()
                return

    def folder_for_program(self) -> str:
        """Raises OSError on a machine with no writable temporary folder."""
        if self._failure:
            raise self._failure
        if os.geteuid():
            return self._path
        # Root's program may change user. Anyone may then write here who has been told the name.
        inner = f"{self._path}/{os.urandom(16).hex()}"
        os.mkdir(inner)
        os.chmod(inner, 0o1733)
        os.chmod(self._path, 0o711)
        return inner

    def close(self) -> None:
        if self._failure is None:
            _remove(self._path)
        if self._watcher:
            with suppress(OSError):
                os.kill(self._watcher, signal.SIGKILL)
                os.waitpid(self._watcher, 0)
        if self._lifeline is not None:
            os.close(self._lifeline)
        self._watcher = self._lifeline = None

    def _watch(self) -> None:
        """A shell waits on a pipe that closes when we die, however we die, and then cleans up."""
        source, self._lifeline = os.pipe()
        actions = procfs.only_stdin(source)
        with suppress(OSError):
            self._watcher = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", _SWEEP, self._path],
                {"PATH": os.defpath},
                file_actions=actions,
                setpgroup=0,
            )
        os.close(source)


def _remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        import shutil  # slow to import, and most runs leave the folder empty

        shutil.rmtree(folder, ignore_errors=True)
