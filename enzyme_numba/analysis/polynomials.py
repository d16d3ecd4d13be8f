"""Index arithmetic as polynomials, whose atoms are the values that are not sums or products."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..ir import builder as b
from ..ir import ops
from ..ir.core import ZERO, Value, number_of
from ..ir.types import BOOL, I64

Monomial = tuple[Value, ...]

# Anything bigger is more likely a hash, which relies on wrapping round, than an index.
_LARGEST_COEFFICIENT = 1 << 24
_HIGHEST_DEGREE = 3
_MOST_TERMS = 16


@dataclass(frozen=True)
class Polynomial:
    terms: dict[Monomial, int]

    @staticmethod
    def total(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        found: Counter[Monomial] = Counter()
        for monomial, coefficient in terms:
            found[monomial] += coefficient
        return Polynomial({monomial: c for monomial, c in found.items() if c})

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial.total((*self.terms.items(), *_lifted(other).terms.items()))

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + _lifted(other) * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial.total(
            (tuple(sorted(m + n, key=hash)), c * d)
            for m, c in self.terms.items()
            for n, d in _lifted(other).terms.items()
        )

    @property
    def number(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def step(self) -> int | None:
        """As the step of an index: its number, which is 1 for a broadcast that may also give 0."""
        if len(self.terms) == 1 and all(len(m) == 1 and is_flag(m[0]) for m in self.terms):
            return next(iter(self.terms.values()))
        return self.number

    @property
    def atoms(self) -> list[Value]:
        """Newest first, so that none is defined in terms of one before it."""
        return sorted(
            {atom for monomial in self.terms for atom in monomial}, key=hash, reverse=True
        )

    def exceeds(self, other: Polynomial) -> bool:
        """Whether it is `other` plus a number that is not negative."""
        same = all(self.terms.get(m) == other.terms.get(m) for m in self.terms | other.terms if m)
        return same and self.terms.get((), 0) >= other.terms.get((), 0)

    def split(self, atom: Value) -> tuple[Polynomial, Polynomial]:
        """The `slope` and the `rest` with `self == slope * atom + rest`."""
        with_atom = ((m, m.index(atom), c) for m, c in self.terms.items() if atom in m)
        slope = Polynomial({m[:at] + m[at + 1 :]: c for m, at, c in with_atom})
        return slope, Polynomial({m: c for m, c in self.terms.items() if atom not in m})

    def emit(self, value_of: Callable[[Value], Value] = lambda atom: atom) -> Value:
        """Old atoms go first, which leaves the most that can be hoisted out of loops."""
        total: Value = ZERO
        for monomial in sorted(filter(None, self.terms), key=lambda m: [*map(hash, reversed(m))]):
            total = total + b.product(map(value_of, monomial)) * self.terms[monomial]
        return total + self.terms.get((), 0)


def is_flag(atom: Value) -> bool:
    return isinstance(atom.owner, ops.Cast) and atom.owner.value.type == BOOL


def _lifted(operand: Polynomial | int) -> Polynomial:
    return operand if isinstance(operand, Polynomial) else Polynomial.total([((), operand)])


def literal(number: int) -> Polynomial:
    return _lifted(number)


class Polynomials(dict[Value, Polynomial]):
    """`polynomials[value]`, for a value of type i64."""

    def __missing__(self, value: Value) -> Polynomial:
        found = self._expanded(value) if value.type == I64 else None
        sizes = [(len(m), abs(c)) for m, c in found.terms.items()] if found else []
        if (
            found is None
            or len(sizes) > _MOST_TERMS
            or any(
                degree > _HIGHEST_DEGREE or size > _LARGEST_COEFFICIENT for degree, size in sizes
            )
        ):
            found = Polynomial({(value,): 1})
        self[value] = found
        return found

    def _expanded(self, value: Value) -> Polynomial | None:
        match op := value.owner:
            case None if number_of(value) is not None:
                return literal(number_of(value))
            case ops.CheckIndex():
                return self[op.index]
            case ops.Apply(name="add" | "sub" | "mul"):
                return getattr(self[op.args[0]], f"__{op.name}__")(self[op.args[1]])
            case ops.Apply(name="neg"):
                return self[op.args[0]] * -1
        return None

    def indices(self, access: ops.Access | ops.MappedAccess) -> list[Polynomial]:
        if isinstance(access, ops.Access):
            return [self[index] for index in access.indices]
        point = [self[index] for index in access.nest.body.args]
        return [
            sum((self[step] * index for step, index in zip(steps, point)), self[offset])
            for offset, *steps in access.map.rows
        ]
