"""A simulation study's means, with their Monte Carlo errors."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from convexreg.plots.style import (
    Style,
    axes,
    dodge,
    legend_beside,
    plain,
    rows,
    series,
    set_height,
    short,
)


def study(result: Any, metric: str | None = None, *, ax: Axes | None = None, **where: Any) -> Axes:
    """Draw one metric of a `Study` for every method, with two Monte Carlo errors either way.

    If one numeric setting varies, the methods are lines against it. Otherwise each cell is a row.

    Parameters
    ----------
    metric
        By default the first.
    **where
        Settings to hold, such as ``n=100``.

    Examples
    --------
    >>> import convexreg as cr
    >>> methods = {"lasso": cr.Model(cr.Squared(), cr.L1(0.1)), "OLS": cr.Model(cr.Squared())}
    >>> sizes = {"n": [30, 60]}
    >>> result = cr.studies.run(cr.studies.linear, methods, settings=sizes, replications=5)
    >>> result.plot("zeros_found").get_xlabel()
    'n'
    """
    table = _chosen(result.table, metric, where)
    settings = table.iloc[:, : table.columns.get_loc("method")]
    varying: list[Any] = [
        name for name in settings if settings[name].astype(str).nunique(dropna=False) > 1
    ]
    label = plain(table["metric"].iloc[0]) + " (mean ± 2 Monte Carlo errors)"
    methods = table.groupby("method", sort=False)
    grow, ax = ax is None, axes(ax)

    if len(varying) == 1 and settings[varying[0]].dtype.kind in "iuf":
        for k, (method, own) in enumerate(methods):
            own = own.sort_values(varying[0])
            style: Style = series(k) | {"capsize": 2, "markersize": 5, "label": short(method)}
            ax.errorbar(own[varying[0]], own["mean"], 2 * own["mc_error"], **style)
        if (values := settings[varying[0]].dropna().unique()).size <= 5:
            ax.set_xticks(values)
        ax.set(xlabel=plain(varying[0]), ylabel=label.replace(" (", "\n("))
    else:
        for k, (method, own) in enumerate(methods):
            shift = dodge(k, methods.ngroups, 0.7)
            y = np.arange(len(own)) + shift if varying else np.full(len(own), k)
            style = series(k) | {"linestyle": "none", "markersize": 5, "label": short(method)}
            ax.errorbar(own["mean"], y, xerr=2 * own["mc_error"], **style)
        cells = [_name(cell) for cell in own[varying].to_dict("records")]
        rows(ax, cells if varying else [short(method) for method, _ in methods], grow)
        for border in range(1, len(cells)):
            ax.axhline(border - 0.5, color="0.9", linewidth=0.8)
        if grow and varying:
            height = 1.0 + len(cells) * max(0.3, 0.11 * methods.ngroups)
            set_height(ax, max(height, 0.8 + 0.25 * methods.ngroups))
        ax.set_xlabel(label)
    if varying:
        legend_beside(ax)
    return ax


def _chosen(table: pd.DataFrame, metric: str | None, where: dict[str, Any]) -> pd.DataFrame:
    settings = list(table.columns[: table.columns.get_loc("method")])
    if unknown := [name for name in where if name not in settings]:
        raise ValueError(f"The study has no settings {unknown}. It has {settings}.")
    metric = table["metric"].iloc[0] if metric is None else metric
    for name, value in {"metric": metric, **where}.items():
        matches = np.array([np.array_equal(entry, value) for entry in table[name]])
        if not matches.any():
            raise ValueError(f"{name} must be one of {table[name].drop_duplicates().tolist()}.")
        table = table[matches]
    return table


def _name(cell: dict[Any, Any]) -> str:
    """Labels speak for themselves; a number needs the name of its setting."""
    given = {name: value for name, value in cell.items() if np.ndim(value) or not pd.isna(value)}
    values = {name: f"{v:g}" if isinstance(v, float) else v for name, v in given.items()}
    parts = (v if isinstance(given[name], str) else f"{name} = {v}" for name, v in values.items())
    return short(", ".join(parts), 40)
