"""Translates the statements of a typed body, inlining the helpers that it calls."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from typing import Any

from numba import types
from numba.core import errors, ir, typing

from ..interrupts import deliver_interrupt
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Location, Value, constant, number_of
from . import effects
from .casts import convert, typed_constant
from .graph import RESULT, Graph
from .inference import (
    TypedBody,
    attribute_overloads,
    call_signature,
    is_plain_dispatcher,
    overload_body,
    typer_for,
    typing_context,
)
from .limits import require_room_to_inline, require_room_to_nest
from .models import ATTRIBUTES, MODELS, REFUSALS, REWRITES, Call, Deferred, Model
from .overrides import override_of
from .recursion import emit_recursion
from .reflection import emit_reflection
from .statements import NumbaCode, operand_names
from .structure import Variables, emit_body
from .try_blocks import attempt
from .values import (
    NONE,
    Items,
    NotModelled,
    NumbaType,
    Typed,
    is_array,
    is_number,
    is_real,
    is_singleton,
    part_types,
    split,
)

_LARGEST_TABLE = 1024  # Elements of a global array that are known while compiling.
_WAY_OUT = (
    "Write it with loops or with other functions, give it a rule with `custom_jvp` or `custom_vjp`,"
    " or pass its inputs through `stop_gradient` if no gradient should flow through it."
)
_OTHER_CALLS = {
    types.ExternalFunctionPointer: "the call to a C function",
    types.ExternalFunction: "the call to a C function",
    types.FunctionType: "a call through a function pointer",
    types.ClassType: "this jitclass",
}
_signature_of = cache(inspect.signature)


class _Inlining:
    """A call that is being inlined. Once it proves recursive, `again` stands for further calls."""

    again: ops.Foreign | None = None


class _ProvedRecursive(Exception):
    pass


_inlining: ContextVar[Mapping[TypedBody, _Inlining]] = ContextVar("inlining")


def inline(
    dispatcher: Any,
    args: Sequence[Typed],
    return_type: NumbaType = None,
    error_model: str = "python",
    lifting: bool = False,
) -> Typed:
    """Emit a jitted function's body in place, on arguments of exactly its parameters' types."""
    if not is_plain_dispatcher(dispatcher):
        if not hasattr(dispatcher, "stage"):
            raise NotModelled("it runs in object mode")
        return dispatcher.stage(args)
    if custom := override_of(dispatcher.py_func):
        return custom.stage(args)
    arg_types = tuple(arg.type for arg in args)
    body = typer_for(dispatcher).body(arg_types, return_type)
    if any(isinstance(type_, types.RecursiveCall) for type_ in body.types.values()):
        # A first call with literals would otherwise be a copy of the body, and so would its calls.
        arg_types = tuple(types.unliteral(x) if is_number(x) else x for x in arg_types)
        body = typer_for(dispatcher).body(arg_types, return_type)
    if isinstance(body.return_type, types.Generator):
        raise NotModelled("it is a generator")
    if body.guarded and not lifting:
        raise NotModelled("it contains `try`")
    error_model = dispatcher.targetoptions.get("error_model", error_model)
    is_users = not effects.is_library(dispatcher.py_func)
    original = typer_for(dispatcher).original
    parallel = bool(original.targetoptions.get("parallel", getattr(original, "gpu", None)))
    parts, outer = tuple(part for arg in args for part in arg.parts), _inlining.get({})
    if body in outer:
        if (again := outer[body].again) is None:
            raise _ProvedRecursive(body)
        return Typed(body.return_type, b.emit(ops.Opaque(again, parts)))
    require_room_to_inline(dispatcher.py_func.__name__, body, len(outer))

    def emit(*parts: Value) -> Sequence[Value]:
        frame = Frame(body, split(arg_types, parts), error_model, is_users)
        return emit_body(Graph(body), frame, parallel).parts

    this = _Inlining()
    token = _inlining.set({**outer, body: this})
    try:
        with b.undone_on_error():
            return Typed(body.return_type, tuple(emit(*parts)))
    except _ProvedRecursive as proof:
        if proof.args[0] is not body:
            raise
        # Real calls are faster, so they are kept unless a derivative needs more.
        if not (lifting or any(call.again for call in outer.values())):
            raise NotModelled("it is recursive") from None
        this.again = ops.Foreign("recursion", part_types(body.return_type))
        region = b.region([kind for type_ in arg_types for kind in part_types(type_)], emit)
        if (results := emit_reflection(region, this.again, parts)) is None:
            results = emit_recursion(Frame.detached(), region, this.again, parts)
        return Typed(body.return_type, tuple(results))
    finally:
        _inlining.reset(token)


class Frame:
    """One inlined call. Ops take their source lines only from frames of the user's own code."""

    def __init__(
        self, body: TypedBody, args: Sequence[Typed], error_model: str, is_users: bool = False
    ) -> None:
        self.body, self.args, self.error_model, self.is_users = body, args, error_model, is_users

    @staticmethod
    def detached() -> Frame:
        """A frame for code that stands in no function."""
        return Frame(TypedBody({}, {}, {}, types.none), (), "python")

    def type_of(self, name: str) -> NumbaType:
        return self.body.return_type if name == RESULT else self.body.types[name]

    def at(self, statement: Any) -> Any:
        """A context in which new ops come from this statement."""
        here = Location(statement.loc.filename, statement.loc.line)
        return b.located(here if self.is_users else b.current_location())

    def execute(self, statement: Any, variables: Variables) -> None:
        deliver_interrupt()
        with self.at(statement):
            require_room_to_nest()
            names = operand_names(statement)
            operands = {k: variables.get(k) or Typed.undefined(self.type_of(k)) for k in names}
            translate = _Statement(self, statement, operands).translate
            raised = self.body.guarded.get(id(statement))
            result = attempt(translate, raised, variables) if raised else translate()
        if isinstance(statement, ir.Return):
            variables[RESULT] = result
        elif isinstance(statement, ir.Assign):
            variables[statement.target.name] = result

    # For models, which can ask for anything that a statement could.

    def evaluate(
        self,
        build: Callable[..., Any],
        operands: Sequence[Typed],
        result_type: NumbaType,
        signature: Any = None,
    ) -> Typed:
        """Translate the statement `result = build(*operands)`."""
        loc = ir.unknown_loc
        target, *sources = (ir.Var(None, f"${k}", loc) for k in range(len(operands) + 1))
        expression = build(*sources)
        variables = {source.name: operand for source, operand in zip(sources, operands)}
        known = {name: value.type for name, value in variables.items()} | {target.name: result_type}
        body = TypedBody({}, known, {expression: signature}, types.none)
        frame = Frame(body, (), self.error_model)
        return _Statement(frame, ir.Assign(expression, target, loc), variables).translate()

    def cast(self, value: Typed, type_: NumbaType) -> Typed:
        return value if value.type == type_ else self.evaluate(lambda x: x, [value], type_)

    def constant(self, value: Any, type_: NumbaType = None) -> Typed:
        type_ = type_ or typing_context.resolve_value_type_prefer_literal(value)
        return self.evaluate(lambda: ir.Const(value, ir.unknown_loc), [], type_)

    def call(self, function: Any, /, *args: Typed, **kwargs: Typed) -> Typed:
        """Translate a call, if Numba can type it."""
        try:
            return self.call_or_fail(function, *args, **kwargs)
        except errors.TypingError as error:
            raise NotModelled from error

    def call_or_fail(self, function: Any, /, *args: Typed, **kwargs: Typed) -> Typed:
        if is_plain_dispatcher(function) and function._can_compile:
            function = typer_for(function)
        callee = Typed(typing_context.resolve_value_type(function))
        given = [arg.type for arg in args], {name: arg.type for name, arg in kwargs.items()}
        signature = call_signature(callee.type, *given)
        if signature is None:
            raise errors.TypingError(f"`{effects.name_of(function)}` does not take {given[0]}")

        def build(func: Any, *rest: Any) -> Any:
            named = list(zip(kwargs, rest[len(args) :]))
            return ir.Expr.call(func, list(rest[: len(args)]), named, ir.unknown_loc)

        operands = [callee, *args, *kwargs.values()]
        return self.evaluate(build, operands, signature.return_type, signature)

    def with_error_model(self, error_model: str) -> Frame:
        return Frame(self.body, self.args, error_model, self.is_users)


class _Statement:
    """One statement, with the values of the variables that it reads.

    It is modelled if it can be, and otherwise passes through as an opaque op. Should that turn out
    to need a derivative, it is translated again with `lifting` on, which looks harder.
    """

    def __init__(
        self, frame: Frame, statement: Any, operands: Variables, lifting: bool = False
    ) -> None:
        self.frame, self.statement, self.operands, self.lifting = (
            frame,
            statement,
            operands,
            lifting,
        )
        assigns = isinstance(statement, ir.Assign)
        self.result_type = frame.type_of(statement.target.name) if assigns else types.none
        self.name, self.effects = "this statement", dict[str, Any]()

    def __getitem__(self, variable: Any) -> Typed:
        return self.operands[variable.name]

    def translate(self) -> Typed:
        try:
            with b.undone_on_error():
                return self.modelled()
        except NotModelled as error:
            return self.passed_through(*error.args)

    def lifted(self, operands: Variables) -> Typed | None:
        with suppress(NotModelled), b.undone_on_error():
            return _Statement(self.frame, self.statement, operands, lifting=True).modelled()
        return None

    def passed_through(
        self, reason: str = "it has no derivative rule", can_lift: bool = True
    ) -> Typed:
        code = NumbaCode(
            f"{self.name}: {reason}",
            part_types(self.result_type),
            way_out=_WAY_OUT,
            statement=self.statement,
            body=self.frame.body,
            error_model=self.frame.error_model,
            lift=self.lifted if can_lift else lambda operands: None,
            **self.effects,
        )
        parts = tuple(
            p for name in operand_names(self.statement) for p in self.operands[name].parts
        )
        if code.external and (pointers := effects.pointers_behind(parts)):
            code.writes, parts = True, (*parts, *pointers)
        source = getattr(self.statement, "value", None)
        kind = ops.Global if isinstance(source, ir.Const | ir.Global | ir.FreeVar) else ops.Opaque
        if kind is ops.Global and is_array(self.result_type) and is_real(self.result_type.dtype):
            table = source.value  # type: ignore[union-attr]
            is_frozen = self.result_type.layout in "CF" and not self.result_type.mutable
            if is_frozen and 0 < table.size <= _LARGEST_TABLE:
                code.contents = (table.T if self.result_type.layout == "F" else table).copy()
        return Typed(self.result_type, b.emit(kind(code, parts)))

    def modelled(self) -> Typed:
        match statement := self.statement:
            case ir.Assign():
                return self.value(statement.value)
            case ir.Return():
                return self.frame.cast(self[statement.value], self.frame.body.return_type)
            case ir.Jump() | ir.Branch() | ir.Del() | ir.PopBlock():
                return NONE
            case ir.StaticTryRaise() | ir.DynamicTryRaise():  # A jump to the handler follows.
                return NONE
            case ir.StaticRaise() if statement.exc_class:
                b.emit(ops.Raise(TRUE, statement.exc_class, tuple(statement.exc_args or ())))
                return NONE
            case ir.SetItem() | ir.StaticSetItem():
                target, value = self[statement.target], self[statement.value]
                return self.apply(
                    operator.setitem, statement, [target, self.index(statement), value]
                )
            case ir.DelItem():
                operands = [self[statement.target], self[statement.index]]
                return self.apply(operator.delitem, statement, operands)
            case ir.SetAttr():
                name = self.frame.constant(statement.attr)
                args = [self[statement.target], name, self[statement.value]]
                return self.first_model(MODELS[setattr], setattr, args)
            case ir.Print() | ir.DynamicRaise():
                self.effects = {"writes": False, "aliases": False}
        raise NotModelled

    def index(self, node: Any) -> Typed:
        if isinstance(node.index, ir.Var):
            return self[node.index]
        return self[node.index_var] if node.index_var else self.frame.constant(node.index)

    def value(self, source: Any) -> Typed:
        self.effects = effects.HARMLESS
        match source:
            case ir.Var():
                return convert(self[source], self.result_type)
            case ir.Const() | ir.Global() | ir.FreeVar():
                return typed_constant(self.result_type, source.value)
            case ir.Arg():
                given = self.frame.args[source.index]
                if isinstance(given.type, types.Omitted):
                    given = self.frame.constant(given.type.value)
                result = Typed(given.type, given.parts)
            case _:
                result = self.expression(source)
        return self.frame.cast(result, self.result_type)

    def expression(self, expr: Any) -> Typed:
        match expr.op:
            case "binop" | "inplace_binop":
                lhs, rhs = self[expr.lhs], self[expr.rhs]
                rebinds = expr.op == "inplace_binop" and not lhs.type.mutable
                return self.apply(expr.immutable_fn if rebinds else expr.fn, expr, [lhs, rhs])
            case "unary":
                return self.apply(expr.fn, expr, [self[expr.value]])
            case "static_getitem" if expr.index is not None and isinstance(
                self[expr.value].type, types.BaseTuple
            ):
                found = self[expr.value].members()[expr.index]
                return Typed.tuple_of(found) if isinstance(found, list) else found
            case "getitem" | "static_getitem":
                return self.apply(operator.getitem, expr, [self[expr.value], self.index(expr)])
            case "typed_getitem" if isinstance(self[expr.value].type, types.BaseTuple):
                operands = [self[expr.value], self[expr.index]]
                return self.first_model(MODELS[expr.op], expr.op, operands)
            case "call":
                return self.call(expr)
            case "getattr":
                return self.attribute(self[expr.value], expr.attr)
            case "cast":
                return self[expr.value]
            case "null" | "undef":
                return Typed.undefined(self.result_type)
            case "pair_first" | "pair_second":
                return self[expr.value].members()[expr.op == "pair_second"]
            case "build_tuple":
                items = map(self.frame.cast, map(self.__getitem__, expr.items), self.result_type)
                return Typed.joining(self.result_type, items)
            case "build_list":
                return self.list_literal([self[item] for item in expr.items])
            case "getiter" | "exhaust_iter":
                self.effects = {"external": False} if expr.op == "exhaust_iter" else self.effects
                return self.first_model(MODELS[expr.op], expr.op, [self[expr.value]])
            case "arrayexpr":
                return self.first_model(MODELS[expr.op], expr.expr, [self.operands])
            case "iternext":
                self.name, self.effects = "this iteration", {}
        raise NotModelled

    def list_literal(self, given: Sequence[Typed]) -> Typed:
        """Whatever takes the list at once can look at its `items`, and then it is never made."""
        self.effects = effects.HARMLESS | {"raises": False}
        try:
            made = self.first_model(MODELS["build_list"], "build_list", given)
        except NotModelled:
            made = self.passed_through()

        def item(index: Value) -> Typed:
            if (known := number_of(index)) is not None:
                return given[known]
            return self.frame.call(operator.getitem, made, Typed.index(index))

        plain = isinstance(made.type, types.List) and given
        return replace(made, items=Items(constant(len(given)), item)) if plain else made

    def attribute(self, owner: Typed, name: str) -> Typed:
        if is_singleton(self.result_type):
            return Typed(self.result_type)
        if isinstance(self.result_type, types.BoundFunction):
            return Typed(self.result_type, self.frame.cast(owner, self.result_type.this).parts)
        if isinstance(owner.type, types.Module):
            return self.frame.constant(getattr(owner.type.pymod, name), self.result_type)
        if isinstance(owner.type, types.EnumClass):
            return self.frame.constant(owner.type.instance_class[name], self.result_type)
        if isinstance(owner.type, types.Optional):
            owner = convert(owner, owner.type.type)
        if isinstance(owner.type, types.BaseNamedTuple) and name in owner.type.fields:
            return owner.members()[owner.type.fields.index(name)]
        self.name, self.effects = f"`.{name}`", effects.attribute_effects(owner.type, name)
        found = typing_context.resolve_getattr(owner.type, name)
        with suppress(NotModelled):
            return self.first_model(
                [*ATTRIBUTES.get(name, ()), *ATTRIBUTES[None]], name, [owner], result=found
            )
        return self.first_version(attribute_overloads(owner.type, name), [owner], {})

    def call(self, expr: Any) -> Typed:
        callee, signature = self[expr.func], self.frame.body.signatures[expr]
        args = [self[arg] for arg in expr.args] + (
            self[expr.vararg].members() if expr.vararg else []
        )
        kwargs = {name: self[arg] for name, arg in expr.kws}
        match kind := getattr(callee.type, "dispatcher_type", callee.type):  # If it is recursive.
            case types.ObjModeDispatcher():
                self.name, self.effects = "this block", {}
                raise NotModelled("it runs in object mode")
            case types.Dispatcher():
                self.name, self.effects = f"the call to `{kind.dispatcher.py_func.__name__}`", {}
                return self.inline(kind.dispatcher, signature, args, kwargs)
            case types.BoundFunction():
                key = kind.typing_key
                name = key[1] if isinstance(key, tuple) else str(key).rpartition(".")[2]
                if method := getattr(kind.this, "jit_methods", {}).get(name):
                    return self.frame.call(method, *callee.members(), *args, **kwargs)
                return self.apply(f".{name}", expr, [*callee.members(), *args], kwargs)
            case types.NumberClass() | types.NamedTupleClass():
                return self.apply(type(kind), expr, args, kwargs)
            case types.Function() if not isinstance(kind, types.ExternalFunction):
                return self.apply(kind.typing_key, expr, args, kwargs, kind)
        self.name = _OTHER_CALLS.get(type(kind), "this call")
        # Given only numbers, it can change nothing that the program holds.
        reaches_memory = not all(map(is_number, (*signature.args, signature.return_type)))
        self.effects = {"writes": reaches_memory, "aliases": reaches_memory}
        models = MODELS.get(type(kind), ())
        return self.first_model(models, kind, [callee, *args], kwargs, signature.return_type)

    def inline(
        self, dispatcher: Any, signature: Any, args: Sequence[Typed], kwargs: Variables
    ) -> Typed:
        def given(index: int, _: Any, value: Typed) -> Typed:
            return self.frame.cast(value, signature.args[index])

        def omitted(index: int, parameter: Any, default: Any) -> Typed:
            return given(index, parameter, Typed(types.Omitted(default)))

        def starred(index: int, _: Any, values: Sequence[Typed]) -> Typed:
            wanted = signature.args[index]
            return Typed.joining(wanted, map(self.frame.cast, values, wanted))

        parameters = inspect.signature(dispatcher.py_func)
        folded = typing.fold_arguments(parameters, args, kwargs, given, omitted, starred)
        return inline(
            dispatcher, folded, signature.return_type, self.frame.error_model, self.lifting
        )

    def apply(
        self,
        callee: Any,
        node: Any,
        args: list[Typed],
        kwargs: Variables | None = None,
        function_type: NumbaType = None,
    ) -> Typed:
        """Translate a call of something other than a jitted function."""
        kwargs, signature = kwargs or {}, self.frame.body.signatures.get(node)
        result = signature.return_type if signature else self.result_type
        self.name = f"`{effects.name_of(callee)}`"
        given = [arg.type for arg in (*args, *kwargs.values())]
        self.effects = effects.call_effects(callee, given, list(kwargs), result)
        is_method = isinstance(callee, str)  # Its signature leaves out the receiver.
        if signature and not (kwargs or is_method) and len(signature.args) == len(args):
            args = list(map(self.as_declared, args, signature.args))
        models = MODELS.get(callee) or MODELS.get(type(callee), [])
        with suppress(NotModelled):
            return self.first_model(models, callee, args, kwargs, result)
        with suppress(NotModelled):
            return convert(self.first_version(REWRITES.get(callee, ()), args, kwargs), result)
        if callee in REFUSALS:
            raise NotModelled(REFUSALS[callee])
        if is_method:
            return self.first_version(attribute_overloads(args[0].type, callee[1:]), args, kwargs)
        function_type = function_type or typing_context.resolve_value_type(callee)
        is_users = not effects.is_library(callee)
        if (
            (self.lifting or is_users)
            and signature
            and (found := overload_body(function_type, signature))
        ):
            return self.inline(*found, args, kwargs)
        raise NotModelled

    def as_declared(self, arg: Typed, declared: NumbaType) -> Typed:
        """Arrays keep their own type, which may be stricter than the declared one."""
        changes = is_number(declared) or isinstance(arg.type, types.Optional)
        return self.frame.cast(arg, declared) if changes else arg

    def first_model(
        self,
        models: Sequence[Model],
        callee: Any,
        args: Sequence[Any],
        kwargs: Variables | None = None,
        result: NumbaType = None,
    ) -> Typed:
        call = Call(self.frame, callee, result or self.result_type, self.lifting, self.statement)
        for rule in models:
            try:
                _signature_of(rule).bind(call, *args, **kwargs or {})
            except TypeError:
                continue
            with suppress(NotModelled), b.undone_on_error():
                found = rule(call, *args, **kwargs or {})
                if isinstance(found, Deferred):
                    return found.emit() if self.lifting else self.on_list(found)
                return self.iterator(found) if isinstance(found, Items) else found
        raise NotModelled

    def on_list(self, deferred: Deferred) -> Typed:
        self.effects = {"writes": deferred.writes, "external": False, "raises": deferred.raises}
        result = self.passed_through(can_lift=False)
        op = b.open_blocks()[-1].ops[-1]
        assert isinstance(op, ops.Opaque) and isinstance(op.code, NumbaCode)
        op.code.on_opened_lists = replace(op.code, lift=self.lifted).expand
        return result

    def iterator(self, items: Items) -> Typed:
        """Numba makes the iterator too, in case it goes anywhere but into a `for` loop."""
        self.effects = effects.HARMLESS | {"raises": False}
        return Typed(self.result_type, self.passed_through(can_lift=False).parts, items)

    def first_version(
        self, versions: Sequence[Any], args: Sequence[Typed], kwargs: Variables
    ) -> Typed:
        for version in versions if self.lifting else ():
            with suppress(NotModelled), b.undone_on_error():
                return self.frame.call(version, *args, **kwargs)
        raise NotModelled
