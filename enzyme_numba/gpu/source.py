"""Prints a flattened function as Python: a function for the host, and one for each kernel.

The names that the source uses without defining them are those of `vocabulary`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import singledispatchmethod
from typing import Any, NamedTuple

from ..analysis.aliasing import Aliases
from ..analysis.escapes import base_of
from ..ir import ops
from ..ir.core import TRUE, Block, Constant, Function, Op, Value
from ..ir.types import BOOL, F64, I64, BufferType, ScalarType, Type, is_float, is_reference
from .calls import PythonCall

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%"},
    **{"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"},
    **{"lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}
_WHOLE_WARP = "0xFFFFFFFF"


class KernelSource(NamedTuple):
    """Defines `kernel`. `objects` are the values of its globals besides the vocabulary."""

    text: str
    parameters: tuple[Type, ...]
    block: tuple[int, ...]
    objects: dict[str, Any]


class HostSource(NamedTuple):
    """Defines `host(queue, *parts)`. Its other globals are kernels and constant arrays."""

    text: str
    objects: dict[str, Any]


def host_source(function: Function) -> HostSource:
    writer = _HostWriter(_on_the_device(function))
    with writer.suite(f"def host(queue, {writer.all(function.body.args)}):"):
        writer.block(function.body)
        writer.line(f"return [{writer.all(function.body.yields)}]")
    return HostSource("\n".join(writer.lines), writer.objects)


def _on_the_device(function: Function) -> set[Value]:
    """The roots of all buffers but those that the host only indexes."""
    wanted = [*function.body.yields]
    for op in function.body.walk():
        if isinstance(op, ops.Launch | ops.Opaque | ops.Clone | ops.Address):
            wanted += op.uses()
    return Aliases(function).reach(wanted)


def _kernel_source(launch: ops.Launch) -> KernelSource:
    writer, parameters = _KernelWriter(), launch.captures()
    with writer.suite(f"def kernel({writer.all(parameters)}):"):
        registers = (f"{name}.{axis}" for name in ("threadIdx", "blockIdx") for axis in "xyz")
        used = set(launch.body.uses())
        for index, register in zip(launch.body.args, registers):
            if index in used:
                writer.line(f"{writer[index]} = int64(cuda.{register})")
        writer.block(launch.body)
    types = tuple(value.type for value in parameters)
    return KernelSource("\n".join(writer.lines), types, launch.block, writer.objects)


def type_name(type_: ScalarType) -> str:
    kind = {"i": "int", "u": "uint", "f": "float"}.get(type_.kind)
    return f"{kind}{type_.bits}" if kind else "bool_"


def _example(type_: Type) -> str:
    """A value that stands for its type. Memory holds booleans as bytes."""
    if isinstance(type_, BufferType):
        return f"null({_stored(type_.element)})"
    return f"{type_name(type_)}(0)" if isinstance(type_, ScalarType) else "None"


def _stored(element: Type) -> str:
    return "uint8(0)" if element == BOOL else _example(element)


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self.objects: dict[str, Any] = {}
        self.depth = 0

    def __getitem__(self, value: Value) -> str:
        if not isinstance(value, Constant):
            return self.names.setdefault(value, f"v{len(self.names)}")
        if not isinstance(value.type, ScalarType):
            return _example(value.type)
        text = repr(value.number) if math.isfinite(value.number) else f"{value.number}"
        return f"{type_name(value.type)}({text})"

    def bare(self, value: Value) -> str:
        """Beside a typed operand, a constant of Python's own types needs no conversion."""
        if isinstance(value, Constant) and value.type in (I64, F64) and abs(value.number) < 2**31:
            return repr(float(value.number) if value.type == F64 else value.number)
        return self[value]

    def all(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.__getitem__, values))

    def named(self, thing: Any) -> str:
        """Whatever comes from the user is referred to, and never spelled out."""
        self.objects[name := f"g{len(self.objects)}"] = thing
        return name

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def suite(self, head: str) -> Iterator[None]:
        self.line(head)
        self.depth, start = self.depth + 1, len(self.lines)
        yield
        if len(self.lines) == start:
            self.line("pass")
        self.depth -= 1

    def define(self, op: Op, expression: str) -> None:
        self.line(f"{self.all(op.results)} = {expression}" if op.results else expression)

    def move(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        """All at once."""
        pairs = [(x, y) for x, y in zip(targets, sources) if self[x] != self[y]]
        if {self[x] for x, _ in pairs} & {self[y] for _, y in pairs}:
            self.line(" = ".join(map(self.all, zip(*pairs))))
        else:
            for target, source in pairs:
                self.line(f"{self[target]} = {self[source]}")

    def block(self, block: Block) -> None:
        for op in block.ops:
            self.write(op)

    def masked(self, op: ops.Access, expression: str) -> None:
        if op.mask is TRUE:
            return self.define(op, expression)
        if op.results:
            self.define(op, _example(op.result.type))
        with self.suite(f"if {self[op.mask]}:"):
            self.define(op, expression)

    def element(self, op: ops.Access) -> str:
        return f"{self[op.array]}[{self.bare(op.indices[0])}]"

    def write(self, op: Op) -> None:
        match op:
            case ops.Apply():
                self.define(op, self.applied(op))
            case ops.Bitcast():
                self.define(op, f"bitcast({self[op.value]}, {_example(op.type)})")
            case ops.Cast() if op.type == BOOL:
                self.define(op, f"{self[op.value]} != {_example(op.value.type)}")
            case ops.Cast():
                self.define(op, f"{type_name(op.type)}({self[op.value]})")
            case ops.Select():
                self.define(op, f"select({self.all(op.operands)})")
            case ops.Load():
                self.masked(op, self.element(op) + " != 0" * (op.result.type == BOOL))
            case ops.Store():
                value = f"uint8({self[op.value]})" if op.value.type == BOOL else self[op.value]
                self.masked(op, f"{self.element(op)} = {value}")
            case ops.SubBuffer():
                self.define(op, f"sub_buffer({self.all([op.base, op.start, *op.shape])})")
            case ops.If():
                self.branches(op)
            case ops.Loop():
                self.loop(op)
            case ops.Opaque(code=PythonCall() as call):
                self.python_call(op, call)
            case _:
                self.special(op)

    def special(self, op: Op) -> None:
        raise NotImplementedError(f"`{op.mnemonic}` has no source")

    def applied(self, op: ops.Apply) -> str:
        """Numba widens narrow integers, and NVIDIA's compiler fuses any plain product."""
        type_, name = op.result.scalar_type, op.name
        if name in ("neg", "not"):
            sign = "-" if name == "neg" else "not " if type_ == BOOL else "~"
            text = f"{sign}{self[op.args[0]]}"
        elif name in _OPERATORS and (name != "mul" or type_.kind != "f"):
            text = f"{self[op.args[0]]} {_OPERATORS[name]} {self.bare(op.args[1])}"
        else:
            text = f"{'fma' if name == 'muladd' else name}({self.all(op.args)})"
        is_narrow = type_.kind in "iu" and type_ != I64
        return f"{type_name(type_)}({text})" if is_narrow else text

    def branches(self, op: ops.If) -> None:
        for head, arm in zip((f"if {self[op.condition]}:", "else:"), op.regions):
            if arm is op.then or arm.ops or arm.yields:
                with self.suite(head):
                    self.block(arm)
                    self.move(op.results, arm.yields)

    def loop(self, op: ops.Loop) -> None:
        self.names.update(zip(op.results, map(self.__getitem__, op.carried)))
        self.move(op.carried, op.inits)
        if isinstance(op, ops.For):
            count = self[op.count]
            steps = f"{count} - 1, -1, -1" if op.descending else count
            with self.suite(f"for {self[op.index]} in range({steps}):"):
                self.block(op.body)
                self.move(op.carried, op.updates)
            return
        index, more = self[op.index], Value(BOOL)
        self.names[op.results[-1]] = index
        self.line(f"{index} = int64(0)")
        with self.suite("while True:"):
            self.block(op.body)
            self.move([more, *op.carried], [op.body.yields[-1], *op.updates])
            self.line(f"{index} += 1")
            with self.suite(f"if not {self[more]}:"):
                self.line("break")

    def python_call(self, op: ops.Opaque, call: PythonCall) -> None:
        operands = map(self.__getitem__, op.args)
        args = (next(operands) if text is None else self.named(text) for text in call.arguments)
        function = "print" if call.function is print else self.named(call.function)
        self.define(op, f"{function}({', '.join(args)})")
        for result in op.results:
            self.line(f"{self[result]} = {type_name(result.scalar_type)}({self[result]})")


class _KernelWriter(Writer):
    @singledispatchmethod
    def special(self, op: Op) -> None:
        super().special(op)

    @special.register
    def _(self, op: ops.Accumulate) -> None:
        launch = ops.launch_around(op)
        is_global = launch and not launch.encloses(base_of(op.array))
        name = "send" if is_global and is_float(op.value.type) else "add"
        self.masked(op, f"atomic_{name}({self.all([op.array, *op.indices, op.value])})")

    @special.register
    def _(self, op: ops.Atomic) -> None:
        self.masked(op, f"atomic_{op.name}({self.all([op.array, *op.indices, *op.args])})")

    @special.register
    def _(self, op: ops.AllocBuffer) -> None:
        self.define(op, f"local_buffer({self.bare(op.shape[0])}, {_stored(op.element)})")

    @special.register
    def _(self, op: ops.SharedBuffer) -> None:
        self.define(op, f"shared_buffer({self.all([op.start, *op.shape])}, {_stored(op.element)})")

    @special.register
    def _(self, op: ops.Raise) -> None:
        with self.suite(f"if {self[op.when]}:"):
            self.line("return")

    @special.register
    def _(self, op: ops.Barrier) -> None:
        self.line("cuda.syncthreads()")

    @special.register
    def _(self, op: ops.CountingBarrier) -> None:
        self.define(op, f"int64(cuda.syncthreads_count(int32({self[op.predicate]})))")

    @special.register
    def _(self, op: ops.Ballot) -> None:
        self.define(op, f"int64(uint32(cuda.ballot_sync({_WHOLE_WARP}, {self[op.predicate]})))")

    @special.register
    def _(self, op: ops.Shuffle) -> None:
        name = "shfl_xor_sync" if op.mode == "xor" else "shfl_sync"
        self.define(op, f"cuda.{name}({_WHOLE_WARP}, {self[op.value]}, {self.bare(op.amount)})")

    @special.register
    def _(self, op: ops.InStep) -> None:
        self.define(op, f"in_step(int32({self[op.key]}))")

    @special.register
    def _(self, op: ops.Address) -> None:
        self.define(op, f"address_of({self[op.buffer]})")


class _HostWriter(Writer):
    def __init__(self, on_the_device: set[Value]) -> None:
        super().__init__()
        self.on_the_device = on_the_device

    @singledispatchmethod
    def special(self, op: Op) -> None:
        super().special(op)

    @special.register
    def _(self, op: ops.Launch) -> None:
        kernel, configuration = (
            self.named(_kernel_source(op)),
            self.all([*op.grid, op.shared_bytes]),
        )
        self.line(f"{kernel}.launch(queue, {configuration}, [{self.all(op.captures())}])")
        if any(is_reference(store.value.type) for store in op.body.find(ops.Store)):
            buffers = (value for value in op.captures() if is_reference(value.type))
            self.line(f"queue.keep([{self.all(buffers)}])")

    @special.register
    def _(self, op: ops.Opaque) -> None:
        self.line(f"[{self.all(op.results)}] = {self.named(op.code)}(queue, [{self.all(op.args)}])")

    @special.register
    def _(self, op: ops.Accumulate) -> None:
        self.masked(op, f"{self.element(op)} += {self[op.value]}")

    @special.register
    def _(self, op: ops.AllocBuffer) -> None:
        like, size = _stored(op.element), self[op.shape[0]]
        if op.result in self.on_the_device:
            self.define(op, f"queue.allocate({like}, {size}, {op.zeroed})")
        else:
            self.define(op, f"[{like}] * int({size})")

    @special.register
    def _(self, op: ops.Clone) -> None:
        self.define(op, f"queue.clone({self[op.buffer]})")

    @special.register
    def _(self, op: ops.Address) -> None:
        self.define(op, f"queue.address_of({self[op.buffer]})")

    @special.register
    def _(self, op: ops.Global) -> None:
        self.line(f"[{self.all(op.results)}] = {self.named(op)}(queue)")

    @special.register
    def _(self, op: ops.Raise) -> None:
        with self.suite(f"if {self[op.when]}:"):
            self.line(f"raise {self.named(op.exception)}(*{self.named(op.arguments)})")
