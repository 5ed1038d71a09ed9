"""Targets for what is read from a measured program: its files, its memory, its marks."""

import io
import mmap
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from hypothesis import strategies as st

import wattline
from support.firmware import GCC, QEMU, build_firmware, qemu_trace
from support.fuzzing.changes import overwritten
from support.fuzzing.target import ROOT, RUNNING, assert_sound, target, written
from wattline.analysis.marks import MarkFolder
from wattline.core.symbol_names import readable
from wattline.record import procfs
from wattline.record.cpython.lines import line_of
from wattline.record.cpython.locate import Locator
from wattline.record.cpython.reader import Interpreter
from wattline.record.cpython.sampler import PythonSampler
from wattline.record.inbox import Writer
from wattline.record.journal import Journal
from wattline.record.managed.ptrace import Stopper
from wattline.record.memory import Unreadable
from wattline.record.mpi import MpiSampler
from wattline.record.native.arch import ARCHES, this_arch
from wattline.record.native.binary import MALFORMED, Binary
from wattline.record.native.cfi import FrameTable
from wattline.record.native.golang import GoSymbols
from wattline.record.native.modules import Module, Modules
from wattline.record.native.sampler import NativeSampler
from wattline.record.perf.inherited import Decoder
from wattline.record.perf.rings import HEADER
from wattline.record.perf.tally import Tally
from wattline.record.perf.watch import PerfWatch
from wattline.regions.protocol import MARKS_SUFFIX, NAMES_SUFFIX, RECORD

_PROGRAMS = ROOT / "tests" / "programs"
_SOURCE = """volatile int n = 9;
static inline int third(int s) { return s / 3; }
int main(void) { int s = 1; while (n--) s += third(s); return !s; }
"""
_NO_PROCESS = 2**22 + 1  # above the kernel's largest id
_EDGES = (0, 1, 2, 8, 200, 2**31, 2**32, 2**63, 2**64 - 1)
_WORD = st.sampled_from(_EDGES) | st.integers(0, 2**64 - 1)
_TIME = st.integers(0, 1000)


def _journal():
    return Journal(io.BytesIO())


@target(
    b"1 a\x002 b\0|"
    + b"".join(RECORD.pack(1000 * at + 1, at % 3 + 1, at * 5 % 48 + 1) for at in range(12))
)
def marks(content, folder):
    names, _, records = content.partition(b"|")
    written(folder / f"1-1{NAMES_SUFFIX}", names)
    written(folder / f"1-1.0{MARKS_SUFFIX}", records)
    writer, folded, spans = Writer(str(folder), 1, 1, 0), MarkFolder(), []
    writer.files.append(0)
    folded.name(writer.names())
    for data in writer.batches(ended=True):
        half = len(data) // RECORD.size // 2 * RECORD.size
        spans += [folded.fold(0, part, (0, 10**6)) for part in (data[:half], data[half:]) if part]
    rows = np.concatenate([*spans, folded.finish(10**6)[0]])
    assert np.all((rows["start"] >= 0) & (rows["end"] >= rows["start"]) & (rows["end"] <= 10**6))
    assert np.all((rows["calls"] >= 0) & (rows["open_ns"] >= 0))
    assert np.all(rows["region"] < len(folded.regions))


@cache
def firmware(folder):
    return build_firmware(_SOURCE, folder, flags=("-O2", "-Wl,--nmagic"))


@target(examples=15, tools=(GCC,))
def firmware_elf(draw, folder):
    path = written(folder / "changed.elf", draw(overwritten(firmware(folder).read_bytes())))
    ways = ({"budget": 10**4}, {"function": "main", "budget": 10**4}, {"static": True})
    assert_sound(wattline.predict(path, board="stm32f407", **draw(st.sampled_from(ways))))


@cache
def _trace(folder):
    return [qemu_trace(firmware(folder))[0]]


@target(made_by=_trace, examples=10, tools=(GCC, QEMU))
def firmware_trace(content, folder):
    path = written(folder / "trace", content)
    assert_sound(wattline.predict(firmware(folder), board="stm32f407", trace=path))


@cache
def _libraries(folder):
    """Small, so that a change is likely to matter. Their code lies in their first page."""
    source = written(folder / "library.c", _SOURCE + "int call(void) { return main() + main(); }")
    command = ["gcc", "-O1", "-shared", "-fPIC", "-nostdlib", source]
    command.append("-Wl,-z,noseparate-code,-z,norelro")
    for name, flag in (("debug.so", "-g"), ("plain.so", "-fno-omit-frame-pointer")):
        subprocess.run([*command, flag, "-o", folder / name], check=True)
    return [folder / "debug.so", folder / "plain.so"]


@target(tools=("gcc",))
def native_elf(draw, folder):
    content = draw(overwritten(draw(st.sampled_from(_libraries(folder))).read_bytes()))
    path = str(written(folder / "changed.so", content))
    journal = _journal()
    with closing(Module(journal, path, Binary.open(path), main=True)) as module:
        for address in range(0x280, 0x480, 8):
            module.site(address)
        module.name_fully(1)
    journal.flush()


@cache
def _frame_tables(folder):
    binaries = [Binary.open(str(path)) for path in _libraries(folder)]
    tables = [binary.section(".eh_frame").data() for binary in binaries]
    for binary in binaries:
        binary.file.close()
    return tables


@target(made_by=_frame_tables, tools=("gcc",))
def unwinding_rules(content, folder):
    with suppress(*MALFORMED):
        table = FrameTable.from_section(content, 0x1000, eh=True)
        for start in table._starts[:4]:
            for arch in ARCHES.values():
                table.lookup(start + 9, arch)


# One function, f in f.go: the header, names, units, files, values and the functions.
_GO_TABLE = struct.pack("<IxxBB8Q", 0xFFFFFFF1, 1, 8, 1, 1, 0, 72, 76, 80, 88, 96)
_GO_TABLE += b"f\0\0\0" + bytes(4) + b"f.go\0\0\0\0" + b"\0\2\x20\0\x10\x20\0\0"
_GO_TABLE += struct.pack("<III", 0, 12, 32) + struct.pack("<Ii12xII4xI", 0, 0, 1, 4, 0)


@target(_GO_TABLE)
def go_table(content, folder):
    with suppress(*MALFORMED):
        frames = GoSymbols(content, 0, "program").frames(5)
        assert frames[0][:3] == ("f", "f.go", 7) or content != _GO_TABLE


@target("_ZN3FooIiE3barB5cxx11Ev.cold", "_RNvCs1234_7mycrate3foo", "__GI___libc_read@GLIBC")
def symbol_name(content, folder):
    assert isinstance(readable(content.decode(errors="replace")), str)


@target(line_of.__code__.co_linetable, bytes([2, 1, 4, 128, 6, 255]))
def cpython_lines(content, folder):
    for minor in (8, 10, 11):
        assert isinstance(line_of(content, 1, 20, minor), int | None)


def _torn_reads(draw):
    """As if the process changed its memory while it was being read."""
    changes = draw(st.dictionaries(st.integers(0, 255), st.tuples(_TIME, _WORD), max_size=4))
    real, reads = os.pread, iter(range(2**62))

    def pread(fd, size, offset):
        data = real(fd, size, offset)
        if data and (change := changes.get(next(reads))):
            at, word = change[0] % len(data) & ~3, struct.pack("<Q", change[1])
            return (data[:at] + word + data[at + 8 :])[: len(data)]
        return data

    return patch("os.pread", pread)


def _started(*command):
    """It ends even if we are killed."""
    command = ["setpriv", "--pdeathsig", "KILL", *command]
    child = RUNNING.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    RUNNING.callback(child.kill)
    assert child.stdout.readline() == "started\n"
    return child.pid


@cache
def _python(folder):
    code = "def \u03c0(): print('started', flush=True); __import__('time').sleep(1e5)\n\u03c0()"
    pid = _started(sys.executable, "-ISc", code)
    return pid, Locator().find(pid)


@target(tools=("setpriv",))
def cpython_memory(draw, folder):
    journal = _journal()
    interpreter = Interpreter(*_python(folder), journal.location)
    with closing(interpreter.memory), _torn_reads(draw), suppress(Unreadable):
        for _ in range(4):
            for thread in interpreter.threads():
                journal.stack(interpreter.stack(*thread))
    _assert_names_end(journal)


def _assert_names_end(journal):
    """One that ran on would put the program's data in the recording."""
    frames, journal.new_frames = journal.new_frames, []
    assert not any("\0" in f"{frame.name}{frame.file}" for frame in frames)
    journal.flush()


def _native_sampler(journal):
    return NativeSampler(journal, Modules(journal), PythonSampler(journal, None))


@cache
def _stopped(folder, *command):
    """A sampler that knows a process which stands still, and some samples of it."""
    pid, captures, stopper = _started(*command), [], Stopper()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        while len(captures) < 16:
            time.sleep(0.01)
            for tid in procfs.tids(pid)[:2]:  # Java's main thread is the second
                is_running = procfs.state(pid, tid) == b"R"
                if is_running and (found := stopper.capture(tid, memory.fileno())):
                    captures.append((pid, tid, found.registers, found.stack))
    os.kill(pid, signal.SIGSTOP)
    sampler = _native_sampler(_journal())
    sampler.adopt_process(pid)
    assert sampler.engines.of(pid)
    return sampler, captures


def _use_engine(draw, sampler, captures):
    capture = draw(st.sampled_from(captures))
    sampler.locations(*capture)  # so that only the engine's own reads are changed
    with _torn_reads(draw):
        for memo in _memos(sampler.engines.of(capture[0])):
            memo._known.clear()
        sampler._journal.stack(sampler.locations(*capture))
    _assert_names_end(sampler._journal)


def _memos(owner):
    """Every cache in an engine and its parts."""
    for part in vars(owner).values():
        if type(part).__name__ == "Memo":
            yield part
        elif type(part).__module__.startswith(("wattline.record.jvm", "wattline.record.node")):
            yield from _memos(part)


@target(tools=("java", "setpriv"))
def jvm_memory(draw, folder):
    command = ("java", "-XX:-UsePerfData", _PROGRAMS / "Shares.java", "calls", "1000")
    _use_engine(draw, *_stopped(folder, *command))


@target(tools=("node", "setpriv"))
def v8_memory(draw, folder):
    _use_engine(draw, *_stopped(folder, "node", _PROGRAMS / "shares.cjs", "calls", "1000"))


@st.composite
def _ring(draw, bodies):
    """Records of the kinds that `bodies` draws, some of them cut short."""
    ring = b""
    for kind, body in draw(st.lists(bodies, max_size=8)):
        body += bytes(-len(body) % 8)
        if draw(st.integers(0, 15)) == 15:
            body = body[: 8 * draw(st.integers(0, len(body) // 8))]
        ring += HEADER.pack(kind, draw(st.sampled_from((0, 1, 0x2000))), len(body) + 8) + body
    return ring + draw(st.binary(max_size=7))


def _words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


@st.composite
def _task_record(draw, library):
    """As in perf_event_open(2). The ids are of no process, so none is ever read."""
    pid, tid = (draw(st.integers(_NO_PROCESS, _NO_PROCESS + 1)) for _ in "pt")
    ids, when = struct.pack("<ii", pid, tid), _words(draw(_TIME))
    address = st.integers(0x280, 0x480) | _WORD
    kind = draw(st.sampled_from((9, 10, 3, 7, 4, 14, 2)))
    match kind:
        case 9:  # a sample
            count = this_arch().perf_registers.bit_count()
            stack = draw(st.lists(address, max_size=8))
            size = draw(st.just(8 * len(stack)) | _WORD)
            registers = [draw(address) for _ in range(count)]
            return kind, ids + when + _words(2, *registers, 8 * len(stack), *stack, size)
        case 10:  # a mapping
            path = draw(st.sampled_from((bytes(library), b"//anon", b"[vdso]", b"libmpi.so\xff")))
            place = draw(st.just((0, 0x1000, 0)) | st.tuples(_WORD, _WORD, _WORD))
            body = ids + _words(*place, 0, draw(st.integers(0, 1)), 0, 0) + path
        case 3:  # a name
            body = ids + draw(st.binary(max_size=15))
        case 7 | 4:  # a start or an end
            body = struct.pack("<iiii", pid, tid, tid, pid) + when
        case _:  # a switch, or a count of lost records
            return kind, (_words(1, draw(_WORD)) if kind == 2 else b"") + ids + when
    return kind, body + bytes(8 - len(body) % 8) + ids + when


class _Replay(PerfWatch):
    def _open(self, tids, scale):
        """The target supplies the streams."""


@target(tools=("gcc",))
def perf_records(draw, folder):
    journal, records = _journal(), _task_record(_libraries(folder)[0])
    sampler = MpiSampler(journal, 2) if draw(st.booleans()) else _native_sampler(journal)
    watch = _Replay(journal, sampler, ())
    for ring in (draw(_ring(records)) for _ in range(2)):
        stream = {"take": [ring].copy if ring else list, "was_full": lambda data: len(data) > 300}
        watch._streams.append(SimpleNamespace(**stream, disable=lambda: None))
    watch.drain(1000)
    if isinstance(sampler, NativeSampler):
        sampler._modules.name_fully(0)
        sampler._modules.close()
    journal.flush()


@st.composite
def _counter_record(draw):
    head = struct.pack("<ii", 1, draw(st.integers(1, 2)))
    value, enabled, running, when = draw(_WORD), draw(_WORD), draw(_WORD), draw(_TIME)
    if draw(st.booleans()):
        return 8, head + _words(value, enabled, running, draw(st.integers(1, 2))) + head + _words(
            when
        )
    members = draw(st.just(3) | _WORD)
    return 9, head + _words(when, members, enabled, running, value, 1, draw(_WORD), 2, 0, 3)


@target()
def counter_records(draw, folder):
    journal, names = _journal(), ["cycles", "task_clock"]
    decoder = Decoder(Tally(journal, names, has_frequency=False), 2)
    decoder.leaders, decoder.members = {1: (names, 0)}, dict(enumerate(names, 1))
    decoder.take([draw(_ring(_counter_record()))])
    for chunk in journal.chunks("counts"):
        for rows in chunk.tables.values():
            assert all(0 <= value < np.inf for *_, value in struct.iter_unpack("<qiid", rows))


@target(b"a) R (b\nPPid:\t1\rx")
def proc_files(content, folder):
    """All that a program decides in them: its name, and the names of the files that it maps."""
    name = content.replace(b"/", b"").replace(b"\0", b"")[:200]
    pid, tid = os.getpid(), threading.get_native_id()
    own, path = Path(f"/proc/{pid}/task/{tid}/comm"), folder / os.fsdecode(b"code" + name)
    before = own.read_bytes().removesuffix(b"\n")
    with open(written(path, "code")) as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_EXEC):
        try:
            own.write_bytes(name or b"?")
            assert procfs.stat(pid, tid).parent == os.getppid() and procfs.state(pid, tid) == b"R"
            assert procfs.status(f"{pid}/task/{tid}", "PPid") == str(os.getppid())
            assert path.stat().st_ino in [one.inode for one in procfs.code_mappings(pid)]
        finally:
            own.write_bytes(before)
            path.unlink()
