"""Shows the reverse sweep which of its parameters overlap, once it is a function of its own.

Passes take it that parameters do not, but residuals can: a tape may hold pointers to the shadows
of swapped arrays, beside those shadows themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..analysis.aliasing import Aliases
from ..analysis.flows import reachable
from ..ir import builder as b
from ..ir.core import ONE, ZERO, Value
from ..ir.types import ArrayType, Type


class Overlaps:
    """`changed` are the roots that the reverse sweep writes to."""

    def __init__(self, residuals: Sequence[Value], aliases: Aliases, changed: set[Value]) -> None:
        self.aliases, self.residuals = aliases, residuals
        arrays = [x for x in residuals if isinstance(x.type, ArrayType)]
        names = [aliases.roots[x] for x in arrays]
        tables = sorted(aliases.reach(arrays), key=hash)
        held = [aliases.contents[x] for x in tables if isinstance(x.type, ArrayType)]
        self.together: dict[Value, set[Value]] = defaultdict(set)
        for roots in (*names, *held):
            for root in roots:
                self.together[root] |= roots

        def is_shared(roots: set[Value]) -> bool:
            group = reachable(roots, self.together)
            return sum(not group.isdisjoint(x) for x in (*names, *held)) > 1 and bool(
                group & changed
            )

        self.places = [
            k
            for k, x in enumerate(residuals)
            if x in arrays
            and (is_shared(aliases.roots[x]) or (aliases.reach([x]) - aliases.roots[x]) & changed)
        ]

    def shown(self, given: Sequence[Value], never: Value) -> list[Value]:
        """The residuals again, but for a branch in which those that may overlap are one array."""
        tokens: dict[tuple[Value | None, Type], Value] = {}

        def token(type_: ArrayType, roots: set[Value]) -> Value:
            key = min(reachable(roots, self.together), key=hash, default=None), type_.element
            if key not in tokens:
                tokens[key] = b.alloc(type_.element, [1])
            found = b.reshape(tokens[key], [ONE] * type_.ndim)
            if isinstance(type_.element, ArrayType):
                inner = token(
                    type_.element, set().union(*(self.aliases.contents[x] for x in roots))
                )
                b.store(found, [ZERO] * type_.ndim, inner)
            return found

        def as_one() -> list[Value]:
            shared = (self.residuals[k] for k in self.places)
            return [token(x.array_type, self.aliases.roots[x]) for x in shared]

        found = b.if_else(never, as_one, lambda: [given[k] for k in self.places], rare=True)
        return [dict(zip(self.places, found)).get(k, x) for k, x in enumerate(given)]
