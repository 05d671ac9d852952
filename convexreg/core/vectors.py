"""The loops over vectors that compiled kernels share, and memory on which they run fast."""

from ctypes import addressof, c_char

import numpy as np

from convexreg.core.jit import step
from convexreg.core.types import Array


@step
def span(first: int, end: int) -> range:
    """A range of unsigned indices, for a loop that vectorises: slices take long to compile."""
    return range(np.uint64(first), np.uint64(end))


@step
def inner(a: Array, b: Array) -> float:
    """The inner product over the length of ``a``."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@step
def add_scaled(out: Array, scale: float, a: Array) -> None:
    """Add ``scale * a`` over the length of ``out``."""
    for i in range(len(out)):
        out[i] += scale * a[i]


@step
def copy(out: Array, a: Array) -> None:
    """Copy over the length of ``out``."""
    for i in range(len(out)):
        out[i] = a[i]


@step
def fill(out: Array, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


def aligned(rows: int, columns: int) -> Array:
    """An empty matrix that begins at a cache line: a vector load across two takes twice as long."""
    memory = np.empty(rows * columns + 8)
    return np.ndarray((rows, columns), float, memory, -addressof(c_char.from_buffer(memory)) % 64)
