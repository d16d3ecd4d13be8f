"""Random expressions, as source text. All are finite and smooth almost everywhere."""

_UNARY = [
    "{m}.sin({0})",
    "{m}.cos({0})",
    "{m}.tanh({0})",
    "{m}.exp({m}.sin({0}))",
    "{m}.log(1.5 + {0} ** 2)",
    "{m}.sqrt(0.5 + {0} ** 2)",
    "({0} ** 2)",
    "(-{0})",
]
_BINARY = [*["({0} * {1})", "({0} + {1})", "({0} - {1})"] * 3, "({0} / (1.5 + {1} ** 2))"]


class Expressions:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.uses_single_precision = self.chance(0.15)

    def chance(self, probability):
        return self.random.random() < probability

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def literal(self):
        return self.pick(["0.5", "0.3", "1.25", "(-0.7)", "2.0", "1.0", "0.0", "0.11"])

    def index(self, scope, length):
        """Nearly always in bounds, unless the axis is empty."""
        own = [index for index in scope.indices if index.length == length]
        if own and self.chance(0.92):
            i, _, interior = own[-1] if self.chance(0.7) else self.pick(own)
            forms = {
                i: 20,
                f"{i} - 1": 3,
                f"{i} + 1": 6 if interior else 0.05,
                f"({i} + {self.pick(['1', '2', 'k', '-3'])}) % {length}": 2,
                f"{length} - 1 - {i}": 1.5,
                f"min({i} + 1, {length} - 1)": 1,
                f"max({i} - 2, 0)": 1,
                f"{i} // 2": 1,
                f"where[{i}]": 3 * (length == "n"),
            }
            return self.weighted(forms)
        forms = {"0": 2, "-1": 1, f"k % {length}": 1, f"{self.integer(scope)} % {length}": 4}
        return self.weighted(forms)

    def integer(self, scope):
        if self.chance(0.15):
            return f"int(3.3 * {self.leaf(scope)})"
        names = [index.name for index in scope.indices] or ["k"]
        return self.pick(["{0}", "{0}", "({0} + {1})", "(2 * {0} + 1)", "({0} - k)"]).format(
            self.pick(names), self.pick(names)
        )

    def element(self, scope, name, shape):
        return f"{name}[{', '.join(self.index(scope, length) for length in shape)}]"

    def array_for_loop(self, scope, names):
        """One of `names`, and preferably one that the innermost loop runs along."""
        lengths = [index.length for index in scope.indices]
        weights = {
            name: (1 + 4 * (lengths[-1:] == list(scope.arrays[name][-1:])))
            * (6 if set(scope.arrays[name]) <= set(lengths) else 1)
            for name in names
        }
        return self.weighted(weights)

    def leaf(self, scope):
        kind = self.weighted({"element": 10, "float": 6, "literal": 1, "integer": 0.5})
        if kind == "element" and self.uses_single_precision and self.chance(0.3):
            return f"np.float64({self.element(scope, 'w', ('n',))})"
        if kind == "element" and scope.arrays:
            name = self.array_for_loop(scope, scope.arrays)
            return self.element(scope, name, scope.arrays[name])
        if kind == "float" and scope.floats:
            return self.pick(scope.floats + scope.floats[-2:] * 2)
        if kind == "integer" and scope.indices:
            return f"(0.1 * {self.pick(scope.indices).name})"
        return self.literal()

    def scalar(self, scope, depth=2):
        if depth == 0 or self.chance(0.15):
            return self.leaf(scope)
        reduces = scope.loops < 2 and (scope.lane is None or self.chance(0.2))
        kind = self.weighted({"unary": 5, "binary": 10, "kink": 2, "choice": 1, "reduce": reduces})
        if kind == "reduce":
            return self.reduction(scope)
        a, b = self.scalar(scope, depth - 1), self.scalar(scope, depth - 1)
        if kind == "choice":
            return f"({a} if {self.condition(scope)} else {b})"
        forms = {
            "unary": _UNARY,
            "binary": _BINARY,
            "kink": ["abs({0})", "max({0}, {1})", "min({0}, {1})"],
        }
        return self.pick(forms[kind]).format(a, b, m=self.pick(["math", "np"]))

    def condition(self, scope):
        kind = self.weighted({"float": 6, "integer": 2, "index": 2 * bool(scope.indices), "two": 1})
        if kind == "float":
            return f"{self.scalar(scope, 1)} {self.pick(['<', '>', '<=', '>='])} {self.leaf(scope)}"
        if kind == "integer":
            return f"{self.integer(scope)} % {self.pick('23')} {self.pick(['==', '!='])} 0"
        if kind == "index":
            i, length, _ = self.pick(scope.indices)
            bound = self.pick(["0", "k", f"{length} - 1", self.pick(scope.indices).name])
            return f"{i} {self.pick(['<', '>', '==', '!=', '>='])} {bound}"
        return f"({self.condition(scope)} {self.pick(['and', 'or'])} {self.condition(scope)})"

    def shape(self, scope):
        shapes = [shape for shape in scope.arrays.values() if len(shape) + scope.loops <= 2]
        return self.pick(shapes or [("n",)])

    def reduction(self, scope):
        shape = self.shape(scope)
        forms = {"np.sum({0})": 6, "np.max({0})": 1, "np.min({0})": 1}
        forms["np.dot({0}, {1})"] = 2 * (len(shape) == 1)
        return self.weighted(forms).format(self.array(scope, shape), self.array(scope, shape, 0))

    def views(self, scope, shape, names):
        """Weighted ways to see one of `names` as an array with this shape."""
        found = {}
        for name in names:
            own = scope.arrays[name]
            if own == shape:
                found |= {name: 6, f"{name}[::-1]": 1}
            elif own[::-1] == shape:
                found[f"{name}.T"] = 3
            elif own[1:] == shape:
                found[f"{name}[{self.index(scope, own[0])}]"] = 2
            elif own[:-1] == shape:
                found[f"{name}[:, {self.index(scope, own[1])}]"] = 2
            elif (f"{own[0]} - 1", *own[1:]) == shape:
                found |= {f"{name}[1:]": 3, f"{name}[:-1]": 3}
        return found

    def array(self, scope, shape, depth=2):
        if depth == 0 or self.chance(0.15):
            views = self.views(scope, shape, scope.arrays)
            return self.weighted(views) if views else f"np.zeros(({', '.join(shape)},))"
        a = self.array(scope, shape, depth - 1)
        b, c = self.broadcastable(scope, shape, depth - 1), self.broadcastable(scope, shape, 0)
        forms = {
            self.pick(_UNARY).format(a, m="np"): 5,
            self.pick(_BINARY).format(*self.random.sample([a, b], 2)): 10,
            f"np.{self.pick(['maximum', 'minimum'])}({a}, {b})": 1,
            f"np.abs({a})": 0.5,
            f"np.where({a} > {c}, {b}, {self.array(scope, shape, 0)})": 1,
            f"{a}[where]": shape[0] == "n",
            f"np.cumsum({a})": 0.3 * (len(shape) == 1),
        }
        if shape in (("n",), ("p",)) and not scope.loops:
            other = "p" if shape == ("n",) else "n"
            matrix = self.array(scope, (*shape, other), depth - 1)
            forms[f"np.sum({matrix}, axis=1)"] = 1
            forms[f"np.dot({matrix}, {self.array(scope, (other,), 0)})"] = 1
        if len(shape) == 2 and not scope.loops:
            forms[f"np.dot({a}, np.dot(np.sin({a}).T, {self.array(scope, shape, 0)}))"] = 0.5
        return self.weighted(forms)

    def broadcastable(self, scope, shape, depth):
        kind = self.weighted({"same": 6, "scalar": 2, "axis": 4 * (len(shape) == 2), "one": 0.3})
        if kind == "axis":
            row, column = self.array(scope, shape[1:], depth), self.array(scope, shape[:1], depth)
            return self.pick([row, f"{column}[:, None]"])
        if kind == "one":
            return f"{self.array(scope, shape[-1:], 0)}[:1]"
        return self.leaf(scope) if kind == "scalar" else self.array(scope, shape, depth)
