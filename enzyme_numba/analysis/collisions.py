"""Whether two threads, or two iterations of a loop, can reach the same element.

Suppose that two runs of some accesses do. Their indices are then equal, and an index such as
`i * n + j` with `0 <= j < n` gives its digits away: both runs had the same `i` and the same `j`.
If that leads to every coordinate of the thread, the two runs were the same thread after all.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from ..ir import ops
from ..ir.core import ONE, Block, Op, Value
from ..ir.types import I64
from .aliasing import Aliases
from .polynomials import Monomial, Polynomial
from .ranges import Ranges, conditions_holding

Equation = tuple[Polynomial, Polynomial]  # One side for each of the two runs.


class _NeverMeet(Exception):
    pass


class _Meeting:
    """What two runs of accesses inside `scope` have in common, if they reach one element."""

    def __init__(
        self, scope: Op, first: ops.Access, second: ops.Access, aliases: Aliases, ranges: Ranges
    ) -> None:
        self.scope, self.aliases, self.ranges = scope, aliases, ranges
        self.blocks = first.parent, second.parent
        self.common: set[Value] = set()
        indices = map(ranges.polynomials.indices, (first, second))
        self.equations: list[Equation] = list(zip(*indices))
        for zero in self._zeros_in(first.parent):
            if zero in self._zeros_in(second.parent):
                self.equations.append((zero, zero))

    def _zeros_in(self, block: Block) -> Iterator[Polynomial]:
        for test, holds in conditions_holding(block):
            if test.name == ("eq" if holds else "ne") and test.args[0].type == I64:
                yield self.ranges.polynomials[test.args[0]] - self.ranges.polynomials[test.args[1]]

    def implies_same(self, wanted: Iterable[Value], given: Iterable[Value] = ()) -> bool:
        self.common.update(given)
        try:
            size = -1
            while size < (size := len(self.common)):
                self.equations = [rest for pair in self.equations for rest in self._solve(*pair)]
        except _NeverMeet:
            return True
        return self.common.issuperset(wanted)

    def _is_common(self, value: Value) -> bool:
        op = value.owner
        if value in self.common or not self.scope.encloses(value):
            return True
        steady = isinstance(op, ops.Load) and not self.aliases.writes_to(self.scope, op.array)
        if isinstance(op, Op) and (op.pure or steady) and all(map(self._is_common, op.operands)):
            self.common.add(value)
        return value in self.common

    def _split(self, side: Polynomial) -> tuple[Polynomial, Polynomial]:
        """The terms that may differ between the runs, and the others."""
        own = {m: c for m, c in side.terms.items() if not all(map(self._is_common, m))}
        return Polynomial(own), side - Polynomial(own)

    def _solve(self, first: Polynomial, second: Polynomial) -> list[Equation]:
        """Note what follows from an equation, and return what is left of it."""
        (x, x_rest), (y, y_rest) = self._split(first), self._split(second)
        gap = x_rest - y_rest
        if not (x.terms or y.terms):
            if gap.number:
                raise _NeverMeet
            return []
        if x == y and gap.number == 0 and (atom := self._only_unknown(x)) is not None:
            return self._learn(atom)
        for sides in ((x + gap, y), (x, y - gap), (first, second)):
            for sign in (1, -1):
                if digits := self._digits(sides[0] * sign, sides[1] * sign):
                    return [rest for pair in digits for rest in self._solve(*pair)]
        return [(first, second)]

    def _only_unknown(self, side: Polynomial) -> Value | None:
        unknown = [atom for atom in side.atoms if not self._is_common(atom)]
        slope, _ = side.split(unknown[0])
        if len(unknown) > 1 or unknown[0] in slope.atoms:
            return None
        nonzero = slope.number or self.ranges.nonnegative(slope - 1, self.blocks[0])
        return unknown[0] if nonzero else None

    def _learn(self, atom: Value) -> list[Equation]:
        """A quotient and its remainder give their dividend away, and a wider copy its source."""
        self.common.add(atom)
        op, source = atom.owner, None
        if isinstance(op, ops.Apply) and op.name in ("floordiv", "mod"):
            known = (value.owner for value in self.common)
            names = {x.name for x in known if isinstance(x, ops.Apply) and x.args == op.args}
            if names >= {"floordiv", "mod"} and self._is_common(op.args[1]):
                source = op.args[0]
        elif isinstance(op, ops.Cast) and isinstance(narrowed := op.value.owner, ops.Cast):
            source = narrowed.value if narrowed.exact else None
        if source is None or source.type != I64:
            return []
        return self._solve(self.ranges.polynomials[source], self.ranges.polynomials[source])

    def _digits(self, first: Polynomial, second: Polynomial) -> list[Equation]:
        """Equations for the quotients and for the remainders by some base, if there is one."""
        for factors, number in self._bases(first, second):
            base = Polynomial({factors: number})
            halves = [_divided(side, factors, number) for side in (first, second)]
            if any(rest.terms for _, rest in halves) and all(
                self.ranges.nonnegative(rest, block)
                and self.ranges.nonnegative(base - rest - 1, block)
                for (_, rest), block in zip(halves, self.blocks)
            ):
                return list(zip(*halves))
        return []

    def _bases(self, *sides: Polynomial) -> list[tuple[Monomial, int]]:
        terms = (term for side in sides for term in self._split(side)[0].terms.items())
        found = {(tuple(filter(self._is_common, m)), abs(c)): None for m, c in terms}
        return [base for base in found if base != ((), 1)]


def _divided(side: Polynomial, factors: Monomial, number: int) -> tuple[Polynomial, Polynomial]:
    """The quotient of the terms that a monomial divides, and the other terms."""
    quotient, rest = {}, {}
    for monomial, coefficient in side.terms.items():
        if Counter(factors) <= Counter(monomial) and coefficient % number == 0:
            others = (Counter(monomial) - Counter(factors)).elements()
            quotient[tuple(others)] = coefficient // number
        else:
            rest[monomial] = coefficient
    return Polynomial(quotient), Polynomial(rest)


class Collisions:
    def __init__(self, aliases: Aliases) -> None:
        self.aliases, self.ranges = aliases, Ranges()

    def _kept_apart(
        self,
        scope: Op,
        first: ops.Access,
        second: ops.Access,
        wanted: Iterable[Value],
        given: Iterable[Value] = (),
    ) -> bool:
        if not self.aliases.may_alias(first.array, second.array):
            return True
        same = first.array is second.array and not self.aliases.may_repeat(first.array)
        fixed = not scope.encloses(first.array) or isinstance(first.array.owner, ops.SharedAlloc)
        meeting = _Meeting(scope, first, second, self.aliases, self.ranges)
        return same and fixed and meeting.implies_same(wanted, given)

    def between_iterations(self, loop: ops.For, first: ops.Access, second: ops.Access) -> bool:
        return not self._kept_apart(loop, first, second, [loop.index])

    def at_all(self, first: ops.Access, second: ops.Access) -> bool:
        """Whether they may ever reach one element of a launch's arrays, even in one thread."""
        launch = ops.launch_around(first)
        assert launch
        return not self._kept_apart(launch, first, second, [Value(I64)])

    def between_blocks(self, access: ops.Access) -> bool:
        """Whether threads of another block may use the element that this access does."""
        launch = ops.launch_around(access)
        assert launch
        if all(map(launch.encloses, self.aliases.roots[access.array])):
            return False
        others = launch.body.find(ops.Access)
        return not all(self._kept_apart(launch, access, x, _block_axes(launch)) for x in others)

    def between_threads(
        self, first: ops.Access, second: ops.Access, within_block: bool = False
    ) -> bool:
        """Whether two threads may make these accesses to one element with no barrier between."""
        launch = ops.launch_around(first)
        assert launch
        roots = self.aliases.roots[first.array]
        if not any(map(launch.shares, roots)):
            return False
        threads = [index for index, n in zip(launch.thread_index, launch.block) if n > 1]
        blocks = _block_axes(launch)
        if not (within_block or all(map(launch.encloses, roots))):
            return not self._kept_apart(launch, first, second, threads + blocks)
        if _last_barriers(first).isdisjoint(_last_barriers(second)):
            return False
        given = [*blocks, *_counters_in_step(first, second)]
        return not self._kept_apart(launch, first, second, threads, given)


def _block_axes(launch: ops.Launch) -> list[Value]:
    return [index for index, n in zip(launch.block_index, launch.grid) if n is not ONE]


def _last_barriers(op: Op) -> set[Op]:
    """The barriers that a thread may have passed last, and the launch if that may be none."""
    found: set[Op] = set()
    while not isinstance(op, ops.Launch):
        block = op.parent
        assert block.owner
        if _ends_with(block.ops[: block.ops.index(op)], found):
            return found
        if isinstance(block.owner, ops.Loop):
            _ends_with(block.ops, found)
        op = block.owner
    return found | {op}


def _ends_with(some_ops: list[Op], found: set[Op]) -> bool:
    """Add the barriers that may be the last to run among some ops, and say if one is sure to."""
    for op in reversed(some_ops):
        found.update(inner for inner in op.walk() if isinstance(inner, ops.Barrier))
        if isinstance(op, ops.Barrier):
            return True
    return False


def _counters_in_step(first: Op, second: Op) -> Iterator[Value]:
    """The indices of loops in which barriers keep the two ops in the same iteration."""

    def stretch(op: Op, loop: ops.Loop) -> int:
        top = next(x for x in (op, *op.ancestors()) if x.parent is loop.body)
        earlier = loop.body.ops[: loop.body.ops.index(top)]
        return sum(isinstance(x, ops.Barrier) for x in earlier)

    for loop in first.ancestors():
        if isinstance(loop, ops.Loop) and loop in second.ancestors():
            has_barrier = any(isinstance(op, ops.Barrier) for op in loop.body.ops)
            if has_barrier and stretch(first, loop) == stretch(second, loop):
                yield loop.index
