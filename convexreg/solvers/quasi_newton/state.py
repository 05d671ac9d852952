"""What `descent.advance` is given, and what it keeps between calls.

Each column of the working set has a slot, and a group's slots are adjacent. A slot's coordinate is
the entry of θ times its factor in the group's norm, so that the norms are plain.
"""

from typing import NamedTuple

import numpy as np

from convexreg.core.types import Array
from convexreg.solvers.kernels.active_set.columns import ColumnMatrix
from convexreg.solvers.kernels.active_set.screen import Screen

TALLY = np.dtype(
    [
        ("member", np.int64),
        ("end", np.int64),
        ("slots", np.int64),
        ("groups", np.int64),
        ("secants", np.int64),  # All so far; the last few are kept.
        ("evaluations", np.int64),  # For the member in hand.
        ("age", np.int64),  # Evaluations since the curvature was taken.
        ("length", np.float64),  # Of the step on trial, or 0 if the point is no trial.
        ("objective", np.float64),  # At the base.
        ("step_size", np.float64),  # Of a gradient step, times the Hessian's diagonal.
        ("convexity", np.float64),  # The least curvature of recent steps, over that diagonal.
        ("priced", np.float64),  # The error when the working set last grew.
        ("promise", np.float64),  # What the last member's objective should not fall below.
        ("is_cold", np.bool_),  # Whether the member began without a prediction.
        ("has_norms", np.bool_),
    ],
    align=True,
)

#: The rows of `State.vectors`. The point; the gradient of the smooth terms; that of the norms; the
#: least subgradient of the objective; and the same four at the base, from which steps are taken.
POINT, GRADIENT, NORMAL, SLOPE, BASE = 0, 1, 2, 3, 4
DIRECTION, TARGET, WORK, DIAGONAL, INVERSE = 8, 9, 10, 11, 12
#: The member's terms.
UNIT, L1, RIDGE, LINEAR, LOWER, UPPER = 13, 14, 15, 16, 17, 18
#: The last three solutions, their gradients, and from there on a step and its secant in turn.
POINTS, GRADIENTS, SECANTS = 19, 22, 25


class Data(NamedTuple):
    #: For a tall sum of squares these are the Gram matrix and ``Zᵀy``, and ``total`` is positive.
    Z: ColumnMatrix
    y: Array
    total: float
    spread: float
    #: Huber's knots, infinite for squares, or empty if Python evaluates the loss.
    delta: Array
    # By entry of θ: itself, its column of Z, and its output, where several share Z.
    entries: Array
    sources: Array
    outputs: Array
    output_count: int
    lower: Array
    upper: Array
    #: The equalities ``Aθ = b``.
    A: Array
    b: Array
    # As in `Partition`. The first groups are single entries without a norm.
    columns: Array
    factor: Array
    ends: Array
    singles: int


class Batch(NamedTuple):
    """A row for each member, or one for all. Only the first members may have starts."""

    l1: Array
    ridge: Array
    linear: Array
    strengths: Array
    starts: Array
    #: The multiples of the last three solutions that predict a member's.
    mixes: Array
    # The results.
    thetas: Array
    losses: Array
    accuracy: float
    #: Whether the last member goes on, to show if a flat direction has hidden an error.
    checks: bool


class State(NamedTuple):
    tally: Array
    # By row: the weights, the residuals, the loss's gradient in them, and its curvature.
    rows: Array
    z: Array
    scores: Array
    curvature: Array
    # By slot. After the secants, `vectors` has the rows of A.
    vectors: Array
    columns: Array
    picks: Array
    # By working group: which it is, where its slots begin, and the weight of its norm.
    groups: Array
    ends: Array
    weights: Array
    # By group: whether it is one of those; its gradient's excess and its Frobenius norm.
    is_working: Array
    sizes: Array
    #: By secant: the inverse of its product with its step, and work space.
    secants: Array
    #: The inverse Hessian of the equalities' dual, their multipliers, and four rows of work space.
    dual: Array
    screen: Screen


def empty_state(data: Data, n: int, depth: int, screen: Screen) -> State:
    """A state without a working set, for ``depth`` secants. Unused room is never touched."""
    p, groups, count = len(data.columns), len(data.ends) - 1, len(data.b)
    tally = np.zeros(1, TALLY)
    tally["step_size"] = tally["convexity"] = 1.0
    tally["has_norms"] = data.singles < groups
    dual = np.eye(count + 5, count)
    return State(
        tally,
        np.empty(n),
        np.empty(len(data.y)),
        np.empty(len(data.y)),
        np.empty(n),
        np.empty((SECANTS + 2 * depth + count, p + -p % 8)),
        np.empty(p, np.int64),
        np.empty(p + 1, np.int64),
        np.empty(groups, np.int64),
        np.zeros(groups + 1, np.uint64),
        np.empty(groups),
        np.zeros(groups, bool),
        np.empty((2, groups)),
        np.empty((2, depth)),
        dual,
        screen,
    )
