"""Members of enumerations with integer values, which are held as those values."""

from __future__ import annotations

import operator

from ..frontend.models import Call, attribute, model
from ..frontend.values import NotModelled, Typed, is_numbered_member


@attribute("value")
def value(call: Call, member: Typed) -> Typed:
    if not is_numbered_member(member.type):
        raise NotModelled
    return Typed(call.result, member.parts)


@model(operator.eq, operator.ne, operator.is_, operator.is_not)
def comparison(call: Call, x: Typed, y: Typed) -> Typed:
    if not (is_numbered_member(x.type) and x.type == y.type):
        raise NotModelled
    same = x.value.equals(y.value)
    return Typed.of(call.result, same if call.callee in (operator.eq, operator.is_) else ~same)
