"""What `fit` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from convexreg.core.arguments import as_floats, check_choice
from convexreg.core.data import Names, check_offset, check_rows
from convexreg.core.display import html
from convexreg.core.formulas import Formula
from convexreg.core.frames import index_of
from convexreg.core.labels import column_labels, in_any_output
from convexreg.core.types import Array
from convexreg.model import Model
from convexreg.results.outliers import CUTOFF, final_weights, standardized_residuals
from convexreg.terms.cox import Cox

#: With more coefficients than this, a table leaves out the zeros.
SHOWN = 12


@dataclass(eq=False, repr=False)
class Fit:
    """A fitted model, in the user's units."""

    #: With exact zeros. With several outputs it has a column for each.
    coef: Array
    #: A float; an array with an entry a level for `CompositeQuantile`, or an entry an output.
    intercept: Any
    objective: float
    #: The objective without the penalty.
    loss: float
    #: The objective after each outer step. A last step that raised it is recorded, and not taken.
    history: Array
    #: "optimal", "stationary" for a non-convex model, "max_iter", "inaccurate" or "no_minimum".
    status: str
    #: The solver of the last subproblem.
    solver: str
    #: The model with its rules bound.
    model: Model
    #: Of the training rows: y less its fitted mean. Under `Cox`, martingale residuals.
    residuals: Array
    #: Sample weights times the model's row weights, with sum 1.
    weights: Array
    feature_names: Names
    #: The sample weights alone, with sum 1.
    sample_weight: Array
    #: A positive, robust size of y, by which a residual counts as zero.
    spread: float
    #: What made the columns from a table, if anything did.
    formula: Formula | None = None
    #: Each column's standard deviation over the training rows, by which plots compare effects.
    deviations: Array | None = None
    #: What the library chose in place of what the model states or leaves open: a phrase for each
    #: parameter, under its name in ``model.get_params()``.
    choices: dict[str, str] = field(default_factory=dict)
    #: The values of the variables that a loss or penalty has of its own, by their names.
    auxiliary: dict[str, Any] = field(default_factory=dict)
    #: The labels in y, sorted, under a loss for classes. The second is the positive class.
    classes: Array | None = None
    #: Under a loss of the predictor: the training rows' y, with labels as their places in
    #: ``classes``, and their eta.
    outcome: Array | None = None
    linear_predictor: Array | None = None
    #: The levels, responses or classes that the columns of ``coef`` belong to, if it is a matrix.
    outputs: pd.Index | None = None
    #: Whether it was fitted with an offset, which new rows then need too.
    has_offset: bool = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1.0 stored neither of these.
        self.__dict__.update({"choices": {}, "auxiliary": {}} | state)

    @cached_property
    def row_weights(self) -> Array:
        """The weight that each training row has in the end, from 0 to 1 for full weight.

        It is ψ(r)/r, the row's weight in the equivalent least squares fit, times the model's own
        row weights over their largest. A loss with a kink gives full weight to the residuals within
        one robust scale of the median. Sample weights do not enter, except that zero gives zero.
        """
        return self._by_output(final_weights)

    @cached_property
    def standardized_residuals(self) -> Array:
        """The residuals less their median, over their MAD scaled to a standard deviation."""
        return self._by_output(standardized_residuals)

    def _by_output(self, function: Callable[[Fit], Array]) -> Array:
        if self.outputs is None:
            return function(self)
        return np.column_stack([function(self.output(label)) for label in self.outputs])

    def output(self, label: Any) -> Fit:
        """One level's or one response's part of a fit with several outputs.

        The objective, the loss and the penalty remain those of the whole fit.

        >>> import convexreg as cr
        >>> fit = cr.fit(cr.Model(cr.Quantile([0.3, 0.7])), [[0]] * 5, [1, 2, 3, 4, 5])
        >>> fit.output(0.7).intercept
        4.0
        """
        labels = [] if self.outputs is None else self.outputs.tolist()
        if label not in labels:
            raise ValueError(f"label must be one of the fit's outputs, {labels}, not {label!r}.")
        k = labels.index(label)
        loss = self.model.loss.of_output(k) if self.model.loss.is_stackable else self.model.loss
        rows = {name: getattr(self, name) for name in ("residuals", "outcome", "linear_predictor")}
        return replace(
            self,
            coef=self.coef[:, k],
            intercept=float(self.intercept[k]),
            **{name: each[:, k] for name, each in rows.items() if np.ndim(each) > 1},
            model=self.model.unchecked(loss=loss),
            outputs=None,
        )

    @cached_property
    def outliers(self) -> Array:
        """The positions of the training rows whose standardized residual exceeds 2.5 in size.

        Where most rows lie exactly on the fit, these are all the others. A row of zero sample
        weight is never among them.

        >>> import convexreg as cr
        >>> fit = cr.fit(cr.Model(cr.Absolute()), [[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
        >>> fit.outliers.tolist(), fit.row_weights.round(3).tolist()
        ([2], [1.0, 1.0, 0.0, 1.0, 1.0])
        """
        far = in_any_output(np.abs(self.standardized_residuals) > CUTOFF)
        return np.flatnonzero(far & (self.sample_weight > 0))

    def predict(self, X: Any, *, offset: Any = None, kind: str = "mean") -> Array:
        """The fitted values for new rows. After a formula, those are raw rows of a table.

        Parameters
        ----------
        X
            The rows.
        offset
            Their offsets, which a fit with an offset needs. With 0, a count is that of one unit of
            exposure.
        kind
            ``"mean"``: a probability under `Logistic`, a rate under `Poisson`, a relative risk
            under `Cox`. ``"link"``: the linear predictor. ``"class"``: the likelier label.
        """
        check_choice(kind, "kind", ("mean", "link", "class"))
        rows = check_rows(X, self.feature_names, self.formula, len(self.coef))
        central = np.ravel(self.intercept)[self.model.loss.central_level]
        if self.outputs is None and self.model.loss.is_multiclass and kind != "link":
            raise ValueError('One class has only kind="link": predict with the whole fit.')
        eta = rows @ self.coef + (central if self.outputs is None else self.intercept)
        eta += self._offsets(offset, X, eta.shape)
        if kind != "class":
            return eta if kind == "link" else self.model.loss.mean(eta)
        if self.classes is None:
            raise ValueError('kind="class" needs a fit to labels, as under Logistic or Hinge.')
        return self.classes[self.model.loss.choice(eta)]  # type: ignore[attr-defined]

    def _offsets(self, offset: Any, X: Any, shape: tuple[int, ...]) -> Array:
        if offset is None and self.has_offset:
            raise ValueError(
                "The model was fitted with an offset, so the new rows need one too. Pass "
                "offset=0 to leave it out, as for a rate per unit of exposure."
            )
        return np.zeros(shape) if offset is None else check_offset(offset, index_of(X), shape)

    def survival(
        self, X: Any, times: Any = None, *, strata: Any = None, offset: Any = None
    ) -> pd.DataFrame:
        """Under `Cox`, the probability of no event up to each time: a column for each row of X.

        Parameters
        ----------
        X, offset
            As in `predict`.
        times
            By default, those of the training rows' events.
        strata
            If the fit has strata: that of each row, or one for all.
        """
        loss, index = self.model.loss, index_of(X)
        if not isinstance(loss, Cox) or self.linear_predictor is None:
            raise ValueError(f"survival needs a fit under Cox, not under {type(loss).__name__}.")
        eta = self.predict(X, offset=offset, kind="link")
        times = None if times is None else np.ravel(as_floats(times, "times"))
        loss = loss.unchecked(_y=self.outcome)
        curves = loss.survival(self.linear_predictor, self.weights, eta, times, strata)
        return curves if index is None else curves.set_axis(index, axis=1)

    @property
    def selected(self) -> list[Any]:
        """The names of the columns that have a non-zero coefficient, for any output."""
        labels = column_labels(self.feature_names, len(self.coef))
        return [labels[j] for j in np.flatnonzero(in_any_output(self.coef))]

    def summary(self) -> pd.DataFrame:
        """The intercept and the coefficients, by name, and with several outputs by their label."""
        if self.outputs is not None:
            parts = [self.output(label).summary() for label in self.outputs]
            values = np.column_stack([part["coef"] for part in parts]).ravel()
            pairs = pd.MultiIndex.from_product([parts[0].index, self.outputs])
            return pd.DataFrame({"coef": values, "selected": values != 0}, index=pairs)
        intercepts = np.ravel(self.intercept) if self.model.fit_intercept else np.zeros(0)
        labels = ["intercept"] * len(intercepts)
        if len(intercepts) > 1:
            loss: Any = self.model.loss
            labels = [f"intercept {tau:.3g}" for tau in loss.quantiles]
        values = np.concatenate([intercepts, self.coef])
        index = labels + column_labels(self.feature_names, len(self.coef))
        return pd.DataFrame({"coef": values, "selected": values != 0}, index=index)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """The coefficients: see `convexreg.plots.coefficients`."""
        from convexreg import plots

        return plots.coefficients(self, ax=ax, **options)

    def _repr_html_(self) -> str:
        return fit_html(self)

    def __repr__(self) -> str:
        return (
            f"Fit({self.status}, objective={self.objective:.6g}, "
            f"{np.count_nonzero(self.coef)} of {self.coef.size} non-zero, solver={self.solver!r}"
            f"{_positive(self, ', positive class ')}"
            f"{f', choices={self.choices}' if self.choices else ''})"
        )


def _positive(fit: Fit, opening: str) -> str:
    is_binary = (
        fit.classes is not None
        and len(fit.classes) == 2
        and getattr(fit.outputs, "name", "") != "class"
    )
    return f"{opening}{np.asarray(fit.classes).tolist()[1]!r}" if is_binary else ""


def fit_html(fit: Fit, opening: str = "Fit") -> str:
    table = fit.summary()[["coef"]]
    if fit.outputs is not None:
        names = table.index.get_level_values(0)[:: len(fit.outputs)]
        table = pd.DataFrame(table.to_numpy().reshape(len(names), -1), names, fit.outputs)
    if len(fit.coef) > SHOWN:
        table = table[table.to_numpy().any(axis=1)]
    title = (
        f"{opening}: {fit.status}, objective {fit.objective:.6g}, "
        f"{np.count_nonzero(fit.coef)} of {fit.coef.size} non-zero, solver {fit.solver}"
        f"{_positive(fit, ', positive class ')}"
    )
    choices = html("Chosen by the library", pd.Series(fit.choices)) if fit.choices else ""
    return html(title, table) + choices
