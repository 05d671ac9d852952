"""The multinomial loss, as a function of z = −eta with the classes one after the other."""

from collections.abc import Callable
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse, special

from convexreg.atoms.base import Atom
from convexreg.core.elementary import exp, log1p
from convexreg.core.jit import floats, kernel
from convexreg.core.matrices import dense
from convexreg.core.types import Array, Expression, Matrix


class Softmax(Atom):
    """Σ_i w_i (log Σ_k e^eta_ik − eta_iy). Each row's weight is repeated for all its classes."""

    is_entrywise, is_smooth = False, True

    def __init__(self, labels: Array, classes: int) -> None:
        self.labels, self.shape = labels, (classes, len(labels))
        self.indicators = 1.0 * (np.arange(classes)[:, None] == labels)

    def _odds(self, z: Array) -> tuple[Array, Array]:
        """The odds against the likeliest class, and that class's log odds against the true one."""
        z = z.reshape(*z.shape[:-1], *self.shape)
        least = z.min(axis=-2)
        return np.exp(least[..., None, :] - z), (z * self.indicators).sum(axis=-2) - least

    def shares(self, z: Array) -> Array:
        """The probabilities, with a row for each class."""
        odds = self._odds(z)[0]
        return odds / odds.sum(axis=-2, keepdims=True)

    def formulate(self, z: Expression, weights: Array) -> Expression:
        eta = -cp.reshape(z, self.shape, order="C")
        each = cp.log_sum_exp(eta, axis=0) - cp.sum(cp.multiply(self.indicators, eta), axis=0)
        return each @ weights[: self.shape[1]]

    def total(self, z: Array, weights: Array) -> Array:
        odds, deficits = self._odds(z)
        # In a row that is fitted well, only the other classes' odds have digits to keep.
        others = (odds * (1 - self.indicators)).sum(axis=-2)
        each = np.log1p(others + np.expm1(-deficits)) + deficits
        return np.vecdot(each, weights[..., : self.shape[1]])

    def gradient(self, z: Array, weights: Array) -> Array:
        others = self.shares(z) * (1 - self.indicators)
        slopes = self.indicators * others.sum(axis=-2, keepdims=True) - others
        return weights * slopes.reshape(z.shape)

    def evaluator(self, z: Array, weights: Array, gradient: Array) -> Callable[[], float]:
        z, gradient, work = (
            z.reshape(self.shape),
            gradient.reshape(self.shape),
            np.empty((4, self.shape[1])),
        )
        return partial(_evaluate, self.indicators, z, floats(weights), gradient, work)

    def hessian_diagonal(self, z: Array, weights: Array) -> Array:
        shares = self.shares(z).ravel()
        return weights * shares * (1 - shares)

    def hessian_rows(self, z: Array, weights: Array, Z: Matrix) -> tuple[Matrix, Array]:
        """A row's Hessian is the covariance of its rows of Z, under the classes' probabilities."""
        shares, rows = self.shares(z), dense(Z).reshape(*self.shape, -1)
        centred = rows - np.einsum("ki,kij->ij", shares, rows)
        return centred.reshape(Z.shape), weights * shares.ravel()

    def gap(self, z: Array, u: Array, weights: Array) -> float:
        """The divergence of the probabilities that u stands for from those at z."""
        surplus = (u / np.where(weights > 0, weights, 1)).reshape(self.shape)
        implied = self.indicators - surplus
        if implied.min() < 0 or np.abs(surplus.sum(axis=0)).max() > 1e-13:
            return np.inf
        return float(special.kl_div(implied, self.shares(z)).ravel() @ weights)

    def recession(self) -> tuple[Matrix, Array]:
        """The loss never rises while each row's own class gains on all others."""
        (others, rows), n = np.nonzero(1 - self.indicators), self.shape[1]
        eye = sparse.eye_array(self.indicators.size, format="csr")
        return eye[self.labels[rows] * n + rows] - eye[others * n + rows], np.zeros(len(rows), bool)


@kernel
def _evaluate(indicators: Array, z: Array, weights: Array, gradient: Array, work: Array) -> float:
    """`Softmax.total` and its gradient, in loops that vectorise."""
    least, deficits, others, own = work[0], work[1], work[2], work[3]
    rows, total = range(len(least)), 0.0
    for i in rows:
        least[i], deficits[i], others[i], own[i] = np.inf, 0.0, 0.0, 0.0
    for k in range(len(z)):
        for i in rows:
            least[i] = min(least[i], z[k, i])
    for k in range(len(z)):
        odds, is_true, logs = gradient[k], indicators[k], z[k]
        for i in rows:
            odds[i] = exp(least[i] - logs[i])
        for i in rows:
            others[i] += (1 - is_true[i]) * odds[i]
            own[i] += is_true[i] * odds[i]
        for i in rows:
            deficits[i] += is_true[i] * (logs[i] - least[i])
    for i in rows:
        least[i] = others[i] + (own[i] - 1 if deficits[i] else 0.0)
    for i in rows:
        total += weights[i] * (log1p(least[i]) + deficits[i])
    for i in rows:
        own[i] = weights[i] / (own[i] + others[i])
    for k in range(len(z)):
        odds, is_true = gradient[k], indicators[k]
        for i in rows:
            odds[i] = own[i] * (others[i] if is_true[i] else -odds[i])
    return total
