"""Harrell's concordance index, in n log n time."""

import numpy as np

from convexreg.core.jit import cached
from convexreg.core.types import Array


def concordance(time: Array, event: Array, risk: Array, weights: Array) -> float:
    """Of the pairs whose first event is known, the share in which it had the higher risk.

    Equal risks count as a half. A row that is censored at the time of an event has outlived it.
    """
    order = np.lexsort([event, -time])
    time, event = time[order], event[order] > 0
    is_last = np.append((np.diff(time) != 0) | (event[1:] != event[:-1]), True)
    ranks = np.unique(risk[order], return_inverse=True)[1] + 1
    agreeing, comparable = _count(ranks, event, weights[order], is_last)
    if not comparable:
        raise ValueError("y has no event that another row outlives, so there is no concordance.")
    return agreeing / comparable


@cached()
def _count(ranks: Array, event: Array, weights: Array, is_last: Array) -> tuple[float, float]:
    """A Fenwick tree holds the weights of the rows that live longer, by the rank of their risk."""
    tree, agreeing, comparable, later, added = np.zeros(len(ranks) + 1), 0.0, 0.0, 0.0, 0
    for i in range(len(ranks)):
        if event[i]:
            comparable += weights[i] * later
            for node in ranks[i] - 1, ranks[i]:
                while node:
                    agreeing += weights[i] * tree[node] / 2
                    node -= node & -node
        while is_last[i] and added <= i:
            node, later = ranks[added], later + weights[added]
            while node < len(tree):
                tree[node] += weights[added]
                node += node & -node
            added += 1
    return agreeing, comparable
