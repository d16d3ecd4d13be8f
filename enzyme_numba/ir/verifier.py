"""Checks that a function is well formed."""

from __future__ import annotations

from .core import Block, Constant, Function, InvalidIR, Value
from .printer import to_text


def verify(function: Function) -> None:
    try:
        _verify_block(function.body, set())
    except InvalidIR as error:
        raise InvalidIR(f"{error}\n{to_text(function)}") from None


def _verify_block(block: Block, visible: set[Value]) -> None:
    def require_visible(values: list[Value], user: str) -> None:
        if not all(isinstance(value, Constant) or value in visible for value in values):
            raise InvalidIR(f"`{user}` uses a value outside its scope")

    visible.update(block.args)
    for op in block.ops:
        op.require(op.parent is block, "has the wrong parent")
        require_visible(op.operands, op.mnemonic)
        for region in op.regions:
            op.require(region.owner is op, "does not own its region")
            _verify_block(region, visible)
        op.require([r.type for r in op.results] == list(op.result_types()), "has stale results")
        op.verify()
        visible.update(op.results)
    require_visible(list(block.yields), "yield")
    visible.difference_update(block.args, *(op.results for op in block.ops))
