"""Safe bounds on the groups' pulls ``‖Z_gᵀv‖``, which spare most products with Z.

The weighted residuals v of a run of members lie close to the chord between its first and its last,
and those two close to a few earlier directions, whose products with Z are kept. With a and b their
projections, and ``v = (1 − t)a + tb + rest``, a group's pull is at most
``|1 − t| ‖Z_gᵀa‖ + |t| ‖Z_gᵀb‖ + ‖Z_g‖ ‖rest‖``. Only the groups that this leaves in doubt are
multiplied out. Where they are many, a pass over Z first adds a direction.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from convexreg.core.norms import group_norms
from convexreg.core.types import Array, Matrix
from convexreg.solvers.groups.partition import Partition

MOST_DIRECTIONS = 12
#: Multiplications that are quicker to do than to avoid.
CHEAP = 1e6


class Screen:
    """``scales`` multiply the columns, in the partition's order."""

    def __init__(self, Z: Matrix, partition: Partition, scales: Array) -> None:
        self.Z, self.partition, self.scales = Z, partition, scales
        #: Orthonormal rows, and their products with Z.
        self.directions, self.products = np.zeros((0, Z.shape[0])), np.zeros((0, Z.shape[1]))

    def norms(self, products: Array) -> Array:
        return group_norms(products, self.partition.columns, self.scales, self.partition.ends)

    @cached_property
    def reach(self) -> Array:
        """Each group's Frobenius norm."""
        Z = self.Z
        squares = Z.power(2).sum(axis=0) if sparse.issparse(Z) else np.vecdot(Z.T, Z.T)
        return self.norms(np.sqrt(squares)[None])[0]

    def pulls(self, residuals: Array, strengths: Array, wanted: Array) -> Array:
        """The pulls of the wanted groups, or estimates where they are below the strengths."""
        if len(residuals) > 1 and len(residuals) * self.Z.size > CHEAP:
            doubtful = np.arange(len(wanted))
            if self.Z.size > CHEAP:
                pulls, doubtful = self.estimate(residuals, strengths, wanted)
            if 32 * len(doubtful) > len(wanted):
                self.extend(residuals[-1])
                pulls, doubtful = self.estimate(residuals, strengths, wanted)
            if not len(doubtful):
                return pulls
            places, ends = self.partition.places(doubtful)
            if 3 * len(places) < self.Z.shape[1]:
                products = residuals @ self.Z[:, self.partition.columns[places]]
                order = np.arange(len(places))
                pulls[:, doubtful] = group_norms(products, order, self.scales[places], ends)
                return pulls
        return self.norms(residuals @ self.Z) * wanted

    def estimate(self, residuals: Array, strengths: Array, wanted: Array) -> tuple[Array, Array]:
        """The pulls without ``rest``, and the wanted groups that it might take past a strength."""
        shares = residuals[[0, -1]] @ self.directions.T
        a, b = shares @ self.directions
        chord, rest = b - a, residuals - a
        t = (rest @ chord)[:, None] / (chord @ chord or 1.0)
        rest -= t * chord
        pulls = np.abs([1, 0] + t * [-1, 1]) @ (self.norms(shares @ self.products) * wanted)
        bounds = pulls + np.sqrt(np.vecdot(rest, rest))[:, None] * self.reach
        return pulls, ((bounds > strengths).any(axis=0) & wanted).nonzero()[0]

    def extend(self, residual: Array) -> None:
        """Add the part of a residual that the directions miss. Once they are many, begin anew."""
        kept = len(self.directions) % MOST_DIRECTIONS
        directions, products = self.directions[:kept], self.products[:kept]
        rest = residual - (directions @ residual) @ directions
        if rest @ rest > 1e-16 * (residual @ residual):
            rest /= np.linalg.norm(rest)
            self.directions = np.vstack([directions, rest])
            self.products = np.vstack([products, rest @ self.Z])
