"""Coefficients that are functions of an index, each found to be zero, constant or varying."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from convexreg.core.arguments import as_floats, check_choice
from convexreg.core.data import Data, check_data
from convexreg.core.frames import index_of
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.estimators.base import Aligned, Estimator
from convexreg.estimators.noise_grid import noise_grid
from convexreg.estimators.splines import Expansion
from convexreg.model import Model
from convexreg.terms.base import Loss, Shrinkage
from convexreg.terms.errors_in_variables import ErrorsInVariables
from convexreg.terms.losses import CompositeQuantile
from convexreg.terms.penalties import SCAD
from convexreg.tuning.criteria import DEFAULT
from convexreg.tuning.cross_validation import asks_for_folds
from convexreg.verbs.tuning import tune


class VaryingCoefficient(Aligned, RegressorMixin, Estimator):
    """``y = β₀(u) + Σ x_j β_j(u) + noise``, with each β_j found to be zero, constant or varying.

    The functions are splines. One penalty acts on each function's root mean square and selects
    covariates; a second acts on its standard deviation and makes it constant.

    Parameters
    ----------
    index
        The name or the number of the column of X that holds u.
    loss
        Any loss of the residuals: by default ``CompositeQuantile(9)``.
    penalty
        The penalty that both are copies of: by default ``SCAD()``. The estimator sets its groups,
        and its scale to ``"auto"`` unless you change it from 1. An ``alpha`` fixes both strengths.
    norms
        What the two penalties act on. ``"function"``: each function's root mean square and its
        standard deviation. ``"coefficients"``: the norm of its B-spline coefficients and that of
        their consecutive differences, which favours smooth functions.
    degree, knots
        Of the splines. ``knots`` is the interior knots, or their count: by default
        ``n ** (1 / (2 * degree + 3))`` rounded down, at quantiles of the index's distinct values.
    criterion
        As in `tune`.
    alphas, n_alphas
        The pairs of strengths to try, or values to cross. By default ``n_alphas`` of each.
    tol
        The tolerance of the search. The chosen fit gets full accuracy.
    cv, solver, algorithm, n_jobs, random_state
        As in `tune`.

    Attributes
    ----------
    structure_
        ``"zero"``, ``"constant"`` or ``"varying"`` for each of ``covariates_``, the other columns.
    alpha_
        The chosen strengths: of selection, and of constancy.
    model_, design_
        The bound `Model` and its DataFrame, which every verb takes along with y.
    fit_, tuning_
        The `Fit` of that model, and the `Tuning` that chose it.
    knots_, index_range_
        The interior knots, and the range beyond which each function keeps its end value.

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> rng = np.random.default_rng(0)
    >>> u, X = rng.uniform(size=200), rng.normal(size=(200, 3))
    >>> y = 4 * u * X[:, 0] - X[:, 1] + rng.standard_t(3, 200) / 2
    >>> estimator = cr.VaryingCoefficient(index=3).fit(np.column_stack([X, u]), y)
    >>> estimator.structure_.tolist()
    ['varying', 'constant', 'zero']
    >>> estimator.coef_at([0.25, 0.75]).round().tolist()
    [[1.0, -1.0, 0.0], [3.0, -1.0, 0.0]]
    """

    _default_parts: ClassVar = {"loss": CompositeQuantile(9), "penalty": SCAD()}
    # Estimators that release 0.1.0 stored have no such argument.
    norms = "function"

    def __init__(
        self,
        index: Any,
        loss: Loss | None = None,
        *,
        penalty: Shrinkage | None = None,
        norms: str = "function",
        degree: int = 3,
        knots: Any = None,
        criterion: Any = None,
        cv: Any = None,
        alphas: Any = None,
        n_alphas: int = 10,
        tol: float | None = 1e-4,
        solver: Any = "auto",
        algorithm: str = "mm",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.index = index
        self.loss = loss
        self.penalty = penalty
        self.norms = norms
        self.degree = degree
        self.knots = knots
        self.criterion = criterion
        self.cv = cv
        self.alphas = alphas
        self.n_alphas = n_alphas
        self.tol = tol
        self.solver = solver
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose both strengths and fit. ``groups`` labels the rows for ``cv``."""
        data = check_data(X, y, sample_weight)
        check_choice(self.norms, "norms", ("function", "coefficients"))
        on_coefficients = self.norms == "coefficients"
        expansion = Expansion.of(data, self.index, self.degree, self.knots, on_coefficients)
        model, design = self._declare(expansion), expansion.frame(data.X, data.index)
        criterion = self.criterion or ("cv" if asks_for_folds(self.cv, groups) else DEFAULT)
        rows, size = np.count_nonzero(data.weights), expansion.splines.size
        if criterion not in ("cv", DEFAULT) and rows <= size * data.p:
            raise ValueError(
                f"X has too few rows: {rows}, for {data.p} functions of {size} parameters each. "
                f"This criterion needs more than {size * data.p}: take the default one, cv, or "
                "fewer covariates or knots."
            )
        shared = "cv", "tol", "solver", "algorithm", "n_jobs", "random_state"
        self.tuning_ = tune(
            model,
            design,
            data.y,
            sample_weight=data.weights,
            criterion=criterion,
            groups=None if groups is None else data.row_labels(groups, "groups"),
            alphas=self._grid(model, design, data, size if on_coefficients else 1),
            **{name: getattr(self, name) for name in shared},
        )
        self._record(X, y, data.formula)
        fit = self.fit_ = self.tuning_.best
        self.model_, self.design_, self.alpha_ = fit.model, design, self.tuning_.alpha
        self._expansion = expansion
        self._index_values = dense(data.X[:, [expansion.position]])[data.weights > 0, 0]
        self._functions = expansion.functions(
            fit.coef, np.ravel(fit.intercept)[fit.model.loss.central_level]
        )
        used = self._functions[1:] != 0
        kinds = np.array(["zero", "constant", "varying"], object)
        self.structure_ = kinds[np.where(used[:, 1:].any(axis=1), 2, used[:, 0])]
        self.covariates_, self.knots_ = expansion.names, expansion.splines.knots
        self.index_range_ = float(expansion.splines.low), float(expansion.splines.high)
        return self

    def _declare(self, expansion: Expansion) -> Model:
        loss, penalty = self._part("loss"), self._part("penalty")
        if not isinstance(penalty, Shrinkage):
            raise TypeError(f"penalty must be one penalty such as SCAD(), not {penalty!r}.")
        if penalty.groups is not None or penalty.operator is not None:
            raise ValueError("penalty must have no groups or operator: each covariate is a group.")
        if isinstance(loss, ErrorsInVariables):
            raise ValueError(
                "loss cannot be ErrorsInVariables: the error variances of X are not those of its "
                "products with splines."
            )
        changes = {"scale": "auto"} if penalty.scale == 1 else {}
        penalty = penalty.replace(alpha=None, size_weights=False, **changes)
        if isinstance(penalty.weights, dict):
            if unknown := [name for name in penalty.weights if name not in expansion.names]:
                raise ValueError(f"penalty: weights names {unknown}, which are not covariates.")
            penalty = penalty.replace(weights=[penalty.weights.get(x, 1) for x in expansion.names])
        whole, varying = (
            penalty.replace(groups=groups, column_scales=scales)
            for groups, scales in zip(expansion.groups(), expansion.column_scales(), strict=True)
        )
        return Model(loss, whole + varying)

    def _grid(self, model: Model, design: pd.DataFrame, data: Data, size: int) -> Any:
        """A constant function of 1 has the squared norm ``size``."""
        if self.alphas is not None:
            return self.alphas
        if (alpha := self._part("penalty").alpha) is not None:
            return [alpha]
        check_scalar(self.n_alphas, "n_alphas", Integral, min_val=2)
        return noise_grid(model, design, data.y, data.weights, self.n_alphas) / np.sqrt(size)

    def coef_at(self, u: Any) -> Array:
        """The coefficients at values of the index: a row a point, a column a covariate."""
        return self._at(u)[:, 1:]

    def intercept_at(self, u: Any) -> Array:
        """The intercept at values of the index. For a composite loss, at the level nearest 0.5."""
        return self._at(u)[:, 0]

    def _at(self, u: Any) -> Array:
        check_is_fitted(self)
        u = np.atleast_1d(as_floats(u, "u"))
        if u.shape[1:] not in ((), (1,)) or not len(u):
            raise ValueError(f"u must be values of the index, but has shape {u.shape}.")
        return self._expansion.splines(u.ravel()) @ self._functions.T + 0.0

    def design(self, X: Any) -> pd.DataFrame:
        """The rows of ``design_`` for new rows of X."""
        matrix = self._checked(X)
        return self._expansion.frame(matrix, index_of(X))

    def predict(self, X: Any) -> Array:
        """The fitted values. An index beyond its training range counts as the nearer end."""
        matrix = self._checked(X)
        return self.fit_.predict(self._expansion(matrix))

    def summary(self) -> pd.DataFrame:
        """A row a covariate: its structure, and its coefficient over the training rows.

        The last three columns are its values where the index is at those percentiles.
        """
        check_is_fitted(self)
        functions, weights = self._functions[1:], self.fit_.weights
        shares = [0.1, 0.5, 0.9]
        points = np.quantile(
            self._index_values, shares, weights=weights[weights > 0], method="inverted_cdf"
        )
        columns = {"structure": self.structure_, "mean": functions[:, 0]}
        columns["sd"] = np.linalg.norm(functions[:, 1:], axis=1)
        columns |= zip([f"at {share:.0%}" for share in shares], self.coef_at(points), strict=True)
        return pd.DataFrame(columns, index=self.covariates_)

    def plot(self, covariates: Any = None, ax: Any = None) -> Any:
        """Draw each coefficient against the index, a panel each, and return the array of axes.

        ``covariates`` names those to draw, by default all. ``ax`` has an axes for each.
        """
        from convexreg.plots.varying import coefficient_functions

        check_is_fitted(self)
        names = self.covariates_ if covariates is None else covariates
        names = [names] if np.ndim(names) == 0 else list(names)
        if not names or any(name not in self.covariates_ for name in names):
            raise ValueError(f"covariates must be among {self.covariates_}, not {covariates!r}.")
        chosen = [self.covariates_.index(name) for name in names]
        u = pd.Index(np.linspace(*self.index_range_, 200), name=self._expansion.index_name)
        curves = pd.DataFrame(self.coef_at(u)[:, chosen], u, names)
        return coefficient_functions(curves, self.structure_[chosen], self._index_values, ax)
