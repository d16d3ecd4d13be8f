"""Lets a loop that updates an array in place, reading only ahead of itself, read from a copy.

Its iterations are then independent in both sweeps, and the copy is all the tape that they need.
"""

from __future__ import annotations

from ..analysis.aliasing import Aliases
from ..analysis.polynomials import Polynomial, Polynomials
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Function, Value
from ..ir.types import ScalarType

_FURTHEST = 16


def copy_old_values(function: Function) -> Function:
    aliases, polynomials = Aliases(function), Polynomials()
    for loop in function.body.find(ops.For):
        is_plain = not (loop.inits or loop.descending or loop.parallel or loop.snapshots)
        if is_plain and not loop.body.find(ops.Loop) and not ops.launch_around(loop):
            for write in [op for op in loop.body.ops if isinstance(op, ops.Write)]:
                if reads := _reads_ahead(loop, write, aliases, polynomials):
                    _read_from_copy(loop, reads, polynomials)
    return function


def _reads_ahead(
    loop: ops.For, write: ops.Write, aliases: Aliases, polynomials: Polynomials
) -> dict[ops.Load, int]:
    """How far each is from the write, if all see what the array held before the loop."""
    array, body = write.array, loop.body.ops
    if not (write.indices and isinstance(array.element_type, ScalarType)):
        return {}
    *row, last = polynomials.indices(write)
    slope, rest = last.split(loop.index)
    outside = [array, *rest.atoms, *(atom for index in row for atom in index.atoms)]
    if slope.number not in (1, -1) or any(map(loop.encloses, outside)) or aliases.may_repeat(array):
        return {}
    roots, reads = aliases.roots[array], dict[ops.Load, int]()
    for op in body:
        if op is write or roots.isdisjoint(aliases.read_by(op) | aliases.written_by(op)):
            continue
        if not (isinstance(op, ops.Load) and op.array is array and op.mask is TRUE):
            return {}
        *its_row, place = polynomials.indices(op)
        ahead = ((place - last) * slope).number
        least = body.index(op) > body.index(write)
        if its_row != row or ahead is None or not least <= ahead <= _FURTHEST:
            return {}
        reads[op] = ahead * slope.number
    return reads if any(reads.values()) else {}


def _read_from_copy(loop: ops.For, reads: dict[ops.Load, int], polynomials: Polynomials) -> None:
    lowest = min(reads, key=reads.__getitem__)
    *row, last = polynomials.indices(lowest)
    slope, start = last.split(loop.index)
    if slope.number == -1:
        start -= polynomials[loop.count] - 1
    with b.inserting(loop.parent, loop.parent.ops.index(loop)), b.located(loop.location):
        span = max(reads.values()) - reads[lowest]
        length = b.apply("max", loop.count, 0) + span
        copy = b.alloc(lowest.array.element_type, [length])
        at, first = [*map(Polynomial.emit, row)], start.emit()

        # An index may be checked only inside the loop, so the copy keeps to the array by itself.
        *heights, width = b.shape_of(lowest.array)
        is_inside = b.all_of((x >= 0) & (x < n) for x, n in zip(at, heights))
        skipped = b.apply("max", -first, 0)
        count = b.select(is_inside, b.apply("min", length, width - first) - skipped, 0)

        def fill(k: Value) -> None:
            b.store(copy, [skipped + k], b.load(lowest.array, *at, first + skipped + k))

        b.for_loop(count, fill)
    for read in reads:
        with b.inserting(loop.body, loop.body.ops.index(read)):
            read.array, read.indices = copy, ((polynomials.indices(read)[-1] - start).emit(),)
