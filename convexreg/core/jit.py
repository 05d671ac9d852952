"""How kernels are compiled."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit

from convexreg.core.types import Array

#: So many collections of younger objects come before a full one that, in effect, none does.
NEVER = 1_000_000


def _compile_briskly(compile_: Callable[[Any], Any], signature: Any) -> Any:
    """Compile or load a kernel without full garbage collections, which would walk Numba's heap."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, NEVER)
    try:
        return compile_(signature)
    finally:
        if old != NEVER:  # Else an outer call, or another thread's, puts it back.
            gc.set_threshold(young, middle, old)


# CPython maps and unmaps memory each time a call crosses the end of a 16 kB block of frames, which
# Numba's deep recursion does 100,000 times for a large kernel. A huge frame gets a 1 MB block, and
# leaves half of that to the calls below it.
_compile_briskly.__code__ = _compile_briskly.__code__.replace(co_stacksize=2**16)


def cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator for a kernel that is kept on disk and lets other threads run."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            compiled = njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # Numba found no folder to write to, which must not make the package fail to import.
            compiled = njit(nogil=True, **options)(function)
        if compiled is not function:  # As it is under NUMBA_DISABLE_JIT.
            compiled.compile = partial(_compile_briskly, compiled.compile)
        return compiled

    return decorate


# For kernels whose memory Python allocates. They run without Numba's reference counts, which would
# cost more than a small step. Sums may be reordered, to vectorise; infinities keep their meaning.
OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

#: A function that Python calls.
kernel = cached(no_cfunc_wrapper=True, **OPTIONS)
#: A function that only compiled code may call. It is cached as a part of its callers.
step = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
#: A step that is pasted into its caller, since each level of calls compiles all below it again.
pasted = njit(inline="always", **OPTIONS)


def plain(array: Array) -> Array:
    """The array, copied if its layout or flags would make Numba compile a second time."""
    return array if array.flags.carray else array.copy()


def floats(values: Any) -> Array:
    """As `plain`, for values of any type that a kernel takes as float64."""
    return plain(np.asarray(values, float))
