"""The usual scores of an estimate against the truth. Each is ``metric(result, sample) -> number``.

A coefficient counts as zero only when it is exactly zero, since a threshold would depend on units.

>>> sample = Sample(coef=[3, 0, 0, 2])
>>> estimate = [2.0, 0.5, 0.0, 0.0]
>>> squared_error(estimate, sample), exact_support(estimate, sample)
(5.25, False)
>>> zeros_found(estimate, sample), variables_dropped(estimate, sample)
(1, 1)
"""

from typing import Any

import numpy as np

from convexreg.core.types import Array
from convexreg.studies.samples import Sample


def coefficients(result: Any) -> Array:
    """The coefficients of a `Fit`, of a fitted scikit-learn estimator, or the vector itself."""
    if hasattr(result, "coef"):
        return result.coef
    return np.asarray(getattr(result, "coef_", result), dtype=float)


def squared_error(result: Any, sample: Sample) -> float:
    """The squared Euclidean distance from the true coefficients."""
    error = _comparable(result, sample) - sample.coef
    return float(error.dot(error))


def model_error(result: Any, sample: Sample) -> float:
    """The mean square of ``X @ (estimate - truth)`` over the sample's rows, intercepts aside."""
    error = np.asarray(sample.X @ (_comparable(result, sample) - sample.coef))
    return float(error.dot(error)) / error.size


def zeros_found(result: Any, sample: Sample) -> int:
    """How many of the true zeros are estimated as zero."""
    in_either = _in_either(result, sample)
    return sample.coef.size - in_either


def variables_dropped(result: Any, sample: Sample) -> int:
    """How many of the true variables are estimated as zero."""
    return _in_either(result, sample) - model_size(result, sample)


def false_selections(result: Any, sample: Sample) -> int:
    """How many of the true zeros are estimated as non-zero."""
    return _in_either(result, sample) - int(np.count_nonzero(sample.coef))


def exact_support(result: Any, sample: Sample) -> bool:
    """Whether the selected variables are just the true ones; its mean is a probability."""
    return not np.count_nonzero(np.logical_xor(_comparable(result, sample), sample.coef))


def model_size(result: Any, sample: Sample) -> int:
    """How many coefficients are estimated as non-zero."""
    return int(np.count_nonzero(coefficients(result)))


def _in_either(result: Any, sample: Sample) -> int:
    """How many variables are selected, true, or both."""
    return int(np.count_nonzero(np.logical_or(_comparable(result, sample), sample.coef)))


def _comparable(result: Any, sample: Sample) -> Array:
    """The estimate, refused where NumPy would broadcast it or count a NaN as selected."""
    if sample.coef is None:
        raise ValueError("This metric needs the true coefficients: return Sample(X, y, coef).")
    estimate = coefficients(result)
    if estimate.shape != sample.coef.shape:
        raise ValueError(
            f"The estimate has shape {estimate.shape}, the true coefficients {sample.coef.shape}."
        )
    if np.count_nonzero(np.isnan(estimate)):
        raise ValueError("The estimate contains NaN.")
    return estimate
