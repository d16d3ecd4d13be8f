"""Holds a derivative to its `tape_limit`.

The ordinary version only checks sizes. When one is too large, a version that checkpoints the loop
at fault is compiled and run in its place, so programs whose tapes fit never pay for that.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from numba import types
from numba.core.compiler_lock import global_compiler_lock

from .available_memory import available_memory
from .differentiate.checkpoints import Policy, following
from .disk.entries import Entry
from .disk.recipes import follow, recipe_for
from .errors import UnsupportedError, refusal
from .frontend.values import NumbaType, Typed
from .ir import ops
from .ir.core import Function, Location
from .passes.tape_checks import Site, check_tapes

if TYPE_CHECKING:
    from .dispatch import Derivative

_ALWAYS_FITS = 32 << 20  # Bytes for which the system is not asked, unless there is a limit.
_NOT_COUNTED = "use a `for` loop over `checkpointed(range(...))`, with small steps and no `break`."
_TOO_LATE = (
    "loop over `checkpointed(range(...))`. That is not automatic here, because the size is known"
    " only after the function has written to an argument, printed or drawn random numbers."
)


class _CannotHelp(Exception):
    """No further loop can be checkpointed."""


@dataclass(frozen=True)
class Budget:
    """`limit` is the user's. `room` and `loops` are those of the `Policy` of a later version."""

    limit: int | None
    room: int | None = None
    loops: tuple[Location | None, ...] = ()

    def staged(
        self, owner: Derivative, given: tuple[NumbaType, ...], entry: Entry | None
    ) -> tuple[Function, NumbaType]:
        policy = Policy(self.room or self.limit, self.loops)
        with following(policy):
            function, result_type = owner.staged(owner.with_defaults(given))
        if self.loops and not policy.has_helped:
            raise _CannotHelp
        if entry and self.fits_machine(function):
            entry.memory = available_memory()
        recipe = recipe_for((owner, given)) if entry else None
        judge = partial(_Judge, note_version(owner, given, entry), recipe, self.limit)
        return check_tapes(function, self.limit or _ALWAYS_FITS, judge), result_type

    def fits_machine(self, function: Function) -> bool:
        """Whether the memory that is available now has decided its number of snapshots."""
        return not (self.room or self.limit) and bool(function.body.find(ops.SnapshotStore))


@dataclass
class _Version:
    """One compiled function. It is the request for those that follow it, which take one tuple."""

    owner: Derivative
    given: tuple[NumbaType, ...]
    successors: dict[Budget, Any] = field(default_factory=dict)

    def fingerprinted(self) -> Any:
        return self.owner, self.given

    def __reduce__(self) -> Any:
        return _Version, (self.owner, self.given)

    def stage(self, args: Sequence[Typed]) -> Typed:
        return self.owner.stage(args[0].members())

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    def successor(self, location: Location | None, room: int) -> int:
        """The address of the version that checkpoints one more loop."""
        from .dispatch import Derivative

        owner = self.owner
        budget = Budget(owner.budget.limit, room, (*owner.budget.loops, location))
        if budget not in self.successors:
            first = owner.request if isinstance(owner.request, _Version) else self
            parameters = inspect.signature(lambda args: None)
            options = owner.options | {"post_passes": ()}  # The first version applies them.
            version = Derivative(first, owner.__name__, parameters, options)
            version.budget = budget
            signature = (types.Tuple(first.owner.with_defaults(first.given)),)
            with global_compiler_lock:
                version.compile(signature)
            self.successors[budget] = version.overloads[signature]
        compiled = self.successors[budget]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


_versions: dict[str, _Version] = {}


def note_version(owner: Derivative, given: tuple[NumbaType, ...], entry: Entry | None) -> str:
    """Returns the key by which its machine code asks for it, which outlasts a process if cached."""
    key = entry.fingerprint.digest if entry else uuid4().hex
    _versions[key] = _Version(owner, given)
    return key


class _Judge(NamedTuple):
    key: str
    recipe: bytes | None
    limit: int | None
    site: Site

    def __call__(self, needed: int) -> int | None:
        site = self.site
        limit = self.limit or (available_memory() + needed * site.is_growing) // 2
        if needed < limit:
            return None
        way_out = "keep fewer or smaller snapshots." if site.is_snapshots else _TOO_LATE
        if site.is_early and not site.is_snapshots and self._finds_version():
            # Free memory changes all the time, and each room is compiled for.
            room = self.limit or 1 << max(limit.bit_length() - 1, 0)
            try:
                return _versions[self.key].successor(site.location, room)
            except _CannotHelp:
                way_out = _NOT_COUNTED
            except UnsupportedError as error:
                way_out = f"change what keeps it from being checkpointed:\n{error}"
        what = "snapshots of this loop need" if site.is_snapshots else "tape of this loop needs"
        amount = f"{'at least ' * site.is_growing}{needed:,} bytes"
        source = "`tape_limit`" if self.limit else "half of the available memory"
        reason = f"the {what} {amount}, and {source} is {limit:,}."
        raise MemoryError(*refusal(site.location, reason, f"Raise `tape_limit`, or {way_out}").args)

    def _finds_version(self) -> bool:
        """Code from a caller's cache on disk has none in this process yet."""
        if self.key not in _versions and self.recipe and (made := follow(self.recipe)):
            owner, given = made
            with global_compiler_lock:
                note_version(owner, given, owner.entry_for(given))
        return self.key in _versions
