"""Turns a recursive function into a loop over an explicit stack, which needs no rules of its own.

The body is cut into segments at the recursive calls, and at the branches and loops around those.
Everything else stays whole. Values that pass between segments live in arrays indexed by depth,
or in lists if they are objects.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numba import njit, types
from numba.core import ir

from ..ir import builder as b
from ..ir import ops
from ..ir.core import ONE, ZERO, Block, Op, Value, constant
from ..ir.rewrite import Rewriter
from ..ir.types import I64, ObjectType
from .values import NotModelled, NumbaType, Typed

if TYPE_CHECKING:
    from .translate import Frame

DEEPEST = 1_000_000  # Several times what the machine's own stack allows Numba.
_FIRST_DEPTH = 16
_FINISHED = -1
_SELF_CONTAINED = (
    types.List,
    types.ListType,
    types.Set,
    types.DictType,
    types.UnicodeType,
    types.ClassInstanceType,
)


@dataclass(eq=False)
class _Segment:
    """Ops, then assignments made all at once, then a jump to `target` or else to `otherwise`."""

    number: int
    ops: list[Op] = field(default_factory=list)
    assignments: list[tuple[Value, Value]] = field(default_factory=list)
    condition: Value | None = None
    target: _Segment | None = None  # None returns to the caller.
    otherwise: _Segment | None = None
    depth_change: int = 0  # Assignments go to the frame at the new depth.


def emit_recursion(
    frame: Frame, body: Block, call: ops.Foreign, args: Sequence[Value]
) -> Sequence[Value]:
    """Emit `body` on `args`, where an opaque op with the code `call` stands for `body` again."""
    cutter = _Cutter(body, call, args)
    given = [pair for pair in zip(body.args, args) if pair[0] not in cutter.unchanged]
    return _Machine(frame, cutter).run_from(given)


class _Cutter:
    def __init__(self, body: Block, call: ops.Foreign, args: Sequence[Value]) -> None:
        self.body = body
        self.calls = calls = [op for op in body.find(ops.Opaque) if op.code is call]
        self.unchanged = {
            parameter: args[k]
            for k, parameter in enumerate(body.args)
            if all(op.args[k] is parameter for op in calls)
        }
        body.substitute(lambda value: self.unchanged.get(value, value))
        self.around_calls = {outer for op in calls for outer in op.ancestors()}
        self.return_to = Value(I64)
        self.returned = [Value(type_) for type_ in call.result_types]
        self.segments: list[_Segment] = []
        self.entry = self.new()
        last = self.cut(body, self.entry)
        last.assignments, last.depth_change = list(zip(self.returned, body.yields)), -1

    def new(self) -> _Segment:
        self.segments.append(_Segment(len(self.segments)))
        return self.segments[-1]

    def jump(self, source: _Segment, target: _Segment, *pairs: tuple[Value, Value]) -> _Segment:
        source.assignments, source.target = list(pairs), target
        return target

    def branch(self, source: _Segment, condition: Value) -> tuple[_Segment, _Segment]:
        source.condition, source.target, source.otherwise = condition, self.new(), self.new()
        return source.target, source.otherwise

    def cut(self, block: Block, segment: _Segment) -> _Segment:
        """Add a block's ops from `segment` on, and return the segment in which they end."""
        for op in list(block.ops):
            if isinstance(op, ops.Opaque) and op in self.calls:
                segment = self.call(op, segment)
            elif op not in self.around_calls:
                segment.ops.append(op)
            elif isinstance(op, ops.If):
                after = self.new()
                for region, start in zip(op.regions, self.branch(segment, op.condition)):
                    self.jump(self.cut(region, start), after, *zip(op.results, region.yields))
                segment = after
            elif isinstance(op, ops.Loop):
                segment = self.loop(op, segment)
            else:
                raise NotModelled("it is recursive inside an array expression")
        return segment

    def call(self, op: Op, segment: _Segment) -> _Segment:
        resume = self.new()
        given = [pair for pair in zip(self.body.args, op.operands) if pair[0] not in self.unchanged]
        self.jump(segment, self.entry, *given, (self.return_to, constant(resume.number)))
        segment.depth_change = 1
        return self.jump(resume, self.new(), *zip(op.results, self.returned))

    def loop(self, op: ops.Loop, segment: _Segment) -> _Segment:
        """The front end makes only ascending loops without terms."""
        head = self.jump(segment, self.new(), *zip(op.body.args, (ZERO, *op.inits)))
        if isinstance(op, ops.For):
            start, done = self.branch(head, self.computed(head, lambda: op.index < op.count))
            again, results = self.cut(op.body, start), op.carried
        else:
            again, done = self.branch(self.cut(op.body, head), op.body.yields[-1])
            results = (*op.updates, self.computed(done, lambda: op.index + 1))
        following = self.computed(again, lambda: op.index + 1)
        self.jump(again, head, *zip(op.body.args, (following, *op.updates)))
        return self.jump(done, self.new(), *zip(op.results, results))

    @staticmethod
    def computed(segment: _Segment, compute: Callable[[], Value]) -> Value:
        block = b.region((), lambda: [compute()], nested=False)
        segment.ops += block.ops
        return block.yields[0]


@njit
def _put(stack: Any, depth: int, item: Any) -> None:
    while len(stack) <= depth:
        stack.append(item)
    stack[depth] = item


class _Machine(Rewriter):
    def __init__(self, frame: Frame, cutter: _Cutter) -> None:
        super().__init__()
        self.frame, self.cutter, self.stacks = frame, cutter, dict[Value, Value]()
        segments = cutter.segments
        assigned = [target for segment in segments for target, _ in segment.assignments]
        home = {
            value: segment for segment in segments for op in segment.ops for value in op.results
        }
        crossing = [v for s in segments for v in self.uses(s) if home.get(v, s) is not s]
        self.kept = dict.fromkeys([cutter.return_to, *assigned, *crossing])
        self.lists = {
            x: self.new_list(x.type.handle) for x in self.kept if isinstance(x.type, ObjectType)
        }
        self.stacked = [value for value in self.kept if value not in self.lists]

    def new_list(self, item_type: NumbaType) -> Typed:
        # An iterator keeps its state on the machine's stack, where all depths would share it.
        if not isinstance(item_type, _SELF_CONTAINED):
            raise NotModelled("it is recursive, and keeps an iterator across a call")
        return self.frame.evaluate(
            lambda: ir.Expr.build_list([], ir.unknown_loc), [], types.List(item_type)
        )

    def load(self, value: Value, depth: Value) -> Value:
        if value in self.lists:
            return self.frame.call(operator.getitem, self.lists[value], Typed.index(depth)).value
        return b.load(self.stacks[value], depth)

    def store(self, value: Value, depth: Value, item: Value) -> None:
        if stack := self.lists.get(value):
            self.frame.call(_put, stack, Typed.index(depth), Typed.of(stack.type.dtype, item))
        else:
            b.store(self.stacks[value], [depth], item)

    @staticmethod
    def uses(segment: _Segment) -> list[Value]:
        tested = [] if segment.condition is None else [segment.condition]
        used = [value for op in segment.ops for value in op.uses()]
        return used + tested + [source for _, source in segment.assignments]

    def run_from(self, given: Sequence[tuple[Value, Value]]) -> Sequence[Value]:
        self.stacks = {value: b.alloc(value.type, [2]) for value in self.stacked}
        for target, value in [*given, (self.cutter.return_to, constant(_FINISHED))]:
            self.store(target, ONE, value)
        _, _, *stacks, _ = b.while_loop(self.until_full, [ZERO, ONE, *self.stacks.values()])
        self.stacks = dict(zip(self.stacked, stacks))
        return [self.load(value, ZERO) for value in self.cutter.returned]

    def until_full(self, _: Value, state: Value, depth: Value, *stacks: Value) -> Sequence[Value]:
        b.require(depth < DEEPEST, RecursionError, f"recursion is deeper than {DEEPEST:,} calls")
        room = depth * 2 + _FIRST_DEPTH
        self.stacks = {value: b.grown(stack, [room]) for value, stack in zip(self.stacked, stacks)}

        def step(_: Value, state: Value, depth: Value) -> Sequence[Value]:
            state, depth = self.dispatch(self.cutter.segments, state, depth)
            return state, depth, state.differs(_FINISHED) & (depth + 1 < room)

        state, depth, _ = b.while_loop(step, [state, depth])
        return [state, depth, *self.stacks.values(), state.differs(_FINISHED)]

    def dispatch(self, segments: Sequence[_Segment], state: Value, depth: Value) -> Sequence[Value]:
        if len(segments) == 1:
            return self.segment(segments[0], depth)
        low, high = segments[: len(segments) // 2], segments[len(segments) // 2 :]
        return b.if_else(
            state < high[0].number,
            lambda: self.dispatch(low, state, depth),
            lambda: self.dispatch(high, state, depth),
        )

    def segment(self, segment: _Segment, depth: Value) -> Sequence[Value]:
        """Emit a segment, and return the next state and depth."""
        defined = [value for op in segment.ops for value in op.results]
        for value in dict.fromkeys(self.uses(segment)):
            if value in self.kept and value not in defined:
                self.copies[value] = self.load(value, depth)
        self.run(segment.ops)
        for value in filter(self.kept.__contains__, defined):
            self.store(value, depth, self[value])
        for target, source in segment.assignments:
            self.store(target, depth + segment.depth_change, self[source])
        state: Value
        if segment.target is None:
            state = self.load(self.cutter.return_to, depth)
        elif segment.condition is not None and segment.otherwise:
            state = b.select(
                self[segment.condition], segment.target.number, segment.otherwise.number
            )
        else:
            state = constant(segment.target.number)
        return state, depth + segment.depth_change
