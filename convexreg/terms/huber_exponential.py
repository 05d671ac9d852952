"""Huber's loss with exponential tails."""

from typing import Any, ClassVar

import cvxpy as cp
import numpy as np

from convexreg.core.types import Array, Expression
from convexreg.terms.base import ConcaveLoss
from convexreg.terms.robust import Tukey


class HuberExp(ConcaveLoss):
    """r²/2 up to |r| = ks, then (ks)²/2 + (γs²/2)(1 − exp(−(r² − (ks)²)/(γs²))).

    Small residuals have full weight, as under `Huber`. The weight of larger ones falls to zero, as
    under `ExpSquared`, so that gross outliers have no effect.

    Parameters
    ----------
    k
        Where the tails begin, in scales.
    gamma
        How slowly the weights then fall. With k = 2, 3.93 is 95% efficient under normal errors.
        So is 7.31 with Huber's k = 1.345, but such long tails let bad leverage points in.
    scale
        s. By default it and the start come from an S fit, as for `Tukey`.

    Examples
    --------
    >>> import convexreg as cr
    >>> X, y = [[0], [1], [2], [3], [4], [5], [40]], [1, 3, 5, 7, 9, 11, 0]
    >>> cr.fit(cr.Model(cr.HuberExp()), X, y).coef.round(6).tolist()
    [2.0]
    """

    k: Any = 2.0
    gamma: Any = 3.93
    scale: Any = "auto"

    automatic: ClassVar = Tukey.automatic
    residual_scale: ClassVar[Any] = Tukey.residual_scale

    def check(self) -> None:
        self.check_number("k", closed="left")
        self.check_number("gamma")
        self.check_number("scale")

    def _excess(self, u: Array) -> Array:
        return np.maximum(u / self.scale**2 - self.k**2, 0.0) / self.gamma

    def value(self, u: Array) -> Array:
        tail = -self.gamma * self.scale**2 * np.expm1(-self._excess(u))
        return (np.minimum(u, (self.k * self.scale) ** 2) + tail) / 2

    def slope(self, u: Array) -> Array:
        return np.exp(-self._excess(u)) / 2

    def dccp_expression(self, u: Expression, weights: Array) -> Expression:
        knot, width = (self.k * self.scale) ** 2, self.gamma * self.scale**2
        decay = cp.exp((knot - u) / width)
        return weights @ (cp.minimum(u, knot) + width * (cp.maximum(decay, 1) - decay)) / 2
