"""The coefficient functions of a varying-coefficient fit."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from convexreg.core.types import Array
from convexreg.plots.style import COLORS, GREY, open_frame, plain

COLOR_OF = {"varying": COLORS[0], "constant": COLORS[1], "zero": GREY}
#: The most marks in a rug. More rows are thinned to their quantiles.
MARKS = 500


def coefficient_functions(
    curves: pd.DataFrame, structure: Array, index_values: Array, ax: Any = None
) -> Array:
    """A panel for each column of ``curves``, over a rug that shows where the data lie."""
    count = curves.shape[1]
    panels = _panels(count) if ax is None else np.ravel(ax)
    if len(panels) < count:
        raise ValueError(f"ax must hold {count} axes, one a covariate, but has {len(panels)}.")
    rug = np.quantile(index_values, np.linspace(0, 1, min(len(index_values), MARKS)))
    for panel, (name, curve), kind in zip(panels, curves.items(), structure, strict=False):
        panel.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
        panel.plot(curves.index, curve.to_numpy(), color=COLOR_OF[kind], linewidth=2)
        below = panel.get_xaxis_transform()
        panel.vlines(rug, 0, 0.03, transform=below, color="black", linewidth=0.5, alpha=0.3)
        panel.margins(y=0.12)
        if kind == "zero":
            panel.set_yticks([0])
        panel.set_title(f"{plain(name)}: {kind}", fontsize="medium")
        panel.set(xlabel=plain(curves.index.name), ylabel="coefficient")
    return panels[:count]


def _panels(count: int) -> Array:
    columns = min(count, 3 if count <= 9 and count != 4 else 4)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(3.2 * columns, 2.6 * rows), layout="constrained")
    panels = np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)])
    for panel in panels:
        open_frame(panel)
    return panels
