"""A model with the way in which it is tuned, to be run on all rows or on some of them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import FitFailedWarning

from convexreg.core.arguments import as_seed
from convexreg.core.data import Data
from convexreg.core.errors import SolveError, status_only
from convexreg.core.formulas import column_of
from convexreg.core.parallel import in_batches
from convexreg.core.types import Array
from convexreg.model import Model, read_data
from convexreg.results import Fit
from convexreg.tuning.cross_validation import asks_for_folds
from convexreg.tuning.folds import Fold, folds_of
from convexreg.verbs.solving import fit
from convexreg.verbs.tuning import tune

#: The arguments that ask for tuning, even of a model that has its strength.
_TUNING = {"criterion", "max_df", "param_grid", "cv", "scoring", "rule"}
_TUNING |= {"alphas", "n_alphas", "eps"}


@dataclass
class Procedure:
    """All that a worker needs to repeat an analysis."""

    model: Model
    data: Data
    #: The unit of sampling that each row belongs to, from 0; −1 for a row of weight zero.
    clusters: Array
    #: The folds of all rows, if the options ask for cross-validation.
    folds: list[Fold] | None
    tuned: bool
    #: For `tune` or `fit`, with an integer as ``random_state``.
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        model: Model,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        groups: Any,
        **options: Any,
    ) -> Self:
        """From a verb's arguments."""
        seed, data = as_seed(options["random_state"]), read_data(model, X, y, sample_weight, offset)
        model, weighed = model.under(data.formula), model.weigh(data)
        groups = column_of(X, groups, "groups")
        groups = None if groups is None else data.row_labels(groups, "groups")
        labels, counted = np.arange(data.n) if groups is None else groups, weighed.weights > 0
        clusters = np.full(data.n, -1)
        clusters[counted] = pd.factorize(labels[counted])[0]
        if clusters.max() < 1:
            raise ValueError("X needs at least two rows, or groups, of positive weight.")
        options = {name: value for name, value in options.items() if value is not None}
        tuned, folds = bool(model.unset_strengths or _TUNING & options.keys()), None
        asked = asks_for_folds(
            options.get("cv"), None, options.get("scoring"), options.get("rule", "min")
        )
        if options.get("criterion", "cv" if asked else None) == "cv":
            folds = folds_of(weighed, X, options.pop("cv", None), groups, seed)
        return cls(model, data, clusters, folds, tuned, options | {"random_state": seed})

    @property
    def units(self) -> int:
        """The number of rows, or groups, that can be drawn."""
        return int(self.clusters.max()) + 1

    def rng(self, index: int) -> np.random.Generator:
        """The stream of one resample, which depends on nothing but its index and the seed."""
        return np.random.default_rng([self.options["random_state"], index])

    def halves(self, index: int) -> tuple[Array, Array]:
        """Two disjoint sets of rows, each with a random half of the units."""
        order, half = self.rng(index).permutation(self.units), self.units // 2
        first, second = (np.isin(self.clusters, order[k : k + half]) for k in (0, half))
        return np.flatnonzero(first), np.flatnonzero(second)

    def run(self, rows: Array | None = None) -> tuple[Fit, Any]:
        """The fit to some rows, by default all, and the strength that was chosen for it."""
        model, data = self.model, self.data
        if rows is not None:
            model, data = model.resample(data, rows)
        if not self.tuned:
            return fit(model, data, None, **self.options), None
        options = dict(self.options)
        if self.folds is not None:
            rows = np.arange(data.n) if rows is None else rows
            options["cv"] = [
                tuple(np.flatnonzero(np.isin(rows, side)) for side in fold) for fold in self.folds
            ]
        tuning = tune(model, data, None, **options)
        return tuning.best, tuning.alpha


def converged(result: Fit) -> Fit:
    """The fit to a resample, which counts as failed unless it is a minimum."""
    if result.status not in ("optimal", "stationary"):
        raise SolveError("The fit stopped short of a minimum.")
    return result


def repeat[Draw](
    draw: Callable[[int], Draw], count: int, n_jobs: int | None, progress: bool
) -> tuple[list[Draw], dict[int, str]]:
    """The draws that succeed, and the others' messages by their index, with a warning of those."""
    batches = in_batches([partial(_attempt, draw)], count, n_jobs, progress)
    draws = [each for batch in batches for each in batch]
    failures = {index: each for index, each in enumerate(draws) if isinstance(each, str)}
    if failures:
        first = failures[min(failures)]
        message = f"{len(failures)} of {count} resamples failed. The first: {first}"
        if len(failures) == count:
            raise SolveError(message)
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    return [each for each in draws if not isinstance(each, str)], failures


def _attempt[Draw](draw: Callable[[int], Draw], indices: range) -> list[Draw | str]:
    draws: list[Draw | str] = []
    for index in indices:
        try:
            with status_only():
                draws.append(draw(index))
        except (SolveError, ValueError, ArithmeticError) as error:
            draws.append(f"{type(error).__name__}: {error}")
    return draws
