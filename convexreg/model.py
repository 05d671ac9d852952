"""A regression method, as a value."""

from dataclasses import KW_ONLY
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from convexreg.core.arguments import as_vector
from convexreg.core.data import Data, check_data
from convexreg.core.declaration import Declaration
from convexreg.core.flattened import flattened
from convexreg.core.formulas import Formula
from convexreg.core.types import Array
from convexreg.terms.base import Loss, Penalty, Shared, Shrinkage, Sum
from convexreg.terms.constraints import Box, LinearConstraint, arguments_of
from convexreg.terms.outputs import NonCrossing
from convexreg.typesetting import latex


class Model(Declaration):
    """Minimise mean loss + penalty, subject to constraints.

    Parameters
    ----------
    loss
        A function of the residuals, such as ``Quantile(0.5)``.
    penalty
        A function of the coefficients, or a sum of them. The intercept is never penalised.
    constraints
        `NonNegative`, `Bounds`, `Equality`, `Inequality`, `NonCrossing`, or functions from the
        CVXPY variable of the coefficients, or from it and the intercept, to CVXPY constraints.
    fit_intercept
        Whether there is an intercept.
    standardize
        True puts the penalty on the coefficients of columns with unit variance, ``"robust"`` of
        columns with unit MAD. Results, priors and constraints stay in your units.
    row_weights
        A weight for each row, or a rule such as `Leverage`. It multiplies ``sample_weight``.

    Examples
    --------
    >>> import convexreg as cr
    >>> model = cr.Model(cr.Quantile(0.9), cr.SCAD(0.1), [cr.NonNegative()])
    >>> model.with_params(penalty__alpha=0.2)
    Model(Quantile(0.9), SCAD(0.2), [NonNegative()])
    """

    loss: Loss
    penalty: Penalty | None = None
    constraints: Any = ()
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool | str = False
    row_weights: Any = None

    per_row: ClassVar = {"row_weights": 1}

    def check(self) -> None:
        if not isinstance(self.constraints, tuple):
            self.__dict__["constraints"] = () if self.constraints is None else (self.constraints,)
        if not isinstance(self.loss, Loss):
            raise TypeError(f"loss must be a loss such as Squared(), not {self.loss!r}.")
        if not isinstance(self.penalty, Penalty | None):
            raise TypeError(f"penalty must be a penalty such as L1(0.1), not {self.penalty!r}.")
        for constraint in self.constraints:
            known = isinstance(constraint, Box | LinearConstraint | NonCrossing)
            if isinstance(constraint, type) or not (known or callable(constraint)):
                raise TypeError(
                    "constraints must hold constraints such as NonNegative(), or functions of the "
                    f"coefficients, not {constraint!r}."
                )
        if self.shared_strengths and not self.own_strengths:
            raise ValueError("Shared needs another penalty in the sum, whose strength it shares.")
        if not isinstance(self.fit_intercept, bool):
            raise TypeError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if self.standardize not in (False, True, "robust"):
            raise ValueError(f'standardize must be a bool or "robust", not {self.standardize!r}.')

    @cached_property
    def penalties(self) -> tuple[Penalty, ...]:
        """The parts of the penalty."""
        return () if self.penalty is None else self.penalty.parts

    @cached_property
    def convex(self) -> bool:
        """Whether every term is convex."""
        return self.loss.convex and (self.penalty is None or self.penalty.convex)

    @cached_property
    def unset_strengths(self) -> tuple[int, ...]:
        """The places in `penalties` of those whose strength is still to be chosen."""
        parts = enumerate(self.penalties)
        return tuple(k for k, part in parts if isinstance(part, Shrinkage) and part.alpha is None)

    @cached_property
    def own_strengths(self) -> tuple[int, ...]:
        """The places of the penalties that have a strength, and do not share another's."""
        parts, sharing = enumerate(self.penalties), self.shared_strengths
        return tuple(k for k, part in parts if isinstance(part, Shrinkage) and k not in sharing)

    @cached_property
    def shared_strengths(self) -> dict[int, float]:
        """For the place of each penalty whose strength is `Shared`, its multiple."""
        alphas = enumerate(getattr(part, "alpha", None) for part in self.penalties)
        return {k: alpha.multiple for k, alpha in alphas if isinstance(alpha, Shared)}

    def multiples(self, place: int) -> dict[int, float]:
        """The multiples of one penalty's strength that it, and those that share it, have."""
        sharing = self.shared_strengths
        return {place: 1.0} | (sharing if sharing and place == self.own_strengths[0] else {})

    @cached_property
    def strengths(self) -> Array:
        """The penalties' strengths as a batch of one, with 0 for one that is unset."""
        alphas = (part.alpha for part in self.penalties if isinstance(part, Shrinkage))
        found = np.array([[0.0 if isinstance(a, Shared | None) else a for a in alphas]], float)
        found.flags.writeable = False
        return found

    def latex(self) -> str:
        r"""The optimisation problem as LaTeX, which is how a notebook shows a model.

        >>> import convexreg as cr
        >>> print(cr.Model(cr.Absolute(), constraints=[cr.NonNegative()]).latex())
        \begin{aligned}
        \underset{b,\, \beta}{\text{minimise}} \quad & \frac{1}{n} \sum_{i=1}^n |r_i| \\
        \text{subject to} \quad & \beta \ge 0 \\
        \text{where} \quad & r_i = y_i - b - x_i^\top \beta
        \end{aligned}
        """
        return latex(self)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.latex()}$"

    def with_penalties(self, parts: Any) -> Model:
        """A copy whose penalty is the sum of these parts."""
        parts = tuple(parts)
        return self.unchecked(penalty=Sum(parts) if len(parts) > 1 else next(iter(parts), None))

    def with_strengths(self, places: tuple[int, ...], alphas: Any) -> Model:
        """A copy with new strengths for the penalties in these places."""
        parts = list(self.penalties)
        for place, alpha in zip(places, alphas, strict=True):
            if alpha is None:
                parts[place] = parts[place].unchecked(alpha=None)
                continue
            for k, multiple in self.multiples(place).items():
                parts[k] = parts[k].unchecked(alpha=multiple * float(alpha))
        return self.with_penalties(parts)

    def under(self, formula: Formula | None) -> Model:
        """This model with what a formula says of its intercept, and with the formula's terms."""
        if self.fit_intercept and not self.loss.has_intercept:
            return self.unchecked(fit_intercept=False).under(formula)
        model, parts = self, list(self.penalties)
        for place, part in enumerate(parts):
            if isinstance(groups := getattr(part, "groups", None), str) and groups == "terms":
                if formula is None:
                    raise ValueError('groups="terms" needs a formula in the place of y.')
                parts[place] = part.replace(groups=formula.terms)
                model = self.with_penalties(parts)
        if formula is None or formula.has_intercept == self.fit_intercept:
            return model
        if formula.drops_a_level and not self.loss.ignores_shift:
            raise ValueError(
                f"The model has no intercept, but {formula.text!r} leaves a factor's first level "
                'to one. Add "- 1" to the formula.'
            )
        return model.unchecked(fit_intercept=False)

    def entries(self, data: Data) -> Data:
        """The data as the terms see them, with a column for each entry of the coefficients."""
        return flattened(data, self.loss.outputs(data))

    @property
    def on_intercepts(self) -> tuple[Any, ...]:
        """The constraints that act on the intercepts."""
        return tuple(
            each
            for each in self.constraints
            if isinstance(each, NonCrossing) or (callable(each) and len(arguments_of(each)) > 1)
        )

    def weigh(self, data: Data) -> Data:
        """The data with the row weights multiplied in, once those are numbers."""
        if data.index is not None:
            self.check_rows(data.index)
        if self.row_weights is None or self.rule("row_weights") is not None:
            return data
        return data.reweighted(as_vector(self.row_weights, data.n, "row_weights", "row of X"))

    def counted(self, data: Data) -> tuple[Model, Data, Array | None]:
        """The model and the weighed data on the rows of positive weight, and those if not all."""
        weighed = self.weigh(data)
        model = self if weighed is data else self.unchecked(row_weights=None)
        if np.count_nonzero(weighed.weights) == data.n:
            return model, weighed, None
        rows = np.flatnonzero(weighed.weights)
        return model.take(rows, data.n), weighed.take(rows), rows

    def resample(self, data: Data, rows: Array) -> tuple[Model, Data]:
        """The model and the data on a resample of the rows."""
        sample = data.take(rows)
        counts = np.count_nonzero(data.weights), np.count_nonzero(sample.weights)
        return self.take(rows, data.n).resized(*map(int, counts)), sample


def read_data(model: Any, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Data:
    """Check a verb's model and data, with y as the model's loss reads it."""
    check_model(model)
    read = getattr(model.loss, "read", None)
    # Under a loss of the residuals, its own refusal of several responses is the clearer one.
    return check_data(X, y, sample_weight, offset, read, not read or model.loss.is_stackable)


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a Model, such as Model(Squared(), L1(0.1)): {model!r}.")
