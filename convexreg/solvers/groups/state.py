"""The quadratic that descent minimises, and the point that it has reached.

The loss is ``x'Gx/2 − target·x + total/2``, for a Gram matrix G. Zeros may pad the rows of G and
the vectors like them. Invariant: ``pull = target − Gx``.
"""

from typing import NamedTuple

import numpy as np

from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled, aligned

#: The secants that Anderson's method keeps.
DEPTH = 5
#: The entries of ``State.counts``.
FACTORED, SWEEPS, WASTE, SECANTS = range(4)


class State(NamedTuple):
    gram: Array
    target: Array
    #: Twice the loss at zero.
    total: float
    diagonal: Array
    #: The size of the terms that were summed into the diagonal, to which its rounding is relative.
    magnitude: Array
    #: Group g is ``x[ends[g]:ends[g + 1]]``.
    ends: Array
    x: Array
    pull: Array
    #: A change in x, and the change in ``pull`` that goes with it.
    direction: Array
    image: Array
    #: A row a group: x·x, x·direction and direction·direction.
    products: Array
    #: The factor's order, this member's sweeps, the work that a new factor might have saved, and
    #: the secants that have been taken.
    counts: Array
    #: The rows of the factor, packed, and the coordinate and the group that each stands for.
    factor: Array
    coordinates: Array
    owners: Array
    #: The groups that the factor leaves out, and a vector in the factor's order.
    frozen: Array
    packed: Array
    #: Where this round began, and the rows of `extrapolation.accelerate`.
    origin: Array
    secants: Array


def new_state(gram: Array, magnitude: Array, target: Array, total: float, ends: Array) -> State:
    size, groups = len(gram), len(ends) - 1
    x, direction, packed, origin = np.zeros((4, size))
    pull, image = aligned(2, len(target))
    coordinates, owners = np.zeros((2, size), np.intp)
    problem = gram, target, total, gram.diagonal().copy(), magnitude, ends
    point = x, pull, direction, image, np.zeros((groups, 3)), np.zeros(4, np.intp)
    newton = np.empty(size * (size + 1) // 2), coordinates, owners, np.zeros(groups, bool), packed
    return State(*problem, *point, *newton, origin, np.empty((DEPTH + 2, 2 * size + len(target))))


@step
def subtract_rows(gram: Array, first: int, last: int, amounts: Array, out: Array) -> None:
    """``out −= amounts[first:last] @ gram[first:last]``, with few passes over ``out``."""
    j = first
    while j + 4 <= last:
        a, b, c, d = amounts[j], amounts[j + 1], amounts[j + 2], amounts[j + 3]
        p, q, r, s = gram[j], gram[j + 1], gram[j + 2], gram[j + 3]
        for i in range(len(out)):
            out[i] -= a * p[i] + b * q[i] + c * r[i] + d * s[i]
        j += 4
    for k in range(j, last):
        add_scaled(out, -amounts[k], gram[k])


@step
def measure_groups(state: State) -> None:
    x, direction, ends, products = state.x, state.direction, state.ends, state.products
    for g in range(len(products)):
        xx, xd, dd = 0.0, 0.0, 0.0
        for j in range(ends[g], ends[g + 1]):
            xx += x[j] * x[j]
            xd += x[j] * direction[j]
            dd += direction[j] * direction[j]
        products[g, 0], products[g, 1], products[g, 2] = xx, xd, dd
