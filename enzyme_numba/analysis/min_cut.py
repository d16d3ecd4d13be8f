"""The cheapest way to have some values again: which to store, and which to recompute."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..ir.core import Value

NEVER = 1 << 20


class Choice(NamedTuple):
    """The costs of the two ways to get one value, and what recomputing it needs."""

    store: int
    recompute: int
    operands: Sequence[Value]


def values_to_recompute(needed: Iterable[Value], choices: Mapping[Value, Choice]) -> set[Value]:
    """Any other value that is needed, or that one of these needs, is to be stored.

    A value has two nodes. The sink's side of the cut has "is available" and "is recomputed".
    """
    # These take a fifth of a second to import, which only reverse mode should pay.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    source, sink, required = 0, 1, NEVER * 2
    recomputed = {value: 2 + 2 * k for k, value in enumerate(choices)}
    edges = {(recomputed[value] + 1, sink): required for value in needed}
    for value, choice in choices.items():
        node = recomputed[value]
        edges |= {(source, node): choice.recompute, (node, node + 1): choice.store}
        edges |= {(recomputed[operand] + 1, node): required for operand in choice.operands}
    size, ends = 2 + 2 * len(choices), np.array(list(edges), np.int32).T
    graph = csr_array((np.array(list(edges.values()), np.int32), tuple(ends)), shape=(size, size))
    spare = (graph - maximum_flow(graph, source, sink).flow) > 0
    sink_side = set(breadth_first_order(spare.T, sink, return_predecessors=False))
    return {value for value, node in recomputed.items() if node in sink_side}
