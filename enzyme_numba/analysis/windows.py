"""The part of an array that an access inside a loop nest keeps coming back to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..ir import builder as b
from ..ir import ops
from ..ir.core import TRUE, ZERO, Op, Value, constant
from ..ir.folding import arguments_of
from .aliasing import Aliases
from .polynomials import Polynomial
from .ranges import Ranges, axes_of


class WindowCopy(NamedTuple):
    """`copy` has the axes `order` of `array`, which it follows from `starts` for `lengths`.

    With a `panel`, the last of those is cut into pieces of that length, which a first axis counts.
    """

    array: Value
    copy: Value
    order: list[int]
    starts: list[Value]
    lengths: list[Value]
    panel: int = 0

    def indices(self, original: Sequence[Value]) -> tuple[Value, ...]:
        return self._placed([index - start for index, start in zip(original, self.starts)])

    def _placed(self, point: Sequence[Value]) -> tuple[Value, ...]:
        ordered = tuple(point[axis] for axis in self.order)
        if not self.panel:
            return ordered
        return (
            ordered[-1] >> self.panel.bit_length() - 1,
            *ordered[:-1],
            ordered[-1] & self.panel - 1,
        )

    def steps(self, original: Sequence[Value]) -> tuple[Value, ...]:
        return (*[ZERO] * bool(self.panel), *(original[axis] for axis in self.order))

    def for_each(self, body: Callable[[tuple[Value, ...], tuple[Value, ...]], object]) -> None:
        """Emit `body(indices in the array, indices in the copy)` for each element."""

        def at(*point: Value) -> None:
            original = tuple(start + k for start, k in zip(self.starts, point))
            body(original, self._placed(point))

        b.loop_nest(self.lengths, at)

    def instead_of(self, read: ops.Load | ops.Element) -> ops.CacheLoad:
        indices = read.indices if isinstance(read, ops.Load) else read.map(read.nest.body.args)
        return ops.CacheLoad(self.copy, self.indices(indices), mask=getattr(read, "mask", TRUE))

    def add_back(self) -> None:
        self.for_each(
            lambda at, own: b.emit(ops.Accumulate(self.array, at, b.load(self.copy, *own)))
        )


class Window(NamedTuple):
    """Throughout `nest`, an access stays between `low` and `high`, and could use a copy."""

    nest: Op
    array: Value
    low: list[Polynomial]
    high: list[Polynomial]
    is_whole: bool = False  # It is all of a contiguous array.

    def copy(
        self,
        value_of: Callable[[Value], Value] = lambda x: x,
        last: int | None = None,
        zeroed: bool = False,
        panel: int = 0,
    ) -> WindowCopy:
        """Emit a copy, or zeros in its place, with the axis `last` moved to the end."""
        array, order = value_of(self.array), sorted(range(len(self.low)), key=lambda k: k == last)
        starts = [b.apply("max", low.emit(value_of), 0) for low in self.low]
        stops = [
            b.apply("min", (x + 1).emit(value_of), n) for x, n in zip(self.high, b.shape_of(array))
        ]
        room = [b.apply("max", (self.high[k] - self.low[k] + 1).emit(value_of), 0) for k in order]
        if panel:
            room = [(room[-1] + (panel - 1)) // panel, *room[:-1], constant(panel)]
        copy = b.one(ops.CacheAlloc(array.element_type, tuple(room), zeroed))
        made = WindowCopy(array, copy, order, starts, [y - x for x, y in zip(starts, stops)], panel)
        if self.is_whole:
            size = b.product(b.shape_of(copy))
            source, target = b.reshape(array, [size]), b.reshape(copy, [size])
            b.for_loop(size, lambda k: b.emit(ops.CacheStore(target, (k,), b.load(source, k))))
        elif not zeroed:
            made.for_each(lambda at, own: b.emit(ops.CacheStore(copy, own, b.load(array, *at))))
        return made


class WindowCopies(list[tuple[Window, WindowCopy]]):
    def before_nest(self, window: Window) -> WindowCopy:
        """A copy made just before the window's nest, which equal windows share."""
        if not any(window == known for known, _ in self):
            with b.inserting(window.nest.parent, window.nest.parent.ops.index(window.nest)):
                self.append((window, window.copy()))
        return next(copy for known, copy in self if known == window)


def is_seen_on_raising(nest: Op, array: Value, aliases: Aliases) -> bool:
    """Whether a caller who catches the user's own exception can look at the array half way."""
    is_own = all(isinstance(root.owner, ops.Alloc) for root in aliases.roots[array])
    return not (is_own or ops.launch_around(nest)) and any(
        not op.implicit if type(op) is ops.Raise else type(op) is ops.Opaque and op.code.raises
        for op in nest.walk()
    )


def only_accumulates(nest: Op, array: Value, aliases: Aliases) -> bool:
    if is_seen_on_raising(nest, array, aliases):
        return False
    others = (op for op in nest.walk() if not (op.regions or isinstance(op, ops.Accumulate)))
    roots = aliases.roots[array]
    return all(roots.isdisjoint(aliases.read_by(op) | aliases.written_by(op)) for op in others)


def reused_window(
    access: ops.Load | ops.Element | ops.Accumulate,
    aliases: Aliases,
    ranges: Ranges,
    may_leave: Callable[[Op], bool] = lambda op: True,
) -> Window | None:
    """The window for the widest nest in which some loop goes over the ground of the others again.

    Every index moves by at most one per step of a loop, so a window is never bigger than the work.
    """
    indices, array, best = ranges.polynomials.indices(access), access.array, None
    loop_indices = {index for op in access.ancestors() for index, _ in axes_of(op)}
    repeats, has_loop, moving = False, False, set[int]()

    def is_regular(atom: Value, nest: Op) -> bool:
        if atom in loop_indices or not nest.encloses(atom):
            return True
        clamped = arguments_of(atom, "min") or arguments_of(atom, "max")
        parts = (part for x in clamped for part in ranges.polynomials[x].atoms)
        return bool(clamped) and all(is_regular(part, nest) for part in parts)

    for nest in access.ancestors():
        adds = isinstance(access, ops.Accumulate)
        stable = (
            only_accumulates(nest, array, aliases) if adds else not aliases.writes_to(nest, array)
        )
        stable &= not (nest.encloses(array) or isinstance(nest, ops.Parallel))
        if not (stable and may_leave(nest)) or (isinstance(nest, ops.If) and has_loop):
            break
        for index, _ in axes_of(nest):
            slopes = [polynomial.split(index)[0].step for polynomial in indices]
            own = {axis for axis, slope in enumerate(slopes) if slope != 0}
            if len(own) > 1 or not set(slopes) <= {-1, 0, 1}:
                return best
            has_loop, repeats, moving = True, repeats or own <= moving, moving | own
        if not all(is_regular(atom, nest) for index in indices for atom in index.atoms):
            break
        low, high = (
            [ranges.bound_outside(nest, p, upper) for p in indices] for upper in (False, True)
        )
        if None in low + high:
            break
        if repeats:
            best = Window(nest, array, [*filter(None, low)], [*filter(None, high)])
    return best
