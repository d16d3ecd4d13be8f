"""Cuts very long blocks into functions of their own.

LLVM's time grows with the square of a function's length.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..ir import ops
from ..ir.core import Block, Function, Op, Value
from ..ir.types import ScalarType

_CROWDED, _PER_PIECE = 6144, 1024  # In ops, at any depth.
_BRANCH = 16  # The ops that a branch or a loop counts as.


def outline_long_blocks(function: Function) -> Function:
    """The ops stay in order. A piece yields what is used after it."""
    weights: dict[Op, int] = {}
    for op in reversed(list(function.body.walk())):
        own = _BRANCH if op.regions or op.effects().raises else 1
        weights[op] = own + sum(weights[inner] for block in op.regions for inner in block.ops)
    for block in list(function.body.blocks()):
        # The bulk of a heavy op is for its own blocks to cut.
        if sum(min(weights[op], _PER_PIECE) for op in block.ops) > _CROWDED:
            _cut(block, list(_pieces(block.ops, weights)))
    return function


def _cut(block: Block, pieces: Sequence[list[Op]]) -> None:
    last_use = {value: k for k, piece in enumerate(pieces) for op in piece for value in op.uses()}
    last_use |= dict.fromkeys(block.yields, len(pieces))
    renamed: dict[Value, Value] = {}
    block.ops = []
    for k, piece in enumerate(pieces):
        body = Block()
        body.ops = piece
        body.substitute(lambda value: renamed.get(value, value))
        if _may_point_into_its_frame(piece[0]):
            block.ops += piece
            continue
        body.yields = tuple(x for op in piece for x in op.results if last_use.get(x, k) > k)
        call = body.owner = ops.Outlined(body)
        call.parent = block
        for op in piece:
            op.parent = body
        renamed |= {value: call.add_result(value.type) for value in body.yields}
        block.ops.append(call)
    block.yields = tuple(renamed.get(value, value) for value in block.yields)


def _pieces(some_ops: Sequence[Op], weights: dict[Op, int]) -> Iterator[list[Op]]:
    """An op that cannot be moved is a piece by itself."""
    piece: list[Op] = []
    size = 0
    for op in some_ops:
        weight = _PER_PIECE if _may_point_into_its_frame(op) else weights[op]
        if piece and size + weight > _PER_PIECE:
            yield piece
            piece, size = [], 0
        piece.append(op)
        size += weight
    yield piece


def _may_point_into_its_frame(op: Op) -> bool:
    """Numba keeps the state of an iterator, for one, on the stack."""
    made = (x for inner in op.walk() if isinstance(inner, ops.Opaque) for x in inner.results)
    return not all(isinstance(value.type, ScalarType) for value in made)
