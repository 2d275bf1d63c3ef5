"""Compilation of kernels with Numba. Where Numba has no wheel, the same kernels run as plain Python."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

try:
    from llvmlite import ir
    from numba import float64, njit, void
    from numba.extending import intrinsic
except ImportError:
    njit = None

HAS_NUMBA = njit is not None


def count_available_threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile ``function`` on its first call. The kernel releases the GIL, and divides by zero as NumPy does."""
    if njit is None:
        return function
    try:
        kernel: Any = njit(function, nogil=True, error_model="numpy", cache=True, **options)
    except RuntimeError:  # no cache directory is writable
        return njit(function, nogil=True, error_model="numpy", **options)
    if cache := getattr(kernel, "_cache", None):
        cache.save_overload = partial(_save_ignoring_os_errors, cache.save_overload)
    return kernel


def _save_ignoring_os_errors(save_overload: Callable[..., None], *arguments: object) -> None:
    """Write to Numba's cache. On a full disk, Numba would otherwise fail the call that it has just compiled."""
    with suppress(OSError):
        save_overload(*arguments)


def vectorized(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile as ``compiled`` does, and allow reassociation. The last bits of a sum then depend on the processor."""
    return compiled(function, fastmath={"reassoc", "contract"})


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inline ``function`` into each kernel that calls it."""
    return function if njit is None else njit(function, inline="always")


def _define_fused_multiply_add(_typing_context: Any, _a: Any, _b: Any, _c: Any) -> tuple[Any, Callable[..., Any]]:
    """Numba has no ``math.fma``, so this emits LLVM's instruction."""
    return float64(float64, float64, float64), lambda _context, builder, _signature, values: builder.fma(*values)


#: a·b + c with a single rounding, for use in kernels.
fused_multiply_add = intrinsic(_define_fused_multiply_add) if HAS_NUMBA else math.fma


def _define_prefetch(_typing_context: Any, address: Any) -> tuple[Any, Callable[..., None]]:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # for reading, into every level, of the data cache
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, *(flag.type for flag in flags)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type), [pointer, *flags])

    return void(address), generate


#: Ask the processor to load an integer address into its cache, for use in kernels. An invalid address is harmless.
prefetch = intrinsic(_define_prefetch) if HAS_NUMBA else lambda _address: None
