"""A sample of the pairs of the rank loss that stands for all of them near one point.

A step crosses the kinks of pairs whose residuals are close. The sample has all of the very closest
pairs, and about as many again for each larger scale of distance, so its size hardly grows with n.
"""

from typing import NamedTuple

import numpy as np

from convexreg.core.types import Array


class Pairs(NamedTuple):
    above: Array
    below: Array
    #: How many pairs each stands for.
    multiple: Array


def sample_pairs(
    residual: Array,
    weight: Array,
    leverage: Array,
    theta: Array,
    depth: int,
    tie: float,
    rng: np.random.Generator,
) -> Pairs:
    """Pair each row with the ``depth`` next in order, then with one from ever longer stretches.

    Residuals within ``tie`` are all neighbours, as far as a vertex can tie them. A pair is then
    kept with a chance that rises with its rows' influence, or a rare dummy would have no kinks.
    """
    order = np.argsort(residual)
    order = order[weight[order] > 0]
    n, ordered, influence = len(order), residual[order], (weight * leverage)[order]
    tied = np.searchsorted(ordered, ordered + tie, "right") - np.arange(1, n + 1)
    near = depth + np.minimum(tied, len(theta))
    wanted = depth * (200 + 10 * np.count_nonzero(theta))
    influence *= wanted / (2 * influence.sum() or 1.0)
    # The gap below which a pair of usual influence is certain to be kept.
    gaps = np.diff(ordered)
    close = np.quantile(gaps, min(wanted / n, 0.5)) * n / wanted if n > 1 else 0.0

    low, distance = np.arange(n - 1), np.ones(max(n - 1, 0), int)
    parts = [(low[:0], low[:0], gaps[:0])]
    while len(low):
        stretch = np.minimum(np.where(distance <= near[low], 1, 3 * distance), n - low - distance)
        high = low + distance + (rng.random(len(low)) * stretch).astype(int)
        gap = np.maximum(ordered[high] - ordered[low], tie)
        boost = np.where(stretch == 1, np.maximum(close / gap, 1.0), 1.0)
        chance = (influence[low] + influence[high]) * boost
        kept = np.flatnonzero((rng.random(len(low)) < chance) | (gap == tie))
        chance = np.where(gap[kept] == tie, 1.0, np.minimum(chance[kept], 1.0))
        parts.append((order[high[kept]], order[low[kept]], stretch[kept] / chance))
        distance += stretch
        inside = low + distance < n
        low, distance = low[inside], distance[inside]
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))
