"""How cross-validation divides the rows."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from convexreg.core.arguments import as_seed
from convexreg.core.data import Data
from convexreg.core.formulas import column_of
from convexreg.core.frames import as_pandas
from convexreg.core.types import Array

#: The training rows and the held-out rows.
type Fold = tuple[Array, Array]

FOLDS = 5


def folds_of(data: Data, X: Any, cv: Any, groups: Any, random_state: Any) -> list[Fold]:
    """The folds that the arguments of `tune` ask for. ``X`` is the user's own, for a splitter."""
    groups = column_of(X, groups, "groups")
    groups = None if groups is None else data.row_labels(groups, "groups")
    if cv is None or isinstance(cv := as_pandas(cv), Integral):
        # A row of weight zero must not even move the folds' borders.
        rows, kind = np.flatnonzero(data.weights), KFold if groups is None else GroupKFold
        kinds, count = None if data.kinds is None else data.kinds[rows], FOLDS if cv is None else cv
        if kinds is not None:
            fewest = _fewest(data, kinds)
            count = min(count, fewest) if cv is None and data.classes is not None else count
            # Beyond that, as in leaving one out, no fold can hold each kind.
            if count <= fewest:
                kind = StratifiedKFold if groups is None else StratifiedGroupKFold
            elif groups is None and count <= len(rows):
                return _dealt(rows, kinds, int(count), as_seed(random_state))
        splitter = kind(count, shuffle=True, random_state=as_seed(random_state))
        splits = splitter.split(rows, kinds, None if groups is None else groups[rows])
        return [(rows[train], rows[test]) for train, test in splits]
    if _labels_rows(cv):
        labels = data.row_labels(cv, "cv")
        cv = PredefinedSplit(np.where(labels == -1, -1, pd.factorize(labels, sort=True)[0]))
    rows = np.arange(data.n)
    splits = check_cv(cv).split(X, data.observed if data.kinds is None else data.kinds, groups)
    folds = [(rows[train], rows[test]) for train, test in splits]
    if groups is not None:
        _check_together(folds, groups)
    return folds


def interleaved_folds(data: Data) -> list[Fold]:
    """Folds that take the rows in turns, in the order of y, and keep the copies of a row together.

    They need no seed, and do not depend on the order of the rows.
    """
    rows = np.flatnonzero(data.weights)
    keys = np.column_stack([data.observed, data.X.sum(axis=1)])[rows]
    turns = np.unique(keys, axis=0, return_inverse=True)[1].ravel() % FOLDS
    return [(rows[turns != turn], rows[turns == turn]) for turn in np.unique(turns)]


def _fewest(data: Data, kinds: Array) -> int:
    """The rows of the rarest kind. Raises if a fold would have to take a class's only row."""
    counts = np.bincount(kinds)
    if data.classes is not None and counts.min() < 2:
        raise ValueError(
            f"y has {counts.min()} row of the class {data.classes.tolist()[counts.argmin()]!r}, "
            "and cross-validation needs 2."
        )
    return int(counts[counts > 0].min())


def _dealt(rows: Array, kinds: Array, count: int, seed: Any) -> list[Fold]:
    """Folds that take the shuffled rows of one kind after another in turns."""
    order = np.lexsort([np.random.default_rng(seed).permutation(len(rows)), kinds])
    turns = np.argsort(order) % count
    return [(rows[turns != turn], rows[turns == turn]) for turn in range(count)]


def _labels_rows(cv: Any) -> bool:
    """Whether ``cv`` is a sequence of labels, and not one of pairs of rows."""
    is_sequence = isinstance(cv, list | tuple | range | np.ndarray | pd.Series | pd.Categorical)
    return is_sequence and len(cv) > 0 and np.isscalar(next(iter(cv)))


def _check_together(folds: list[Fold], groups: Array) -> None:
    for train, test in folds:
        if shared := set(groups[train].tolist()) & set(groups[test].tolist()):
            raise ValueError(
                f"cv puts rows of the group {min(shared, key=str)!r} on both sides of a fold. With "
                "groups, cv must be a count of folds or a splitter that keeps groups together, "
                "such as GroupKFold."
            )
