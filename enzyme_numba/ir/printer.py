"""Functions as text. Values are numbered in program order, so equal functions print equally."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import MISSING, fields
from typing import Any

from . import ops
from .core import ONE, ZERO, AffineMap, Block, Constant, Function, Op, Value
from .types import BOOL, F64, I64


def to_text(function: Function) -> str:
    printer = _Printer()
    head = f"func @{function.name}{printer.arguments(function.body)}"
    return "\n".join([f"{head} {{", *printer.block(function.body, "return"), "}"])


class _Printer:
    def __init__(self) -> None:
        self.numbers: dict[Value, int] = {}

    def value(self, value: Value) -> str:
        if not isinstance(value, Constant):
            return f"%{self.numbers.setdefault(value, len(self.numbers))}"
        if value.special:
            return f"{value.special}:{value.type}"
        text = repr(value.number).lower()
        return text if value.type in (BOOL, I64, F64) else f"{text}:{value.type}"

    def arguments(self, block: Block) -> str:
        return f"({', '.join(f'{self.value(arg)}: {arg.type}' for arg in block.args)})"

    def block(self, block: Block, ending: str = "yield") -> Iterator[str]:
        for op in block.ops:
            yield from (f"  {line}" for line in self.op(op))
        if block.yields:
            yield f"  {ending} {', '.join(map(self.value, block.yields))}"

    def op(self, op: Op) -> Iterator[str]:
        line = f"{', '.join(map(self.value, op.results))} = " if op.results else ""
        if isinstance(op, ops.Apply):
            line += f"{op.name} {', '.join(map(self.value, op.args))}"
        else:
            line += f"{op.mnemonic} {', '.join(self.fields(op))}".rstrip()
        for region in op.regions:
            yield f"{line} {self.arguments(region)} {{" if region.args else f"{line} {{"
            yield from self.block(region)
            line = "}"
        yield line

    def fields(self, op: Op) -> Iterator[str]:
        """Those without a default in order, then the others by name if they were given."""
        for field in sorted(fields(op), key=lambda field: field.default is not MISSING):
            held = getattr(op, field.name)
            if not field.init or isinstance(held, Block):
                continue
            if field.default is MISSING:
                yield self.field(held)
            elif held != field.default:
                yield f"{field.name}={self.field(held)}"

    def field(self, held: Any) -> str:
        match held:
            case Value():
                return self.value(held)
            case AffineMap():
                point = ", ".join(f"d{k}" for k in range(held.dimensions))
                return f"({point}) -> ({', '.join(map(self.row, held.rows))})"
            case tuple():
                return f"[{', '.join(map(self.field, held))}]"
            case ops.Foreign():
                return json.dumps(held.name)
            case type():
                return held.__name__
            case str() | bool():
                return json.dumps(held)
        return str(held)

    def row(self, row: tuple[Value, ...]) -> str:
        terms = [
            f"d{k}" if step is ONE else f"{self.value(step)} * d{k}"
            for k, step in enumerate(row[1:])
            if step is not ZERO
        ]
        return " + ".join(terms + [self.value(row[0])] * (row[0] is not ZERO or not terms))
