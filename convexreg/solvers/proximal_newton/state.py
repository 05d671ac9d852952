"""What `corrector` is given, and what it keeps between calls."""

from typing import NamedTuple

import numpy as np

from convexreg.core.types import Array
from convexreg.solvers.kernels.active_set.cholesky import Factor, empty_factor
from convexreg.solvers.kernels.active_set.columns import ColumnMatrix, columns_of
from convexreg.solvers.kernels.active_set.gram import Gram, empty_gram
from convexreg.solvers.kernels.active_set.screen import Screen, empty_screen

TALLY = np.dtype(
    [
        ("member", np.int64),
        ("end", np.int64),
        ("known", np.int64),  # Slots that have their entries of the last solutions.
        ("evaluations", np.int64),  # For the member in hand.
        ("waste", np.int64),  # Evaluations beyond two a member, since the Hessian was refreshed.
        ("decrement", np.float64),  # d'Hd for the last step d, or 0 for a prediction.
        ("previous", np.float64),  # The same for the step that led to the point.
        ("length", np.float64),  # The share of the last step that was taken.
        ("total_slope", np.float64),  # Σ |scores|.
        ("is_stale", np.bool_),  # Whether the Hessian is due to be refreshed.
        ("is_cold", np.bool_),  # Whether the member began without a prediction.
        ("is_priced", np.bool_),  # Whether all columns have been looked at since the evaluation.
    ],
    align=True,
)

#: The rows of `State.vectors`: the loss's gradient at the point; the last step; the model's
#: minimiser, and its gradient there; work space; the last three solutions; and their gradients.
GRADIENT, STEP, THETA, SLOPE, WORK, POINTS, GRADIENTS = 0, 1, 2, 3, 4, 5, 8


class Data(NamedTuple):
    Z: ColumnMatrix
    y: Array
    lower: Array
    upper: Array
    spread: float
    #: Whether the Hessian is the Gram matrix under the weights in ``gram.curvature``.
    is_diagonal: bool


class Batch(NamedTuple):
    """A row for each member, or one for all. Only the first members may have starts."""

    l1: Array
    ridge: Array
    linear: Array
    starts: Array
    #: The multiples of the last three solutions that predict a member's.
    mixes: Array
    # The results.
    thetas: Array
    losses: Array
    accuracy: float


class State(NamedTuple):
    tally: Array
    #: Where the loss is evaluated, with the residuals there and its gradient in them.
    point: Array
    z: Array
    scores: Array
    #: The working set with the Hessian on it, and that matrix again as columns.
    gram: Gram
    hessian: ColumnMatrix
    # By slot.
    vectors: Array
    picks: Array
    factor: Factor
    screen: Screen


def empty_state(n: int, p: int, entries: int, capacity: int) -> State:
    gram = empty_gram(n, p, capacity)
    return State(
        np.zeros(1, TALLY),
        np.zeros(p),
        np.empty(n),
        np.empty(n),
        gram,
        columns_of(gram.matrix.T),
        np.zeros((GRADIENTS + 3, capacity)),
        np.zeros(capacity, np.int64),
        empty_factor(p, capacity),
        empty_screen(n, p, entries),
    )
