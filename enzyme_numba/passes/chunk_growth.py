"""Takes the growing of caches out of the loops that fill them."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, ZERO, Function, Op, Value, undef
from ..ir.rewrite import Rewriter
from ..ir.types import BOOL, is_reference

_FIRST_CHUNK = 126
_FIRST_CHUNK_OF_MANY = 6  # Where each run of the loop leaves its caches on a longer tape.


def grow_in_chunks(function: Function) -> Function:
    """An outer loop doubles the caches, and an inner one runs until they are full."""
    return _Chunker(function).rewrite(function)


class _Chunker(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        stores = (op for op in function.body.find(ops.Store) if is_reference(op.value.type))
        self.kept = {op.value.owner for op in stores}

    def visit(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.CacheGrow):
            return [self[op.cache]]
        growing = (
            {x.cache for x in op.body.ops if isinstance(x, ops.CacheGrow)}
            if isinstance(op, ops.While)
            else set()
        )
        return (
            self.chunked(op, growing)
            if growing and isinstance(op, ops.While)
            else super().visit(op)
        )

    def chunked(self, op: ops.While, growing: set[Value]) -> Sequence[Value]:
        plain = [k for k, value in enumerate(op.carried) if value not in growing]
        is_one_of_many = not self.kept.isdisjoint([op, *op.ancestors()]) or ops.launch_around(op)
        first = _FIRST_CHUNK_OF_MANY if is_one_of_many else _FIRST_CHUNK

        def chunk(_: Value, done: Value, *carried: Value) -> Sequence[Value]:
            room = done * 2 + first
            state = [
                b.grown(x, [room, *b.shape_of(self[init])[1:]], ops.CacheAlloc)
                if old in growing
                else x
                for old, init, x in zip(op.carried, op.inits, carried)
            ]

            def with_plain(values: Sequence[Value]) -> list[Value]:
                return [dict(zip(plain, values)).get(k, value) for k, value in enumerate(state)]

            def step(index: Value, _: Value, *values: Value) -> Sequence[Value]:
                *updates, more = self.inline(op.body, [done + index, *with_plain(values)])
                return [more, *(updates[k] for k in plain), more & (index + 1 < room - done)]

            types = [BOOL, *(op.carried[k].type for k in plain)]
            more, *values, trips = b.while_loop(step, [TRUE, *(state[k] for k in plain)], types)
            return [done + trips, *with_plain(values), more]

        inits = [
            undef(x.type) if x in growing else self[init] for x, init in zip(op.carried, op.inits)
        ]
        types = [ZERO.type, *(value.type for value in op.carried)]
        done, *results, _ = b.while_loop(chunk, [ZERO, *inits], types)
        return [*results, done]
