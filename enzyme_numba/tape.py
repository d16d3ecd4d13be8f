"""Gradients through a whole simulation: a host loop that launches kernels and copies arrays."""

from __future__ import annotations

from typing import Any, Self


class Tape:
    """Records the launches and copies made through `numba.cuda` inside its `with` block.

    `sources` are what to differentiate with respect to: device arrays as they are when the block
    starts, and `Active` numbers, which kernels in the block take in place of plain ones.
    """

    def __init__(self, *sources: Any, **options: Any) -> None:
        from .gpu.tape.player import Player

        self._player = Player(sources, options)

    def __enter__(self) -> Self:
        self._player.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._player.stop()

    def gradient(self, target: Any, cotangent: Any = 1.0, stream: Any = 0) -> tuple[Any, ...]:
        """For each source, the gradient of `sum(cotangent * target)` as the block left `target`.

        Give tuples for several targets. It may be called any number of times.
        """
        return self._player.gradient(target, cotangent, stream)

    def peek(self, array: Any) -> Any:
        """A host copy of a device array, through which no gradient flows."""
        return self._player.peek(array)

    @property
    def saved_bytes(self) -> int:
        """The size of the copies that it has made of overwritten arrays."""
        return self._player.recording.versions.saved_bytes
