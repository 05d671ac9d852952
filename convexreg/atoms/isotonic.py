"""The proximal map of a function that gives each entry a score by its rank.

Sort, subtract the scores, and pool adjacent violators. Each row's z and u count times the sign
that ``vector`` holds on entry, and its key ``sign · (z + u/σ)`` is in ``first_work``.
"""

import numpy as np

from convexreg.atoms.envelope import Envelope
from convexreg.core.elementary import inlined
from convexreg.core.types import Array
from convexreg.core.vectors import span


@inlined
def bring_forward(order: Array, first: int, last: int, key: Array, limit: float) -> int:
    """Move the rows whose key is below a limit to the front, in their order; return their end."""
    for k in range(first, last):
        if key[order[k]] < limit:
            order[first], order[k] = order[k], order[first]
            first += 1
    return first


@inlined
def sort(order: Array, first: int, last: int, key: Array) -> None:
    """Insertion sort, as the last order is usually near; if it is not, Shell's sort."""
    gap, moves = 1, 8 * (last - first)
    while True:
        for k in range(first + gap, last):
            row, place = order[k], k
            while place >= first + gap and key[order[place - gap]] > key[row]:
                order[place] = order[place - gap]
                place -= gap
            order[place] = row
            moves -= k - place
            if moves < 0:
                gap, moves = last - first, 1 << 62
                break
        if gap == 1:
            return
        gap = max(gap * 5 // 16, 1)


@inlined
def pool(out: Envelope, first: int, last: int, ceiling: float) -> None:
    """The map of the sorted rows ``order[first:last]``, whose scores are in ``gradient``.

    A pool whose level reaches ``ceiling`` sits at zero.
    """
    order, sigma, sign = out.order, out.sigma, out.vector
    key, levels, masses, starts = out.first_work, out.second_work, out.third_work, out.scale
    top = first
    for k in span(first, last):
        i = np.uint64(order[k])
        starts[top], masses[top], levels[top] = k, sigma[i], key[i] - out.gradient[i] / sigma[i]
        while top > first and levels[top - 1] >= levels[top]:
            top -= 1
            masses[top] += masses[top + 1]
            levels[top] += (levels[top + 1] - levels[top]) * (masses[top + 1] / masses[top])
        top += 1
    # The keys are no longer needed, and `scale` is about to be.
    for k in span(first, last):
        key[k], starts[k] = starts[k], 0.0
    for p in range(first, top):
        begin, end = int(key[p]), int(key[p + 1]) if p + 1 < top else last
        if end - begin == 1 and levels[p] < ceiling:
            i = np.uint64(order[begin])
            out.gradient[i], out.diagonal[i] = sign[i] * out.gradient[i], 0.0
            continue
        # Differences from one member keep their digits when σ or the entries are large.
        anchor, left, score, size = order[begin], 0.0, 0.0, 0.0
        level, shift = sign[anchor] * out.z[anchor], sign[anchor] * out.u[anchor] / sigma[anchor]
        for k in span(begin, end):
            i = np.uint64(order[k])
            apart = (sign[i] * out.z[i] - level) + (sign[i] * out.u[i] / sigma[i] - shift)
            score, size = score + out.gradient[i], size + abs(out.gradient[i])
            left, out.gradient[i] = left - sigma[i] * apart, sigma[i] * apart
        # At a perfect fit the scores cancel, and their rounding would be all that is left.
        left += score if abs(score) > 1e-14 * size else 0.0
        is_zero = levels[p] >= ceiling
        for k in range(begin, end):
            i = np.uint64(order[k])
            pooled = sign[i] * (out.gradient[i] + left * (sigma[i] / masses[p]))
            out.gradient[i] = out.u[i] + sigma[i] * out.z[i] if is_zero else pooled
            out.diagonal[i] = sigma[i] if is_zero or end - begin > 1 else 0.0
            out.vector[i] = 0.0 if is_zero else sign[i] * sigma[i]
            out.following[i] = order[k + 1] if k + 1 < end else -1
        if end - begin > 1 and not is_zero:
            out.scale[anchor] = -1 / masses[p]
