"""Prints a function of loops and arrays as Python for people, with the user's lines as comments."""

from __future__ import annotations

import keyword
import linecache
from collections import Counter
from collections.abc import Sequence

from ..gpu.source import Writer, type_name
from ..ir import ops
from ..ir.core import TRUE, Block, Constant, Function, Location, Op, Value, is_undef
from ..ir.types import ScalarType

_OPERATORS = {"mul": "*", "strong_mul": "*", "plus": "+"}
_LONGEST_EXPRESSION = 60


def readable_source(function: Function, names: Sequence[str | None]) -> str:
    """`names` are those of the parameters, where they have one."""
    writer = _ReadableWriter(function)
    for arg, name in zip(function.body.args, names):
        if (
            name
            and name.isidentifier()
            and not keyword.iskeyword(name)
            and not name.strip("v").isdigit()
        ):
            writer.names[arg] = name
    with writer.suite(f"def derivative({writer.all(function.body.args)}):"):
        writer.block(function.body)
        writer.line(f"return {writer.all(function.body.yields)}")
    return "\n".join(writer.lines)


class _ReadableWriter(Writer):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.use_count = Counter(function.body.uses())
        self.location: Location | None = None

    def __getitem__(self, value: Value) -> str:
        if isinstance(value, Constant) and is_undef(value):
            return "None"
        return repr(value.number) if isinstance(value, Constant) else super().__getitem__(value)

    def bare(self, value: Value) -> str:
        return self[value]

    def line(self, text: str) -> None:
        super().line(text.replace("+ -", "- "))

    def block(self, block: Block) -> None:
        for op in block.ops:
            if op.location not in (None, self.location) and not self._is_inlined(op):
                self.location = op.location
                assert op.location
                quote = linecache.getline(*op.location).strip()
                self.line(f"# Line {op.location.line}: {quote}".rstrip(": "))
            self.write(op)

    def _is_inlined(self, op: Op) -> bool:
        """A value that one later op of its block uses can be written out there."""
        if not op.pure or self.use_count[op.result] != 1 or op.result in op.parent.yields:
            return False
        return any(op.result in other.operands and not other.regions for other in op.parent.ops)

    def define(self, op: Op, expression: str) -> None:
        if self._is_inlined(op) and len(expression) < _LONGEST_EXPRESSION:
            is_compound = isinstance(op, ops.Select) or (
                isinstance(op, ops.Apply) and not expression.startswith(f"{op.name}(")
            )
            self.names[op.result] = f"({expression})" if is_compound else expression
        else:
            super().define(op, expression)

    def element(self, op: ops.Access) -> str:
        return f"{self[op.array]}[{self.all(op.indices) or '()'}]"

    def masked(self, op: ops.Access, expression: str) -> None:
        if op.results and op.mask is not TRUE:
            return self.define(op, f"{expression} if {self[op.mask]} else 0")
        super().masked(op, expression)

    def applied(self, op: ops.Apply) -> str:
        if op.name in _OPERATORS:
            return f" {_OPERATORS[op.name]} ".join(map(self.__getitem__, op.args))
        if op.name == "muladd":
            return "{} * {} + {}".format(*map(self.__getitem__, op.args))
        return super().applied(op)

    def write(self, op: Op) -> None:
        if isinstance(op, ops.Select):
            self.define(op, f"{self[op.if_true]} if {self[op.condition]} else {self[op.if_false]}")
        else:
            super().write(op)

    def special(self, op: Op) -> None:
        match op:
            case ops.Accumulate():
                self.masked(op, f"{self.element(op)} += {self[op.value]}")
            case ops.Alloc():
                maker = (
                    "cache" if isinstance(op, ops.CacheAlloc) else "zeros" if op.zeroed else "empty"
                )
                kind = type_name(op.element) if isinstance(op.element, ScalarType) else "object"
                self.define(op, f"{maker}([{self.all(op.shape)}], {kind})")
            case ops.Dim():
                self.define(op, f"{self[op.array]}.shape[{op.axis}]")
            case ops.Raise():
                with self.suite(f"if {self[op.when]}:"):
                    self.line(f"raise {op.exception.__name__}")
            case ops.Opaque():
                self.define(op, f"call({op.code.name.partition(':')[0]!r}, {self.all(op.args)})")
            case ops.View():
                rows = (f"[{self.all(row)}]" for row in op.map.rows)
                self.define(op, f"view({self[op.base]}, [{self.all(op.shape)}], {', '.join(rows)})")
            case _:
                operands = (x for x in op.operands if x is not TRUE)
                self.define(op, f"{op.mnemonic}({self.all(operands)})")
