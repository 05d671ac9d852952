"""How kernels are compiled."""

import gc
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.core import event

from convexreg.core.types import Array


class _DeferFullCollections(event.Listener):
    """While a kernel of ours compiles, Python collects only young garbage, which saves a fifth."""

    # Numba compiles under one lock, so that no two threads are ever in here.
    outermost: Any = None

    def on_start(self, begun: Any) -> None:
        ours = str(begun.data["dispatcher"].__module__).startswith("convexreg.")
        if ours and self.outermost is None:
            self.outermost, self.thresholds = begun.data, gc.get_threshold()
            gc.set_threshold(*self.thresholds[:2], 1_000_000)

    def on_end(self, ended: Any) -> None:
        if ended.data is self.outermost:
            self.outermost = None
            gc.set_threshold(*self.thresholds)


event.register("numba:compile", _DeferFullCollections())


def cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator for a kernel that is kept on disk and lets other threads run."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # Numba found no folder to write to, which must not make the package fail to import.
            return njit(nogil=True, **options)(function)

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
