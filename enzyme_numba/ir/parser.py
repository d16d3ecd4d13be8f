"""Reads what the printer writes, apart from opaque ops. Nothing is folded on the way."""

from __future__ import annotations

import builtins
import json
import re
from collections.abc import Callable
from dataclasses import MISSING, fields
from typing import Any, TypeVar

from . import builder, ops
from .core import ONE, ZERO, AffineMap, Block, Function, InvalidIR, Op, Value, constant, undef, zero
from .primitives import PRIMITIVES
from .types import BOOL, F64, I64, ArrayType, BufferType, ScalarType, Type
from .verifier import verify

Item = TypeVar("Item")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|->|::1|-?\d[\d.]*(?:e[-+]?\d+)?|-inf|[%@]?\w[\w.]*|\n|\S')
_OPS: dict[str, Any] = {
    vars(kind)["mnemonic"]: kind
    for kind in vars(ops).values()
    if isinstance(kind, type) and "mnemonic" in vars(kind) and not issubclass(kind, ops.Opaque)
}


def parse(text: str) -> Function:
    function = _Parser(text).function()
    verify(function)
    return function


class _Parser:
    def __init__(self, text: str) -> None:
        lines = [line for line in text.splitlines() if line.strip()]
        self.tokens = [*_TOKEN.findall("\n".join(lines)), "\n", ""]
        self.at = 0
        self.values: dict[str, Value] = {}

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def take(self) -> str:
        self.at += 1
        return self.peek(-1)

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.at += found
        return found

    def error(self, complaint: str) -> InvalidIR:
        line = self.tokens[: self.at - 1].count("\n") + 1
        return InvalidIR(f"line {line}: {complaint}")

    def expect(self, token: str) -> None:
        if self.take() != token:
            raise self.error(f"expected {token!r}, not {self.peek(-1)!r}")

    def separated(self, item: Callable[[], Item], start: str, end: str) -> tuple[Item, ...]:
        if start:
            self.expect(start)
        items: list[Item] = []
        while not self.accept(end):
            if items:
                self.expect(",")
            items.append(item())
        return tuple(items)

    def function(self) -> Function:
        self.expect("func")
        return Function(self.take().removeprefix("@"), self.block())

    def block(self) -> Block:
        def argument() -> tuple[str, Type]:
            name = self.take()
            self.expect(":")
            return name, self.type()

        arguments = self.separated(argument, "(", ")") if self.peek() == "(" else ()
        block = Block(type_ for _, type_ in arguments)
        self.values.update(zip((name for name, _ in arguments), block.args))
        self.expect("{")
        self.accept("\n")
        with builder.appending(block, nested=False):
            while not self.accept("}"):
                if self.accept("yield") or self.accept("return"):
                    block.yields = self.separated(self.value, "", "\n")
                else:
                    names = self.separated(self.take, "", "=") if self.peek()[:1] == "%" else ()
                    results = builder.place(self.op())
                    if len(names) != len(results):
                        raise self.error(f"expected {len(results)} results")
                    self.values.update(zip(names, results))
        return block

    def op(self) -> Op:
        name = self.take()
        if name in PRIMITIVES:
            return ops.Apply(name, self.separated(self.value, "", "\n"))
        if name not in _OPS:
            raise self.error(f"unknown op {name!r}")
        own = {field.name: field for field in fields(_OPS[name]) if field.init}
        given = {}
        for field in own.values():
            if field.default is MISSING and field.type != "Block":
                given[field.name] = self.field(str(field.type))
                self.accept(",")
        while self.peek() in own and self.peek(1) == "=":
            key, _ = self.take(), self.take()
            given[key] = self.field(str(own[key].type))
            self.accept(",")
        given |= {field.name: self.block() for field in own.values() if field.type == "Block"}
        self.expect("\n")
        return _OPS[name](**given)

    def field(self, annotation: str) -> Any:
        if annotation.startswith("tuple["):
            return self.separated(lambda: self.field(annotation[6:].split(",")[0]), "[", "]")
        if annotation.startswith("type["):
            return getattr(builtins, self.take())
        readers: dict[str, Callable[[], Any]] = {
            "Value": self.value,
            "AffineMap": self.map,
            "Type": self.type,
            "ScalarType": self.type,
        }
        return readers.get(annotation, lambda: json.loads(self.take()))()

    def value(self) -> Value:
        token = self.take()
        if token.startswith("%"):
            if token not in self.values:
                raise self.error(f"{token} is not defined")
            return self.values[token]
        if token in ("true", "false"):
            return constant(token == "true", BOOL)
        whole = re.fullmatch(r"-?\d+", token)
        type_ = self.type() if self.accept(":") else I64 if whole else F64
        if token in ("zero", "undef"):
            return zero(type_) if token == "zero" else undef(type_)
        try:
            return constant(int(token) if whole else float(token), type_)
        except ValueError:
            raise self.error(f"expected a value, not {token!r}") from None

    def type(self) -> Type:
        match = re.fullmatch(r"(?:bool|([iuf])(\d+))(?:x(\d+))?", self.take())
        if not match:
            raise self.error(f"expected a type, not {self.peek(-1)!r}")
        kind: Any = match[1] or "b"
        type_: Type = ScalarType(kind, int(match[2] or 8), int(match[3] or 1))
        while self.peek() == "[":
            axes = self.separated(self.take, "[", "]")
            if axes == ("*",):
                type_ = BufferType(type_)
            else:
                type_ = ArrayType(type_, len(axes), axes[-1:] != (":",))
        return type_

    def map(self) -> AffineMap:
        point = self.separated(self.take, "(", ")")
        self.expect("->")

        def row() -> tuple[Value, ...]:
            entries: list[Value] = [ZERO] * (len(point) + 1)
            while True:
                factor = ONE if self.peek() in point else self.value()
                scaled = self.peek() in point or self.accept("*")
                entries[point.index(self.take()) + 1 if scaled else 0] = factor
                if not self.accept("+"):
                    return tuple(entries)

        return AffineMap(len(point), self.separated(row, "(", ")"))
