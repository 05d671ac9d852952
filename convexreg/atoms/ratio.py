"""Squared residuals over variances that are linear in the slopes."""

from dataclasses import dataclass, replace
from typing import Self

import cvxpy as cp
import numpy as np

from convexreg.atoms.base import Atom
from convexreg.core.matrices import scale_columns
from convexreg.core.types import Array, Expression


@dataclass(frozen=True, eq=False)
class Ratio(Atom):
    """z_i² / (2 d_i), where d = ``offset + matrix @ slopes`` must stay positive. A loss only."""

    matrix: Array
    offset: Array

    degree, cones = 2.0, frozenset({"second-order"})

    def loss(self, residuals: Array, slopes: Array, weights: Array) -> Array:
        return np.vecdot(residuals**2 / (2 * (self.offset + slopes @ self.matrix.T)), weights)

    def lifted(self) -> tuple[Atom, Array, Array]:
        return Quotient(), self.matrix, np.broadcast_to(self.offset, len(self.matrix))

    def for_slopes(self, factors: Array) -> Self:
        return replace(self, matrix=scale_columns(self.matrix, factors))


class Quotient(Atom):
    """`Ratio` as a function of one vector: the residuals, followed by their denominators."""

    is_entrywise, cones = False, Ratio.cones

    def formulate(self, z: Expression, weights: Array) -> Expression:
        residual, denominator = z[: len(weights)], z[len(weights) :]
        ratio = cp.Variable(len(weights), name="ratio")
        cone = cp.SOC(ratio + denominator, cp.vstack([2 * residual, ratio - denominator]))
        return ratio @ weights / 2 + cp.transforms.indicator([cone])

    def total(self, z: Array, weights: Array) -> Array:
        residual, denominator = np.split(z, 2)
        return weights @ (residual**2 / np.where(denominator > 0, 2 * denominator, np.inf))

    def rescaled(self, size: Array, weights: Array, most: float) -> tuple[Atom, Array, Array]:
        residual, denominator = np.split(size, 2)
        return self, weights * residual**2 / denominator, size
