"""The figure that most studies need: each method's mean score, cell by cell."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from convexreg.plots.style import COLORS, MARKERS


def scores(table: pd.DataFrame, metric: str, by: list[str]) -> Figure:
    """Means from a study's table with two Monte Carlo errors either side, on a log scale."""
    table = table[table["metric"] == metric]
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    ax = figure.add_subplot(yscale="log", ylabel=metric, xlabel=", ".join(by))
    methods = table.groupby("method", sort=False)
    for k, (name, rows) in enumerate(methods):
        places = np.arange(len(rows)) + 0.6 * ((k + 0.5) / len(methods) - 0.5)
        style = {"marker": MARKERS[k % len(MARKERS)], "color": COLORS[k % len(COLORS)]}
        ax.errorbar(places, rows["mean"], 2 * rows["mc_error"], ls="", label=name, **style)
    cells = table[by].drop_duplicates().astype(str).agg("\n".join, axis=1)
    ax.set_xticks(range(len(cells)), cells)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure
