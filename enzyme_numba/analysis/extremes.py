"""Recognises a loop that searches for the least or the greatest of some values."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..ir import ops
from ..ir.core import Value


class Search(NamedTuple):
    """Each carried value is replaced by a candidate of its own when `test` holds, and is not used
    otherwise. The test is a strict comparison of the one at `place` with its candidate.
    """

    test: ops.Apply
    place: int
    candidates: tuple[Value, ...]


def search_in(loop: ops.For) -> Search | None:
    selects = [update.owner for update in loop.updates if isinstance(update.owner, ops.Select)]
    if not selects or [select.if_false for select in selects] != list(loop.carried):
        return None
    test, candidates = selects[0].condition.owner, tuple(select.if_true for select in selects)
    if not (isinstance(test, ops.Apply) and test.name == "lt") or loop.descending:
        return None
    places = [
        k for k, pair in enumerate(zip(loop.carried, candidates)) if set(pair) == set(test.args)
    ]
    if not places or any(select.condition is not test.result for select in selects):
        return None
    expected = Counter([*loop.carried, loop.carried[places[0]], *loop.updates])
    expected[test.result] = len(selects)
    uses = Counter(loop.body.uses())
    exact = all(uses[value] == count for value, count in expected.items())
    return Search(test, places[0], candidates) if exact else None
