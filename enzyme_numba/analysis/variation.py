"""How the values inside a loop differ between its iterations, were those run side by side."""

from __future__ import annotations

from dataclasses import replace

from ..ir import ops
from ..ir.core import Block, Op, Value
from ..ir.types import ArrayType, Type
from .flows import flows
from .polynomials import Polynomial, Polynomials


class Variation:
    """A value is uniform or varying, and a varying index may be linear in the loop's own.

    An array that the loop allocates is varying if its contents are, and then needs one copy a lane.
    """

    def __init__(self, loop: ops.For, polynomials: Polynomials) -> None:
        self.loop, self.polynomials = loop, polynomials
        self.varying = {loop.index, *loop.carried}
        size = 0
        while size < (size := len(self.varying)):
            self._propagate(loop.body, masked=False)

    def diverges(self, op: Op) -> bool:
        """Whether lanes may disagree on how often to run the regions of `op`."""
        if isinstance(op, ops.While):
            return op.body.yields[-1] in self.varying
        return (
            op.condition if isinstance(op, ops.If) else getattr(op, "count", None)
        ) in self.varying

    def is_uniform(self, op: Op) -> bool:
        return self.varying.isdisjoint(op.uses())

    def _propagate(self, block: Block, masked: bool) -> None:
        for op in block.ops:
            if op.regions:
                for region in op.regions:
                    self._propagate(region, masked or self.diverges(op))
                self.varying.update(
                    target for source, target in flows(op) if source in self.varying
                )
                if self.diverges(op):
                    self.varying.update(op.results, getattr(op, "carried", ()))
            elif isinstance(op, ops.Write):
                if self.loop.encloses(op.array) and (
                    masked or not self.varying.isdisjoint(self._sources(op))
                ):
                    self.varying.add(op.array)
            elif not self.varying.isdisjoint(self._sources(op)):
                self.varying.update(op.results)

    def _sources(self, op: Op) -> list[Value]:
        return op.operands

    def type_in_lanes(self, value: Value, lanes: int) -> Type:
        if value not in self.varying:
            return value.type
        if isinstance(value.type, ArrayType):
            return replace(value.type, ndim=value.type.ndim + 1)
        return value.scalar_type.with_lanes(lanes)

    def step(self, index: Value) -> Polynomial | None:
        """What is added to an index from one iteration to the next, if that is uniform."""
        slope, rest = self.polynomials[index].split(self.loop.index)
        return slope if self.varying.isdisjoint(slope.atoms + rest.atoms) else None
