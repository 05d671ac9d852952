"""Checks of single arguments, whose errors name them."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar


def check_number(
    value: Any, argument: str, low: float = 0.0, high: float = np.inf, closed: str = "neither"
) -> float:
    """A number in a range. ``closed`` is "left", "right", "both" or "neither"."""
    # The usual case first, since scikit-learn's check is slow.
    if type(value) is float and low < value < high:
        return value
    check_scalar(value, argument, Real, min_val=low, max_val=high, include_boundaries=closed)
    if np.isnan(value):
        raise ValueError(f"{argument} is NaN.")
    return float(value)


def check_fraction(value: Any, argument: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{argument} must be a number between 0 and 1, not {value!r}.")
    return float(value)


def check_choice(value: Any, argument: str, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{argument} must be one of {list(choices)}, not {value!r}.")
