"""The check function of quantile regression."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms.base import Atom
from convexreg.atoms.clipped import Clipped
from convexreg.core.types import Array, Expression, Matrix


@dataclass(frozen=True)
class Check(Clipped):
    """max(τz, (τ−1)z). With several levels z has a row for each, and they share the weights."""

    taus: tuple[float, ...]
    #: A factor on each of several levels, with mean 1. By default all are 1.
    factors: tuple[float, ...] = ()

    is_piecewise_linear = True
    degree, tails, cones = 1.0, 0.0, frozenset()

    @property
    def level_weights(self) -> Array | float:
        """The factors as a column."""
        return np.array(self.factors)[:, None] if len(self.factors) > 1 else 1.0

    @property
    def tilt(self) -> Array | float:
        return self.taus[0] - 0.5 if len(self.taus) == 1 else np.array(self.taus)[:, None] - 0.5

    @property
    def slope_variance(self) -> float:  # type: ignore[override]
        covariances = np.minimum.outer(self.taus, self.taus) - np.outer(self.taus, self.taus)
        return float(np.sum(self.level_weights * covariances * np.transpose(self.level_weights)))

    def expression(self, z: Expression) -> Expression:
        # Written with cp.maximum, CVXPY's bound propagation makes it infeasible for HiGHS.
        each = cp.abs(z) / 2 + cp.multiply(np.broadcast_to(self.tilt, z.shape), z)
        return cp.multiply(self.level_weights, each) if self.factors else each

    def value(self, z: Array) -> Array:
        each = z * (self.tilt + np.copysign(0.5, z))
        return self.level_weights * each if self.factors else each

    def slope(self, z: Array) -> Array:
        return (np.sign(z) / 2 + self.tilt) * self.level_weights

    def limits(self, size: int) -> tuple[Array, Array]:
        taus = np.array(self.taus).repeat(size // len(self.taus))
        factors = np.repeat(self.factors, size // len(self.taus)) if self.factors else 1.0
        return factors * (taus - 1), factors * taus

    def total(self, z: Array, weights: Array) -> Array:
        value = self.value(z)
        return np.vecdot(value if len(self.taus) == 1 else value.sum(axis=-2), weights)

    def best_shift(self, z: Array, weights: Array) -> Array:
        order = np.argsort(z)
        shares = np.cumsum(weights[order])
        return z[order[np.searchsorted(shares, np.multiply(self.taus, shares[-1]))]]

    def summands(self, rows: Array, weights: Array) -> list[tuple[Atom, Matrix, Array]]:
        n, factors = len(rows), self.factors or [1.0] * len(self.taus)
        return [
            (Check((tau,)), sparse.eye_array(n, self.count(n), k=k * n, format="csr"), f * weights)
            for k, (tau, f) in enumerate(zip(self.taus, factors, strict=True))
        ]

    def count(self, size: int) -> int:
        return size * len(self.taus)
