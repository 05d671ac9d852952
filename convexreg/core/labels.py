"""Columns, and a penalty's groups and weights, as users label them."""

from typing import Any

import numpy as np
import pandas as pd

from convexreg.core.arguments import as_floats, as_vector
from convexreg.core.data import Data, Names
from convexreg.core.flattened import Flattened
from convexreg.core.types import Array


def are_lists(groups: Any) -> bool:
    """Whether groups are given as lists of columns, and not as a label for each column."""
    is_sequence = isinstance(groups, list | tuple | np.ndarray) and len(groups) > 0
    return is_sequence and all(isinstance(group, list | tuple | np.ndarray) for group in groups)


def _columns(group: Any, data: Data, argument: str) -> Array:
    """The positions of a group's columns, from their names or else their positions."""
    group = list(group)
    found = pd.Index(data.names or []).get_indexer(group)
    if (found < 0).any():
        found = pd.RangeIndex(data.p).get_indexer(pd.Index(group, object))
    if not group or (found < 0).any() or len(set(found)) < len(group):
        raise ValueError(f"{argument}: {group} must be distinct names or positions of columns.")
    return found


def group_members(groups: Any, data: Data, argument: str) -> tuple[list[Any], Array, Array]:
    """The labels in sorted order, the columns group by group, and where each group starts."""
    if isinstance(groups, str) and groups == "columns":
        p = data.shape[0]
        names = (data.data if isinstance(data, Flattened) else data).names
        return list(names or range(p)), np.arange(data.p), np.arange(p + 1) * (data.p // p)
    if isinstance(data, Flattened):
        return _entry_groups(groups, data, argument)
    if are_lists(groups):
        lists = [_columns(group, data, argument) for group in groups]
        return list(range(len(lists))), np.concatenate(lists), np.cumsum([0, *map(len, lists)])
    labels = data.by_name(groups, argument, None) if isinstance(groups, dict) else groups
    if np.shape(labels) != (data.p,):
        raise ValueError(f"{argument} needs a label for each of the {data.p} columns of X.")
    return _by_labels(labels, argument)


def _entry_groups(groups: Any, data: Flattened, argument: str) -> tuple[list[Any], Array, Array]:
    """An array shaped as the coefficients labels each entry. Other groups are each output's own."""
    if isinstance(groups, np.ndarray) and groups.shape == data.shape:
        return _by_labels(groups.ravel(), argument)
    (labels, members, starts), count = group_members(groups, data.data, argument), data.shape[1]
    entries = [count * own + k for own in np.split(members, starts[1:-1]) for k in range(count)]
    repeated = [label for label in labels for _ in range(count)]
    return repeated, np.concatenate(entries), np.cumsum([0, *map(len, entries)])


def _by_labels(labels: Any, argument: str) -> tuple[list[Any], Array, Array]:
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "i":
        names = np.unique_values(labels)
        names.sort()
        codes = names.searchsorted(labels)
    else:
        # As objects, mixed labels keep their types.
        codes, names = pd.factorize(np.asarray(labels, object), sort=True)
    if not len(names):
        raise ValueError(f"{argument} puts no column in a group.")
    members = codes.argsort(kind="stable")[np.count_nonzero(codes < 0) :]
    return names.tolist(), members, codes[members].searchsorted(np.arange(len(names) + 1))


def sorted_labels(groups: Any) -> list[Any] | None:
    """The groups' labels in sorted order, if they are written in another."""
    if are_lists(groups):
        return None
    written = np.asarray(list(groups.values()) if isinstance(groups, dict) else groups, object)
    if written.ndim != 1:
        return None
    codes, labels = pd.factorize(written, sort=True)
    return None if (np.diff(pd.unique(codes[codes >= 0])) > 0).all() else labels.tolist()


def by_label(weights: Any, groups: Any) -> Any:
    """Weights in the sorted order of the groups' labels: as a mapping, if that could be misread."""
    if np.ndim(weights) and (labels := sorted_labels(groups)) and len(labels) == len(weights):
        table = np.reshape(weights, (len(labels), -1))
        return dict(
            zip(labels, (table if table.shape[1] > 1 else table[:, 0]).tolist(), strict=True)
        )
    return weights


def entry_weights(weights: Any, labels: list[Any], argument: str, each: str) -> Array:
    """A weight for each label, from None, a number, a sequence or a mapping."""
    if isinstance(weights, dict):
        known = set(labels)
        if unknown := [key for key in weights if key not in known]:
            raise ValueError(f"{argument} names {unknown}, but each key must be a {each}.")
        weights = [weights.get(label, 1.0) for label in labels]
        if (count := len(labels) // len(known)) > 1 and labels[0] == labels[1]:
            # A label has a weight for each output, or one for all.
            weights = [np.resize(each, count)[k % count] for k, each in enumerate(weights)]
    return np.ones(len(labels)) if weights is None else per_label(weights, labels, argument, each)


def per_label(value: Any, labels: list[Any], argument: str, each: str) -> Array:
    """A float for each label. Where outputs repeat the labels, one may be given for all copies."""
    array = as_floats(value, argument)
    if array.shape in ((), (len(labels),), (len(labels), 1)):
        return as_vector(array, len(labels), argument, each)
    codes, distinct = pd.factorize(pd.Series(labels, dtype=object))
    if array.ndim == 2 and array.size == len(labels):
        table = codes.reshape(array.shape)
        if (table == table[:, :1]).all() or (table == table[:1]).all():
            return array.ravel()
    return as_vector(array, len(distinct), argument, each)[codes]


def column_labels(names: Names, p: int) -> list[Any]:
    return [f"x{j}" for j in range(p)] if names is None else list(names)


def entry_labels(names: Names, p: int, outputs: pd.Index | None) -> list[Any]:
    """A label for each entry of ``coef.ravel()``."""
    labels = column_labels(names, p)
    return labels if outputs is None else [f"{j} [{k}]" for j in labels for k in outputs]


def in_any_output(values: Array) -> Array:
    """For each entry of a vector or row of a matrix, whether it is anything but zero."""
    return values.reshape(len(values), -1).any(axis=1)
