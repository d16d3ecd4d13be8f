"""Runs generated kernels in Python, on the arrays of Numba's simulator.

Each thread is a generator that pauses at barriers and warp functions. Unlike Numba's simulator,
this has warps, and does not start an operating-system thread for each of the kernel's.
"""

from __future__ import annotations

import ast
import ctypes
from collections.abc import Generator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ...errors import UnsupportedError
from ...ir.ops import WARP_SIZE
from ..source import KernelSource
from ..vocabulary.in_python import WORDS, element_dtype
from . import Launcher

UNSET_BYTE = 0  # What new memory holds. The tests choose one that shows up when it is read.
_WARP_FUNCTIONS = {"shfl_sync", "shfl_xor_sync", "ballot_sync", "in_step"}
_BLOCK_FUNCTIONS = {"syncthreads", "syncthreads_count"}


class _Request(NamedTuple):
    name: str
    site: int
    args: tuple[Any, ...]


Thread = Generator[_Request, Any, None]


def _unset(like: Any, size: int) -> Any:
    dtype = element_dtype(like)
    if dtype.hasobject:
        return np.empty(size, dtype)
    return np.full(size * dtype.itemsize, UNSET_BYTE, np.uint8).view(dtype)


class _Pausing(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        node.args.args[:0] = [ast.arg("cuda"), ast.arg("shared_buffer")]
        node.body += ast.parse("return\nyield").body
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = ast.unparse(node.func).removeprefix("cuda.")
        if name not in _WARP_FUNCTIONS | _BLOCK_FUNCTIONS:
            return node
        fields = [ast.Constant(name), ast.Constant(node.lineno), ast.Tuple(node.args, ast.Load())]
        return ast.Yield(ast.Call(ast.Name("request", ast.Load()), fields, []))


def _answers(requests: dict[int, _Request]) -> list[Any]:
    """For the threads of a warp or a block that wait at one place, by their numbers."""
    args = {number % WARP_SIZE: request.args for number, request in requests.items()}
    match next(iter(requests.values())).name:
        case "shfl_sync":
            return [args.get(source, own)[1] for own in args.values() for source in own[2:]]
        case "shfl_xor_sync":
            return [args.get(lane ^ own[2], own)[1] for lane, own in args.items()]
        case "ballot_sync":
            answer: Any = np.int64(sum(1 << lane for lane, (_, holds) in args.items() if holds))
        case "in_step":
            answer = np.bool_(len(args) == WARP_SIZE and len(set(args.values())) == 1)
        case _:
            answer = np.int64(sum(any(request.args) for request in requests.values()))
    return [answer] * len(requests)


def _run_block(threads: Sequence[Thread]) -> None:
    waiting: dict[int, _Request] = {}
    ready: dict[int, Any] = dict.fromkeys(range(len(threads)))
    while ready:
        for number, answer in ready.items():
            try:
                waiting[number] = threads[number].send(answer)
            except StopIteration:
                waiting.pop(number, None)
        in_warps = [
            number for number, request in waiting.items() if request.name in _WARP_FUNCTIONS
        ]
        groups: dict[tuple[int, int], dict[int, _Request]] = {}
        for number in in_warps or waiting:
            warp = number // WARP_SIZE if in_warps else 0
            groups.setdefault((warp, waiting[number].site), {})[number] = waiting[number]
        assert in_warps or len(groups) <= 1, "threads wait at different barriers"
        # Shuffles and votes wait for the lanes that have stopped to ask whether they are in step.
        asking = [x for x in groups.values() if next(iter(x.values())).name == "in_step"]
        ready = {
            k: x for group in asking or groups.values() for k, x in zip(group, _answers(group))
        }


def _points(shape: Sequence[int]) -> list[SimpleNamespace]:
    return [SimpleNamespace(x=x, y=y, z=z) for z, y, x in np.ndindex(*map(int, shape[::-1]))]


def _launch(
    kernel: Any,
    block: Sequence[int],
    queue: Any,
    x: int,
    y: int,
    z: int,
    shared_bytes: int,
    args: Any,
) -> None:
    def shared_buffer(memory: Any, start: int, size: int, like: Any) -> Any:
        return memory[start : start + size * like.itemsize].view(like.dtype)

    threads = _points(block)
    for place in _points((x, y, z)):
        shared = partial(shared_buffer, _unset(np.uint8(0), shared_bytes))
        where = (SimpleNamespace(threadIdx=thread, blockIdx=place) for thread in threads)
        _run_block([kernel(registers, shared, *args) for registers in where])


class SimulatedQueue:
    def __init__(self, stream: Any = 0) -> None:
        """All work is done at once, so streams make no difference."""

    @staticmethod
    def load(kernel: KernelSource, fastmath: bool) -> Launcher:
        for thing in kernel.objects.values():
            if getattr(thing, "__module__", "").endswith("libdevice"):
                raise UnsupportedError(
                    f"the simulator has no `libdevice.{thing.__name__}`.\nRun this kernel on a GPU."
                )
        tree = ast.fix_missing_locations(_Pausing().visit(ast.parse(kernel.text)))
        own = {"request": _Request, "local_buffer": lambda size, like: _unset(like, size)}
        namespace = WORDS | kernel.objects | own
        exec(compile(tree, "<kernel>", "exec"), namespace)
        return partial(_launch, namespace["kernel"], kernel.block)

    @staticmethod
    def total_bytes() -> int:
        return 8 << 30

    def buffer_at(self, address: int, dtype: np.dtype[Any], size: int, owner: Any) -> Any:
        memory: Any = (ctypes.c_char * (size * dtype.itemsize)).from_address(address)
        memory.owner = owner
        return np.frombuffer(memory, dtype) if size else np.empty(0, dtype)

    def address_of(self, buffer: Any) -> np.int64:
        return np.int64(buffer.ctypes.data)

    def allocate(self, like: Any, size: int, zeroed: bool = False) -> Any:
        return np.zeros(size, element_dtype(like)) if zeroed else _unset(like, size)

    def clone(self, buffer: Any) -> Any:
        return buffer.copy()

    def copy(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(int(target), int(source), nbytes)

    def keep(self, buffers: list[Any]) -> None:
        """A stored buffer is an array, which keeps its own memory alive."""

    def wait_for(self, stream: int) -> None:
        """There is never anything to wait for."""

    def finish(self) -> None:
        """There is never anything to wait for."""

    def as_device_array(self, interface: dict[str, Any], owner: Any) -> Any:
        described = SimpleNamespace(__array_interface__=interface, owner=owner)
        return cuda.devicearray.FakeCUDAArray(np.asarray(described))
