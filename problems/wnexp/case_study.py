"""Tracking the S&P 500 with few of 20 of its members, standing in for the paper's index.

The closing prices ship with skfolio. Each window has 115 trading days, of which the first two
thirds train, and is standardised by those.
"""

from importlib.metadata import distribution

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import convexreg as cr
from convexreg.plots.style import COLORS, GREY, open_frame

DAYS, TRAINING = 115, 77
METHODS = {
    "WNEXP": cr.methods.wnexp(),
    "NEXP": cr.methods.nexp(),
    "NLS": cr.methods.nonnegative_adaptive_lasso(),
    "NNLS": cr.Model(cr.Squared(), constraints=[cr.NonNegative()]),
}


def windows() -> list[pd.DataFrame]:
    """Disjoint windows, the latest last. The index is the column ``SP500``."""
    folder = distribution("skfolio").locate_file("skfolio/datasets/data")
    files = (f"{folder}/sp500_{name}.csv.gz" for name in ("dataset", "index"))
    prices = pd.concat([pd.read_csv(f, index_col=0, parse_dates=True) for f in files], axis=1)
    raw = (prices[first : first + DAYS] for first in range(len(prices) % DAYS, len(prices), DAYS))
    return [(w - w[:TRAINING].mean()) / w[:TRAINING].std().replace(0, 1) for w in raw]


def track(model: cr.Model, window: pd.DataFrame) -> tuple[cr.Fit, pd.Series]:
    """The fit to the training days, and its portfolio's value on all days."""
    X, y = window.drop(columns="SP500"), window["SP500"]
    fit = cr.Regressor(model).fit(X[:TRAINING], y[:TRAINING]).fit_
    return fit, pd.Series(fit.predict(X), window.index)


def compare(periods: list[pd.DataFrame]) -> pd.DataFrame:
    """Medians over the windows."""
    rows = []
    for window in periods:
        for name, model in METHODS.items():
            fit, value = track(model, window)
            squares = np.square(value - window["SP500"])
            inside, outside = squares[:TRAINING].mean(), squares[TRAINING:].mean()
            rows.append((name, len(fit.selected), inside, outside))
    table = pd.DataFrame(rows, columns=["method", "stocks", "MSE in sample", "MSE out of sample"])
    return table.groupby("method", sort=False).median()


def draw(window: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    ax = figure.add_subplot(ylabel="standardised closing price")
    ax.plot(window["SP500"], color="black", lw=2, label="S&P 500")
    for (name, model), color in zip(METHODS.items(), COLORS, strict=False):
        fit, value = track(model, window)
        ax.plot(value, color=color, lw=1, label=f"{name}, {len(fit.selected)} stocks")
    ax.axvline(window.index[TRAINING], color=GREY, ls=":", label="end of training")
    open_frame(ax)
    figure.legend(loc="outside right upper", frameon=False)
    return figure
