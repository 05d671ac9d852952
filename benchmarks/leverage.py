"""A whole tuned WNEXP fit, beside the one scikit-learn fit that its leverage weights would need."""

from argparse import Namespace
from functools import partial

from sklearn.covariance import MinCovDet

import convexreg as cr
from benchmarks import data
from benchmarks.measure import measure
from benchmarks.report import Row, Table, verdict


def wnexp(options: Namespace) -> Table:
    rows: list[Row] = []
    for n, p in options.sizes or [(200, 8)]:
        X, y = data.simulated(n, p, options.correlation, options.seed)
        # The true effects must be positive, or the constraint would leave little to fit.
        X = X * (2.0 * (X.T @ (y - y.mean()) > 0) - 1)
        calls = {
            "tune(wnexp())": partial(cr.tune, cr.methods.wnexp(), X, y),
            "robust_distances": partial(cr.robust_distances, X),
            "MinCovDet": partial(MinCovDet(random_state=0).fit, X),
        }
        times = {name: measure(call, options.budget, True).seconds for name, call in calls.items()}
        rows += [{"size": f"{n}x{p}", "call": name, "ms": 1e3 * s} for name, s in times.items()]
        ratio = times["MinCovDet"] / times["tune(wnexp())"]
        rows[-1] |= {"ratio": ratio, "goal": verdict(ratio >= 0.5, "0.5x")}
    return Table("One tuned WNEXP fit", rows, [])
