"""Differentiate the C++ workloads with the clang and LLVM Enzyme inside `enzyme-ad`.

The package's `cpp_call` is used once, to compile a function that returns the address of an
`__enzyme_autodiff` driver. Timed calls go straight to that address, with no JAX in between.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
from enzyme_ad.jax import cpp_call
from llvmlite import binding
from worker import Args, Run, Variants

PRELUDE = r"""
#define INLINE __attribute__((always_inline)) inline
#define FOR(i, first, last) for (long i = (first); i < (last); ++i)
extern "C" {
double exp(double), log(double), sqrt(double), sin(double), cos(double), tanh(double);
double pow(double, double), fmin(double, double), fmax(double, double), fabs(double);
double rint(double), floor(double), lgamma(double);
double __enzyme_ignore_derivatives(double);
void __enzyme_autodiff_race(void*, ...);
extern int enzyme_dup, enzyme_const;
}

INLINE double square(double x) { return x * x; }
INLINE double stop_gradient(double x) { return __enzyme_ignore_derivatives(x); }

template <class T, int N> struct Array {  // A C-ordered view.
  T* data;
  long shape[N];
  template <class... I> INLINE T& operator()(I... index) const {
    long at = 0, axis = 0;
    ((at = at * shape[axis++] + index), ...);
    return data[at];
  }
};
template <int N> using In = Array<const double, N>;
template <int N> using Index = Array<const long, N>;
template <int N> struct Scratch : Array<double, N> {  // Like np.empty.
  template <class... I> INLINE Scratch(I... shape)
      : Array<double, N>{(double*)__builtin_malloc((8 * ... * shape)), {shape...}} {}
  INLINE ~Scratch() { __builtin_free(this->data); }
};
"""

DRIVER = """
static void primal(double* __restrict value, {parameters}) {{ *value = {function}({views}); }}
static double driver(void** data, void** shadow, const long* sizes) {{
  double value, seed = 1;
  {clear}
  __enzyme_autodiff_race((void*)primal, enzyme_dup, &value, &seed, {activities});
  return value;
}}
template <class T, class U> void address(T& out, const U&) {{ out[0] = (long)driver; }}
"""

FLAGS = ("-std=c++17", "-O3", "-vectorize-loops", "-vectorize-slp", "-funroll-loops")
FAST_MATH = ("-ffast-math", "-ffp-contract=fast", "-fveclib=libmvec")


def variants(folder: Path, name: str, args: Args, argnums: tuple[int, ...]) -> Variants:
    """Each formulation for any shape and for these shapes; the plain one also without fast-math."""
    source = (folder / "peer_enzyme.cpp").read_text()
    found: Variants = {}
    for function, label in re.findall(rf"double ({name}(?:__(\w+))?)\(", source):
        build = partial(_build, source, function, args, argnums)
        found[label or "plain"] = build
        found[f"{label or 'plain'}, fixed shapes"] = partial(build, fixed=True)
        if not label:
            found["plain, strict"] = partial(build, math=())
    return found


def _build(
    source: str,
    function: str,
    args: Args,
    argnums: tuple[int, ...],
    fixed: bool = False,
    math: tuple[str, ...] = FAST_MATH,
) -> Run:
    arrays = [np.asarray(arg, order="C") for arg in args]
    shadows = [np.zeros_like(a) if k in argnums else np.zeros(0) for k, a in enumerate(arrays)]
    sizes: list[int] = []
    parameters, views, activities, clear = [], [], [], []

    def size(n: int) -> str:
        if fixed:
            return str(n)
        parameters.append(f"long n{len(sizes)}")
        activities.append(f"enzyme_const, sizes[{len(sizes)}]")
        sizes.append(n)
        return f"n{len(sizes) - 1}"

    for k, array in enumerate(arrays):
        kind = {"float64": "double", "int64": "long"}[array.dtype.name]
        if kind == "long" and not array.ndim:
            views.append(size(int(array)))
            continue
        parameters.append(f"const {kind}* __restrict a{k}")
        if k in argnums:
            activities.append(f"enzyme_dup, data[{k}], shadow[{k}]")
            clear.append(f"__builtin_memset(shadow[{k}], 0, {array.nbytes});")
        else:
            activities.append(f"enzyme_const, data[{k}]")
        shape = ", ".join(map(size, array.shape))
        views.append(f"{{a{k}, {{{shape}}}}}" if array.ndim else f"*a{k}")

    driver = DRIVER.format(
        function=function,
        parameters=", ".join(parameters),
        views=", ".join(views),
        activities=", ".join(activities),
        clear=" ".join(clear),
    )
    entry = _compile(f"namespace race {{{PRELUDE}{source}{driver}}}", math)
    pointers = ctypes.c_void_p * len(args)
    data, shadow = (pointers(*(a.ctypes.data for a in group)) for group in (arrays, shadows))
    table = (ctypes.c_long * len(sizes))(*sizes)
    gradients = tuple(shadows[k] for k in argnums)

    def run(_keep_alive: object = arrays) -> tuple[float, Args]:
        return entry(data, shadow, table), gradients

    return run


def _compile(source: str, math: tuple[str, ...]) -> Callable[..., float]:
    jax.config.update("jax_enable_x64", True)
    ctypes.CDLL("libmvec.so.1", ctypes.RTLD_GLOBAL)
    flags = FLAGS + math + ("-target-cpu", binding.get_host_cpu_name())
    out = [jax.core.ShapedArray([1], np.int64)]
    call = partial(cpp_call, out_shapes=out, source=source, fn="race::address", argv=flags)
    (address,) = jax.jit(call)(np.zeros(1, np.int64))
    return ctypes.CFUNCTYPE(ctypes.c_double)(int(np.asarray(address)[0]))
