"""The table of library calls, from which `docs/functions.md` is generated.

A row is an expression, perhaps after some statements. It may use these variables:

| `x`, `y`       | vectors of 6 distinct numbers between 0 and 1 |
| `m`            | a 3 by 4 matrix of the same                   |
| `s`, `t`       | two such numbers                              |
| `z`, `c`       | a complex vector of 6, and a complex number   |
| `k`            | the integers 4, 0, 2, 2, 5, 1                 |
| `w`, `n`       | copies of `x` and `m`, to write to            |
| `q`            | a positive definite 3 by 3 matrix             |
| `gaps`         | `x`, with NaN in two places                   |
"""

import re


def each(template, names):
    return [template.replace("_f_", name) for name in names.split()]


def rows(text):
    return [line.strip() for line in text.strip().splitlines()]


_CIRCULAR = "sin cos tan sinh cosh tanh"

DIFFERENTIATED = {
    "`math` and built-ins": [
        *each("math._f_(s)", f"{_CIRCULAR} asin acos atan asinh atanh exp exp2 expm1 sqrt fabs"),
        *each("math._f_(s)", "log log2 log10 log1p erf erfc gamma lgamma degrees radians"),
        *each("math._f_(s, -t)", "atan2 hypot copysign pow nextafter"),
        *rows("""
            math.acosh(1 + s)
            math.ldexp(s, k[0])
            math.frexp(9 * s)[0]
            abs(-s)
            divmod(9 * s, t)[1]
            pow(s, k[0])
            round(s, 1) * t
            sum(x)
            sum((s, t), 2.0)
            max(x)
            min(x)
            max(s, t, 0.5)
            sorted(x)[1]
        """),
    ],
    "`cmath`": [
        *each("cmath._f_(c)", f"{_CIRCULAR} asin acos atan asinh acosh atanh"),
        *each("cmath._f_(c)", "exp log log10 sqrt phase"),
        "cmath.log(c, z[0])",
        "cmath.polar(c)[0]",
        "cmath.rect(s, t)",
    ],
    "Ufuncs": [
        *each("np._f_(x)", f"{_CIRCULAR} arcsin arccos arctan arcsinh arctanh sqrt cbrt square"),
        *each("np._f_(x)", "exp exp2 expm1 log log2 log10 log1p reciprocal negative positive"),
        *each("np._f_(x)", "conjugate degrees radians deg2rad rad2deg"),
        *each("np._f_(x - 0.5)", "absolute fabs"),
        *each("np._f_(9 * x - 4) * x", "floor ceil trunc rint sign spacing"),
        *each("np._f_(x, y)", "add subtract multiply divide power float_power arctan2 hypot"),
        *each("np._f_(x, y)", "maximum minimum fmax fmin logaddexp logaddexp2 nextafter"),
        *each("np._f_(x - 0.5, y / 3)", "remainder fmod floor_divide"),
        *rows("""
            np.arccosh(1 + x)
            np.copysign(x, y - 0.5)
            np.divmod(9 * x, y)[1]
            np.divmod(9 * s, t)[1]
            np.divmod(9 * x, y, y.copy(), w); w
            np.ldexp(x, k)
            np.multiply(w, y, w); w
            np.exp(s, w); w
        """),
    ],
    "Complex arrays": [
        *each("np._f_(z)", f"{_CIRCULAR} arcsin arccos arctan arcsinh arccosh arctanh sqrt square"),
        *each("np._f_(z)", "exp exp2 expm1 log log2 log10 log1p reciprocal conjugate sign abs"),
        *each("np._f_(z)", "real imag angle sum mean prod cumsum var"),
        *each("np._f_(z, c)", "divide power maximum fmin"),
        *rows("""
            np.power(z, 3)
            np.dot(z, z * c)
            np.vdot(z, z * c)
            np.dot(z.reshape(2, 3), z[:3])
            np.dot(z[:2], z.reshape(2, 3))
            np.dot(z.reshape(2, 3), z.reshape(2, 3).T)
            z.conj()
            z.view(np.float64)
            x.view(np.complex128)
        """),
    ],
    "Other elementwise functions": rows("""
        np.where(x > y, x, s)
        np.select([x > 0.6, x < 0.3], [x, y], s)
        np.clip(x, 0.3, s)
        np.clip(x, None, y)
        np.clip(x, 0.3, 0.7, w); w
        x.clip(0.3, 0.7)
        np.round(x, 1) * y
        np.around(s, 1) * t
        np.sinc(x)
        np.sinc(s)
        np.nan_to_num(gaps)
        np.unwrap(20 * x)
        np.real(x)
        np.imag(x) + x
    """),
    "Reductions": [
        *each("np._f_(m)", "sum prod mean var std max min amax amin ptp median average trace"),
        *each("m._f_()", "sum prod mean var std max min"),
        *each("np._f_(gaps)", "nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian"),
        *rows("""
            np.sum(m, axis=0)
            np.sum(m, axis=k[5])
            m.sum(-1)
            np.sum(m.reshape(2, 3, 2), axis=(0, 2))
            np.average(x, weights=y)
            np.percentile(x, 100 * s)
            np.quantile(m, y)
            np.nanpercentile(gaps, 30)
            np.nanquantile(gaps, s)
            np.trapezoid(y, x)
            np.trapezoid(m, dx=s)
            np.cov(m)
            np.cov(x, y)
            np.corrcoef(m)
            np.bincount(k, x)
            np.histogram(x, 3)[1]
        """),
    ],
    "Scans and differences": [
        *each("np._f_(m)", "cumsum cumprod diff ediff1d"),
        *each("m._f_()", "cumsum cumprod"),
        *each("np._f_(gaps)", "nancumsum nancumprod"),
        "np.cumsum(m, axis=0)",
        "np.diff(x, 2)",
        "np.ediff1d(x, s, y)",
    ],
    "New arrays": [
        *each("np._f_(m)", "copy asarray asarray_chkfinite asfortranarray tril triu"),
        *each("np._f_(m)", "diag diagflat"),
        *each("np._f_(m) + m", "zeros_like ones_like"),
        *each("np._f_(s, 1 + t, 5)", "linspace logspace geomspace"),
        *rows("""
            np.array([[s, t], [1.0, s]])
            np.asarray(s)
            np.ascontiguousarray(m[:, ::2])
            np.full((2, 3), s)
            np.full_like(x, s)
            np.arange(s, 4.0, t)
            np.diag(x, 1)
            np.vander(x, 3)
            np.kaiser(5, s)
            m.astype(np.complex128)
            w.fill(s); w
            np.fill_diagonal(n, x); n
        """),
    ],
    "Shapes": [
        *each("np._f_(m)", "ravel transpose flip fliplr flipud rot90 atleast_3d"),
        *rows("""
            np.atleast_1d(np.array(s))
            np.atleast_2d(x)
            np.reshape(m, (2, -1))
            np.ravel(m.T)
            np.resize(x, (2, 5))
            np.expand_dims(m, 1)
            np.expand_dims(m[:, ::2], k[1])
            np.swapaxes(m, 0, 1)
            np.moveaxis(m.reshape(2, 3, 2), 0, -1)
            np.transpose(m.reshape(2, 3, 2), (k[5], k[1], k[2]))
            np.broadcast_to(x, (2, 6))
            np.broadcast_arrays(m[:, :1], x)[0]
            np.lib.stride_tricks.sliding_window_view(x, 3)
            np.lib.stride_tricks.as_strided(x, (3, 2), (16, 8))
            np.broadcast_to(m[:, :1], (3, 6)) if s > t else np.broadcast_to(x[:1], (3, 6))
            m.flatten()
            m[:1, 2].item()
            m.flat[5]
            n.flat[5] = s; n
        """),
    ],
    "Joining and splitting": [
        *each("np._f_((x, y))", "concatenate stack hstack vstack dstack column_stack"),
        *each("np._f_(m, 2)[1]", "array_split hsplit"),
        *rows("""
            np.concatenate((m, m[:, :2]), axis=1)
            np.concatenate((m.T, m.T), k[1])
            np.stack((m, 2 * m), axis=-1)
            np.hstack((m, m))
            np.vstack((m, m[:1]))
            np.column_stack((m, x[:3]))
            np.append(x, s)
            np.append(m, m, axis=0)
            np.insert(x, 2, s)
            np.delete(x, 2)
            np.delete(x, k[:2])
            np.split(x, 3)[1]
            np.vsplit(m, 3)[1]
            np.dsplit(m.reshape(2, 3, 2), 2)[1]
            np.repeat(x, 2)
            x.repeat(k)
            np.roll(m, 2)
            np.trim_zeros(x * (k != 4))
        """),
    ],
    "Sorting and selecting": rows("""
        np.sort(x)
        np.sort(m)
        w.sort(); w
        np.partition(m, 2)
        np.unique(x[k])
        np.union1d(x, y)
        np.intersect1d(x, x[k])
        np.setdiff1d(x, x[k])
        np.setxor1d(x, x[k])
        np.take(m, k)
        np.take(m, k[1:4], axis=1)
        x.take(2)
        np.take_along_axis(m, k[1:4].reshape(3, 1), 1)
        np.extract(x > 0.5, y)
        x[np.argsort(y)]
        m[x[:3] > 0.5]
        m[k[1:4], k[1:4]]
        m.reshape(3, 1, 4)[k[1:4], :, 1]
        m.reshape(3, 1, 4)[k[1:4], :, k[1:4]]
        m[..., x[:4] > 0.5]
        w[k] = y; w
        w[w > 0.5] = s; w
    """),
    "Products, polynomials and interpolation": rows("""
        np.dot(m, m.T)
        np.dot(m, x[:4], w[:3]); w
        np.vdot(x, y)
        np.outer(x, y)
        np.kron(m, q)
        np.cross(x[:3], y[:3])
        np.cross(m.T, y[:3])
        np.convolve(x, y[:3])
        np.correlate(x, y[:3])
        np.correlate(x[:2], y, "same")
        np.interp(x, np.cumsum(y) / 3, m.ravel()[:6])
        np.interp(s, np.cumsum(y) / 3, x)
        np.polynomial.polynomial.polyval(x, y)
        np.polynomial.polynomial.polyval(s, y)
        np.polynomial.polynomial.polyadd(x, y[:3])
        np.polynomial.polynomial.polysub(x, y[:3])
        np.polynomial.polynomial.polymul(x, y[:3])
        np.polynomial.polynomial.polydiv(x, y[:3])[0]
        np.polynomial.polynomial.polyint(x)
        np.polynomial.polyutils.trimseq(x)
        np.polynomial.polyutils.as_series(m)[1]
    """),
    "Iteration": rows("""
        for item in np.nditer(m): w[0] += item.item() ** 2; w
        for item, other in np.nditer((x, y)): w[0] += item * other; w
        for at, item in np.ndenumerate(m): w[at[1]] *= item; w
    """),
    "Random draws": [
        *each("np.random._f_(s, 1 + t)", "normal uniform lognormal laplace logistic gumbel"),
        *each("np.random._f_(s)", "exponential rayleigh weibull pareto power"),
        *each("random._f_(s, 1 + t)", "gauss normalvariate lognormvariate uniform weibullvariate"),
        *each("random._f_(s)", "expovariate paretovariate"),
        *rows("""
            np.random.normal(s, t, 3)
            np.random.uniform(s, 1 + t, (2, 2))
            np.random.exponential(s, 3)
            np.random.gamma(2.0, s)
            np.random.triangular(0.0, s, 1 + t)
            np.random.choice(x)
            np.random.choice(x, 3)
            np.random.permutation(x)
            np.random.shuffle(w); w
            random.shuffle(w); w
            random.triangular(0.0, 1 + t, s)
        """),
    ],
    "Linear algebra": [
        *each("np.linalg._f_(q)", "cholesky inv det cond eigvalsh"),
        *rows("""
            np.linalg.solve(q, x[:3])
            np.linalg.slogdet(q)[1]
            np.linalg.norm(x)
            np.linalg.matrix_power(q, 3).copy()
            np.linalg.pinv(m)
            np.linalg.eigh(q)[1] ** 2
            np.linalg.svd(m, False)[1]
            np.linalg.qr(m.T)[0]
            np.linalg.lstsq(m.T, x[:4])[0]
        """),
    ],
}

REFUSED = {
    "They draw by trial and error, so a draw's derivative says little about its distribution": [
        *each("np.random._f_(1 + s)", "chisquare standard_gamma standard_t"),
        *each("np.random._f_(1 + s, t)", "beta f noncentral_chisquare vonmises wald"),
        *each("random._f_(1 + s, t)", "betavariate gammavariate vonmisesvariate"),
        "np.random.dirichlet(x)",
    ],
    "They need the eigenvalues of a matrix that is not symmetric": [
        "np.linalg.eig(q)[0]",
        "np.linalg.eigvals(q)",
        "np.roots(z[:3])",
    ],
    "It makes an object": ["np.polynomial.polynomial.Polynomial(x).coef"],
    "They read the bits of floats": [
        "x.view(np.int64)",
        "np.frombuffer(x, np.float64)",
    ],
}

# No derivative passes through these: they take no floats, or give only integers and booleans.
NO_DERIVATIVE = {
    "math": "ceil floor gcd isfinite isinf isnan trunc",
    "cmath": "isfinite isinf isnan",
    "np": """
        all allclose any argmax argmin argpartition argsort argwhere array_equal bartlett
        bitwise_and bitwise_or bitwise_xor blackman broadcast_shapes count_nonzero digitize dtype
        empty empty_like equal eye finfo flatnonzero gcd greater greater_equal hamming hanning
        identity iinfo indices invert isclose iscomplex iscomplexobj isfinite isin isinf isnan
        isnat isneginf isposinf isreal isrealobj isscalar lcm left_shift less less_equal
        logical_and logical_not logical_or logical_xor nanargmax nanargmin ndindex nonzero
        not_equal ones right_shift searchsorted shape signbit size tri tril_indices
        tril_indices_from triu_indices triu_indices_from zeros
    """,
    "np.linalg": "matrix_rank",
    "np.random": """
        binomial geometric hypergeometric logseries multinomial negative_binomial poisson rand
        randint randn random random_sample ranf sample seed standard_cauchy standard_exponential
        standard_normal zipf
    """,
    "random": "getrandbits randint random randrange seed",
}


def subject(row):
    """The function of a module that a row starts by calling, if it does."""
    found = re.match(r"(?:for [\w, ]+ in )?((?:np|math|cmath|random)\.[\w.]+)\(", row)
    return found and found[1]


def subjects(table):
    return {subject(row) for section in table.values() for row in section} - {None}
