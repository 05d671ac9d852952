"""Pictures of a fit with several outputs."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from convexreg.core.arguments import as_vector
from convexreg.core.data import check_rows
from convexreg.core.formulas import read_formula
from convexreg.core.frames import as_pandas
from convexreg.core.labels import column_labels
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.plots.paths import name_ends
from convexreg.plots.style import COLORS, GREY, axes, short
from convexreg.plots.units import units_of
from convexreg.results import Fit, Tuning

#: A fan is drawn at so many points, each an average over at most so many rows.
POINTS, ROWS = 60, 500


def fan(
    fit: Fit | Tuning, X: Any, y: Any = None, *, along: Any = 0, ax: Axes | None = None
) -> Axes:
    """Draw the fitted quantiles of all levels against one column of X.

    Parameters
    ----------
    fit
        A `Fit` or a `Tuning` of a loss with several levels.
    X, y
        Rows as `Fit.predict` takes them, and their response or formula if the points are wanted.
    along
        The name or position of the column. What a formula makes of it, such as a spline, follows
        it, and the quantiles are averaged over the other columns.
    ax
        The axes to draw on.

    Examples
    --------
    >>> import convexreg as cr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> fit = cr.fit(cr.Model(cr.Quantile([0.1, 0.5, 0.9])), X, y)
    >>> [text.get_text() for text in cr.plots.fan(fit, X, y, along="bmi").texts]
    ['0.1', '0.5', '0.9']
    """
    fit, taus = _with_levels(fit)
    table = as_pandas(X)
    if not isinstance(table, pd.DataFrame | dict):
        rows = dense(check_rows(X, fit.feature_names, None, len(fit.coef)))
        table = pd.DataFrame(rows, columns=column_labels(fit.feature_names, len(fit.coef)))
    table = pd.DataFrame(table)
    if along not in table.columns:
        if along not in range(table.shape[1]):
            raise ValueError(f"along must be the name or the position of a column, not {along!r}.")
        along = table.columns[along]
    x, order = as_vector(table[along], len(table), "along", "row of X"), np.argsort(taus)
    points, some = np.linspace(x.min(), x.max(), POINTS), table.iloc[:: -(-len(table) // ROWS)]
    grid = pd.concat([some] * POINTS, ignore_index=True)
    grid[along] = points.repeat(len(some))
    curves = fit.predict(grid, offset=0).reshape(POINTS, len(some), -1).mean(axis=1)
    curves, taus, ax = curves[:, order], taus[order], axes(ax)
    if y is not None:
        y = read_formula(y, table)[2] if isinstance(y, str) else y
        values = as_vector(y, len(x), "y", "row of X")
        ax.scatter(x, values, 8, color=GREY, alpha=0.6, linewidths=0, rasterized=len(x) > 5000)
    for low, high in zip(curves.T[: len(taus) // 2], curves.T[::-1], strict=False):
        ax.fill_between(points, low, high, color=COLORS[0], alpha=0.4 / len(taus), linewidth=0)
    colors = [colormaps["viridis"](0.85 * tau) for tau in taus]
    for curve, color in zip(curves.T, colors, strict=True):
        ax.plot(points, curve, color=color)
    ax.margins(x=0.02)
    ax.set(xlabel=short(along), ylabel="fitted quantile")
    named = np.unique(np.linspace(0, len(taus) - 1, 11).round().astype(int))
    labels = [f"{taus[k]:.3g}" for k in named]
    name_ends(ax, points[-1], curves[-1, named], labels, [colors[k] for k in named])
    return ax


def levels(
    fit: Fit | Tuning,
    *,
    max_names: int = 10,
    standardize: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each coefficient against the quantile level. A flat line is a pure shift of y.

    Parameters
    ----------
    fit
        A `Fit` or a `Tuning` of a loss with several levels.
    max_names, standardize, ax
        As in `path`.

    Examples
    --------
    >>> import convexreg as cr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> fit = cr.fit(cr.Model(cr.Quantile([0.1, 0.5, 0.9])), X, y)
    >>> cr.plots.levels(fit).get_xlabel()
    'level τ'
    """
    fit, taus = _with_levels(fit)
    units, order = units_of(fit, len(fit.coef), standardize), np.argsort(taus)
    coefs, taus, ax = fit.coef[:, order] * units.factors[:, None], taus[order], axes(ax)
    sizes = np.abs(coefs).mean(axis=1)
    live = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    named = sorted(live[:max_names], key=lambda j: coefs[j, -1])
    ax.plot(taus, coefs[live[max_names:]].T, color=GREY, linewidth=0.6, alpha=0.6)
    ax.axhline(0, color="black", linewidth=0.5, zorder=0)
    colors = [COLORS[k % len(COLORS)] for k in range(len(named))]
    for j, color in zip(named, colors, strict=True):
        ax.plot(taus, coefs[j], color=color, marker="o" if len(taus) < 20 else "", markersize=3)
    ax.margins(x=0.02)
    ax.set(xlabel="level τ", ylabel=units.label)
    labels = column_labels(fit.feature_names, len(coefs))
    name_ends(ax, taus[-1], coefs[named, -1], [short(labels[j]) for j in named], colors)
    return ax


def _with_levels(result: Any) -> tuple[Fit, Array]:
    fit = result.best if isinstance(result, Tuning) else result
    if not isinstance(fit, Fit) or fit.outputs is None or fit.outputs.name != "level":
        raise TypeError("fit must be a fit at several levels, as of Quantile([0.1, 0.5, 0.9]).")
    return fit, fit.outputs.to_numpy()
