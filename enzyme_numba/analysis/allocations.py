"""Which allocations an array may be, whole, after it has been through loops and caches."""

from __future__ import annotations

from collections import defaultdict

from ..ir import ops
from ..ir.core import Function, Value
from ..ir.types import ArrayType
from .escapes import escaping_arrays
from .flows import flows, reachable


class Allocations:
    def __init__(self, function: Function) -> None:
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        stored, loads = defaultdict(list), []
        for op in function.body.walk():
            for source, target in flows(op):
                self.sources[target].append(source)
            if isinstance(op, ops.Access) and isinstance(op.array.element_type, ArrayType):
                if isinstance(op, ops.Write):
                    stored[op.array].append(op.value)
                else:
                    loads.append(op)
        hidden = escaping_arrays(function) | {op.base for op in function.body.find(ops.Alias)}
        for op in loads:
            if isinstance(op.array.owner, ops.CacheAlloc) and op.array not in hidden:
                self.sources[op.result] = stored[op.array]

    def shape_of(self, array: Value) -> tuple[Value, ...] | None:
        """The one that they all have, if it is fixed for the whole call."""
        origins = [x.owner for x in reachable([array], self.sources) if not self.sources.get(x)]
        shapes = {op.shape if type(op) is ops.Alloc else None for op in origins}
        shape = shapes.pop() if len(shapes) == 1 else None
        return shape if shape and not any(n.block and n.block.owner for n in shape) else None
