"""Statements that we do not model pass through, to be lowered by Numba just as it would."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core import callconv, ir, lowering

from ..ir.core import Value
from ..ir.ops import Foreign
from .inference import TypedBody, used_variables
from .values import NumbaType, Typed, split


def operand_names(statement: Any) -> list[str]:
    return list(dict.fromkeys(var.name for var in used_variables(statement)))


@dataclass(eq=False, kw_only=True)
class NumbaCode(Foreign):
    """One statement. Its operands are the parts of the variables that it reads."""

    statement: Any
    body: TypedBody
    error_model: str
    lift: Callable[[dict[str, Typed]], Typed | None]

    @property
    def arg_types(self) -> list[NumbaType]:
        return [self.body.types[name] for name in operand_names(self.statement)]

    @property
    def result_type(self) -> NumbaType:
        assigns = isinstance(self.statement, ir.Assign)
        return self.body.types[self.statement.target.name] if assigns else types.none

    def expand(self, args: Sequence[Value]) -> Sequence[Value] | None:
        if self.catches:
            return None
        result = self.lift(dict(zip(operand_names(self.statement), split(self.arg_types, args))))
        return result.parts if result else None

    def lower(self, context: Any, builder: Any, args: Sequence[Any]) -> Any:
        """Emit the statement on Numba's native values. The result is a new reference."""
        errors = callconv.create_error_model(self.error_model, context)
        lowerer = _Lowerer(context.subtarget(error_model=errors), builder, self, args)
        if isinstance(self.statement, ir.Assign):
            return lowerer.lower_assign(self.result_type, self.statement)
        lowerer.lower_inst(self.statement)
        if builder.block.is_terminated:  # It raised.
            builder.position_at_end(builder.append_basic_block("unreachable"))
        return context.get_dummy_value()


class _Lowerer(lowering.Lower):
    """Numba's own lowering, of one statement into a function that is already being built."""

    def __init__(self, context: Any, builder: Any, code: NumbaCode, args: Sequence[Any]) -> None:
        self.context, self.builder, self.module = context, builder, builder.module
        self.library, self.loc, self.pyapi = context.active_code_library, code.statement.loc, None
        self.fndesc = SimpleNamespace(typemap=code.body.types, calltypes=code.body.signatures)
        self.func_ir = SimpleNamespace(func_id=SimpleNamespace(func_name=code.name))
        self.debuginfo = SimpleNamespace(mark_location=lambda *_: None)
        self._loc_notify_registry = ()
        self.values = dict(zip(operand_names(code.statement), args))

    def loadvar(self, name: str) -> Any:
        return self.values[name]
