"""Users' convex terms: against the Huber lasso path, and where untraced against plain CVXPY."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import cvxpy as cp
import numpy as np

import convexreg as cr
from benchmarks import data, literature
from benchmarks.comparison import strengths
from benchmarks.matrix import OutOfTime, time_limit
from benchmarks.measure import measure
from benchmarks.report import Table

SIZES = [(200, 10), (1000, 100), (200, 2000), (10_000, 50)]
#: A path may take so many Huber paths; under a smooth loss, fewer.
GOAL, SMOOTH_GOAL = 30, 10


def _ms(call: Callable[[], object]) -> float:
    return 1e3 * measure(call, 0.1, warm_up=False).seconds


def _models() -> list[cr.Model]:
    losses = [cr.Model(kind(), cr.L1()) for kind in literature.LOSSES]
    return losses + [cr.Model(cr.Squared(), kind()) for kind in literature.PENALTIES]


def _name(model: cr.Model) -> str:
    return type(model.loss if isinstance(model.loss, cr.ConvexLoss) else model.penalty).__name__


def _is_traced(model: cr.Model) -> bool:
    return cr.explain(model, *data.simulated(20, 6, 0.5, 0)).solver != "cvxpy"


def _path(model: cr.Model, X: np.ndarray, y: np.ndarray, cap: float) -> tuple[str, float]:
    """The solver and the milliseconds of a path, or ``"stopped"`` and the cap."""
    try:
        with time_limit(cap):
            alphas = strengths(model, X, y, 100)
        with time_limit(cap):
            cr.path(model, X, y, alphas=alphas)
    except OutOfTime:
        return "stopped", 1e3 * cap
    return cr.explain(model, X, y).solver, _ms(partial(cr.path, model, X, y, alphas=alphas))


def traced(options: Namespace) -> Table:
    rows, huber = [], cr.Model(cr.Huber(1.0), cr.L1())
    models = list(filter(_is_traced, _models()))
    for model in huber, *models:
        # Compiling must not count against the cap.
        cr.path(model, *data.simulated(40, 10, 0.5, 0), n_alphas=4, eps=0.1)
    cr.path(cr.Model(cr.Squared(), cr.SLOPE()), *data.simulated(20, 400, 0.5, 0), n_alphas=4)
    for n, p in options.sizes or SIZES:
        X, y = data.simulated(n, p, options.correlation, options.seed)
        unit = _path(huber, X, y, options.cap)[1]
        for model in models:
            solver, ms = _path(model, X, y, options.cap)
            goal = SMOOTH_GOAL if solver == "proximal_newton" else GOAL
            row = {"n": n, "p": p, "term": _name(model), "solver": solver, "ms": ms}
            is_met = ms <= goal * unit and solver != "stopped"
            rows.append(row | {"Huber paths": ms / unit, "met": is_met})
    return Table("Users' terms, a path of 100 strengths", rows, [])


def _plain_loop(model: cr.Model, X: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> None:
    level, coef, alpha = cp.Variable(), cp.Variable(X.shape[1]), cp.Parameter(nonneg=True)
    residual = y - level - X @ coef
    if isinstance(model.loss, cr.ConvexLoss):
        total = model.loss.expression(residual, np.full(len(y), 1 / len(y))) + alpha * cp.norm1(
            coef
        )
    else:
        total = cp.sum_squares(residual) / (2 * len(y)) + model.penalty.formula(coef, alpha)
    problem = cp.Problem(cp.Minimize(total))
    for alpha.value in alphas:
        problem.solve(cp.CLARABEL)


def untraced(options: Namespace) -> Table:
    rows = []
    # Plain CVXPY would take minutes at the larger sizes.
    for n, p in (options.sizes or SIZES)[:1]:
        X, y = data.simulated(n, p, options.correlation, options.seed)
        for model in (model for model in _models() if not _is_traced(model)):
            alphas = strengths(model, X, y, 30)
            ours = _ms(partial(cr.path, model, X, y, alphas=alphas))
            theirs = _ms(partial(_plain_loop, model, X, y, alphas))
            row = {"n": n, "p": p, "term": _name(model), "ms": ours}
            rows.append(row | {"plain CVXPY ms": theirs, "ratio": theirs / ours})
    return Table("Users' terms that need CVXPY, a path of 30 strengths", rows, [])
