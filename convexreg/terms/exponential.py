"""The exponential squared loss."""

from typing import Any, ClassVar

import numpy as np

from convexreg.core.types import Array
from convexreg.terms.base import ConcaveLoss, ResidualScale


class ExpSquared(ConcaveLoss):
    """(γ/2)(1 − exp(−r²/γ)), which tends to `Squared` as γ grows."""

    gamma: Any = "auto"

    automatic: ClassVar = {"gamma": ResidualScale(9.0, 2.0)}

    def check(self) -> None:
        self.check_number("gamma")

    def value(self, u: Array) -> Array:
        return -self.gamma / 2 * np.expm1(-u / self.gamma)

    def slope(self, u: Array) -> Array:
        return np.exp(-u / self.gamma) / 2
