"""Coefficients and scores against the strength."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.isotonic import isotonic_regression

from convexreg.core.labels import entry_labels
from convexreg.core.types import Array
from convexreg.plots.style import COLORS, GREY, Style, axes, legend_above, plain, short
from convexreg.plots.units import units_of
from convexreg.results import Path, Tuning


def path(
    result: Path | Tuning,
    *,
    along: int = 0,
    held: Any = None,
    max_names: int = 10,
    standardize: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each coefficient against the falling strength.

    Parameters
    ----------
    result
        A `Path`, or a `Tuning`, whose choice is then marked.
    along, held
        With two strengths: the one that varies, 0 or 1, and the value of the other. That is the
        nearest on the grid; by default the chosen one, or for a `Path` the least.
    max_names
        How many coefficients get a colour and a name: those of the largest effects at the chosen
        strength, and then along the path. The rest are grey.
    standardize
        Whether to draw each coefficient times the standard deviation of its column. By default
        that is done where the columns' units differ.

    Examples
    --------
    >>> import convexreg as cr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = cr.path(cr.Model(cr.Squared(), cr.L1()), X, y).plot(max_names=2)
    >>> sorted(text.get_text() for text in ax.texts)
    ['bmi', 's5']
    """
    if not isinstance(result, Path | Tuning):
        raise TypeError(f"result must be a Path or a Tuning, not {result!r}.")
    fits = result.path if isinstance(result, Tuning) else result
    grid, names = _grid(fits)
    if along not in range(len(names)):
        raise ValueError(f"along must be one of {list(range(len(names)))}, not {along!r}.")
    chosen = np.ravel(result.alpha) if isinstance(result, Tuning) else None
    others = np.delete(grid, along, axis=1)
    if held is None:
        held = others.min(axis=0) if chosen is None else np.delete(chosen, along)
    nearest = others[np.abs(others - held).sum(axis=1).argmin()]
    rows = (others == nearest).all(axis=1)
    units = units_of(fits, fits.coefs.shape[1], standardize)
    alphas, factors = grid[rows, along], units.of_entries(fits.coefs[0])
    coefs = fits.coefs[rows].reshape(len(alphas), -1) * factors
    if fits.stepwise and len(alphas) > 1:
        alphas, coefs = alphas.repeat(2)[:-1], coefs.repeat(2, axis=0)[1:]

    ax = axes(ax)
    live = np.flatnonzero(coefs.any(axis=0))
    sizes = [np.abs(coefs[:, live]).sum(axis=0)]
    if isinstance(result, Tuning):
        sizes.append(np.abs(result.best.coef.ravel() * factors)[live])
    order = live[np.lexsort(np.negative(sizes))]
    named = sorted(order[:max_names], key=lambda j: coefs[-1, j])
    rest = [np.column_stack([alphas, coefs[:, j]]) for j in order[max_names:]]
    _strength_axis(ax, alphas, names[along])
    ax.add_collection(LineCollection(rest, colors=GREY, linewidths=0.6, alpha=0.6, zorder=1))
    ax.axhline(0, color="black", linewidth=0.5, zorder=0)
    marker = "o" if len(alphas) < 6 else None
    colors = [COLORS[k % len(COLORS)] for k in range(len(named))]
    for j, color in zip(named, colors, strict=True):
        ax.plot(alphas, coefs[:, j], color=color, marker=marker)
    if chosen is not None:
        ax.axvline(chosen[along], color="black", linestyle=":", linewidth=1)
    ax.autoscale_view()
    ax.set_ylabel(units.label)
    if len(names) > 1:
        fixed = zip(np.delete(names, along), nearest, strict=True)
        ax.set_title(", ".join(f"{name} = {value:.3g}" for name, value in fixed), fontsize="medium")
    labels = entry_labels(fits.feature_names, fits.coefs.shape[1], fits.outputs)
    name_ends(ax, alphas[-1], coefs[-1, named], [short(labels[j]) for j in named], colors)
    return ax


def tuning(result: Tuning, *, ax: Axes | None = None) -> Axes:
    """Draw the criterion against the strength, or as a map over two, and mark the choice.

    If only other parameters were tuned, it draws the score of each setting.

    >>> import convexreg as cr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> cr.tune(cr.Model(cr.Squared(), cr.L1()), X, y).plot().get_ylabel()
    'QBIC'
    """
    if not isinstance(result, Tuning):
        raise TypeError(f"result must be a Tuning, not {result!r}.")
    ax = axes(ax)
    criterion = "cross-validated loss" if result.criterion == "cv" else result.criterion.upper()
    if result.alpha is None and result.settings is not None:
        return _settings(ax, result.settings, plain(criterion))
    grid, names = _grid(result.path)
    scores = np.where(np.isfinite(result.scores), result.scores, np.nan)
    if len(names) > 1:
        return _map(ax, grid, names, scores, result.alpha, criterion)
    alphas = grid[:, 0]
    _strength_axis(ax, alphas, names[0])
    ax.plot(alphas, scores, color=COLORS[0], marker="o", markersize=2.5)
    if (errors := result.standard_errors) is not None:
        band: Style = {"color": COLORS[0], "alpha": 0.2, "linewidth": 0}
        ax.fill_between(
            alphas, scores - errors, scores + errors, label="± 1 standard error", **band
        )
    if np.isnan(scores).any():
        band = {"color": GREY, "alpha": 0.2, "linewidth": 0, "transform": ax.get_xaxis_transform()}
        ax.fill_between(alphas, 0, 1, np.isnan(scores), label="beyond the cap on size", **band)
    size = np.count_nonzero(result.best.coef)
    label = f"chosen: {result.alpha:.3g}, with {size} non-zero"
    ax.axvline(result.alpha, color=COLORS[1], linestyle="--", label=label)
    ax.set_ylabel(criterion)
    legend_above(ax)
    return ax


def _settings(ax: Axes, settings: pd.DataFrame, label: str) -> Axes:
    scores, values = settings["score"], settings.drop(columns=["alpha", "score"])
    ax.plot(scores, settings.index, "o", color=COLORS[0])
    ax.plot(scores.min(), scores.idxmin(), "o", color=COLORS[1], label="chosen")
    names = [plain(", ".join(map(str, row))) for row in values.itertuples(index=False)]
    ax.set_yticks(settings.index, names)
    ax.set(xlabel=label, ylabel=plain(", ".join(values.columns)))
    legend_above(ax)
    return ax


def _grid(fits: Path) -> tuple[Array, list[str]]:
    """The strengths with a column each, and their names."""
    grid, model = fits.alphas.reshape(len(fits.coefs), -1), fits.model
    if grid.shape[1] == 1:
        return grid, ["strength α"]
    terms = [model.penalties[place] for place in model.unset_strengths]
    return grid, [plain(f"α{k + 1} ({type(term).__name__})") for k, term in enumerate(terms)]


def _strength_axis(ax: Axes, alphas: Array, label: str) -> None:
    """Logarithmic and falling; linear below the least positive strength if one is zero."""
    if alphas.all():
        ax.set_xscale("log")
    elif alphas.any():
        least = 10 ** np.floor(np.log10(alphas[alphas > 0].min()))
        ax.set_xscale("symlog", linthresh=least, linscale=0.5)
    ax.xaxis.set_inverted(True)
    ax.margins(x=0.02)
    ax.set_xlabel(label)


def name_ends(ax: Axes, x: float, ends: Array, labels: list[str], colors: list[Any]) -> None:
    """Write names beside the axes, each as near to the end of its line as the others allow."""
    if not labels:
        return
    low, high = ax.get_ylim()
    points = ax.get_window_extent().height * 72 / ax.figure.dpi
    gap = min(12 / points, 1 / len(labels))
    # Heights a gap apart are a rising sequence once the gaps are taken out.
    gaps = gap * np.arange(len(labels))
    wanted = (ends - low) / (high - low) - gaps
    heights = isotonic_regression(wanted, y_min=gap / 2, y_max=1 - gaps[-1] - gap / 2 + 1e-9) + gaps
    for end, height, label, color in zip(ends, heights, labels, colors, strict=True):
        ax.annotate(
            label,
            (x, end),
            (1.04, height),
            textcoords="axes fraction",
            va="center",
            fontsize=min(9, 0.8 * gap * points),
            arrowprops={
                "arrowstyle": "-",
                "color": color,
                "lw": 0.7,
                "relpos": (0, 0.5),
                "shrinkA": 0,
                "patchA": None,
            },
        )


def _map(ax: Axes, grid: Array, names: list[str], scores: Array, chosen: Any, label: str) -> Axes:
    """A cell for each pair of the first two strengths, at the best of any others."""
    table = pd.Series(scores).groupby([grid[:, 1], grid[:, 0]]).min().unstack()
    cells = ax.imshow(table, cmap="cividis", origin="lower", aspect="auto")
    ax.figure.colorbar(cells, ax=ax, label=label)
    for axis, values in (ax.xaxis, table.columns), (ax.yaxis, table.index):
        ticks = range(0, len(values), -(-len(values) // 6))
        axis.set_ticks(ticks, [f"{values[k]:.2g}" for k in ticks])
    place: Any = table.columns.get_loc(chosen[0]), table.index.get_loc(chosen[1])
    ax.plot(*place, "*", color="white", markeredgecolor="black", markersize=15)
    title = "chosen: " + ", ".join(f"{alpha:.3g}" for alpha in chosen)
    ax.set_title(
        title + " (blank: beyond the cap on size)" * bool(np.isnan(scores).any()), fontsize="medium"
    )
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax
