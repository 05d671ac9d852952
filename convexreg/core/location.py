"""Robust location and spread, with row weights that act as repeated rows."""

import numpy as np

from convexreg.core.types import Array

#: Makes the median absolute deviation estimate a normal standard deviation.
MAD_FACTOR = 1.4826


def weighted_median(values: Array, weights: Array) -> float:
    """The median; where the weights split evenly, the midpoint of the two middle values."""
    order = np.argsort(values)
    share = np.cumsum(weights[order])
    low, high = np.searchsorted(share, share[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[low]] + values[order[high]]) / 2


def middle_values(values: Array, weights: Array) -> tuple[Array, Array]:
    """The lower and the upper median along the last axis."""
    if weights.min() == weights.max():
        ordered = np.sort(values)
        return ordered[..., (len(weights) - 1) // 2], ordered[..., len(weights) // 2]
    order = np.argsort(values)
    share = np.cumsum(weights[order], axis=-1) / weights.sum()
    places = np.stack([(share < 0.5 + slack).sum(axis=-1) for slack in (-1e-12, 1e-12)], axis=-1)
    middle = np.take_along_axis(values, np.take_along_axis(order, places, -1), -1)
    return middle[..., 0], middle[..., 1]


def robust_spread(values: Array, weights: Array) -> float:
    """The MAD. Where half of the values tie, as in a dummy, the standard deviation."""
    deviations = values - weighted_median(values, weights)
    if mad := weighted_median(np.abs(deviations), weights):
        return MAD_FACTOR * mad
    deviations -= np.average(deviations, weights=weights)
    return float(np.sqrt(np.average(deviations**2, weights=weights)))


def typical_size(values: Array) -> float:
    """The middle one of the non-zero sizes, or 0 if there is none."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 0.0
    middle = (len(sizes) - 1) // 2
    sizes.partition(middle)
    return float(sizes[middle])
