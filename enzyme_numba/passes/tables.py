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
from ..ir.core import TRUE, Block, Function, Op, Value, constant, zero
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
        if not ops.launch_around(nest) and not getattr(nest, "batch", False):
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


def _use_instead(old: Sequence[Value], position: int, new: Callable[[], Sequence[Value]]) -> None:
    """In the block of the `old` values, from a position on."""
    block = old[0].block
    assert block
    later = block.ops[position:]
    with b.inserting(block, position), b.located(later[0].location):
        found = dict(zip(old, new()))
    for op in (inner for outer in later for inner in outer.walk()):
        op.substitute(lambda value: found.get(value, value))
    for region in [block, *(x for outer in later for op in outer.walk() for x in op.regions)]:
        region.yields = tuple(found.get(value, value) for value in region.yields)


def _before(nest: Op) -> AbstractContextManager[None]:
    return b.inserting(nest.parent, nest.parent.ops.index(nest))


# Work that depends on the indices of inner loops, but not on that of the nest


def _tabulate_by_index(nest: ops.Loop, aliases: Aliases) -> bool:
    ranges, axes, changed = Ranges(), dict[Value, set[Value]](), False
    for loop in _rectangular_loops(nest.body, nest):
        axes[loop.index], work = {loop.index}, []
        for op in loop.body.ops:
            inside = [*filter(nest.encloses, op.operands)]
            follows = inside and all(x in axes for x in inside) and _is_steady(op, nest, aliases)
            if follows and (not isinstance(op, ops.Load) or _is_linear(op, nest, ranges)):
                axes[op.result] = set().union(*(axes[x] for x in inside))
                work += [op] * _fits_in_an_array(axes[op.result], loop, ranges)
        for value in _worth_keeping(work, _IN_ORDER, _GAIN_IN_ORDER):
            around = (x for x in (loop, *loop.ancestors()) if isinstance(x, ops.For))
            loops = [x for x in around if x.index in axes[value]][::-1]
            _keep_by_index(value, loops, nest, ranges)
            changed = True
    return changed


def _rectangular_loops(block: Block, nest: Op) -> Iterator[ops.For]:
    """Outer ones first. Their checks of steady indices have all been made before they start."""
    for op in block.ops:
        if isinstance(op, ops.For) and not nest.encloses(op.count) and lets_checks_out(op):
            yield op
            yield from _rectangular_loops(op.body, nest)


def _is_linear(read: ops.Load, nest: Op, ranges: Ranges) -> bool:
    return all(
        isinstance(atom.owner, Block) and index.split(atom)[0].number is not None
        for index in ranges.polynomials.indices(read)
        for atom in filter(nest.encloses, index.atoms)
    )


def _fits_in_an_array(wanted: set[Value], innermost: ops.For, ranges: Ranges) -> bool:
    """Whether some array has an axis for each index. A table of all pairs could outgrow memory."""
    for access in (op for op in innermost.body.ops if isinstance(op, ops.Access)):
        own = (wanted.intersection(x.atoms) for x in ranges.polynomials.indices(access))
        if access.mask is TRUE and wanted <= {x for atoms in own if len(atoms) == 1 for x in atoms}:
            return True
    return False


def _sources(value: Value, nest: Op) -> Iterator[ops.Load]:
    seen, waiting = {value}, [value]
    while waiting:
        if isinstance(op := waiting.pop().owner, Op):
            yield from [op] if isinstance(op, ops.Load) else []
            new = [x for x in op.operands if nest.encloses(x) and x not in seen]
            seen.update(new)
            waiting += new


def _keep_by_index(value: Value, loops: Sequence[ops.For], nest: ops.Loop, ranges: Ranges) -> None:
    """Where an element is out of bounds the table stays unset, since the nest raises first."""
    op = value.owner
    assert isinstance(op, Op)
    indices, counts = zip(*((x.index, x.count) for x in loops))
    with _before(nest), b.located(op.location):
        tests = [x.count > 0 for x in op.up_to(nest) if isinstance(x, ops.For)]
        for read in _sources(value, nest):
            for index, length in zip(ranges.polynomials.indices(read), b.shape_of(read.array)):
                low, high = (ranges.bound_outside(nest, index, upper) for upper in (False, True))
                assert low and high
                tests += [low.emit() >= 0, high.emit() < length]
        shape = [b.select(b.all_of(tests), count, 0) for count in counts]
        table = b.alloc(value.type, shape)

        def fill(*point: Value) -> None:
            values = Recomputer(lambda x: not nest.encloses(x))
            values.copies.update(zip(indices, point))
            b.store(table, point, values[value])

        b.loop_nest(shape, fill)
    _use_instead([value], op.parent.ops.index(op), lambda: b.emit(ops.TableLoad(table, indices)))


# Work that depends only on a row which data picks


def _tabulate_by_row(nest: ops.Loop, aliases: Aliases) -> bool:
    changed = False
    for block in [*nest.body.blocks()]:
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
                # A row that nothing picks may be NaN. The select keeps its zero adjoint strong.
                b.store(table, [row, column], b.select(used, value, zero(value.type)))

        b.for_loop(rows, fill)

    def looked_up() -> list[Value]:
        return [b.load(table, key, column) for table, column in map(places.__getitem__, kept)]

    position = first.parent.ops.index(first)
    _use_instead(kept, position, lambda: b.if_else(used, looked_up, lambda: computed(key)))
