"""pprof's profile.proto: joules and CPU time on stacks, with the task as labels."""

from functools import cache
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from wattline.core.arrays import Floats, Ints, running_total
from wattline.core.frame import Frame
from wattline.core.profile import Profile
from wattline.core.units import NS_PER_S
from wattline.views.export.encoding import Strings
from wattline.views.export.labels import notes, title
from wattline.views.export.stacks import Stacks, functions_of


class _Field(NamedTuple):
    number: int
    type: str = "int64"
    repeated: bool = False


# The part of profile.proto that we write. Its ids and flags are encoded as int64 is.
_MESSAGES = {
    "ValueType": {"type": _Field(1), "unit": _Field(2)},
    "Label": {"key": _Field(1), "str": _Field(2)},
    "Sample": {
        "location_id": _Field(1, repeated=True),
        "value": _Field(2, repeated=True),
        "label": _Field(3, "Label", True),
    },
    "Mapping": {
        "id": _Field(1),
        "has_functions": _Field(7),
        "has_filenames": _Field(8),
        "has_line_numbers": _Field(9),
    },
    "Line": {"function_id": _Field(1), "line": _Field(2)},
    "Location": {"id": _Field(1), "mapping_id": _Field(2), "line": _Field(4, "Line", True)},
    # No system_name: with one, pprof would demangle Python's `<module>` into nothing.
    "Function": {
        "id": _Field(1),
        "name": _Field(2),
        "filename": _Field(4),
        "start_line": _Field(5),
    },
    "Profile": {
        "sample_type": _Field(1, "ValueType", True),
        "sample": _Field(2, "Sample", True),
        "mapping": _Field(3, "Mapping", True),
        "location": _Field(4, "Location", True),
        "function": _Field(5, "Function", True),
        "string_table": _Field(6, "string", True),
        "time_nanos": _Field(9),
        "duration_nanos": _Field(10),
        "period_type": _Field(11, "ValueType"),
        "comment": _Field(13, repeated=True),
        "default_sample_type": _Field(14),
    },
}
_IDLE, _OTHERS, _UNATTRIBUTED = "(idle)", "(other processes)", "(unattributed)"
# After CPU time. Each includes those that follow it, and the last is the default.
_ENERGY_TYPES = ("total_energy", "energy", "active_energy")
_MOST_NANOJOULES = 2.0**62


def write(profile: Profile, file: BinaryIO) -> None:
    _Writer(profile, file).write()


@cache
def _message_class() -> Any:
    schema = descriptor_pb2.FileDescriptorProto(name="profile.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for name, (number, kind, repeated) in fields.items():
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Profile"))


class _Writer:
    """Protocol buffers written one after another read as one, so samples go out in batches."""

    def __init__(self, profile: Profile, file: BinaryIO) -> None:
        self._profile, self._file = profile, file
        self._strings = Strings()
        self._stacks = Stacks(profile, lines=True, tasks_as_frames=True)
        self._frames = list(self._stacks.tree.frames)
        # A meter's log alone tells nothing of the program, and unknown is not zero.
        self._types = _ENERGY_TYPES if profile.active_j is not None else _ENERGY_TYPES[:2]
        fits = (profile.total_j or 0) * 1e9 < _MOST_NANOJOULES
        self._unit, self._per_joule = ("nanojoules", 1e9) if fits else ("millijoules", 1e3)
        self._spare = _message_class()()  # holds the samples that have only labels
        self._labels = [
            self._labelled(
                node=node.name,
                rank=(process := node.processes[thread.process]).rank,
                process=process.name,
                pid=process.pid,
                thread=thread.name,
                tid=thread.tid,
            )
            for node in profile.nodes
            for thread in node.threads
        ]

    def write(self) -> None:
        if self._profile.active_j is not None:
            self._write_stacks()
        self._write_remainders()
        self._write_tables()

    def _labelled(self, **labels: object) -> Any:
        """A sample to merge into those that have these labels."""
        sample = self._spare.sample.add()
        for key, value in labels.items():
            if value is not None:
                sample.label.add(key=self._strings[key], str=self._strings[str(value)])
        return sample

    def _write_stacks(self) -> None:
        counts = [len(node.threads) for node in self._profile.nodes]
        totals = self._stacks.totals(np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1]))
        energy, cpu = _whole(totals.joules * self._per_joule), _whole(totals.cpu_s * NS_PER_S)
        entries = zip(totals.group, cpu, energy, strict=True)
        for paths in self._stacks.paths(totals.stack, np.arange(len(self._frames)) + 1):
            batch = _message_class()()
            for path, (thread, cpu_ns, amount) in zip(
                paths, islice(entries, len(paths)), strict=True
            ):
                values = (cpu_ns, amount, amount, amount)
                sample = batch.sample.add(location_id=path[::-1], value=values)
                sample.MergeFrom(self._labels[thread])
            self._file.write(batch.SerializeToString())

    def _write_remainders(self) -> None:
        """Energy that belongs to no stack, so that the wider types add up as well."""
        batch = _message_class()()
        locations: dict[str, int] = {}

        def add(name: str, joules: float | None, types: int, labels: Any) -> None:
            if not joules:
                return
            if name not in locations:
                self._frames.append(Frame(name))
                locations[name] = len(self._frames)
            values = [round(joules * self._per_joule)] * types + [0] * (len(self._types) - types)
            batch.sample.add(location_id=[locations[name]], value=[0, *values]).MergeFrom(labels)

        thread_labels = iter(self._labels)
        for node in self._profile.nodes:
            split, labels = node.split, self._labelled(node=node.name)
            for idle_j in node.thread_idle_j.tolist():
                add(_IDLE, split.idle_j and idle_j, 2, next(thread_labels))
            add(_OTHERS, split.others_j, 1, labels)
            add(_UNATTRIBUTED, split.unattributed_j, 2 if split.active_j is None else 1, labels)
        self._file.write(batch.SerializeToString())

    def _write_tables(self) -> None:
        profile, strings = self._profile, self._strings
        cpu = {"type": strings["cpu"], "unit": strings["nanoseconds"]}
        energies = [
            {"type": strings[f"{profile.origin}_{name}"], "unit": strings[self._unit]}
            for name in self._types
        ]
        tables = _message_class()(
            sample_type=[cpu, *energies],
            default_sample_type=energies[-1]["type"],
            period_type=cpu,
            time_nanos=round((profile.start_unix_s or 0) * NS_PER_S),
            duration_nanos=round(profile.duration_s * NS_PER_S),
            comment=[strings[line] for line in (title(profile), *notes(profile))],
        )
        # Tells pprof that the names are final, so that it looks for no binary.
        tables.mapping.add(id=1, has_functions=1, has_filenames=1, has_line_numbers=1)
        functions, function_of = functions_of(self._frames)
        for number, function in enumerate(functions, 1):
            name, file = strings[function.name], strings[function.file or function.module or ""]
            tables.function.add(id=number, name=name, filename=file, start_line=function.line)
        for number, (frame, index) in enumerate(zip(self._frames, function_of, strict=True), 1):
            line = {"function_id": index + 1, "line": frame.line}
            tables.location.add(id=number, mapping_id=1, line=[line])
        tables.string_table.extend(strings.texts)
        self._file.write(tables.SerializeToString())


def _whole(amounts: Floats) -> Ints:
    """Rounded so that the errors do not add up."""
    return np.diff(np.round(running_total(amounts))).astype(np.int64)
