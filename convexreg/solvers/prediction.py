"""What the members of a path so far say about the next one."""

import numpy as np

from convexreg.core.jit import pasted, step
from convexreg.core.types import Array

#: A column is expected if its gradient is within so many of the path's steps of its weight.
LOOKAHEAD = 2.0


@pasted
def of_member(weights: Array, member: int) -> Array:
    return weights[min(member, len(weights) - 1)]


@step
def threshold(weight: float, following: float) -> float:
    """The gradient from which a column is expected, given its weight now and at the next member."""
    fall = min(weight - following, weight / 8)
    return weight - LOOKAHEAD * fall if following < weight < np.inf else weight


def log_strengths(*weights: Array) -> Array:
    """For each member, the logarithm of the sum of its finite weights."""
    return np.log(sum(part.sum(axis=1, where=np.isfinite(part)) for part in weights))


def extrapolation(logs: Array) -> Array:
    """For each strength, the multiples of the last three solutions that predict its own.

    They are those of a parabola in the logarithm of the strength, or of a line where there are only
    two. Where the strengths do not move evenly there is no prediction, and all are zero.
    """
    mixes = np.zeros((len(logs), 3))
    if len(logs) > 2:
        steps = np.diff(logs)
        ratios = steps[1:] / steps[:-1]
        is_even = (ratios > 0) & (ratios < 2)
        mixes[2:, 0], mixes[2:, 1] = np.where(is_even, [1 + ratios, -ratios], 0)
        a, b, c = steps[2:], steps[1:-1], steps[:-2]
        bend = a * (a + b) / (b + c) * np.array([1 / b, -1 / b - 1 / c, 1 / c])
        mixes[3:] += np.where(is_even[1:] & is_even[:-1], bend, 0).T
    return mixes
