"""Bounds on integers, from loop ranges, enclosing conditions and the meaning of a few ops."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import ops
from ..ir.core import Block, Op, Value, constant
from ..ir.types import BOOL, I64
from .polynomials import Polynomial, Polynomials, literal

_EFFORT = 60  # Substitutions for one question, after which the answer is "not known".


def axes_of(op: Op) -> list[tuple[Value, Value | None]]:
    """The index and the count of each loop that `op` is. A `while` has no count."""
    if isinstance(op, ops.Generic):
        return list(zip(op.body.args, op.extents))
    if isinstance(op, ops.Loop):
        return [(op.index, op.count if isinstance(op, ops.For) else None)]
    return []


def _counts_around(value: Value) -> dict[Value, Value | None]:
    owner = value.owner.owner if isinstance(value.owner, Block) else None
    if isinstance(owner, ops.Launch):
        return dict(zip(owner.body.args, [*map(constant, owner.block), *owner.grid]))
    return dict(axes_of(owner)) if owner else {}


def _comparisons(condition: Value, holds: bool) -> Iterator[tuple[ops.Apply, bool]]:
    op = condition.owner
    if not isinstance(op, ops.Apply):
        return
    if op.name == "not" or op.name == ("and" if holds else "or"):
        for arg in op.args:
            yield from _comparisons(arg, holds != (op.name == "not"))
    else:
        yield op, holds


def conditions_holding(block: Block) -> Iterator[tuple[ops.Apply, bool]]:
    """The tests whose outcome is known whenever `block` runs, each with that outcome."""
    while (op := block.owner) is not None:
        if isinstance(op, ops.If):
            yield from _comparisons(op.condition, block is op.then)
        block = op.parent


class Ranges:
    def __init__(self) -> None:
        self.polynomials = Polynomials()
        self._facts: dict[Block, list[Polynomial]] = {}
        self._rising: dict[Value, bool] = {}
        self._effort = 0

    def nonnegative(self, claim: Polynomial, block: Block) -> bool:
        """Whether `claim >= 0` whenever `block` runs."""
        self._effort = _EFFORT
        return self._prove(claim, self._facts_in(block))

    def bound_outside(self, op: Op, value: Polynomial, upper: bool) -> Polynomial | None:
        """A bound, over all of `op`, in values that are known before it."""
        return next(filter(None, self.bounds_outside(op, value, upper)), None)

    def bounds_outside(self, op: Op, value: Polynomial, upper: bool) -> list[Polynomial | None]:
        """One such bound for each operand of a `min` or `max`, or None for one that has none."""
        atom = next(filter(op.encloses, value.atoms), None)
        if atom is None:
            return [value]
        slope, rest = value.split(atom)
        simple = atom in _counts_around(atom) or isinstance(atom.owner, ops.Apply)
        if slope.step is None or any(map(op.encloses, slope.atoms)) or not simple:
            return [None]
        options = self._bounds(atom, upper == (slope.step > 0), [])
        replaced = (slope * option[0] + rest for option in options if len(option) == 1)
        return [x for bound in replaced for x in self.bounds_outside(op, bound, upper)] or [None]

    def _facts_in(self, block: Block) -> list[Polynomial]:
        if block not in self._facts:
            op, own = block.owner, []
            if isinstance(op, ops.If):
                tests = _comparisons(op.condition, block is op.then)
                own = [gap for test in tests for gap in self._gaps(*test)]
            elif isinstance(op, ops.Launch):
                own = [self.polynomials[count] - 1 for count in op.grid]
            elif op is not None:
                own = [self.polynomials[count] - 1 for _, count in axes_of(op) if count is not None]
            self._facts[block] = own + (self._facts_in(op.parent) if op else [])
        return self._facts[block]

    def _gaps(self, test: ops.Apply, holds: bool) -> Iterator[Polynomial]:
        if test.name in ("lt", "le") and test.args[0].type == I64:
            low, high = (self.polynomials[arg] for arg in test.args)
            gap = high - low - (test.name == "lt")
            yield gap if holds else gap * -1 - 1

    def _prove(self, claim: Polynomial, facts: list[Polynomial]) -> bool:
        """Replace the newest atom by one of its bounds, and try again."""
        if claim.number is not None:
            return claim.number >= 0
        self._effort -= 1
        if self._effort < 0:
            return False
        if any(claim.exceeds(fact) for fact in facts):
            return True
        atom = claim.atoms[0]
        slope, rest = claim.split(atom)
        upper = not self._prove(slope, facts)
        if upper and not self._prove(slope * -1, facts):
            return False
        return any(
            all(self._prove(slope * bound + rest, facts) for bound in option)
            for option in self._bounds(atom, upper, facts)
        )

    def _bounds(
        self, atom: Value, upper: bool, facts: list[Polynomial]
    ) -> Iterator[list[Polynomial]]:
        """Each option lists polynomials, at least one of which bounds the atom."""
        of, op = self.polynomials, atom.owner
        if atom in (counts := _counts_around(atom)):
            if not upper:
                yield [literal(0)]
            elif (count := counts[atom]) is not None:
                yield [of[count] - 1]
        elif isinstance(op, ops.Apply):
            yield from self._bounds_of_primitive(op, upper, facts)
        elif isinstance(op, ops.Select):
            yield [of[op.if_true], of[op.if_false]]
        elif isinstance(op, ops.Cast) and op.value.type == BOOL:
            yield [literal(upper)]
        elif not upper and isinstance(op, ops.Dim):
            yield [literal(0)]
        elif not upper and (start := self._start_if_rising(atom)) is not None:
            yield [of[start]]
        for fact in facts:
            slope, rest = fact.split(atom)
            if slope.number == (-1 if upper else 1) and fact.atoms[0] is atom:
                yield [rest if upper else rest * -1]

    def _bounds_of_primitive(
        self, op: ops.Apply, upper: bool, facts: list[Polynomial]
    ) -> Iterator[list[Polynomial]]:
        x, y = self.polynomials[op.args[0]], self.polynomials[op.args[-1]]
        if op.name in ("min", "max"):
            yield from [[x], [y]] if upper == (op.name == "min") else [[x, y]]
        elif op.name == "mod" and self._is_modest(y) and self._prove(y - 1, facts):
            yield [y - 1 if upper else literal(0)]
        elif op.name == "floordiv" and self._prove(y - 1, facts) and self._prove(x, facts):
            yield [x if upper else literal(0)]

    def _is_modest(self, modulus: Polynomial) -> bool:
        """Whether it is made of lengths, so that multiples of a remainder cannot overflow."""
        return all(isinstance(atom.owner, ops.Dim) for atom in modulus.atoms)

    def _start_if_rising(self, value: Value) -> Value | None:
        """The first value of a carried integer, or of a loop's result, if it never goes down."""
        loop = value.owner.owner if isinstance(value.owner, Block) else value.owner
        if not isinstance(loop, ops.Loop):
            return None
        for init, carried, update, result in zip(
            loop.inits, loop.carried, loop.updates, loop.results
        ):
            if value is carried or value is result:
                if carried not in self._rising:
                    self._rising[carried] = False
                    step = self.polynomials[update] - self.polynomials[carried]
                    self._rising[carried] = self._prove(step, self._facts_in(loop.body))
                return init if self._rising[carried] else None
        return None
