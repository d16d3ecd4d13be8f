"""Refuses programs that would take too long, or too much of Python's stack, to compile."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from numba import types
from numba.core import ir

from ..errors import refusal
from ..ir import builder as b
from .inference import TypedBody, is_plain_dispatcher, typer_for
from .overrides import override_of

MOST_OPERATIONS = 250_000
DEEPEST_HELPERS = 100
DEEPEST_BLOCKS = 300

_operations: WeakKeyDictionary[TypedBody, int] = WeakKeyDictionary()


def require_room_to_inline(name: str, body: TypedBody, callers: int) -> None:
    if callers > DEEPEST_HELPERS:
        reason = f"the call to `{name}` is more than {DEEPEST_HELPERS} helpers deep."
        raise refusal(b.current_location(), reason, "Use a loop in place of the chain of helpers.")
    if (count := _inlined_operations(body)) > MOST_OPERATIONS:
        raise refusal(
            b.current_location(),
            f"`{name}` has {count:,} operations once its helpers are inlined, and the limit is"
            f" {MOST_OPERATIONS:,}.",
            "Call each helper from fewer places: a call inside a loop counts once.",
        )


def require_room_to_nest() -> None:
    if len(b.open_blocks()) > DEEPEST_BLOCKS:
        raise refusal(
            b.current_location(),
            f"branches and loops are nested more than {DEEPEST_BLOCKS} deep here.",
            "Each `elif` and each early `return` adds a level. Use a loop or a table instead.",
        )


def _inlined_operations(body: TypedBody) -> int:
    """Each helper is counted once, so this is quick also where inlining would never end."""
    if body not in _operations:
        _operations[body] = 0  # What a recursive call adds.
        values = (getattr(statement, "value", None) for statement in body.statements())
        expressions = [value for value in values if isinstance(value, ir.Expr)]
        try:
            helpers = [helper for x in expressions if (helper := _helper_called_by(x, body))]
            count = len(expressions) + sum(map(_inlined_operations, helpers))
        finally:
            del _operations[body]
        _operations[body] = count
    return _operations[body]


def _helper_called_by(expression: ir.Expr, body: TypedBody) -> TypedBody | None:
    callee = body.types[expression.func.name] if expression.op == "call" else None
    if not (isinstance(callee, types.Dispatcher) and is_plain_dispatcher(callee.dispatcher)):
        return None
    if override_of(callee.dispatcher.py_func):
        return None
    signature = body.signatures[expression]
    return typer_for(callee.dispatcher).body(signature.args, signature.return_type)
