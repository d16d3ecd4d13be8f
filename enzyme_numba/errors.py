"""The one way in which the compiler refuses a program."""

from __future__ import annotations

import linecache

from .ir.core import Location


class UnsupportedError(Exception):
    """The function cannot be differentiated. The message gives the line, the reason and a way out.

    It derives from `Exception` because Numba rewraps its own kinds of error as `TypingError`.
    """


def refusal(location: Location | None, reason: str, way_out: str) -> UnsupportedError:
    """An error that quotes the user's line."""
    if location is None:
        return UnsupportedError(f"{reason}\n{way_out}")
    source = linecache.getline(location.file, location.line).strip()
    quote = f"    {source}\n" if source else ""
    return UnsupportedError(f"{location.file}:{location.line}: {reason}\n{quote}{way_out}")
