"""Random programs, as the source of a function `f` and its helpers.

`x`, `y` and the float32 `w` have length `n`, `m` is `n` by `p`, `s` is a float, `k` is a small
integer, and `where` holds `n` indices for an axis of length `n`.
"""

import itertools
from random import Random

from .expressions import Expressions
from .scope import Index, Scope

PARAMETERS = "x, y, m, s, w, where, k"
_ARGUMENT_SHAPES = {"x": ("n",), "y": ("n",), "m": ("n", "p")}


def generate(seed):
    return "\n".join(_Statements(Random(seed)).program()) + "\n"


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Statements(Expressions):
    """A method for a statement returns its lines, or None if it does not fit the scope."""

    def __init__(self, random):
        super().__init__(random)
        self.serials = itertools.count()
        self.helpers = []
        self.room = random.randint(3, 10)  # In statements.

    def name(self, stem):
        return f"{stem}{next(self.serials)}"

    def program(self):
        writable = [name for name in _ARGUMENT_SHAPES if self.chance(0.25)]
        scope = Scope(["s"], ["s"], dict(_ARGUMENT_SHAPES), writable)
        lines = ["n, p = x.size, m.shape[1]", "total = 0.0"]
        scope.add_float("total")
        for _ in range(self.random.randint(0, 2)):
            lines += self.new_array(scope)
        while self.room > 0:
            lines += self.statement(scope)
        terms = [self.pick(["{}", "{}", "math.sin({})", "s * {}"]).format(x) for x in scope.floats]
        for name in scope.writable:
            forms = [f"np.sum(np.sin({name}))", f"np.sum({name} * {name}[::-1])", f"np.sum({name})"]
            terms += [self.pick(forms)] * self.chance(0.85)
        lines.append(f"return {' + '.join(terms[1:])}")
        return [*self.helpers, f"def f({PARAMETERS}):", *_indented(lines)]

    def block(self, scope, most=3):
        count = self.random.randint(1, most)
        return _indented(line for _ in range(count) for line in self.statement(scope))

    def statement(self, scope):
        self.room -= 1
        nests = scope.depth < 4 and self.room > -3
        loops = nests * [8, 2, 0.5, 0][min(scope.loops, 3)]
        arrays = (scope.loops < 2) * (0.15 if scope.lane else 1)
        inside = bool(scope.loops)
        weights = {
            self.new_float: 2,
            self.assign: 1 + 2 * inside,
            self.add_to_sum: 1 + 3 * inside,
            self.store: 0.5 + 4 * inside,
            self.store_output: 7,
            self.store_other_type: 0.3 * (not scope.lane),
            self.branch: nests * (0.7 + inside),
            self.leave: 0.5 * inside * (0.2 if scope.lane else 1),
            self.loop: loops * 0.5,
            self.independent_loop: loops * (0.2 if scope.lane else 1),
            self.time_steps: loops * 0.2 * (not scope.lane),
            self.while_loop: loops * 0.2,
            self.search: loops * 0.2,
            self.scratch: loops * 0.25,
            self.compaction: loops * 0.05,
            self.recurrence: loops * 0.25,
            self.counted_while: loops * 0.2,
            self.repeated_work: loops * 0.3,
            self.sweep: loops * 0.3,
            self.stencil: loops * 0.25,
            self.contraction: loops * 0.4,
            self.recurrent_layer: 2 * (not inside),
            self.wavefront: 2 * (not inside),
            self.new_array: arrays,
            self.new_view: arrays * 0.8,
            self.update_array: arrays * 2,
            self.rebind: arrays,
            self.call_helper: nests * arrays * 0.5,
        }
        while not (lines := self.weighted(weights)(scope)):
            pass
        return lines

    # Scalars and elements

    def bounded(self, scope):
        return self.pick(["math.sin({})", "math.tanh({})", "0.3 * {}", "{}"]).format(
            self.scalar(scope)
        )

    def update(self, target, scope):
        factor = f"math.cos({self.scalar(scope, 1)})"
        value = self.bounded(scope)
        forms = {f"= {value}": 4, f"+= {value}": 4, f"-= {value}": 1, f"*= {factor}": 1}
        forms[f"= {target} * {factor} + {self.leaf(scope)}"] = 2
        return [f"{target} {self.weighted(forms)}"]

    def new_float(self, scope):
        name, value = self.name("t"), self.scalar(scope)
        scope.add_float(name)
        return [f"{name} = {value}"]

    def assign(self, scope):
        if len(scope.assignable) > 1 and self.chance(0.1):
            a, b = self.random.sample(scope.assignable, 2)
            return [f"{a}, {b} = {b}, {a}"]
        return scope.assignable and self.update(self.pick(scope.assignable), scope)

    def add_to_sum(self, scope):
        names = scope.sums + scope.assignable[-1:]
        return names and [
            f"{self.pick(names)} {self.pick(['+=', '+=', '-='])} {self.bounded(scope)}"
        ]

    def store(self, scope):
        if not scope.writable:
            return None
        name = self.array_for_loop(scope, scope.writable)
        return self.update(self.element(scope, name, scope.arrays[name]), scope)

    def store_output(self, scope):
        if not scope.outputs:
            return None
        name, shape = self.pick(scope.outputs)
        if self.chance(0.25):
            return [f"{self.element(scope, name, shape)} += {self.bounded(scope)}"]
        lane = scope.lane
        indices = (lane.name if n == lane.length else self.index(scope, n) for n in shape)
        return self.update(f"{name}[{', '.join(indices)}]", scope)

    def store_other_type(self, scope):
        at = self.index(scope, "n")
        if self.uses_single_precision:
            return [f"w[{at}] = np.float32({self.bounded(scope)})"]
        return [f"where[{at}] = {self.integer(scope)} % n"]

    # Control flow

    def branch(self, scope):
        lines = [f"if {self.condition(scope)}:", *self.block(scope.nested(), 2)]
        if self.chance(0.15):
            lines += [f"elif {self.condition(scope)}:", *self.block(scope.nested(), 1)]
        return lines + (["else:", *self.block(scope.nested(), 2)] if self.chance(0.4) else [])

    def leave(self, scope):
        way = self.weighted({"break": 4, "continue": 4, f"return {self.scalar(scope)}": 1})
        return [f"if {self.condition(scope)}:", f"    {way}"]

    def header(self, scope, length=None):
        lengths = [n for shape in scope.arrays.values() for n in shape]
        fresh = [n for n in lengths if n not in [index.length for index in scope.indices]]
        length = length or self.pick(lengths + fresh * 3 or ["n"])
        forms = {length: 14, f"1, {length} - 1": 3, f"{length} - 1, -1, -1": 1.5}
        forms |= {f"1, {length}": 1, f"0, {length}, 2": 1, f"min(k, {length})": 0.5}
        for outer in scope.indices:
            if outer.length == length:
                forms |= {outer.name: 3, f"{outer.name} + 1, {length}": 3}
            if outer.length == "n":
                forms[f"min(where[{outer.name}] % 5, {length})"] = 2
        bounds = self.weighted(forms)
        index = Index(self.name("i"), length, bounds == f"1, {length} - 1")
        return f"for {index.name} in range({bounds}):", index

    def loop(self, scope):
        header, index = self.header(scope)
        lines = [header, *self.block(scope.looping(index))]
        return lines + (["else:", *self.block(scope.nested(), 1)] if self.chance(0.05) else [])

    def independent_loop(self, scope):
        """It writes only at its own index, and sums. Now and then it also reads what it writes."""
        header, index = self.header(scope)
        inner = scope.looping(index)
        fitting = [name for name in scope.writable if index.length in scope.arrays[name]]
        outputs = self.random.sample(fitting, min(len(fitting), self.pick([0, 1, 1, 1, 2])))
        sums = self.random.sample(scope.assignable, min(len(scope.assignable), 1))
        inner.lane, inner.assignable, inner.writable = index, [], []
        inner.outputs = [(name, scope.arrays[name]) for name in outputs]
        inner.sums += sums
        if self.chance(0.85):
            inner.floats = [name for name in scope.floats if name not in sums]
            inner.arrays = {k: shape for k, shape in scope.arrays.items() if k not in outputs}
        body = self.block(inner)
        last = self.store_output(inner) or self.add_to_sum(inner) or []
        return [header, *body, *_indented(last)]

    def time_steps(self, scope):
        count = self.pick(["2", "3", "5", "k"])
        index = Index(self.name("step"), count)
        inner = scope.looping(index)
        body = self.independent_loop(inner) + self.statement(inner) + (self.rebind(inner) or [])
        return [f"for {index.name} in range({count}):", *_indented(body)]

    def while_loop(self, scope):
        count, limit = self.name("c"), self.pick(["3", "6", "k", "20"])
        start = self.new_float(scope)
        state, inner = scope.floats[-1], scope.looping()
        test = self.pick(["", f" and {state} < 1.3", f" and {self.condition(scope)}"])
        step = [f"{count} += 1", f"{state} += 0.1 + 0.3 * math.sin({self.scalar(inner)}) ** 2"]
        header = f"while {count} < {limit}{test}:"
        inner.indices.append(Index(count, f"({limit} + 1)"))
        return [*start, f"{count} = 0", header, *_indented(step), *self.block(inner, 2)]

    def counted_while(self, scope):
        if not scope.assignable:
            return None
        length = self.pick(self.shape(scope))
        index, stride = Index(self.name("c"), length), self.pick([1, 1, 1, 2])
        start, test, step = self.pick(
            [
                (self.pick("001k"), f"< {length}", "+="),
                (f"{length} - 1", self.pick([">= 0", "> 0"]), "-="),
            ]
        )
        inner = scope.looping(index)
        body = [*(self.add_to_sum(inner) or []), *(self.store(inner) or []), *self.assign(inner)]
        lines = self.nest([f"while {index.name} {test}:"], [*body, f"{index.name} {step} {stride}"])
        after = f"{scope.assignable[0]} += 0.01 * {index.name}"
        return [f"{index.name} = {start}", *lines, *[after] * self.chance(0.3)]

    def search(self, scope):
        header, index = self.header(scope)
        inner, best, place = scope.looping(index), self.name("best"), self.name("at")
        inner.assignable, inner.writable, inner.outputs = [], [], []
        body = self.statement(inner) if self.chance(0.3) else []
        body += self.new_float(inner)
        candidate, least = inner.floats[-1], self.chance(0.5)
        test = f"{candidate} {'<' if least else '>'}{self.pick(['', '', '='])} {best}"
        if self.chance(0.15):
            body += [f"if {test}:", "    continue", f"{best} = {candidate}"]
        elif self.chance(0.6):
            body += [f"if {test}:", f"    {best} = {candidate}", f"    {place} = {index.name}"]
        else:
            pair = ", ".join(self.random.sample([best, candidate], 2))
            body.append(f"{best} = {'min' if least else 'max'}({pair})")
        start = self.pick([self.leaf(scope), "9.0" if least else "-9.0"])
        scope.add_float(best)
        scope.indices.insert(0, Index(place, index.length))
        return [f"{best} = {start}", f"{place} = 0", header, *_indented(body)]

    def scratch(self, scope):
        """An array that each pass of a loop fills and then uses, allocated inside or outside it."""
        name, length = self.name("scratch"), self.pick(["2", "3", "5", "p"])
        header, index = self.header(scope)
        inner, fill = scope.looping(index), Index(self.name("i"), length)
        if self.chance(0.7):
            inner.sums += scope.assignable
            inner.assignable, inner.writable = [], []
        body = [
            f"for {fill.name} in range({length}):",
            f"    {name}[{fill.name}] = {self.scalar(inner.looping(fill))}",
        ]
        inner.add_array(name, (length,))
        body += self.statement(inner)
        use = self.pick(inner.sums + inner.assignable or [self.name("unused")])
        product = f"{name}[{fill.name}] * {self.scalar(inner.looping(fill), 1)}"
        body += [body[0], f"    {use} {'=' if use.startswith('unused') else '+='} {product}"]
        allocation = [f"{name} = np.{self.pick(['empty', 'zeros'])}({length})"]
        if self.chance(0.5):
            return [*allocation, header, *_indented(body)]
        return [header, *_indented(allocation + body)]

    def compaction(self, scope):
        header, index = self.header(scope)
        inner, kept, count = scope.looping(index), self.name("a"), self.name("c")
        keep = [f"{kept}[{count}] = {self.scalar(inner)}", f"{count} += 1"]
        body = self.pick([keep, [f"if {self.condition(inner)}:", *_indented(keep)]])
        scope.add_array(kept, (index.length,))
        return [f"{kept} = np.zeros({index.length})", f"{count} = 0", header, *_indented(body)]

    # Shapes of loop that have a pass to themselves, and near misses

    def target(self, scope, shape):
        """The name of a writable array, and the lines that make it if it is new."""
        names = [name for name in scope.shaped(shape) if name in scope.writable]
        if names and self.chance(0.6):
            return self.pick(names), []
        name, value = self.name("a"), self.fresh(scope, shape)
        scope.add_array(name, shape)
        return name, [f"{name} = {value}"]

    def nest(self, headers, body):
        for header in reversed(headers):
            body = [header, *_indented(body)]
        return body

    def recurrence(self, scope):
        start, (header, index) = self.new_float(scope), self.header(scope)
        state, inner = scope.floats[-1], scope.looping(index)
        inner.floats.remove(state)
        step = f"{state} = 0.6 * {state} + math.sin({self.scalar(inner, 1)})"
        inner.sums += inner.assignable[:-1]
        inner.assignable, inner.floats = [], [state]
        costly = [*self.new_float(inner), f"{inner.floats[-1]} += math.log(2.0 + {state} ** 2)"]
        use = self.pick([self.add_to_sum, self.store])(inner) or []
        body = self.pick([[step, *costly, *use], [*costly, *use, step]])
        return [*start, *self.nest([header], body)]

    def repeated_work(self, scope):
        """Costly work that only an inner loop changes, or only the row that `where` picks."""
        if not scope.assignable:
            return None
        (outer, step), (header, index) = self.header(scope), self.header(scope, "n")
        steady, name = scope.looping(index), self.name("t")
        steady.floats = steady.floats[:1]
        row = f"m[where[{index.name}], {self.pick(['0', '0', '-1', '1'])}]"
        costly = f"math.sin({row}) * math.exp(m[where[{index.name}], 0]) / (2.0 + math.cos({row}))"
        value = costly if "m" in scope.arrays and self.chance(0.4) else self.scalar(steady)
        inner = scope.looping(step, index)
        inner.floats.append(name)
        use = f"{scope.assignable[0]} += {name} * {self.leaf(inner)}"
        body = [f"{name} = {value}", use, *(self.statement(inner) if self.chance(0.4) else [])]
        return self.nest([outer, header], body)

    def sweep(self, scope):
        """A recurrence that passes through an array."""
        length = self.pick(["n", "p"])
        (out, start), i = self.target(scope, (length,)), Index(self.name("i"), length, True)
        inner = scope.looping(i)

        def near():
            return f"{out}[{i.name} + {self.pick([-2, -1, -1, -1, 0, 1, 1])}]"

        def update():
            value = f"0.4 * {near()} {self.pick('+-')} {self.pick([near(), '0.1'])} * 0.3"
            return f"{self.pick(['=', '=', '+='])} {value} + math.sin({self.leaf(inner)})"

        target = self.pick([f"{out}[{i.name}]", near(), f"{out}[0]"])
        body = [f"{target} {update()}"]
        if self.chance(0.3):
            body = [*self.nest([f"if {self.condition(inner)}:"], body), "else:"]
            body.append(f"    {target} {update()}")
        body += self.pick([[], [f"{near()} {update()}"], self.add_to_sum(inner) or []])
        bounds = self.pick([f"2, {length} - 1", f"{length} - 2, 1, -1"])
        return [*start, *self.nest([f"for {i.name} in range({bounds}):"], body)]

    def stencil(self, scope):
        shape = self.shape(scope)
        (source, first), (out, second) = self.target(scope, shape), self.target(scope, shape)
        point = [Index(self.name("i"), length, True) for length in shape]

        def near():
            return ", ".join(f"{i.name} + {self.pick([-2, -1, -1, 0, 0, 1, 1])}" for i in point)

        value = f"{source}[{near()}] * {source}[{near()}] - {source}[{near()}]"
        value += f" * {self.leaf(scope.looping(*point))}"
        sink = self.pick([f"{out}[{near()}] =", f"{out}[{near()}] +="])
        sink = f"{scope.assignable[0]} +=" if scope.assignable and self.chance(0.3) else sink
        headers = [f"for {i.name} in range(2, {i.length} - 1):" for i in point]
        return [*first, *second, *self.nest(headers, [f"{sink} math.sin({value})"])]

    def contraction(self, scope):
        """A product or a convolution, with its loops in any order."""
        shape = self.pick([("n",), ("p",), ("n", "p"), ("n", "p")])
        out, start = self.target(scope, shape)
        summed = self.pick([["n"], ["p"], ["3"], ["k"], ["3", "2"]])
        point = [Index(self.name("i"), length) for length in (*shape, *summed)]
        shifts = [i for i in point[len(shape) :] if i.length in "32k"]
        shifted = self.pick([None, point[len(shape) - 1]]) if shifts else None
        inner = scope.looping(*point)

        def place(length, name):
            own = [i for i in point if i.length == length]
            i = self.pick(own) if own and self.chance(0.9) else None
            if i and i is shifted and name != out:
                return f"{i.name} + {self.pick(shifts).name}"
            return i.name if i else self.index(inner, length)

        def factor():
            name = self.pick([name for name in scope.arrays if name != out or self.chance(0.1)])
            places = (place(length, name) for length in scope.arrays[name])
            return f"{name}[{', '.join(places)}]" if self.chance(0.9) else self.leaf(scope)

        if len(scope.arrays) < 2:
            return start
        headers = [f"for {i.name} in range({i.length}{' - 4' * (i is shifted)}):" for i in point]
        self.random.shuffle(headers)
        element = f"{out}[{', '.join(i.name for i in point[: len(shape)])}]"
        return [*start, *self.nest(headers, [f"{element} += {factor()} * {factor()}"])]

    def recurrent_layer(self, scope):
        """Its adjoint makes a rank-one update in each step."""
        shapes = ("n", "p"), ("n",), ("p",)
        (weights, hidden, state), starts = zip(*(self.target(scope, shape) for shape in shapes))
        step, i, j, dot = self.name("step"), self.name("i"), self.name("i"), self.name("t")
        count = self.pick(["k", "6", "n"])
        inner = scope.looping(Index(step, count))
        row = self.nest([f"for {j} in range(p):"], [f"{dot} += {weights}[{i}, {j}] * {state}[{j}]"])
        layer = [f"{dot} = 0.1", *row, f"{hidden}[{i}] = math.tanh({dot})"]
        feedback = f"{state}[{j}] = 0.5 * {state}[{j}] + {hidden}[({j} + {step}) % n]"
        body = self.nest([f"for {i} in range(n):"], layer)
        body += self.nest([f"for {j} in range(p):"], [feedback])
        body += self.statement(inner) if self.chance(0.3) else []
        return [*itertools.chain(*starts), *self.nest([f"for {step} in range({count}):"], body)]

    def wavefront(self, scope):
        table, start = self.target(scope, ("n", "p"))
        i, j = Index(self.name("i"), "n", True), Index(self.name("i"), "p", True)
        steps = [(-1, 0), (0, -1), self.pick([(-1, -1), (-1, -1), (1, 0), (1, 1), (-1, 1)])]
        cells = " + ".join(f"math.exp(-{table}[{i.name} + {a}, {j.name} + {b}])" for a, b in steps)
        inner = scope.looping(i, j)
        cell = f"{table}[{i.name}, {j.name}] = math.log({cells}) + {self.leaf(inner)}"
        body = [cell, *(self.statement(inner) if self.chance(0.4) else [])]
        orders = ["1, {0} - 1"] * 4 + ["{0} - 2, 0, -1"]
        headers = [f"for {x.name} in range({self.pick(orders).format(x.length)}):" for x in (i, j)]
        return [*start, *self.nest(headers, body)]

    # Whole arrays

    def fresh(self, scope, shape):
        return f"{self.pick(['np.sin', 'np.tanh', '0.5 * '])}({self.array(scope, shape)})"

    def new_array(self, scope):
        name, shape = self.name("a"), self.shape(scope)
        shape = shape[-1:] if self.chance(0.3) else shape
        zeros, copy = f"np.zeros(({', '.join(shape)},))", f"{self.array(scope, shape, 0)}.copy()"
        value = self.weighted({self.fresh(scope, shape): 3, zeros: 1, copy: 1.5})
        scope.add_array(name, shape)
        return [f"{name} = {value}"]

    def new_view(self, scope):
        name, shape, writable = self.name("v"), self.shape(scope), self.chance(0.7)
        shape = self.pick([shape, shape[::-1], shape[:1], shape[-1:]])
        views = self.views(scope, shape, scope.writable if writable else scope.arrays)
        if not views:
            return None
        value = self.weighted(views)
        if self.chance(0.4):
            value += f" if {self.condition(scope)} else {self.weighted(views)}"
        scope.add_array(name, shape, writable)
        return [f"{name} = {value}"]

    def update_array(self, scope):
        shape = self.shape(scope)
        shape = (f"{shape[0]} - 1", *shape[1:]) if self.chance(0.25) else shape
        views = self.views(scope, shape, scope.writable)
        if not views:
            return None
        # Numba and NumPy differ on `+=` from an overlapping view, so that gets a new array.
        target, fresh = self.weighted(views), self.fresh(scope, shape)
        forms = {
            f"{target}[:] = {self.array(scope, shape)}": 3,
            f"{target}[:] = {self.array(scope, shape, 0)}": 1,
            f"{target}[:] = {self.leaf(scope)}": 1,
            f"{target if target.isidentifier() else target + '[:]'} {self.pick('+-*')}= {fresh}": 4,
            f"{target}[where] {self.pick(['=', '+='])} {fresh}": shape == ("n",),
        }
        return [self.weighted(forms)]

    def rebind(self, scope):
        if not scope.writable:
            return None
        name = self.pick(scope.writable)
        shape = scope.arrays[name]
        others = [other for other in scope.shaped(shape) if other in scope.writable]
        other = self.pick(others)
        if other != name:
            return [self.pick([f"{name}, {other} = {other}, {name}"] * 3 + [f"{name} = {other}"])]
        return len(shape) + scope.loops <= 2 and [f"{name} = {self.fresh(scope, shape)}"]

    def call_helper(self, scope):
        """Its two arrays may be the same one."""
        targets = self.views(scope, ("n",), scope.writable)
        if not targets:
            return None
        name, result = self.name("helper"), self.name("t")
        inner = Scope(["s"], ["s"], {"out": ("n",), "given": ("n",)}, ["out"], depth=2)
        body = [*self.block(inner, 2), f"    return {self.scalar(inner)}"]
        self.helpers += ["@njit", f"def {name}(out, given, s, w, where, k, n, p):", *body]
        arguments = [self.weighted(targets), self.array(scope, ("n",), 0), self.leaf(scope)]
        scope.add_float(result)
        return [f"{result} = {name}({', '.join(arguments)}, w, where, k, n, p)"]
