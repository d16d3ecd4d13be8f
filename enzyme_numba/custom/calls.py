"""Emits a call of a function that has rules, with the effects that its body shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from numba import types

from ..analysis.aliasing import Aliases
from ..differentiate.rule_checks import require_unchanged, writing_refusal
from ..errors import UnsupportedError
from ..frontend.casts import convert
from ..frontend.custom_calls import CustomCall
from ..frontend.effects import pointers_behind
from ..frontend.ruled_calls import code_of_call
from ..frontend.translate import Frame
from ..frontend.values import NotModelled, NumbaType, Typed, is_array, part_types, split
from ..ir import builder as b
from ..ir import ops
from ..ir.core import FALSE, Function, Value
from ..ir.types import holds_floats, is_reference
from ..passes.dead_code import remove_dead_code
from ..passes.inline_custom_calls import inline_custom_calls
from ..structures import has_floats, leaf_types


class _Summary(NamedTuple):
    """What a call does. The sets hold places among the parts of the arguments."""

    may_write: set[int]
    does_write: set[int]
    aliases: bool = True
    external: bool = True
    raises: bool = True
    body: Function | None = None  # Unless Numba has to compile some of it.


_summaries: dict[tuple[Any, tuple[NumbaType, ...]], _Summary] = {}


def _summary(plain: Any, arg_types: tuple[NumbaType, ...]) -> _Summary:
    key, kinds = (plain, arg_types), [x for type_ in arg_types for x in part_types(type_)]
    if key not in _summaries:
        # A recursive call finds this one.
        _summaries[key] = _Summary({*range(len(kinds))}, set())
        function = b.function(
            plain.__name__,
            kinds,
            lambda *parts: Frame.detached().call_or_fail(plain, *split(arg_types, parts)).parts,
        )
        _summaries[key] = _summarised(remove_dead_code(inline_custom_calls(function)))
    return _summaries[key]


def _summarised(function: Function) -> _Summary:
    body, aliases = function.body, Aliases(function)
    opaque = [op for op in body.find(ops.Opaque) if not isinstance(op, ops.Global)]
    modelled = (op for op in body.walk() if not (op.regions or isinstance(op, ops.Opaque)))
    certain = set().union(*map(aliases.written_by, modelled))
    exposed = aliases.reach(arg for op in opaque if op.code.reinterprets for arg in op.args)
    possible = exposed.union(*map(aliases.written_by, body.ops))
    returned = [root for result in body.yields for root in aliases.reach([result])]
    return _Summary(
        {at for at, arg in enumerate(body.args) if arg in possible},
        {at for at, arg in enumerate(body.args) if arg in certain},
        len({*returned, *body.args}) < len(returned) + len(body.args),
        any(op.effects().external for op in body.walk()),
        any(op.effects().raises for op in body.walk()),
        None if opaque else function,
    )


def custom_call(
    owner: Any,
    plain: Any,
    args: Sequence[Typed],
    parameters: Sequence[str],
    constants: frozenset[int],
) -> Typed:
    """`owner` is the function that has the rules, and `plain` the same without them."""
    name, callee = plain.__name__, Typed(types.Dispatcher(owner))
    summary = _summary(plain, tuple(arg.type for arg in args))
    parts = tuple(part for arg in args for part in arg.parts)
    if pointers_behind(parts):
        raise NotModelled("it is given the address of an array, which no rule can follow")
    leaves = [(k, leaf) for k, arg in enumerate(args) for leaf in leaf_types(arg.type)]
    owners = [(k, leaf) for k, leaf in leaves for _ in part_types(leaf)]
    written = {at for at in summary.may_write if _is_mutable(owners[at][1], parts[at])}
    workspace = {at for at in written if owners[at][0] in constants}
    at_risk = {
        at for at in written - workspace if is_array(owners[at][1]) and holds_floats(parts[at].type)
    }
    code = replace(
        code_of_call(callee, args, f"the call to `{name}`: its rule does not cover this use"),
        writes=bool(written),
        aliases=summary.aliases,
        external=summary.external,
        raises=summary.raises,
        way_out="Call it outside `try`, on numbers, arrays and tuples.",
        spared=frozenset(range(len(parts))) - written,
        scratch=frozenset(workspace),
        linear_in=frozenset(at for at, (k, _) in enumerate(owners) if k in owner.linear_in),
    )

    def without_rules(variables: dict[str, Typed]) -> Typed:
        _, *given = variables.values()
        return convert(Frame.detached().call_or_fail(plain, *given), code.result_type)

    def emit(operands: Sequence[Value]) -> Typed:
        ruled = replace(code, scratch=code.scratch | at_risk, lift=without_rules)
        op = CustomCall(
            ruled, tuple(operands), owner, name, tuple(parameters), constants, summary.body
        )
        return Typed(code.result_type, b.emit(op))

    def on_copies(variables: dict[str, Typed]) -> Typed:
        given = [part for value in variables.values() for part in value.parts]
        own = [b.copy_of(x) if at in at_risk else x for at, x in enumerate(given)]
        # A comparison misses a write of the very numbers that were there, so it is the last resort.
        certain = at_risk & summary.does_write if has_floats(code.result_type) else at_risk
        for at in sorted(certain)[-1:]:
            error = writing_refusal(name, parameters[owners[at][0]])
            b.require(FALSE, UnsupportedError, *error.args)
        result = emit(own)
        for at in sorted(at_risk):
            require_unchanged(given[at], own[at], name, parameters[owners[at][0]])
        return result

    if not at_risk:
        return emit(parts)
    # It may write as it likes, until a derivative turns out to flow through it.
    unruled = replace(code, has_rule=False, lift=on_copies)
    return Typed(code.result_type, b.emit(ops.Opaque(unruled, parts)))


def _is_mutable(leaf: NumbaType, part: Value) -> bool:
    is_frozen = isinstance(leaf, types.UnicodeType) or (is_array(leaf) and not leaf.mutable)
    return is_reference(part.type) and not is_frozen
