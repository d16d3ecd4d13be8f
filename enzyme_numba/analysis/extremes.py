"""Recognises a loop that searches for the least or the greatest of some values."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..ir import ops
from ..ir.core import Value


class Search(NamedTuple):
    """Each carried value is replaced by a candidate of its own when `test` gives `replaces`, and is
    not used otherwise. The test compares the one at `place` with its candidate.
    """

    test: ops.Apply
    place: int
    candidates: tuple[Value, ...]
    replaces: bool


def search_in(loop: ops.For) -> Search | None:
    """One that can be shared out, since no NaN wins and the first of equals does."""
    search = any_search_in(loop)
    return search if search and search.replaces and search.test.name == "lt" else None


def any_search_in(loop: ops.For) -> Search | None:
    selects = [update.owner for update in loop.updates if isinstance(update.owner, ops.Select)]
    if not selects or loop.descending:
        return None
    kept, candidates = tuple(x.if_false for x in selects), tuple(x.if_true for x in selects)
    replaces, test = kept == loop.carried, selects[0].condition.owner
    if not replaces:
        kept, candidates = candidates, kept
    if kept != loop.carried or not (isinstance(test, ops.Apply) and test.name in ("lt", "le")):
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
    return Search(test, places[0], candidates, replaces) if exact else None
