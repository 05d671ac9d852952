"""What a notebook shows of a fit, a path and a tuning."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from convexreg.core.display import html

if TYPE_CHECKING:
    from convexreg.results.fit import Fit
    from convexreg.results.path import Path, Tuning

#: With more coefficients than this, a table leaves out the zeros.
SHOWN = 12


def fit_html(fit: "Fit", opening: str = "Fit") -> str:
    table = fit.summary()
    if len(fit.coef) > SHOWN:
        table = table[table["selected"].to_numpy()]
    title = (
        f"{opening}: {fit.status}, objective {fit.objective:.6g}, "
        f"{np.count_nonzero(fit.coef)} of {len(fit.coef)} non-zero, solver {fit.solver}"
    )
    return html(title, table[["coef"]])


def tuning_html(tuning: "Tuning") -> str:
    alpha = ", ".join(f"{alpha:.4g}" for alpha in np.ravel(tuning.alpha))
    cap = " (at the cap on the model's size)" if tuning.at_cap else ""
    return fit_html(tuning.best, f"Strength {alpha} by {tuning.criterion.upper()}{cap}")


def path_html(path: "Path", labels: list[Any]) -> str:
    """The path's ends, and the strengths at which the selection changes."""
    live = path.coefs != 0
    changes = np.diff(live.astype(int), axis=0, prepend=0)
    rows = np.union1d(np.flatnonzero(changes.any(axis=1)), [0, len(live) - 1])

    def names(changed: Any) -> str:
        columns = np.flatnonzero(changed)
        more = f" and {len(columns) - 4} more" * (len(columns) > 4)
        return ", ".join(str(labels[j]) for j in columns[:4]) + more

    alphas = path.alphas.reshape(len(live), -1)[rows]
    heads = ["alpha"] if alphas.shape[1] == 1 else [f"alpha {k + 1}" for k in range(len(alphas.T))]
    table = pd.DataFrame(alphas, rows, heads)
    table["objective"], table["non-zero"] = path.objectives[rows], live[rows].sum(axis=1)
    table["enter"] = [names(changes[row] > 0) for row in rows]
    table["leave"] = [names(changes[row] < 0) for row in rows]
    return html(f"Path: {len(live)} strengths, {live.shape[1]} columns", table)
