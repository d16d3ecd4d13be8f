"""One checked file for each entry. With no index, writers need no lock."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from uuid import uuid4

from numba.core.caching import CompileResultCacheImpl

_MOST_FILES = 64  # For one function. Each edit of a program leaves some behind.
_CHECK_SIZE = hashlib.sha256().digest_size


class File:
    def __init__(self, folder: Path, family: str, key: str) -> None:
        self.folder, self.family, self.key = folder, family, key
        self.path = folder / f"{family}.{key[:32]}.enzyme"

    @staticmethod
    def beside(function: FunctionType, key: str) -> File | None:
        """In the folder that Numba would use for the function, if there is one."""
        try:
            folder = CompileResultCacheImpl(function).locator.get_cache_path()
        except (RuntimeError, OSError):
            return None
        name = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"
        return File(Path(folder), "".join(c for c in name if c.isalnum() or c in "._")[:80], key)

    def _check(self, data: bytes) -> bytes:
        return hashlib.sha256(self.key.encode() + data).digest()

    def read(self) -> bytes | None:
        """None if it is absent or damaged."""
        try:
            whole = self.path.read_bytes()
        except OSError:
            return None
        data = whole[_CHECK_SIZE:]
        return data if whole[:_CHECK_SIZE] == self._check(data) else None

    def write(self, data: bytes) -> None:
        """A full disk is no reason for a derivative to fail."""
        draft = self.folder / f"{self.family}.{uuid4().hex}.enzyme"  # If left, it too is pruned.
        with suppress(OSError):
            draft.write_bytes(self._check(data) + data)
            draft.replace(self.path)
            files = sorted(self.folder.glob(f"{self.family}.*.enzyme"), key=os.path.getmtime)
            for old in files[:-_MOST_FILES]:
                old.unlink()
