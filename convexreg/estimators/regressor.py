"""Any model as a scikit-learn estimator."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from convexreg.core.frames import check_aligned, index_of
from convexreg.core.types import Array
from convexreg.estimators.base import Aligned, Estimator
from convexreg.model import Model, read_data
from convexreg.results import Tuning
from convexreg.terms.expressed import Expectile
from convexreg.verbs.solving import fit
from convexreg.verbs.tuning import tune


class ModelEstimator(Estimator):
    """What `Regressor` and `Classifier` share."""

    tuning_: Tuning | None
    # For an estimator that was stored before it had these.
    max_df: float | None = None
    param_grid: Any = None

    def __init__(
        self,
        model: Model,
        criterion: Any = None,
        cv: Any = None,
        solver: Any = "auto",
        *,
        max_df: float | None = None,
        param_grid: Any = None,
        scoring: Any = None,
        rule: str = "min",
        alphas: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.model = model
        self.criterion = criterion
        self.cv = cv
        self.solver = solver
        self.max_df = max_df
        self.param_grid = param_grid
        self.scoring = scoring
        self.rule = rule
        self.alphas = alphas
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        options = self.get_params(deep=False)
        model, rows = options.pop("model"), {"sample_weight": sample_weight, "offset": offset}
        if getattr(model, "unset_strengths", None) or self.param_grid is not None:
            self.tuning_ = tune(model, X, y, **rows, groups=groups, **options)
            self.fit_ = self.tuning_.best
        else:
            shared = {name: options[name] for name in ("solver", "random_state")}
            self.tuning_, self.fit_ = None, fit(model, X, y, **rows, **shared)
        self._record(X, y, self.fit_.formula)
        self.coef_, self.intercept_ = self.fit_.coef.T, self.fit_.intercept
        return self

    def _predicted(self, X: Any, offset: Any, kind: str) -> Array:
        values = self._checked(X)
        if offset is not None:
            check_aligned(index_of(offset), index_of(X), "offset")
        return self.fit_.predict(values, offset=offset, kind=kind)


class Regressor(Aligned, RegressorMixin, ModelEstimator):
    """Fits a model, or tunes it if a strength is unset or ``param_grid`` is given.

    Parameters
    ----------
    model
        A `Model`. Its parts are parameters too, so ``GridSearchCV`` can vary
        ``model__penalty__alpha`` or ``model__loss__tau``.
    criterion, cv, solver, max_df, param_grid, scoring, rule, alphas, n_jobs, random_state
        As in `tune`.

    Attributes
    ----------
    coef_, intercept_
        As in ``fit_``, the `Fit`. With several outputs ``coef_`` has a row for each, as in
        scikit-learn.
    tuning_
        The `Tuning`, or None if all strengths were set.

    Examples
    --------
    >>> import convexreg as cr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(cr.Regressor(cr.Model(cr.Huber(), cr.L1())).fit(X, y).score(X, y), 2)
    0.51
    """

    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._predicted(X, offset, "mean")

    def _score(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
        predicted, outputs = self.predict(X, offset), self.fit_.outputs
        loss: Any = self.fit_.model.loss
        if loss.has_risk_sets:
            rows = read_data(Model(type(loss)()), predicted[:, None], y, sample_weight)
            return loss.score(rows, predicted)
        if outputs is None or outputs.name != "level":
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        if isinstance(loss, Expectile):
            raise ValueError("score does not apply to Expectile at several levels: give a scorer.")
        each = (
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=tau)
            for column, tau in zip(predicted.T, outputs, strict=True)
        )
        return float(sum(each) / len(outputs))

    def __sklearn_tags__(self) -> Any:
        tags, loss = super().__sklearn_tags__(), getattr(self.model, "loss", None)
        tags.target_tags.multi_output = getattr(loss, "is_stackable", False)
        return tags
