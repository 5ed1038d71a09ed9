"""Live power by process and by cgroup. docs/live.md describes these names."""

from wattline.live.server import Server, serve
from wattline.live.snapshot import Snapshot, top

__all__ = ["Server", "Snapshot", "serve", "top"]
