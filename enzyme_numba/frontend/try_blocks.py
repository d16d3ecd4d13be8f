"""Numba's `try`, in which every bytecode is a block that ends by asking whether it raised."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core import ir
from numba.core.unsafe import eh

from ..ir import builder as b
from ..ir import ops
from ..ir.core import FALSE, TRUE, Value, undef
from .models import Call, model
from .values import Typed


def find_guarded(blocks: dict[int, Any]) -> dict[int, str]:
    """Remove that question, and the branch on it where the answer is always no.

    Returns, by the identity of each statement that can raise, the variable that says if it did.
    """
    guarded: dict[int, str] = {}
    for block in blocks.values():
        sources = [getattr(statement, "value", None) for statement in block.body]
        asks = [isinstance(x, ir.Global) and x.value is eh.exception_check for x in sources]
        if True not in asks:
            continue
        place = asks.index(True)
        _, question = block.body.pop(place), block.body.pop(place)
        risky = [statement for statement in block.body[:place] if _can_raise(statement)]
        guarded |= {id(statement): question.target.name for statement in risky}
        if risky:
            block.body.insert(
                0, ir.Assign(ir.Const(False, question.loc), question.target, question.loc)
            )
        else:
            block.body[-1] = ir.Jump(block.terminator.falsebr, question.loc)
    return guarded


def attempt(translate: Callable[[], Typed], raised: str, variables: dict[str, Typed]) -> Typed:
    """Emit a statement that can raise, and note in the variable `raised` whether it did."""
    found: list[Typed] = []

    def body() -> list[Value]:
        found.append(translate())
        return [FALSE, *found[0].parts]

    def failed() -> list[Value]:
        return [TRUE, *(undef(part.type) for part in found[0].parts)]

    def unless_it_fails() -> Sequence[Value]:
        return b.if_else(b.one(ops.Opaque(ops.TRY, ())), body, failed)

    flag, *parts = b.if_else(~variables[raised].value, unless_it_fails, failed)
    variables[raised] = Typed.of(types.boolean, flag)
    return Typed(found[0].type, tuple(parts))


@model(eh.mark_try_block, eh.end_try_block, types.ExceptionClass)
def _nothing_to_do(call: Call, *args: Typed) -> Typed:
    return Typed(call.result)


@model(eh.exception_match)
def _always_matches(call: Call, *args: Typed) -> Typed:
    return Typed.of(types.boolean, TRUE)


def _can_raise(statement: Any) -> bool:
    copies = ir.Var | ir.Const | ir.Global | ir.FreeVar | ir.Arg
    if not isinstance(statement, ir.Assign):
        return True
    return not isinstance(statement.value, copies) and statement.value.op not in (
        "null",
        "undef",
        "getiter",
    )
