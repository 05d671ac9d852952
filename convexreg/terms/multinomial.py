"""The loss for a y with any number of classes."""

from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import special

from convexreg.atoms import Atom, Square
from convexreg.atoms.softmax import Softmax
from convexreg.core.context import Context
from convexreg.core.data import Data
from convexreg.core.types import Array, Expression, Matrix
from convexreg.terms.generalized import GeneralizedLoss


class Multinomial(GeneralizedLoss):
    """log Σ_k e^eta_k − eta_y: multinomial logistic regression.

    ``coef`` has a column for every class, in sorted order. Adding one number to all of a row's eta
    changes nothing, so the intercepts sum to 0, and so does each row of ``coef`` that is free.

    Examples
    --------
    >>> import convexreg as cr
    >>> fit = cr.fit(cr.Model(cr.Multinomial()), [[0]] * 4 + [[1]] * 5, list("aabcabccc"))
    >>> fit.predict([[0], [1]]).round(6).tolist()
    [[0.5, 0.25, 0.25], [0.2, 0.2, 0.6]]
    >>> fit.predict([[0], [1]], kind="class").tolist()
    ['a', 'c']
    """

    dispersion, is_stackable, is_multiclass = 1.0, False, True
    latex: ClassVar = r"\log \textstyle\sum_k e^{\eta_k} - \eta_y"

    def expression(self, y: Array, eta: Expression) -> Expression:  # type: ignore[override]
        """``y`` and ``eta`` have a column for each class, and y is 1 in that of a row's own."""
        return cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(y, eta), axis=1)

    def read(self, y: Any, data: Data) -> tuple[Array, Array | None]:
        outcome, classes = data.row_classes(y, "y")
        if len(classes) < 2:
            raise ValueError("Multinomial needs two classes in y, which has only one class.")
        if classes.dtype.kind == "f" and (classes % 1).any():
            raise ValueError("Multinomial needs labels in y, which holds continuous numbers.")
        data.y = np.zeros((data.n, len(classes)))
        return outcome, classes

    def outputs(self, data: Data) -> pd.Index | None:
        return None if data.y.ndim == 1 else pd.Index(np.asarray(data.classes), name="class")

    def of_output(self, k: int) -> Any:
        return _OfClass(k)

    def on(self, data: Data) -> Any:
        labels = super().on(data).y
        return self.unchecked(_y=1.0 * (labels[:, None] == np.arange(data.y.shape[1])))

    def mean(self, eta: Array) -> Array:
        return special.softmax(eta, axis=-1)

    def probabilities(self, eta: Array) -> Array:
        return self.mean(eta)

    def choice(self, eta: Array) -> Array:
        return eta.argmax(axis=-1)

    def atom(self) -> Atom:
        return Softmax(np.arange(2), 2)

    def atom_on(self, weights: Array) -> Softmax:
        return Softmax(self.y.argmax(axis=1), self.y.shape[1])

    def residual_scale(self, context: Context) -> float:
        """The inverse of the mean curvature in one class, at the fit without columns."""
        shares = context.data.weights @ self.on(context.data).y
        return float(1 / np.mean(shares * (1 - shares)))

    def recession(self, atom: Atom) -> tuple[Matrix, Array]:
        assert isinstance(atom, Softmax)
        return atom.recession()


class _OfClass(GeneralizedLoss):
    """Stands for one class where its design is made. A class has no loss of its own."""

    place: int

    def atom_on(self, weights: Array) -> Atom:
        return Square()

    def location(self, data: Data) -> float:
        share = data.weights @ (data.observed == self.place)
        return super().location(data) + float(np.log(max(share, 1e-12)))
