"""Branches, loops and exceptions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import TRUE, Block, Effects, Op, Value
from ..types import BOOL, I64, Type, fits, join


@dataclass(eq=False)
class If(Op):
    mnemonic = "if"
    condition: Value
    then: Block
    otherwise: Block
    rare: bool = False  # The condition almost never holds.
    optional: bool = False  # Where it does not hold, the first arm does the same as the second.

    def result_types(self) -> Sequence[Type]:
        return [join(a.type, b.type) for a, b in zip(self.then.yields, self.otherwise.yields)]

    def verify(self) -> None:
        self.require(self.condition.type == BOOL, "needs one boolean condition")
        self.require(len(self.then.yields) == len(self.otherwise.yields), "has unequal arms")
        for value, result in zip(self.otherwise.yields, self.results):
            self.require(fits(value.type, result.type), "has arms that yield different types")


@dataclass(eq=False)
class Loop(Op):
    """The body takes an iteration number and the carried values, and yields their updates first.

    The first results are the carried values after the last iteration.
    """

    inits: tuple[Value, ...]
    body: Block

    @property
    def index(self) -> Value:
        return self.body.args[0]

    @property
    def carried(self) -> tuple[Value, ...]:
        return self.body.args[1:]

    @property
    def updates(self) -> tuple[Value, ...]:
        return self.body.yields[: len(self.inits)]

    def verify(self) -> None:
        self.require(self.index.type == I64, "needs an i64 index")
        self.require(len(self.inits) == len(self.carried) == len(self.updates), "is unbalanced")
        for init, carried, update in zip(self.inits, self.carried, self.updates):
            steady = fits(init.type, carried.type) and fits(update.type, carried.type)
            self.require(steady, f"carries a {carried.type} that changes its type")


@dataclass(eq=False)
class For(Loop):
    """Runs for each index in `range(count)`.

    After the updates the body may yield terms. Their sums, taken in any order, follow the carried
    results. A loop that carries nothing is therefore tied to its order only through memory.
    """

    mnemonic = "for"
    count: Value = field(kw_only=True)
    descending: bool = field(default=False, kw_only=True)
    parallel: bool = field(default=False, kw_only=True)  # It is, or reverses, a `prange` loop.
    short: bool = field(default=False, kw_only=True)  # It usually runs only a few times.
    batch: bool = field(default=False, kw_only=True)  # It runs one program on several inputs.
    # Its iterations are known to share only what they read, or what they add to.
    independent: bool = field(default=False, kw_only=True)
    # Reverse mode checkpoints it if there is a number here. Zero leaves the number open.
    snapshots: tuple[Value, ...] = field(default=(), kw_only=True)

    @property
    def terms(self) -> tuple[Value, ...]:
        return self.body.yields[len(self.inits) :]

    @property
    def sums(self) -> tuple[Value, ...]:
        return self.results[len(self.inits) :]

    def result_types(self) -> Sequence[Type]:
        return [value.type for value in self.carried + self.terms]

    def verify(self) -> None:
        super().verify()
        self.require(self.count.type == I64, "needs an i64 count")


@dataclass(eq=False)
class While(Loop):
    """Runs once, then again while its last yield is true. The last result counts iterations."""

    mnemonic = "while"

    def result_types(self) -> Sequence[Type]:
        return [*(value.type for value in self.carried), I64]

    def verify(self) -> None:
        super().verify()
        rest = self.body.yields[len(self.inits) :]
        self.require([value.type for value in rest] == [BOOL], "must end with one condition")


@dataclass(eq=False)
class Parallel(Op):
    """Runs its body for each index in `range(chunks)`, perhaps all at the same time."""

    mnemonic = "parallel"
    chunks: Value
    body: Block


@dataclass(eq=False)
class Outlined(Op):
    """Runs its body once, as a function of its own."""

    mnemonic = "outlined"
    body: Block

    def result_types(self) -> Sequence[Type]:
        return [value.type for value in self.body.yields]


@dataclass(eq=False)
class ThreadCount(Op):
    mnemonic = "thread_count"

    def result_types(self) -> Sequence[Type]:
        return [I64]


@dataclass(eq=False)
class Raise(Op):
    """Raises if `when` holds in any lane. An `implicit` one guards an operation and may move."""

    mnemonic = "raise"
    when: Value
    exception: type[BaseException]
    arguments: tuple[Any, ...] = ()
    implicit: bool = False

    def effects(self) -> Effects:
        return Effects(raises=True)


@dataclass(eq=False)
class CheckTape(Raise):
    """If `when` holds, its one argument says what becomes of a call that needs so many bytes."""

    mnemonic = "check_tape"
    needed: Value = field(kw_only=True)


@dataclass(eq=False)
class CheckIndex(Op):
    """`index` again, after raising `IndexError` if `when` and not `-length <= index < length`."""

    mnemonic = "check_index"
    index: Value
    length: Value
    when: Value = TRUE

    def fails(self) -> Value:
        return self.when & ((self.index < -self.length) | (self.index >= self.length))

    def result_types(self) -> Sequence[Type]:
        return [self.index.type]

    def effects(self) -> Effects:
        return Effects(raises=True)


def is_check(op: Op) -> bool:
    """Whether it only guards an operation, so that it may raise earlier or later."""
    return isinstance(op, CheckIndex) or (isinstance(op, Raise) and op.implicit)
