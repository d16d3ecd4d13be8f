"""Opens up the opaque ops that a derivative has to pass through, or refuses the program."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.activity import Activity
from ..errors import refusal
from ..ir import builder as b
from ..ir import ops
from ..ir.core import Function, Op, Value
from ..ir.rewrite import Rewriter
from .dead_code import remove_dead_code
from .open_lists import open_lists, uses_of_lists

_DEEPEST = 32  # Library functions written in terms of each other.


def expand_active_calls(function: Function, inputs: Sequence[int], outputs: slice) -> Function:
    """One op may only look active because of another, so nothing is refused while any expands."""
    function = Rewriter().rewrite(function)
    origins: dict[ops.Foreign, ops.Foreign] = {}
    for _ in range(_DEEPEST):
        body = remove_dead_code(function).body
        activity = Activity(function, [body.args[k] for k in inputs], body.yields[outputs])
        opaque = (op for op in body.find(ops.Opaque) if not op.code.has_rule)
        active = [op for op in opaque if activity.needs_rule(op)]
        if not active:
            return function
        on_lists = uses_of_lists(function, active)
        expander = _Expander({*active, *on_lists}, origins)
        expanded = expander.rewrite(function)
        unsupported = [op for op in on_lists if not op.code.on_opened_lists]
        if expander.progressed or expander.active:  # Those left were in branches that folded away.
            function = expanded
        elif on_lists and not unsupported:
            function = Rewriter().rewrite(open_lists(function, on_lists))
        else:
            active = unsupported or active
            break
    code = origins.get(active[0].code, active[0].code)
    raise refusal(active[0].location, f"cannot differentiate {code.name}.", code.way_out)


def expand_every_call(function: Function) -> Function:
    """For a target that cannot run what Numba lowers. The calls that do not open up are left."""
    for _ in range(_DEEPEST):
        body = remove_dead_code(function).body
        expander = _Expander({op for op in body.find(ops.Opaque) if not op.code.has_rule}, {})
        function = expander.rewrite(function)
        if not expander.progressed:
            break
    return remove_dead_code(function)


class _Expander(Rewriter):
    """`origins` leads from the inside of a library function to the call that the user wrote."""

    def __init__(self, active: set[ops.Opaque], origins: dict[ops.Foreign, ops.Foreign]) -> None:
        super().__init__()
        self.active, self.origins, self.progressed = active, origins, False

    def visit(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, ops.Opaque) and op in self.active):
            return super().visit(op)
        self.active.remove(op)
        emitted = b.open_blocks()[-1].ops
        start = len(emitted)
        if (results := op.code.expand(self.all(op.args))) is None:
            return super().visit(op)
        self.progressed = True
        for inner in (inner for outer in emitted[start:] for inner in outer.walk()):
            if isinstance(inner, ops.Opaque) and inner.location == op.location:
                self.origins[inner.code] = self.origins.get(op.code, op.code)
        return results
