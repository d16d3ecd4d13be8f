"""Leaves to the CPU what only Numba can compile: LAPACK, SciPy, random numbers, lists and so on.

Such a statement is cut out, with the loops that hold nothing else, and compiled as a function of
its own. The host calls it on copies of the arrays that it uses.
"""

from __future__ import annotations

import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

from numba import types

from ..analysis.aliasing import Aliases
from ..dispatch import Derivative
from ..errors import refusal
from ..frontend.values import NumbaType, Typed
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Constant, Function, Op, Value
from ..ir.rewrite import Recomputer, Rewriter
from ..ir.types import ArrayType, ScalarType, Type, is_reference
from ..passes.dead_code import remove_dead_code
from ..passes.expand_calls import expand_every_call
from ..passes.lower_try import lower_try
from .arguments import parts_of
from .arrays import DeviceArray, Downloads
from .devices import Queue
from .results import value_from
from .source import type_name


def leave_the_rest_to_the_cpu(function: Function) -> Function:
    """First, statements open up into loops where nothing that needs Numba is then left of them."""
    for op in _left_to_numba(function):
        piece = _Piece([op], function)
        if piece.is_plain and not _left_to_numba(opened := _opened(piece)):
            piece.replace(lambda: Rewriter().inline(opened.body, piece.inputs))
    while left := _left_to_numba(function):
        piece = _piece_around(left[0], function)
        if any(_is_work(inner) for op in piece.ops for inner in op.walk()):
            _warn_of(left[0])
        piece.replace(lambda: b.emit(ops.Opaque(_call_of(piece, function), piece.inputs)))
    return remove_dead_code(function)


def _left_to_numba(function: Function) -> list[ops.Opaque]:
    found = remove_dead_code(function).body.find(ops.Opaque)
    return [op for op in found if not isinstance(op, ops.Global) and not isinstance(op.code, _Call)]


def _opened(piece: _Piece) -> Function:
    return lower_try(expand_every_call(piece.as_function()))


class _Piece:
    """Some ops in a row. Views and constants that they use are made again inside it."""

    def __init__(self, some_ops: list[Op], function: Function) -> None:
        self.ops = some_ops
        self.made = {x for op in some_ops for x in op.results}
        used = (x for op in some_ops for x in (*op.operands, *op.captures()))
        self.inputs = tuple({x: None for value in used for x in self._sources(value)})
        inside = Counter(x for op in some_ops for x in op.uses())
        uses = Counter(function.body.uses())
        self.outputs = [x for op in some_ops for x in op.results if uses[x] > inside[x]]

    def _sources(self, value: Value) -> Iterator[Value]:
        if isinstance(value, Constant) or value in self.made:
            return
        if isinstance(op := value.owner, ops.Alias | ops.Global):
            yield from (x for operand in op.operands for x in self._sources(operand))
        else:
            yield value

    @property
    def is_plain(self) -> bool:
        return all(_numba_type(x.type) for x in (*self.inputs, *self.outputs))

    def as_function(self) -> Function:
        def body(*args: Value) -> Sequence[Value]:
            copier = Recomputer(lambda x: isinstance(x, Constant))
            copier.copies = dict(zip(self.inputs, args))
            for op in self.ops:
                copier.all(op.captures())
                copier.run([op])
            return copier.all(self.outputs)

        return b.function("piece", [x.type for x in self.inputs], body)

    def replace(self, emit: Callable[[], Sequence[Value]]) -> None:
        first, block = self.ops[0], self.ops[0].parent
        with b.inserting(block, block.ops.index(first)), b.located(first.location):
            results = dict(zip(self.outputs, emit(), strict=True))
        block.ops = [op for op in block.ops if op not in self.ops]
        block.substitute(lambda value: results.get(value, value))


def _piece_around(op: ops.Opaque, function: Function) -> _Piece:
    """The widest that numbers and arrays are enough to call, short of taking in other loops."""
    aliases, found = Aliases(function), None
    for outer in (op, *op.ancestors()):
        around = set(op.up_to(outer)) if outer is not op else set()
        if found and any(_is_work(x) and x not in around for x in outer.walk()):
            break
        piece = _Piece(_with_its_objects(outer), function)
        if piece.is_plain and not _overlaps(piece, aliases):
            found = piece
    if found is None:
        reason = f"cannot run {_name_of(op)} on the GPU, or move it to the CPU."
        raise refusal(op.location, reason, "Compute it before the call, and pass the result.")
    return found


def _name_of(op: ops.Opaque) -> str:
    return op.code.name.partition(":")[0]


def _warn_of(op: ops.Opaque) -> None:
    """Loops that the user expects to be kernels will not be."""
    message = f"{_name_of(op)} cannot run on the GPU, so the loops around it run on the CPU."
    warnings.warn_explicit(message, RuntimeWarning, *op.location or ("", 0))


def _is_work(op: Op) -> bool:
    return isinstance(op, ops.Loop | ops.Generic | ops.MatMul)


def _with_its_objects(op: Op) -> list[Op]:
    """The ops of its block from the first to the last that share a list, say, with it."""

    def objects(some_ops: Sequence[Op]) -> set[Value]:
        values = (x for other in some_ops for x in (*other.uses(), *other.results))
        found = (x for x in values if not isinstance(x, Constant) and not _numba_type(x.type))
        return {x for x in found if x.block is op.parent and not isinstance(x.owner, ops.Global)}

    block, found = op.parent.ops, [op]
    while True:
        shared = objects(found)
        places = [k for k, x in enumerate(block) if x in found or shared & objects([x])]
        if len(found) == len(found := block[places[0] : places[-1] + 1]):
            return found


def _overlaps(piece: _Piece, aliases: Aliases) -> bool:
    """Passes take it that a written parameter overlaps no other, which a lone call cannot mind."""
    arrays = [x for x in piece.inputs if is_reference(x.type)]
    written = [x for x in arrays if any(aliases.writes_to(op, x) for op in piece.ops)]
    is_lone = len(piece.ops) == 1 and not piece.ops[0].regions
    return not is_lone and any(
        x is not y and aliases.may_alias(x, y) for x in written for y in arrays
    )


def _numba_type(type_: Type) -> NumbaType:
    """None for what cannot be copied between the CPU and the GPU."""
    if isinstance(type_, ScalarType):
        return getattr(types, type_name(type_))
    if isinstance(type_, ArrayType) and isinstance(type_.element, ScalarType):
        return types.Array(_numba_type(type_.element), type_.ndim, "AC"[type_.contiguous])
    return None


def _call_of(piece: _Piece, function: Function) -> _Call:
    aliases = Aliases(function)
    written = [any(aliases.writes_to(op, x) for op in piece.ops) for x in piece.inputs]
    results = tuple(x.type for x in piece.outputs)
    compiled = _OnCpu(piece.as_function())
    return _Call("a call on the CPU", results, any(written), code=compiled, written=written)


class _OnCpu:
    """Takes and returns one tuple."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.arg_types, self.result_types = (
            [_numba_type(x.type) for x in values]
            for values in (function.body.args, function.body.yields)
        )

    def stage(self, args: Sequence[Typed]) -> Typed:
        found = Rewriter().inline(self.function.body, args[0].parts)
        return Typed(types.Tuple(self.result_types), found)

    def promoted(self, arg_types: Sequence[NumbaType]) -> list[NumbaType]:
        return list(arg_types)

    @cached_property
    def entry_point(self) -> Any:
        """Numba's dispatch would tell layouts apart that are all one to the function."""
        parameters, options = (
            inspect.signature(lambda args: None),
            {"nogil": False, "parallel": False},
        )
        self.dispatcher = Derivative(self, "piece", parameters, options)
        return self.dispatcher.compile((types.Tuple(self.arg_types),))


@dataclass(eq=False, kw_only=True)
class _Call(ops.Foreign):
    """The host calls it with its queue and the flattened operands."""

    code: _OnCpu
    written: list[bool]

    def __call__(self, queue: Queue, parts: Sequence[Any]) -> list[Any]:
        rest = iter(parts)
        args = [value_from(rest, type_, queue) for type_ in self.code.arg_types]
        copies = Downloads([x for x in args if isinstance(x, DeviceArray)], queue)
        results = self.code.entry_point(
            tuple(copies[x] if isinstance(x, DeviceArray) else x for x in args)
        )
        copies.copy_back(list(compress(args, self.written)))
        found = copies.on_device(results)
        return [x for pair in zip(found, self.code.result_types) for x in parts_of(*pair, queue)]
