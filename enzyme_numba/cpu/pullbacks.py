"""A pullback as a value of Numba's: the flattened residuals of a forward sweep, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir as ll
from numba import types
from numba.core.imputils import lower_constant
from numba.extending import NativeValue, box, lower_builtin, models, register_model, unbox

from ..ir.types import BOOL, BufferType, ObjectType, Type
from ..passes.flatten import flat_types
from .memory import INDEX, POINTER
from .scalars import LLVM

_OWNER = types.MemInfoPointer(types.voidptr)


def _field_type(type_: Type) -> Any:
    if isinstance(type_, BufferType):
        return types.Tuple([_OWNER, types.voidptr])
    if isinstance(type_, ObjectType):
        return type_.handle
    kind = {"i": "int", "u": "uint", "f": "float"}
    return types.boolean if type_ == BOOL else getattr(types, f"{kind[type_.kind]}{type_.bits}")  # type: ignore[union-attr]


class PullbackType(types.Callable):
    """`apply(pullback, cotangent)` is a dispatcher that runs `origin.pull` on them."""

    def __init__(self, name: str, residuals: Sequence[Type], origin: Any) -> None:
        super().__init__(name)
        self.residuals, self.origin, self.apply = tuple(residuals), origin, origin.apply
        self.fields = [*map(_field_type, flat_types(residuals))]
        self.python_class = type("Pullback", (Pullback,), {"_numba_type_": self, "__slots__": ()})

    def __reduce__(self) -> Any:
        return PullbackType, (self.name, self.residuals, self.origin)

    def fingerprinted(self) -> Any:
        return self.origin.fingerprinted()

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        signature = types.Dispatcher(self.apply).get_call_type(context, (self, *args), kws)
        return signature.as_method()

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return Pullback


class Pullback:
    """Maps a cotangent of a result to those of the arguments. It owns the tape."""

    __slots__ = ("_memory",)
    _numba_type_: PullbackType

    def __init__(self, memory: Any) -> None:
        self._memory = memory

    def __call__(self, cotangent: Any) -> Any:
        return self._numba_type_.apply(self, cotangent)


@register_model(PullbackType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, type_: PullbackType) -> None:
        super().__init__(manager, type_, [(f"f{k}", x) for k, x in enumerate(type_.fields)])


@lower_builtin(Pullback, PullbackType, types.Any)
def _call(context: Any, builder: LLVM, signature: Any, args: Sequence[LLVM]) -> LLVM:
    dispatcher = types.Dispatcher(signature.args[0].apply)
    return context.get_function(dispatcher, signature)(builder, args)


def _held_at(context: Any, builder: LLVM, type_: PullbackType, address: LLVM) -> LLVM:
    return builder.load(builder.bitcast(address, context.get_value_type(type_).as_pointer()))


_frozen: set[Pullback] = set()  # Numba never drops the code that refers to them.


@lower_constant(PullbackType)
def _from_global(context: Any, builder: LLVM, type_: PullbackType, pullback: Pullback) -> LLVM:
    _frozen.add(pullback)
    address = context.add_dynamic_addr(builder, pullback._memory.data, info=type_.name)
    return _held_at(context, builder, type_, address)


def _destructor(context: Any, module: LLVM, type_: PullbackType) -> LLVM:
    kind = ll.FunctionType(ll.VoidType(), [POINTER, INDEX, POINTER])
    function = ll.Function(module, kind, module.get_unique_name("enzyme_numba.drop_pullback"))
    function.linkage = "internal"
    builder = ll.IRBuilder(function.append_basic_block())
    context.nrt.decref(builder, type_, _held_at(context, builder, type_, function.args[0]))
    builder.ret_void()
    return function


@box(PullbackType)
def _to_python(type_: PullbackType, value: LLVM, c: Any) -> LLVM:
    context, builder, python = c.context, c.builder, c.pyapi
    size = INDEX(context.get_abi_sizeof(value.type))
    owner = context.nrt.meminfo_alloc_dtor_unchecked(
        builder, size, _destructor(context, builder.module, type_)
    )
    builder.store(
        value, builder.bitcast(context.nrt.meminfo_data(builder, owner), value.type.as_pointer())
    )
    memory = c.box(_OWNER, owner)
    # The constant is the type, which unlike its class can be pickled.
    constant = c.env_manager.read_const(c.env_manager.add_const(type_))
    python_class = python.object_getattr_string(constant, "python_class")
    found = python.call_function_objargs(python_class, [memory])
    python.decref(python_class)
    python.decref(memory)
    return found


@unbox(PullbackType)
def _from_python(type_: PullbackType, given: LLVM, c: Any) -> NativeValue:
    context, builder = c.context, c.builder
    memory = c.pyapi.object_getattr_string(given, "_memory")
    owner = c.unbox(_OWNER, memory).value
    c.pyapi.decref(memory)
    value = _held_at(context, builder, type_, context.nrt.meminfo_data(builder, owner))
    context.nrt.incref(builder, type_, value)
    context.nrt.decref(builder, _OWNER, owner)
    return NativeValue(value)
