"""The built-in losses for classes, counts and positive amounts."""

from dataclasses import field
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from scipy import special

from convexreg.atoms import Atom
from convexreg.atoms.canonical import Canonical, logistic, poisson
from convexreg.core.data import Data
from convexreg.core.types import Array, Expression
from convexreg.terms.generalized import GeneralizedLoss


class Logistic(GeneralizedLoss):
    """log(1 + e^eta) − y·eta: logistic regression.

    y holds two labels, of which the later in sorted order counts as 1, or proportions from 0 to 1.
    Give the numbers of trials behind proportions as ``sample_weight``.

    Examples
    --------
    >>> import convexreg as cr
    >>> X, y = [[0], [0], [1], [1], [1], [1]], ["no", "yes", "no", "yes", "yes", "yes"]
    >>> fit = cr.fit(cr.Model(cr.Logistic()), X, y)
    >>> fit.predict([[0], [1]]).round(6).tolist(), fit.classes.tolist()
    ([0.5, 0.75], ['no', 'yes'])
    """

    codes = (0.0, 1.0)
    dispersion = 1.0
    latex: ClassVar = r"\log(1 + e^\eta) - y \eta"

    def expression(self, y: Array, eta: Expression) -> Expression:  # type: ignore[override]
        if not (y * (1 - y)).any():
            # This form keeps its digits in a row that is fitted well.
            return cp.logistic(cp.multiply(1 - 2 * y, eta))
        return cp.logistic(eta) - cp.multiply(y, eta)

    def atom_on(self, weights: Array) -> Atom:
        if self.y is None or type(self).expression is not Logistic.expression:
            return super().atom_on(weights)
        return Canonical(lambda z: self.formula(z, weights), logistic, self.y)

    def mean(self, eta: Array) -> Array:
        return special.expit(eta)

    def read(self, y: Any, data: Data) -> tuple[Array, Array | None]:
        codes, values = data.row_classes(y, "y")
        if values.dtype.kind in "fiu":
            is_share = (values >= 0) & (values <= 1)
            if is_share.all() and (values % 1).any():
                return data.row_numbers(y, "y"), None
            if len(values) > 2:
                raise ValueError(
                    "Logistic needs two classes in y, or proportions from 0 to 1. It has "
                    f"{len(values)} values, among them {values[~is_share][0]:g}."
                )
        return (codes, values) if len(values) == 2 else super().read(y, data)

    def check_fits(self, data: Data) -> None:
        super().check_fits(data)
        if not (data.observed.any() and (1 - data.observed).any()):
            raise ValueError(f"y is {data.observed[0]:g} in all rows of positive weight.")

    def location(self, data: Data) -> float:
        share = np.clip(data.weights @ data.observed, 1e-12, 1 - 1e-12)
        return super().location(data) + float(special.logit(share))


class Hinge(GeneralizedLoss):
    """max(0, 1 − y·eta), for two labels as ∓1: the loss of a support vector machine.

    It has no mean, so `Fit.predict` gives eta, and with ``kind="class"`` the label.

    Parameters
    ----------
    squared
        Whether the loss is the square of that, which is smooth.

    Examples
    --------
    >>> import convexreg as cr
    >>> fit = cr.fit(cr.Model(cr.Hinge(), cr.L1(0.01)), [[0], [1], [3], [4]], list("aabb"))
    >>> fit.coef.round(6).tolist(), fit.predict([[1.9], [2.1]], kind="class").tolist()
    ([1.0], ['a', 'b'])
    """

    squared: bool = field(default=False, kw_only=True)

    codes = (-1.0, 1.0)

    def check(self) -> None:
        if not isinstance(self.squared, bool):
            raise TypeError(f"Hinge: squared must be True or False, not {self.squared!r}.")

    def latex(self) -> str:
        return r"\max\{0,\ 1 - y \eta\}" + "^2" * self.squared

    def expression(self, y: Array, eta: Expression) -> Expression:  # type: ignore[override]
        if self.squared:
            return cp.square(cp.pos(1 - cp.multiply(y, eta)))
        return cp.pos(1 - cp.multiply(y, eta))


class LogLink(GeneralizedLoss):
    """Half the unit deviance of a family with the mean μ = e^eta.

    Each is written in t = eta − log y, so that no large terms cancel, whatever the size of y.
    """

    @property
    def allows_zero(self) -> bool:
        return True

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def read(self, y: Any, data: Data) -> tuple[Array, Array | None]:
        y = data.row_numbers(y, "y")
        if (wrong := y < 0 if self.allows_zero else y <= 0).any():
            raise ValueError(
                f"{self!r} needs y to be {'0 or more' if self.allows_zero else 'positive'}, but "
                f"{wrong.sum()} of its {len(y)} values are not. The least is {y.min():g}."
            )
        return y, None

    def check_fits(self, data: Data) -> None:
        if not data.observed.any():
            raise ValueError(f"y is 0 in all rows of positive weight, so {self!r} has no minimum.")

    def location(self, data: Data) -> float:
        exposure = np.log(data.weights @ np.exp(data.y.min() - data.y)) - data.y.min()
        return float(np.log(data.weights @ data.observed or 1.0) - exposure)

    @staticmethod
    def from_log(y: Array, eta: Expression) -> tuple[Array, Expression]:
        """y with 1 in the place of 0, and eta less its logarithm."""
        positive = np.where(y > 0, y, 1.0)
        return positive, eta - np.log(positive)


class Poisson(LogLink):
    """μ − y + y log(y / μ), with μ = e^eta: for counts and rates.

    The logarithm of each row's exposure goes in ``offset``.

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> years = [1, 3, 2, 2]
    >>> X, y = [[0], [0], [1], [1]], [1, 7, 9, 15]
    >>> fit = cr.fit(cr.Model(cr.Poisson()), X, y, offset=np.log(years))
    >>> fit.predict([[0], [1]], offset=0).round(6)
    array([2., 6.])
    """

    dispersion = 1.0
    latex: ClassVar = r"e^\eta - y + y\, (\log y - \eta)"

    def expression(self, y: Array, eta: Expression) -> Expression:  # type: ignore[override]
        positive, t = self.from_log(y, eta)
        return cp.multiply(positive, cp.exp(t)) - cp.multiply(y, t + 1)

    def atom_on(self, weights: Array) -> Atom:
        if self.y is None or type(self).expression is not Poisson.expression:
            return super().atom_on(weights)
        data = np.stack([self.y, np.log(np.where(self.y > 0, self.y, 1.0))])
        return Canonical(lambda z: self.formula(z, weights), poisson, data)


class Gamma(LogLink):
    """y / μ − 1 − log(y / μ), with μ = e^eta: for positive amounts with a constant relative error.

    Examples
    --------
    >>> import convexreg as cr
    >>> fit = cr.fit(cr.Model(cr.Gamma()), [[0], [0], [1], [1]], [1, 3, 10, 30])
    >>> fit.predict([[0], [1]]).round(6).tolist()
    [2.0, 20.0]
    """

    latex: ClassVar = r"y e^{-\eta} - 1 + \eta - \log y"

    @property
    def allows_zero(self) -> bool:
        return False

    def expression(self, y: Array, eta: Expression) -> Expression:  # type: ignore[override]
        t = eta - np.log(y)
        return cp.exp(-t) + t - 1


class Tweedie(LogLink):
    """μ^(2−q)/(2−q) − y μ^(1−q)/(1−q) + y^(2−q)/((1−q)(2−q)): for amounts with exact zeros.

    The mean is μ = e^eta, and the variance grows as μ^q.

    Parameters
    ----------
    power
        q, from 1, which is `Poisson`, to 2, which is `Gamma`.

    Examples
    --------
    >>> import convexreg as cr
    >>> fit = cr.fit(cr.Model(cr.Tweedie(1.5)), [[0], [0], [1], [1]], [0, 3, 0, 30])
    >>> fit.predict([[0], [1]]).round(6).tolist()
    [1.5, 15.0]
    """

    power: float

    def check(self) -> None:
        self.check_number("power", 1, 2, closed="both")

    @property
    def allows_zero(self) -> bool:
        return self.power < 2

    def latex(self) -> str:
        if self.power in (1, 2):
            return (Poisson if self.power == 1 else Gamma).latex
        return (
            r"\frac{e^{(2 - q) \eta}}{2 - q} - \frac{y\, e^{(1 - q) \eta}}{1 - q}"
            r" + \frac{y^{2 - q}}{(1 - q)(2 - q)}"
        ).replace(" q", r" \text{power}")

    def expression(self, y: Array, eta: Expression) -> Expression:  # type: ignore[override]
        if self.power in (1, 2):
            return (Poisson() if self.power == 1 else Gamma()).expression(y, eta)
        up, down = 2 - self.power, self.power - 1
        positive, t = self.from_log(y, eta)
        rising = cp.multiply(positive**up / up, cp.exp(up * t))
        return rising + cp.multiply(y**up / down, cp.exp(-down * t)) - y**up / (up * down)


class NegativeBinomial(LogLink):
    """y log(y / μ) − (y + θ) log((y + θ) / (μ + θ)), with μ = e^eta: for overdispersed counts.

    Parameters
    ----------
    theta
        θ, in the variance μ + μ² / θ. The larger it is, the nearer is `Poisson`.

    Examples
    --------
    >>> import convexreg as cr
    >>> fit = cr.fit(cr.Model(cr.NegativeBinomial(2)), [[0], [0], [1], [1]], [0, 4, 1, 19])
    >>> fit.predict([[0], [1]]).round(6).tolist()
    [2.0, 10.0]
    """

    theta: float

    dispersion = 1.0
    latex: ClassVar = r"y\, (\log y - \eta) - (y + \theta) \log \frac{y + \theta}{e^\eta + \theta}"

    def check(self) -> None:
        self.check_number("theta")

    def expression(self, y: Array, eta: Expression) -> Expression:  # type: ignore[override]
        theta, t = self.theta, eta - np.log(self.theta)
        least = y * np.log1p(theta / np.where(y > 0, y, 1.0)) + theta * np.log1p(y / theta)
        return cp.multiply(y, cp.logistic(-t)) + theta * cp.logistic(t) - least
