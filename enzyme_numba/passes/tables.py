"""Computes once, into a table, what a loop would compute again for the same elements.

Before differentiation, this also moves the adjoint of that work out of the loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from ..analysis.aliasing import Aliases
from ..analysis.costs import emit_runs, own_cost
from ..analysis.min_cut import NEVER, Choice, values_to_recompute
from ..analysis.ranges import Ranges
from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, Block, Function, Op, Value, constant
from ..ir.rewrite import Recomputer
from ..ir.types import F64, is_float, is_reference
from .hoist import lets_checks_out

# The cost of reading one number, and the least saving that repays a table.
_IN_ORDER, _GAIN_IN_ORDER = 2, 2
_GATHERED, _GAIN_GATHERED = 6, 24
_USES_PER_ROW = 2


def tabulate_repeats(function: Function) -> Function:
    aliases = Aliases(function)
    for nest in function.body.find(ops.Loop):
        # A table that an outer loop fills again and again would end up on the tape.
        is_outermost = all(isinstance(outer, ops.If) for outer in nest.ancestors())
        if is_outermost and not getattr(nest, "batch", False):
            for tabulate in (_tabulate_by_index, _tabulate_by_row):
                aliases = Aliases(function) if tabulate(nest, aliases) else aliases
    return function


def _is_steady(op: Op, nest: ops.Loop, aliases: Aliases) -> bool:
    """Whether it gives the same number for the same operands, throughout the nest."""
    if isinstance(op, ops.Load):
        is_constant = not (nest.encloses(op.array) or aliases.writes_to(nest, op.array))
        return is_constant and op.mask is TRUE and not is_reference(op.result.type)
    return op.pure and not any(is_reference(x.type) for x in (*op.operands, *op.results))


def _worth_keeping(work: Sequence[Op], cost_of_reading: int, least_gain: int) -> list[Value]:
    """The results of some ops in one block that a table should hold, if any."""

    def cost(op: Op) -> int:
        if isinstance(op, ops.Load):
            return cost_of_reading
        return own_cost(op) * is_float(op.operands[0].type)

    if sum(map(cost, work)) < cost_of_reading + least_gain:
        return []
    block, made = work[0].parent, {op.result: op for op in work}
    others = (x for op in block.ops if op not in work for x in op.uses())
    needed = [x for x in dict.fromkeys([*others, *block.yields]) if x in made]

    def choice(op: Op) -> Choice:
        can_keep = is_float(op.result.type) and not isinstance(op, ops.Load)
        operands = [x for x in op.operands if x in made]
        return Choice(2 * cost_of_reading + 1 if can_keep else NEVER, 2 * cost(op), operands)

    again = values_to_recompute(needed, {x: choice(op) for x, op in made.items()})
    wanted = {*needed, *(x for value in again for x in made[value].operands)}
    kept = [x for x in made if x in wanted - again]
    saved = sum(cost(op) for x, op in made.items() if x not in again)
    return kept if saved >= cost_of_reading * len(kept) + least_gain else []


def _use_instead(old: Sequence[Value], before: Op, new: Callable[[], Sequence[Value]]) -> None:
    block = before.parent
    with b.inserting(block, block.ops.index(before)), b.located(before.location):
        found = dict(zip(old, new()))
    block.substitute(lambda value: found.get(value, value))


def _before(nest: Op) -> AbstractContextManager[None]:
    return b.inserting(nest.parent, nest.parent.ops.index(nest))


# Work that depends on the indices of inner loops, but not on that of the nest


def _tabulate_by_index(nest: ops.Loop, aliases: Aliases) -> bool:
    """The checks of these indices have all left the nest, so they come before the table."""
    if not lets_checks_out(nest):
        return False
    ranges, axes, changed = Ranges(), dict[Value, set[Value]](), False
    for loop in _rectangular_loops(nest.body, nest):
        axes[loop.index], work = {loop.index}, []
        for op in loop.body.ops:
            inside = [*filter(nest.encloses, op.operands)]
            if inside and all(x in axes for x in inside) and _is_steady(op, nest, aliases):
                axes[op.result] = set().union(*(axes[x] for x in inside))
                if _fits_in_an_array(axes[op.result], loop, ranges):
                    work.append(op)
        for value in _worth_keeping(work, _IN_ORDER, _GAIN_IN_ORDER):
            around = (x for x in (loop, *loop.ancestors()) if isinstance(x, ops.For))
            loops = [x for x in around if x.index in axes[value]][::-1]
            _keep_by_index(value, loops, nest)
            changed = True
    return changed


def _rectangular_loops(block: Block, nest: Op) -> Iterator[ops.For]:
    """Outer ones first."""
    for op in block.ops:
        if isinstance(op, ops.For) and not nest.encloses(op.count):
            yield op
            yield from _rectangular_loops(op.body, nest)


def _fits_in_an_array(wanted: set[Value], innermost: ops.For, ranges: Ranges) -> bool:
    """Whether some array has an axis for each index. A table of all pairs could outgrow memory."""
    for access in (op for op in innermost.body.ops if isinstance(op, ops.Access)):
        own = (wanted.intersection(x.atoms) for x in ranges.polynomials.indices(access))
        if access.mask is TRUE and wanted <= {x for atoms in own if len(atoms) == 1 for x in atoms}:
            return True
    return False


def _keep_by_index(value: Value, loops: Sequence[ops.For], nest: ops.Loop) -> None:
    op = value.owner
    assert isinstance(op, Op)
    indices = tuple(loop.index for loop in loops)
    with _before(nest), b.located(op.location):
        runs = b.all_of(x.count > 0 for x in op.up_to(nest) if isinstance(x, ops.For))
        shape = [b.select(runs, loop.count, 0) for loop in loops]
        table = b.alloc(value.type, shape)

        def fill(*point: Value) -> None:
            values = Recomputer(lambda x: not nest.encloses(x))
            values.copies.update(zip(indices, point))
            b.emit(ops.TableStore(table, point, values[value]))

        b.loop_nest(shape, fill)
    _use_instead([value], op, lambda: b.emit(ops.TableLoad(table, indices)))


# Work that depends only on a row which data picks


def _tabulate_by_row(nest: ops.Loop, aliases: Aliases) -> bool:
    changed = False
    for block in [*_unconditional_blocks(nest)]:
        for reads in _rows_read_in(block, nest, aliases):
            known, work = set[Value](), list[Op]()
            for op in block.ops:
                inside = {*filter(nest.encloses, op.operands)}
                follows = op.pure and inside and inside <= known and _is_steady(op, nest, aliases)
                if follows or op in reads:
                    known.add(op.result)
                    work.append(op)
            if kept := _worth_keeping(work, _GATHERED, _GAIN_GATHERED):
                _keep_by_row(kept, reads, nest)
                changed = True
    return changed


def _unconditional_blocks(loop: ops.Loop) -> Iterator[Block]:
    """A branch may be so rare that a table for it would be a waste."""
    yield loop.body
    for op in loop.body.ops:
        yield from _unconditional_blocks(op) if isinstance(op, ops.Loop) else ()


def _rows_read_in(block: Block, nest: ops.Loop, aliases: Aliases) -> list[list[ops.Load]]:
    """For each row of an array, the reads whose other indices are fixed."""
    rows = defaultdict(list)
    for op in block.ops:
        if type(op) is ops.Load and op.indices and _is_steady(op, nest, aliases):
            key, *others = op.indices
            if _is_picked_by_data(key, nest) and not any(map(nest.encloses, others)):
                rows[op.array, key].append(op)
    return [*rows.values()]


def _is_picked_by_data(index: Value, nest: Op) -> bool:
    op = index.owner
    if isinstance(op, ops.CheckIndex | ops.Cast) or getattr(op, "name", None) == "wrap":
        assert isinstance(op, Op)
        return _is_picked_by_data(op.operands[0], nest)
    return isinstance(op, ops.Load) and nest.encloses(index)


def _keep_by_row(kept: Sequence[Value], reads: Sequence[ops.Load], nest: Op) -> None:
    """If there are too many rows for the uses, the table is empty and the work stays as it was."""

    def computed(row: Value) -> list[Value]:
        values = Recomputer(lambda x: not nest.encloses(x))
        values.copies[key] = row
        return [*values.all(kept)]

    first, types = reads[0], [*dict.fromkeys(x.type for x in kept)]
    key, groups = first.indices[0], [[x for x in kept if x.type == type_] for type_ in types]
    with _before(nest), b.located(first.location):
        rows, *lengths = b.shape_of(first.array)
        used = b.cast(rows, F64) * _USES_PER_ROW <= emit_runs(first, nest, lambda x: x)
        for index, length in (pair for op in reads for pair in zip(op.indices[1:], lengths)):
            used &= (index >= 0) & (index < length)
        rows = b.select(used, rows, 0)
        tables = [b.alloc(group[0].type, [rows, len(group)]) for group in groups]
        places = {x: (t, constant(k)) for t, xs in zip(tables, groups) for k, x in enumerate(xs)}

        def fill(row: Value) -> None:
            for (table, column), value in zip(map(places.__getitem__, kept), computed(row)):
                b.emit(ops.TableStore(table, (row, column), value))

        b.for_loop(rows, fill)

    def looked_up() -> list[Value]:
        return [b.load(table, key, column) for table, column in map(places.__getitem__, kept)]

    _use_instead(kept, first, lambda: b.if_else(used, looked_up, lambda: computed(key)))
