"""Tells the user's code from the libraries', for which their versions stand."""

from __future__ import annotations

import hashlib
import os
import sys
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import config

_PACKAGES = "enzyme_numba", "numba", "llvmlite", "numpy"
_SETTINGS = "BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT", "USING_SVML"


def _own_source() -> bytes:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


_SOURCE = _own_source()  # Read now, because an upgrade may replace the files under a process.


def environment(context: Any) -> tuple[Any, ...]:
    """All that machine code depends on besides the user's program."""
    versions = [sys.modules[name].__version__ for name in _PACKAGES]
    settings = [repr(getattr(config, name)) for name in _SETTINGS]
    return _SOURCE, sys.version, versions, settings, context.codegen().magic_tuple()


@cache
def is_library(module: str) -> bool:
    root = module.partition(".")[0]
    if root not in sys.stdlib_module_names:
        return root in (*_PACKAGES, "numba_cuda")
    # A user's file may hide a standard module.
    file = getattr(sys.modules.get(root), "__file__", None)
    return file is None or file.startswith(os.path.dirname(os.__file__))


def is_users(function: FunctionType) -> bool:
    """`__module__` is no guide, since wrappers copy it."""
    module = str(function.__globals__.get("__name__"))
    namespace = getattr(sys.modules.get(module), "__dict__", None)
    return not (namespace is function.__globals__ and is_library(module))
