from __future__ import annotations
import inspect
from numba import njit
from numba.core.registry import CPUDispatcher
from .derivatives import Gradient, Tangent
from .dispatch import Derivative
from .primal import Primal
from functools import cache
@cache
def _primal(f):
    f = f if isinstance(f, CPUDispatcher) else njit(f)
    return Primal(f, f.py_func)
def value_and_grad(f, argnums=0, has_aux=False, **o):
    p=_primal(f); return Derivative(Gradient(p,argnums,True,has_aux),"g",p.signature,False)
def grad(f, argnums=0, has_aux=False, **o):
    p=_primal(f); return Derivative(Gradient(p,argnums,False,has_aux),"g",p.signature,False)
@cache
def _jvp(f): return Derivative(Tangent(_primal(f)),"j",inspect.signature(lambda args,tangents:0),False)
def jvp(f,args,tangents): return _jvp(f)(args,tangents)
