"""Runs an outlined body once per chunk, on Numba's pool of threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir as ll
from numba.core import cgutils

from . import thread_pool
from .memory import INDEX, POINTER
from .scalars import LLVM, call

# Runs a chunk, given its number and the shared record, and returns Numba's status.
Chunk = Callable[[LLVM, LLVM, LLVM], Any]


def run_chunks(context: Any, builder: LLVM, chunks: LLVM, shared: LLVM, run: Chunk) -> None:
    """If chunks raise, the exception of the first is raised once all have finished."""
    convention, status_type = context.call_conv, ll.IntType(32)
    error_type = convention._get_excinfo_argument(builder.function).type.pointee
    task_type = ll.LiteralStructType([INDEX, status_type, error_type])
    worker = _worker(builder.module, task_type, run)
    saved_stack = call(builder, "llvm.stacksave.p0", POINTER, [])
    tasks = builder.alloca(task_type, chunks)
    with cgutils.for_range(builder, chunks) as loop:
        builder.store(loop.index, _field(builder, tasks, loop.index, 0))

    size = INDEX(context.get_abi_sizeof(task_type))
    held = (builder.bitcast(tasks, POINTER), chunks, size)
    arguments = [*(cgutils.alloca_once_value(builder, value) for value in held), shared]
    arguments = [builder.bitcast(argument, POINTER) for argument in arguments]
    has_pool = thread_pool.try_to_take(builder, builder.icmp_signed(">", chunks, INDEX(1)))
    with builder.if_else(has_pool) as (several, alone):
        with alone:  # The chunks are the same, and so are the bits.
            builder.call(worker, arguments)
        with several:
            python = context.get_python_api(builder)  # BLAS takes the lock on its first call.
            lock, thread = python.gil_ensure(), python.save_thread()
            counts = [INDEX(0), INDEX(1), thread_pool.thread_count(context, builder)]
            entry = builder.bitcast(worker, POINTER)
            call(builder, "numba_parallel_for", ll.VoidType(), [entry, *arguments, *counts])
            thread_pool.give_back(builder)
            python.restore_thread(thread)
            python.gil_release(lock)

    with cgutils.for_range(builder, chunks) as loop:
        code, error = (builder.load(_field(builder, tasks, loop.index, k)) for k in (1, 2))
        status = convention._get_return_status(builder, code, error)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
    call(builder, "llvm.stackrestore.p0", ll.VoidType(), [saved_stack])


def _field(builder: LLVM, tasks: LLVM, task: LLVM, field: int) -> LLVM:
    return builder.gep(tasks, [task, ll.IntType(32)(field)])


def _worker(module: LLVM, task_type: LLVM, run: Chunk) -> LLVM:
    """The pool calls this, as it would the loop of a ufunc, on each thread's share of the tasks."""
    signature = ll.FunctionType(ll.VoidType(), [POINTER] * 4)
    worker = ll.Function(module, signature, module.get_unique_name("enzyme_numba.worker"))
    worker.linkage = "internal"
    builder = ll.IRBuilder(worker.append_basic_block())
    first, count, _, shared = worker.args
    tasks = builder.load(builder.bitcast(first, task_type.as_pointer().as_pointer()))
    with cgutils.for_range(
        builder, builder.load(builder.bitcast(count, INDEX.as_pointer()))
    ) as loop:
        status = run(builder, builder.load(_field(builder, tasks, loop.index, 0)), shared)
        builder.store(status.code, _field(builder, tasks, loop.index, 1))
        builder.store(status.excinfoptr, _field(builder, tasks, loop.index, 2))
    builder.ret_void()
    return worker
