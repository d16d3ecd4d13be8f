"""How much more memory this process can have."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MACHINE = Path("/proc/meminfo")
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller that a process lists: the limit, the use, and the part that can be dropped.
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def available_memory() -> int:
    """In bytes, within the limits of a container."""
    return max(min([_room_on_machine(), *_room_in_control_groups()]), 0)


def _room_on_machine() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX, which starts with its own size.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[2])
    with suppress(OSError, IndexError):
        return 1024 * int(_MACHINE.read_text().partition("MemAvailable:")[2].split()[0])
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _room_in_control_groups() -> Iterator[int]:
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        # Any group above may have the limit, and a container sees its own as the root.
        for group in (Path(path), *Path(path).parents) if controller in _FILES else ():
            folder = _ALL_GROUPS / controller / group.relative_to("/")
            limit, used, idle = _FILES[controller]
            with suppress(OSError, ValueError):  # The group is hidden, or its limit is "max".
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + int(counts.get(idle, 0))
