"""Three kinds of error, with and without 5% of leverage rows, at two sample sizes."""

from functools import partial
from typing import Any

import numpy as np

import convexreg as cr
from convexreg.studies import Sample, Study

COEF = (3, 1.5, 2, 0, 0, 0, 0, 0)
ERRORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "t3": lambda rng, n: rng.standard_t(3, n),
    "mixture": lambda rng, n: rng.normal(size=n) * np.where(rng.random(n) < 0.1, 4, 1),
}
CELLS = {"errors": list(ERRORS), "design": ["clean", "leverage"], "n": [100, 200]}
METRICS = {
    "MSE": cr.studies.squared_error,
    "C": cr.studies.zeros_found,
    "IC": cr.studies.variables_dropped,
    "CF": cr.studies.exact_support,
}


def generate(rng: np.random.Generator, errors: str, design: str, n: int) -> Sample:
    """y comes from the clean X. Leverage then adds 10 to every column in 5% of the rows."""
    sample = cr.studies.linear(rng, n, COEF, noise=ERRORS[errors])
    if design == "leverage":
        sample.X[: n // 20] += 10
    return sample


def recipe(model: cr.Model, sample: Sample) -> cr.Tuning:
    """Raw columns, and BIC on 30 strengths."""
    model = model.replace(standardize=False)
    return cr.tune(model, sample.X, sample.y, criterion="bic", n_alphas=30)


def nexp_from(loss: Any) -> cr.Model:
    """NEXP, started from this loss's plain non-negative fit."""
    start = cr.Model(loss, constraints=[cr.NonNegative()])
    return cr.methods.nexp(gamma=cr.EfficientGamma(start))


METHODS = {
    "WNEXP": partial(recipe, cr.methods.wnexp()),
    "NEXP": partial(recipe, nexp_from(cr.Absolute())),
    "NLS": partial(recipe, cr.methods.nonnegative_adaptive_lasso()),
}
VARIANTS = {
    "WNEXP, defaults": cr.methods.wnexp(),
    "WNEXP, fixed gamma": partial(recipe, cr.methods.wnexp(gamma=cr.ResidualScale(9, power=2))),
    "NEXP, defaults": cr.methods.nexp(),
    "NEXP, NNLS start": partial(recipe, nexp_from(cr.Squared())),
}


def simulate(runs: int, n_jobs: int | None = None, methods: Any = METHODS, **cells: Any) -> Study:
    """On every cell, or on those that the keywords leave."""
    return cr.studies.run(
        generate, methods, METRICS, settings=CELLS | cells, replications=runs, n_jobs=n_jobs
    )
