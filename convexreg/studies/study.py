"""A study's outcome, and the ways in which it is shown."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from convexreg.core.display import html


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The outcome of `run`. Each of its DataFrames starts with a column for each setting.

    Attributes
    ----------
    table
        A row for each cell, method and metric: the ``mean`` over the ``runs`` that succeeded, its
        standard error ``mc_error``, and the count of ``failures``.
    values
        A row for each cell, replication and method, with a column a metric; NaN where it failed.
    failures
        A row for each failure, with its ``replication``, ``method`` and ``message``.
    """

    table: pd.DataFrame
    values: pd.DataFrame
    failures: pd.DataFrame

    def summary(self, digits: int = 3) -> pd.DataFrame:
        """The table as a paper prints it: a column a metric, and cells of "mean (error)"."""
        table = self.table
        keys = list(table.columns[: table.columns.get_loc("metric")])
        metrics = list(table["metric"].unique())
        pairs = zip(table["mean"], table["mc_error"], strict=True)
        cells = np.reshape([_with_error(*pair, digits) for pair in pairs], (-1, len(metrics)))
        labels = table.iloc[:: len(metrics)][keys]
        # A setting can be a list or an array, which an index cannot hold.
        wide = labels.map(lambda label: label if is_hashable(label) else str(label)).set_index(keys)
        wide[metrics] = cells
        if len(self.failures):
            wide["failures"] = table["failures"].to_numpy().reshape(cells.shape).max(axis=1)
        return wide

    def plot(self, metric: str | None = None, ax: Any = None, **where: Any) -> Any:
        """One metric for every method: see `convexreg.plots.study`."""
        from convexreg import plots

        return plots.study(self, metric, ax=ax, **where)

    def _repr_html_(self) -> str:
        return html("Means, with their Monte Carlo errors", self.summary(), max_rows=60)

    def __repr__(self) -> str:
        return repr(self.table)


def _with_error(mean: float, error: float, digits: int) -> str:
    decimals = max(digits - 1 - math.floor(math.log10(abs(mean))), 0) if abs(mean) > 0 else 0
    return f"{mean:.{decimals}f} ({error:.{decimals}f})" if error > 0 else f"{mean:.{digits}g}"
