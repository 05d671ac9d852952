"""What the estimators share."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from convexreg.core.data import check_design, check_names, names_of
from convexreg.core.declaration import changed
from convexreg.core.formulas import Formula, read_formula
from convexreg.core.frames import check_aligned, index_of
from convexreg.core.types import Matrix


class Aligned:
    """Goes before the mixin of scikit-learn whose score it checks the rows of."""

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², the accuracy, or under `Cox` the concordance index.

        As in `fit`, y may be a formula, and rows that are labelled must be in one order.
        """
        y = read_formula(y, X)[2] if isinstance(y, str) else y
        rows = index_of(y) if index_of(X) is None else index_of(X)
        check_aligned(index_of(y), rows, "y")
        check_aligned(index_of(sample_weight), rows, "sample_weight")
        return self._score(X, y, sample_weight, offset)

    def _score(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
        metric = accuracy_score if is_classifier(self) else r2_score
        predicted = self.predict(X, **{} if offset is None else {"offset": offset})  # type: ignore[attr-defined]
        return float(metric(y, predicted, sample_weight=sample_weight))


class Estimator(BaseEstimator):
    """An estimator with immutable parts, which are rebuilt when their parameters are set."""

    #: What None stands for. scikit-learn allows only plain values as the defaults of arguments.
    _default_parts: ClassVar[dict[str, Any]] = {}

    _formula: Formula | None = None

    def _part(self, name: str) -> Any:
        value = getattr(self, name)
        return self._default_parts.get(name) if value is None else value

    def set_params(self, **params: Any) -> Self:
        current = self.get_params(deep=False)
        current |= {
            k: self._part(k) for k in current if any(p.startswith(f"{k}__") for p in params)
        }
        return super().set_params(**changed(current, params, type(self).__name__))

    def _record(self, X: Any, y: Any, formula: Formula | None) -> None:
        """Note the shape of data that a verb has checked, and warn as scikit-learn does."""
        validate_data(self, X, skip_check_array=True)
        if formula is None and np.asarray(y).shape[1:] == (1,):
            column_or_1d(y, warn=True)
        self._formula = formula
        self._names = names_of(X)

    def _checked(self, X: Any) -> Matrix:
        """New rows, with the columns that the estimator was fitted on."""
        check_is_fitted(self)
        if self._formula is not None:
            return check_design(self._formula.design(X))[0]
        matrix, names = check_design(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        # scikit-learn compares names only if they are strings.
        check_names(names, self._names)
        return matrix

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
