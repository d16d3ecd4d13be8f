"""Removes the index checks, wrap-arounds and integer tests whose outcome is known."""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.polynomials import Polynomial
from ..analysis.ranges import Ranges
from ..ir import ops
from ..ir.core import FALSE, TRUE, Function, Op, Value
from ..ir.rewrite import Rewriter
from ..ir.types import I64

_DECIDABLE = {"wrap", "mod", "min", "max", "lt", "le", "eq", "ne"}


def apply_bounds(function: Function) -> Function:
    return _Bounds().rewrite(function)


class _Bounds(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.ranges = Ranges()

    def visit(self, op: Op) -> Sequence[Value]:
        name = op.name if isinstance(op, ops.Apply) else op.mnemonic
        asks = isinstance(op, ops.CheckIndex) or (name in _DECIDABLE and op.operands[0].type == I64)
        known = self.decided(op, name, *op.operands[:2]) if asks else None
        return super().visit(op) if known is None else [known]

    def decided(self, op: Op, name: str, first: Value, second: Value) -> Value | None:
        def holds(claim: Polynomial) -> bool:
            return self.ranges.nonnegative(claim, op.parent)

        x, y = self.ranges.polynomials[first], self.ranges.polynomials[second]
        match name:
            case "check_index" if (holds(x) or holds(x + y)) and holds(y - x - 1):
                return self[first]
            case "wrap" if holds(x):
                return self[first]
            case "wrap" if holds(x * -1 - 1):
                return self[first] + self[second]
            case "mod" if holds(x) and holds(y - x - 1):
                return self[first]
            case "min" | "max" if (ascending := holds(y - x)) or holds(x - y):
                return self[first if ascending == (name == "min") else second]
            case "lt" | "le" if (true := holds(y - x - (name == "lt"))) or holds(
                x - y - (name == "le")
            ):
                return TRUE if true else FALSE
            case "eq" | "ne" if (same := x == y) or holds(y - x - 1) or holds(x - y - 1):
                return TRUE if same == (name == "eq") else FALSE
        return None
