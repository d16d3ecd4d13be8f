"""Turns the lists that a derivative flows through into arrays that hold arrays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..analysis.flows import flows, reachable
from ..errors import refusal
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value, is_undef, undef
from ..ir.types import ObjectType


def uses_of_lists(function: Function, active: Iterable[ops.Opaque]) -> list[ops.Opaque]:
    """Every opaque op on the lists that the `active` ones act on. They can only change together."""
    opaque, found, size = function.body.find(ops.Opaque), list(active), -1
    while size < (size := len(lists := _connected(function, found))):
        found = [op for op in opaque if not lists.isdisjoint(_lists_in(op))]
    return found if lists else []


def open_lists(function: Function, users: list[ops.Opaque]) -> Function:
    """`users` are from `uses_of_lists`, and each knows what it does to an opened list."""
    lists = _connected(function, users)
    if not lists.isdisjoint(function.body.args):
        raise refusal(
            users[0].location,
            "cannot differentiate through a list that is an argument and is not in `argnums`.",
            "Use a list that the function makes itself, or an array.",
        )
    for value in lists:
        assert isinstance(value.type, ObjectType) and value.type.opened
        value.type = value.type.opened
    for op in function.body.walk():
        _retype_undefined(op, lists)
    replaced: dict[Value, Value] = {}
    for op in users:
        assert op.code.on_opened_lists
        position = op.parent.ops.index(op)
        op.parent.ops.remove(op)
        args = [
            undef(getattr(x.type, "opened", None) or x.type) if is_undef(x) else x for x in op.args
        ]
        with b.inserting(op.parent, position), b.located(op.location):
            replaced.update(zip(op.results, op.code.on_opened_lists(args), strict=True))
    function.body.substitute(lambda value: replaced.get(value, value))
    return function


def _lists_in(op: Op) -> list[Value]:
    values = (*op.operands, *op.results)
    return [v for v in values if isinstance(v.type, ObjectType) and v.type.opened and v.block]


def _connected(function: Function, users: Iterable[Op]) -> set[Value]:
    links = defaultdict(list)
    for source, target in (pair for op in function.body.walk() for pair in flows(op)):
        if not is_undef(source):
            links[source].append(target)
            links[target].append(source)
    return reachable((value for op in users for value in _lists_in(op)), links)


def _retype_undefined(op: Op, lists: set[Value]) -> None:
    def fitted(values: tuple[Value, ...], targets: tuple[Value, ...]) -> tuple[Value, ...]:
        retyped = (
            undef(t.type) if t in lists and is_undef(v) else v for v, t in zip(values, targets)
        )
        return (*retyped, *values[len(targets) :])

    for region in op.regions:
        region.yields = fitted(region.yields, op.results)
    if isinstance(op, ops.Loop):
        op.inits = fitted(op.inits, op.results)
