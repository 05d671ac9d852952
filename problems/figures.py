"""The figure that most studies need: each method's mean score, cell by cell."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from convexreg.plots.style import dodge, open_frame, series


def scores(table: pd.DataFrame, metric: str, by: list[str]) -> Figure:
    """Means from a study's table with two Monte Carlo errors either side, on a log scale."""
    table = table[table["metric"] == metric]
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    ax = figure.add_subplot(yscale="log", ylabel=metric, xlabel=", ".join(by))
    methods = table.groupby("method", sort=False)
    for k, (name, rows) in enumerate(methods):
        places = np.arange(len(rows)) + dodge(k, len(methods))
        style = series(k) | {"linestyle": "none"}
        ax.errorbar(places, rows["mean"], 2 * rows["mc_error"], label=name, **style)
    cells = table[by].drop_duplicates().astype(str).agg("\n".join, axis=1)
    ax.set_xticks(range(len(cells)), cells)
    open_frame(ax)
    figure.legend(loc="outside right upper", frameon=False)
    return figure
