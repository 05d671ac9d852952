"""What the estimators share."""

from typing import Any, Self

from sklearn.base import BaseEstimator, RegressorMixin

from convexreg.core.declaration import changed


class Estimator(RegressorMixin, BaseEstimator):
    """An estimator with immutable parts, which are rebuilt when their parameters are set."""

    def set_params(self, **params: Any) -> Self:
        updated = changed(self.get_params(deep=False), params, type(self).__name__)
        return super().set_params(**updated)
