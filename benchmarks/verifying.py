"""What `verify` costs, in fits of the same model."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

import convexreg as cr
from benchmarks import data
from benchmarks.comparison import SIZES
from benchmarks.measure import measure
from benchmarks.report import Row, Table, verdict
from convexreg.core.types import Array

MOST_FITS = 3

#: Each makes a model for p columns.
MODELS: dict[str, Callable[[int], cr.Model]] = {
    "lasso": lambda p: cr.Model(cr.Squared(), cr.L1()),
    "median lasso": lambda p: cr.Model(cr.Quantile(0.5), cr.L1()),
    "Huber lasso": lambda p: cr.Model(cr.Huber(1.0), cr.L1()),
    "group lasso": lambda p: cr.Model(cr.Squared(), cr.L1(groups=np.arange(p) // 5)),
    "sum-to-one lasso": lambda p: cr.Model(cr.Squared(), cr.L1(), [cr.Equality(np.ones(p), 1)]),
    "SCAD": lambda p: cr.Model(cr.Squared(), cr.SCAD()),
}


def cost(options: Namespace) -> Table:
    rows = []
    for n, p in options.sizes or SIZES:
        X, y = data.simulated(n, p, options.correlation, options.seed)
        for name, make in MODELS.items():
            top = cr.path(make(p).with_params(constraints=()), X, y, n_alphas=1).alphas[0]
            model = make(p).with_params(penalty__alpha=top * (0.3 if p > n else 0.1))
            rows.append({"size": f"{n}x{p}", "model": name} | _row(model, X, y, options.budget))
    note = (
        "In fits: verify on the minimum, on the fit at twice the strength, and on that with its "
        "reason read. The goal is for the first two."
    )
    return Table("The cost of verify", rows, [note])


def _row(model: cr.Model, X: Array, y: Array, budget: float) -> Row:
    def seconds(call: Callable[[], Any]) -> float:
        return measure(call, budget / 2, warm_up=True).seconds

    right = cr.fit(model, X, y)
    wrong = cr.fit(model.with_params(penalty__alpha=2 * model.strengths[0, 0]), X, y)
    fit = seconds(lambda: cr.fit(model, X, y))
    fits = {
        "right": seconds(lambda: cr.verify(model, X, y, right)) / fit,
        "wrong": seconds(lambda: cr.verify(model, X, y, wrong)) / fit,
    }
    return {
        "fit ms": 1e3 * fit,
        **fits,
        "with reason": seconds(lambda: cr.verify(model, X, y, wrong).reason) / fit,
        "goal": verdict(max(fits.values()) <= MOST_FITS, f"{MOST_FITS} at most"),
    }
