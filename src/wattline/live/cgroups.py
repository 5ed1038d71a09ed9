"""Which container, service or other control group a process belongs to."""

import json
import os
import re
from contextlib import suppress
from typing import Any, NamedTuple

from wattline.record import procfs

_ID = re.compile(r"(?:(.*)[-:])?([0-9a-f]{64})(?:\.scope)?")
_RUNTIMES = {"docker": "docker", "libpod": "podman", "crio": "cri-o", "containerd": "containerd"}
_GUEST = re.compile(r"lxc\.payload\.(.+)|machine-(.+)\.scope|systemd-nspawn@(.+)\.service")
_POD = re.compile(r"pod([0-9a-f]{8})[-_0-9a-f]{24,}")
_USER_MANAGER = re.compile(r"user@(\d+)\.service")
_ESCAPE = re.compile(r"\\x([2-7][0-9a-f])")
_SHORT_ID = 12
_LARGEST_FILE_BYTES = 2**22


class Owner(NamedTuple):
    """Whom a row stands for: a process, a cgroup, or a part of the total such as idle."""

    kind: str
    name: str
    pid: int | None = None
    cgroup: str | None = None  # the name of a process's cgroup row
    id: str | None = None  # a container's


class Cgroup(NamedTuple):
    path: str
    owner: Owner
    usage_file: str | None  # the kernel's count of its CPU time, descendants included

    def cpu_s(self) -> float | None:
        words = (self.usage_file and procfs.read(self.usage_file, 64)) or b""
        with suppress(ValueError):
            if words.startswith(b"usage_usec"):
                return int(words.split()[1]) / 1e6
            return int(words) / 1e9
        return None


class Cgroups:
    def __init__(self, root: str = "/") -> None:
        self._root = root
        self._known: dict[bytes, Cgroup] = {}
        self._mounts: dict[str, tuple[str, str]] = {}
        with suppress(OSError), open(f"{root}/proc/self/mountinfo", "rb") as file:
            for line in map(os.fsdecode, file):
                mount, _, source = (part.strip().split(" ") for part in line.partition(" - "))
                if len(mount) < 5:
                    continue
                if source[:1] == ["cgroup2"]:
                    self._mounts.setdefault("", (mount[3], mount[4]))
                elif source[:1] == ["cgroup"] and "cpuacct" in source[-1].split(","):
                    self._mounts.setdefault("cpuacct", (mount[3], mount[4]))

    def of(self, pid: int) -> Cgroup | None:
        text = procfs.read(f"{self._root}/proc/{pid}/cgroup", 16384)
        if text is None:
            return None
        if text not in self._known:
            self._known[text] = self._parse(text.decode(errors="replace"))
        return self._known[text]

    def keep_only(self, used: set[Cgroup]) -> None:
        self._known = {text: group for text, group in self._known.items() if group in used}

    def _parse(self, text: str) -> Cgroup:
        paths: dict[str, str] = {}
        for line in text.splitlines():
            controllers, _, path = line.partition(":")[2].partition(":")
            paths |= dict.fromkeys(controllers.split(","), path.removesuffix(" (deleted)"))
        # Under v1 a process has a place in each hierarchy, and most of them may be the root.
        places = [paths.get(name, "/") for name in ("", "name=systemd", "cpuacct")]
        places = [path for path in (*places, *paths.values()) if path.strip("/")] or ["/"]
        path = next((path for path in places if _ID.search(path)), places[0])
        return Cgroup(path, self._owner(path), self._usage_file(path, paths))

    def _usage_file(self, path: str, paths: dict[str, str]) -> str | None:
        if path == "/" or "/.." in path:  # the root's count is the whole machine's
            return None
        for hierarchy, name in (("", "cpu.stat"), ("cpuacct", "cpuacct.usage")):
            if paths.get(hierarchy) == path and hierarchy in self._mounts:
                top, folder = self._mounts[hierarchy]
                return f"{self._root}{folder}/{path.removeprefix(top)}/{name}"
        return None

    def _owner(self, path: str) -> Owner:
        parts = [_ESCAPE.sub(lambda code: chr(int(code[1], 16)), part) for part in path.split("/")]
        for above, part in zip(["", *parts], parts, strict=False):
            if (found := _ID.fullmatch(part)) and "conmon" not in part:
                return self._container(path, found[1] or above, found[2])
            if found := _GUEST.fullmatch(part):
                if not (name := found[found.lastindex or 0]).startswith("qemu-"):
                    return Owner("container", name)
                return Owner("machine", name)
        units = [part for part in parts if part.endswith((".service", ".scope"))]
        if not units:
            return Owner("cgroup", path)
        if len(units) > 1 and (user := _USER_MANAGER.fullmatch(units[0])):
            return Owner("systemd", f"user-{user[1]}/{units[1]}")
        return Owner("systemd", units[0])

    def _container(self, path: str, hint: str, full_id: str) -> Owner:
        short_id = full_id[:_SHORT_ID]
        if "kubepods" in path:
            pod = _POD.search(path)
            unnamed = f"pod-{pod[1]}/{short_id}" if pod else short_id
            return Owner("kubernetes", self._pod_name(full_id) or unnamed, id=short_id)
        kind = next((kind for word, kind in _RUNTIMES.items() if word in hint), "container")
        name = None
        # Names come from the runtimes' files, where we may read them, and never from a daemon.
        with suppress(ValueError, LookupError, TypeError):
            if kind == "docker":
                name = self._json(f"var/lib/docker/containers/{full_id}/config.v2.json")["Name"]
            elif kind == "podman":
                name = self._podman_name(full_id)
        return Owner(kind, str(name or short_id).lstrip("/"), id=short_id)

    def _pod_name(self, full_id: str) -> str | None:
        with suppress(OSError, ValueError):
            for link in os.listdir(f"{self._root}/var/log/containers"):
                if link.endswith(ending := f"-{full_id}.log"):
                    pod, namespace, container = link.removesuffix(ending).split("_")
                    return f"{namespace}/{pod}/{container}"
        return None

    def _podman_name(self, full_id: str) -> object:
        for folder in ("var/lib", os.path.expanduser("~/.local/share")):
            for one in self._json(
                f"{folder}/containers/storage/overlay-containers/containers.json"
            ):
                if one["id"] == full_id:
                    return one["names"][0]
        return None

    def _json(self, path: str) -> Any:
        return json.loads(procfs.read(f"{self._root}/{path}", _LARGEST_FILE_BYTES) or "[]")
