"""A model for classes as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from convexreg.core.types import Array
from convexreg.estimators.base import Aligned
from convexreg.estimators.regressor import ModelEstimator


class Classifier(Aligned, ClassifierMixin, ModelEstimator):
    """As `Regressor`, for labels: under `Logistic`, `Hinge`, `Multinomial` or a loss with codes.

    Parameters
    ----------
    model, criterion, cv, solver, max_df, param_grid, scoring, rule, alphas, n_jobs, random_state
        As for `Regressor`.

    Attributes
    ----------
    classes_
        The labels, sorted.
    coef_, intercept_
        In scikit-learn's shapes: a row for each class, or one row under a loss for two classes.
    fit_, tuning_
        As for `Regressor`.

    Examples
    --------
    >>> import convexreg as cr
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = cr.Model(cr.Multinomial(), cr.L1(0.01, groups="columns"))
    >>> round(cr.Classifier(model).fit(X, y).score(X, y), 2)
    0.97
    """

    @property
    def _loss(self) -> Any:
        return getattr(self.model, "loss", None)

    @property
    def _is_multiclass(self) -> bool:
        return getattr(self._loss, "is_multiclass", False)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        name, is_binary = type(self._loss).__name__, not self._is_multiclass
        if self._loss is not None and is_binary and not getattr(self._loss, "codes", None):
            raise ValueError(f"Classifier needs a loss for labels, such as Logistic(), not {name}.")
        if not (y is None or isinstance(y, str)):
            assert_all_finite(np.asarray(y), input_name="y")
            check_classification_targets(y)
            if is_binary and type_of_target(y) != "binary":
                raise ValueError(
                    f"Only binary classification is supported under {name}, and y is "
                    f"{type_of_target(y)}. Multinomial() takes more classes."
                )
        super().fit(X, y, sample_weight, groups, offset)
        if self.fit_.classes is None or (is_binary and self.fit_.outputs is not None):
            raise ValueError("Classifier needs one column of labels in y.")
        self.classes_ = self.fit_.classes
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """eta for each class; of two classes, that of the second against the first."""
        eta = self._predicted(X, offset, "link")
        return eta[:, 1] - eta[:, 0] if eta.shape[1:] == (2,) else eta

    def predict(self, X: Any, offset: Any = None) -> Array:
        return self._predicted(X, offset, "class")

    @available_if(lambda self: getattr(self._loss, "has_probabilities", False))
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """A column for each of ``classes_``."""
        return self._loss.probabilities(self._predicted(X, offset, "link"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._is_multiclass
        return tags
