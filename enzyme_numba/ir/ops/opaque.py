"""Code that is not modelled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import Effects, Op, Value
from ..types import BOOL, Type, is_reference


@dataclass(eq=False)
class Foreign:
    """Code that the host compiler lowers. The defaults assume the worst about it."""

    name: str
    result_types: tuple[Type, ...]
    writes: bool = True  # It may change what its operands refer to.
    aliases: bool = True  # Its results and operands may come to refer to each other.
    external: bool = True
    raises: bool = True
    draws: bool = field(default=False, kw_only=True)  # All that is external is the random state.
    reinterprets: bool = False  # It may pass the bits of floats off as integers.
    # What it does to lists that have been opened into arrays, if it is one of their basic ops.
    on_opened_lists: Callable[[Sequence[Value]], Any] | None = None
    has_rule: bool = False  # It is differentiated as a whole, by a hand-written rule.
    # These hold places among the operands.
    spared: frozenset[int] = frozenset()  # It never writes to them.
    scratch: frozenset[int] = frozenset()  # What it writes to them has no derivative.
    linear_in: frozenset[int] = frozenset()
    catches: bool = False  # It never raises, and its first result says whether it would have.
    contents: Any = field(default=None, kw_only=True)  # Those of a small frozen array.
    way_out: str = ""  # What to tell a user who needs its derivative.

    def expand(self, args: Sequence[Value]) -> Sequence[Value] | None:
        """Emit ops that do the same, or return None if there are none."""
        return None


# Stands for "nothing is raised", as the condition of an `if` whose first arm is inside a `try`.
TRY = Foreign("try", (BOOL,), writes=False, aliases=False, external=False, raises=False)
# Ends the forward sweep in split mode, after which the caller may change its operands.
PAUSE = Foreign("pause", (), aliases=False, raises=False)


@dataclass(eq=False)
class Opaque(Op):
    mnemonic = "opaque"
    code: Foreign
    args: tuple[Value, ...]

    def result_types(self) -> Sequence[Type]:
        return self.code.result_types

    def effects(self) -> Effects:
        references = tuple(arg for arg in self.args if is_reference(arg.type))
        return Effects(references, self.written(), self.code.raises, self.code.external)

    def written(self, besides: frozenset[int] = frozenset()) -> tuple[Value, ...]:
        safe = self.code.spared | besides
        exposed = (arg for at, arg in enumerate(self.args) if self.code.writes and at not in safe)
        return tuple(arg for arg in exposed if is_reference(arg.type))


@dataclass(eq=False)
class Global(Opaque):
    """A constant that is not a number: a frozen array, say, or a string."""

    mnemonic = "global"
    pure = True

    def effects(self) -> Effects:
        return Effects()
