"""Every published method through every verb, to find the slowest corners."""

import inspect
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import convexreg as cr
from benchmarks import data
from benchmarks.measure import measure
from benchmarks.report import Row, Table

SIZES = [(90, 7), (1500, 40)]


def methods(p: int) -> dict[str, cr.Model]:
    """Each function of ``cr.methods``, with a prior or error variances where it needs them."""
    given = {"R": np.ones(p), "r": 1.0, "cov": 0.5, "x_var": 0.05}
    found = {}
    for name, function in inspect.getmembers(cr.methods, inspect.isfunction):
        takes = inspect.signature(function).parameters
        found[name] = function(**{key: given[key] for key in given if key in takes})
    return found


def sweep(options: Namespace) -> Table:
    rows = []
    for n, p in options.sizes or SIZES:
        X, y = data.simulated(n, p, options.correlation, options.seed)
        rows += [
            {"size": f"{n}x{p}", "method": name} | _times(model, X, y, options.budget / 4)
            for name, model in methods(p).items()
        ]
    note = (
        "Milliseconds. Each verb binds the method's rules anew. The last column is the most time "
        "that a DataFrame adds to any verb but crosscheck."
    )
    return Table("Every method through every verb", rows, [note])


def _times(model: cr.Model, X: Any, y: Any, budget: float) -> Row:
    estimator = cr.Regressor(model).fit(X, y)
    fit, unset = estimator.fit_, model.unset_strengths
    chosen = model.with_strengths(unset, [fit.model.penalties[k].alpha for k in unset])
    fit = cr.fit(chosen, X, y)
    verbs: dict[str, Callable[..., Any]] = {"fit": partial(cr.fit, chosen)}
    if unset:
        verbs["tune"] = partial(cr.tune, model)
    verbs["Regressor"] = estimator.fit
    verbs["verify"] = partial(cr.verify, chosen, coef=fit.coef, intercept=fit.intercept)
    frames = pd.DataFrame(X).add_prefix("x"), pd.Series(y)
    row: Row = dict.fromkeys(["fit", "tune"], np.nan)
    added = []
    for name, verb in verbs.items():
        row[name] = 1e3 * measure(partial(verb, X, y), budget, warm_up=False).seconds
        added.append(1e3 * measure(partial(verb, *frames), budget, False).seconds - row[name])
    check = measure(partial(cr.crosscheck, chosen, *frames), 0, warm_up=False)
    row |= {"crosscheck": 1e3 * check.seconds, "DataFrame": max(added)}
    if check.result.agrees is False or not cr.verify(chosen, X, y, fit).ok:
        row["note"] = "failed a check"
    return row
