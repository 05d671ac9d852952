"""Robust location and spread, with row weights that act as repeated rows."""

import numpy as np

from convexreg.core.types import Array

#: Makes the median absolute deviation estimate a normal standard deviation.
MAD_FACTOR = 1.4826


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


def medians(values: Array, weights: Array) -> Array:
    """Along the last axis. Where the weights split evenly, the midpoint of the middle values."""
    low, high = middle_values(values, weights)
    return (low + high) / 2


def mads(deviations: Array, weights: Array) -> Array:
    """The median size along the last axis, as an estimate of a normal standard deviation."""
    return MAD_FACTOR * medians(np.abs(deviations), weights)


def weighted_median(values: Array, weights: Array) -> float:
    return float(medians(values, weights))


def robust_spread(values: Array, weights: Array) -> float:
    """The MAD. Where half of the values tie, as in a dummy, the standard deviation."""
    deviations = values - weighted_median(values, weights)
    if mad := float(mads(deviations, weights)):
        return mad
    deviations -= np.average(deviations, weights=weights)
    return float(np.sqrt(np.average(deviations**2, weights=weights)))


def typical_size(values: Array) -> float:
    """The middle one of the non-zero sizes, or 0 if there is none."""
    sizes = np.abs(values[values != 0])
    return lower_median(sizes) if len(sizes) else 0.0


def lower_median(values: Array) -> float:
    """The middle value, or the lower of two. The array is reordered in place."""
    middle = (len(values) - 1) // 2
    values.partition(middle)
    return float(values[middle])
