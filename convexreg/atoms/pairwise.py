"""The absolute differences of all pairs, for rank regression."""

from dataclasses import dataclass
from math import inf

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms import isotonic
from convexreg.atoms.absolute import Abs
from convexreg.atoms.base import ROUNDING, Atom
from convexreg.atoms.envelope import PAIRWISE, Compiled, Envelope
from convexreg.core.elementary import ordered
from convexreg.core.types import Array, Expression, Matrix


@dataclass(frozen=True)
class Pairwise(Atom):
    """Σ_i Σ_j w_i w_j |z_i − z_j|, which is summed by sorting."""

    is_entrywise, is_piecewise_linear = False, True
    degree, tails, cones, ignores_shift = 1.0, 0.0, frozenset(), True

    def formulate(self, z: Expression, weights: Array) -> Expression:
        first, second = np.triu_indices(len(weights), 1)
        return cp.abs(z[first] - z[second]) @ (2 * weights[first] * weights[second])

    def total(self, z: Array, weights: Array) -> Array:
        order = np.argsort(z, axis=-1)
        weights = np.take_along_axis(np.broadcast_to(weights, z.shape), order, -1)
        below = np.cumsum(weights, axis=-1)[..., :-1]
        above = np.cumsum(weights[..., ::-1], axis=-1)[..., -2::-1]
        return 2 * np.vecdot(np.diff(np.take_along_axis(z, order, -1)), below * above)

    def gradient(self, z: Array, weights: Array) -> Array:
        """A subgradient at one point."""
        order = np.argsort(z)
        ordered, scores = weights[order], np.empty(len(weights))
        through = np.cumsum(ordered)
        scores[order] = 2 * ordered * (2 * through - ordered - through[-1])
        return scores

    def summands(self, rows: Array, weights: Array) -> list[tuple[Atom, Matrix, Array]]:
        (first, second), eye = np.triu_indices(len(rows), 1), sparse.eye_array(len(rows)).tocsr()
        return [(Abs(), eye[first] - eye[second], 2 * weights[first] * weights[second])]

    def count(self, size: int) -> int:
        return size * (size - 1) // 2

    def compiled(self, size: int) -> Compiled:
        return Compiled(PAIRWISE)

    def metric(self, wanted: Array) -> Array:
        """Sorting is exact where σ is in proportion to the weights, as it is for a loss."""
        return wanted

    def gap(self, z: Array, u: Array, weights: Array) -> float:
        """The domain holds each u of sum zero that gives no set of rows more than twice the product
        of its weight and the weight of the others. The sets to check have the largest u / w.
        """
        rounding = ROUNDING * weights.sum() ** 2

        def slack(order: Array) -> Array:
            """What is left to the rows above each cut in this order."""
            above, taken = (np.cumsum(values[order][:0:-1])[::-1] for values in (weights, u))
            left = 2 * np.cumsum(weights[order][:-1]) * above - taken
            return left * (np.abs(left) > rounding)

        if abs(u.sum()) > rounding or (slack(np.argsort(u / weights)) < 0).any():
            return np.inf
        order = np.argsort(z)
        return float(np.diff(z[order]) @ slack(order))


@ordered
def envelope(weights: Array, out: Envelope) -> None:
    key, total, below = out.first_work, 0.0, 0.0
    for i in range(len(key)):
        key[i] = out.z[i] + out.u[i] / out.sigma[i] if weights[i] > 0 else inf
        out.gradient[i], out.diagonal[i], out.scale[i], out.vector[i] = 0.0, 0.0, 0.0, 1.0
        total += weights[i]
    last = isotonic.bring_forward(out.order, 0, len(key), key, inf)
    isotonic.sort(out.order, 0, last, key)
    for k in range(last):
        weight = weights[out.order[k]]
        out.gradient[out.order[k]] = 2 * weight * (2 * below + weight - total)
        below += weight
    isotonic.pool(out, 0, last, inf)
