"""Saves what Numba compiled for one set of argument types, and loads it in another process."""

from __future__ import annotations

import io
import pickle
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from llvmlite import binding
from numba.cloudpickle import cloudpickle
from numba.core.codegen import RuntimeLinker
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from ..available_memory import available_memory
from .files import File
from .fingerprint import Fingerprint
from .origins import environment

_MEMORY_SLACK = 1.5  # Snapshots take at most a quarter of the memory, and may take half.


class _Saved(NamedTuple):
    compiled: tuple[Any, ...]
    symbols: list[str]  # Those that it expects of the process.
    reload_init: list[Any]
    classes: dict[str, type]  # By the names under which the machine code has pickled them.
    memory: int | None


@dataclass
class Entry:
    context: Any
    fingerprint: Fingerprint
    file: File
    memory: int | None = None  # What was available, if the code has been fitted to that.

    @staticmethod
    def of(context: Any, *made_from: Any) -> Entry | None:
        """None if it cannot be cached."""
        fingerprint = Fingerprint.of(environment(context), *made_from)
        if fingerprint is None or (home := fingerprint.home()) is None:
            return None
        file = File.beside(home, fingerprint.digest)
        return Entry(context, fingerprint, file) if file else None

    def load(self) -> CompileResult | None:
        """It leaves out Numba's `refresh`, which imports all that only compiling needs."""
        if (data := self.file.read()) is None:
            return None
        saved: _Saved = _Unpickler(data, self.fingerprint).load()
        if saved.memory and not 1 / _MEMORY_SLACK < available_memory() / saved.memory < 4:
            return None
        rtsys.initialize(self.context)
        import_module("numba.cpython.hashing")  # It defines symbols.
        for initialise in saved.reload_init:
            initialise()
        if not all(map(binding.address_of_symbol, saved.symbols)):
            return None
        # Otherwise a named tuple or an exception from `__main__` would be of a copy of its class.
        cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.update(saved.classes)
        compiled = CompileResult._rebuild(self.context, *saved.compiled)
        compiled.library._reload_init.update(saved.reload_init)  # For callers that are cached.
        # Numba forgets this, and a recursive call from a new signature would not find the code.
        self.context.codegen()._rtlinker.scan_defined_symbols(compiled.library._shared_module)
        return compiled

    def save(self, compiled: CompileResult) -> None:
        library = compiled.library
        module = library._final_module
        needed = [x.name for x in (*module.functions, *module.global_variables) if x.is_declaration]
        has_addresses = library.has_dynamic_globals or any(
            name.startswith(RuntimeLinker.PREFIX) for name in needed
        )
        if has_addresses or not self.fingerprint.is_as_frozen:
            return
        # A class may have several names, if entries that have been loaded gave it some.
        tracked = cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.items()
        saved = _Saved(
            compiled._reduce(),
            [name for name in needed if binding.address_of_symbol(name)],
            list(library._reload_init),
            {name: kind for name, kind in tracked if id(kind) in self.fingerprint.numbers},
            self.memory,
        )
        stream = io.BytesIO()
        try:
            _Pickler(stream, self.fingerprint).dump(saved)
        except (pickle.PicklingError, AttributeError):  # Its result holds something with no name.
            return
        self.file.write(stream.getvalue())


class _Pickler(pickle.Pickler):
    """What the fingerprint has met is found again in the same way, and is never copied."""

    def __init__(self, stream: io.BytesIO, fingerprint: Fingerprint) -> None:
        super().__init__(stream)
        self.numbers = fingerprint.numbers

    def persistent_id(self, value: Any) -> int | None:
        return self.numbers.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, fingerprint: Fingerprint) -> None:
        super().__init__(io.BytesIO(data))
        self.objects = fingerprint.objects

    def persistent_load(self, number: int) -> Any:
        return self.objects[number]


def keep_helpers_private(library: Any) -> None:
    """Numba numbers helpers as it meets them, so in another process a name may be another's."""
    optimise = library._optimize_final_module

    def hide_and_optimise() -> None:
        for function in library._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr and function.name.startswith("_Z"):
                # LLVM may now change its parameters, but would still link others to it by name.
                function.linkage, function.name = "internal", f"{function.name}.private"
        optimise()

    library._optimize_final_module = hide_and_optimise
