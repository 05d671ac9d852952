"""Robust scales of squared residuals u, under row weights with sum 1.

The losses that are built on them and the high-breakdown search share these kernels.
"""

import math

import numpy as np

from convexreg.core.jit import kernel
from convexreg.core.types import Array

#: Shares of the total weight that differ by less than this are equal but for rounding.
SLACK = 1e-10


@kernel
def trim(u: Array, weights: Array, share: float, rows: Array) -> float:
    """The mean of the smallest ``share`` of u. ``rows`` gets its gradient.

    Rows that tie at the border split what is left of the share.
    """
    # Floats that are not negative are ordered as their bits, on which the passes vectorise.
    bits = u.view(np.int64)
    low, high = bits[0], bits[0]
    for i in range(len(u)):
        low, high = min(low, bits[i]), max(high, bits[i])
    while low < high:
        middle, mass, below, above = low + (high - low) // 2, 0.0, low, high
        for i in range(len(u)):
            bit, weight = bits[i], weights[i]
            mass += weight if bit <= middle else 0.0
            below = max(below, bit if bit <= middle else low)
            above = min(above, high if bit <= middle else bit)
        low, high = (low, below) if mass >= share * (1 - SLACK) else (above, high)
    inside, tied = 0.0, 0.0
    for i in range(len(u)):
        inside += weights[i] * (bits[i] < low)
        tied += weights[i] * (bits[i] == low)
    full, part, total = 1 / share, min((share - inside) / tied, 1.0) / share, 0.0
    for i in range(len(u)):
        rows[i] = weights[i] * (full if bits[i] < low else part if bits[i] == low else 0.0)
        total += rows[i] * u[i]
    return total


@kernel
def m_scale(u: Array, weights: Array, level: float, guess: float, tol: float, rows: Array) -> float:
    """The v at which the mean of ``1 − (1 − u/v)₊³`` is ``level``. ``rows`` gets its gradient.

    So v is (cσ)² for the bisquare M-scale σ. A ``guess`` of 0 is none.
    """
    level, off_plane = level * (1 + SLACK), 0.0
    for i in range(len(u)):
        off_plane += weights[i] * (u[i] > 0)
    if off_plane <= level:
        # The gradient's limit as the zero residuals grow alike.
        share = 1 - off_plane
        each = 1 / (share * max(1 - ((1 - level) / share) ** (1 / 3), SLACK))
        for i in range(len(u)):
            rows[i] = each * weights[i] * (u[i] == 0)
        return 0.0
    # The mean is concave in t = 1/v, so Newton's method approaches its root from below.
    t, slope = 1 / guess if guess > 0 else 0.0, 0.0
    for _ in range(2000):
        mean, slope = 0.0, 0.0
        for i in range(len(u)):
            x = t * u[i]
            x = x if x < 1 else 1.0
            rows[i] = weights[i] * (1 - x) * (1 - x)
            mean += weights[i] * x * (3 - x * (3 - x))
            slope += rows[i] * u[i]
        step = (level - mean) / (3 * slope)
        t = t + step if t + step > 0 else 0.0
        if abs(step) <= tol * t or abs(level - mean) <= 1e-15:
            break
    factor = 1 / (t * slope)
    for i in range(len(u)):
        rows[i] *= factor
    return 1 / t


@kernel
def trim_each(u: Array, weights: Array, share: float, totals: Array, rows: Array) -> None:
    for member in range(len(u)):
        totals[member] = trim(u[member], weights, share, rows[member])


@kernel
def m_scale_each(u: Array, weights: Array, level: float, totals: Array, rows: Array) -> None:
    for member in range(len(u)):
        guess = totals[member - 1] if member else 0.0
        totals[member] = m_scale(u[member], weights, level, guess, 1e-11, rows[member])


@kernel
def _divergence(u: Array, weights: Array, a: float, x: float) -> tuple[float, float, float]:
    """At σ = exp(x): the divergence without its constant, a multiple of its slope, and theirs."""
    precision, m0, m1, m2 = math.exp(-2 * x), 0.0, 0.0, 0.0
    for i in range(len(u)):
        z = min(u[i] * precision, 1400 / a)
        e = weights[i] * math.exp(-a / 2 * z)
        m0, m1, m2 = m0 + e, m1 + e * z, m2 + e * z * z
    value = math.exp(-a * x) * ((1 + a) ** -0.5 - (1 + a) / a * m0)
    return value, m0 - m1 - a * (1 + a) ** -1.5, (a + 2) * m1 - a * m2


@kernel
def divergence_scales(u: Array, weights: Array, a: float, floor: float, scales: Array) -> None:
    """For each member, the σ from ``floor`` up at which the density power divergence is least."""
    depth, stride = (1 + a) / a - (1 + a) ** -0.5, 0.7
    for member in range(len(u)):
        x = best = math.log(floor)
        least, slope, _ = _divergence(u[member], weights, a, x)
        # Even a perfect fit would not beat the least value beyond this scale.
        while -depth * math.exp(-a * x) < least:
            low, high, falling = x, x + stride, slope < 0
            value, slope, bend = _divergence(u[member], weights, a, high)
            x = at = high
            if falling and slope >= 0:
                rate = slope
                for _ in range(60):
                    low, high = (at, high) if rate < 0 else (low, at)
                    step = -rate / bend
                    at = at + step if low <= at + step <= high else (low + high) / 2
                    if abs(step) < 1e-7:
                        break
                    value, rate, bend = _divergence(u[member], weights, a, at)
                if value < least:
                    least, best = value, at
        scales[member] = math.exp(best)
