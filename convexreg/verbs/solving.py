"""The verbs on a model whose strengths are set."""

from typing import Any

from convexreg.fitting.intercepts import candidate
from convexreg.fitting.rounding import value_of
from convexreg.fitting.task import Settings
from convexreg.model import Model, read_data
from convexreg.results import Fit
from convexreg.tuning.fitter import prepare


def fit(
    model: Model,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    solver: Any = "auto",
    algorithm: str = "mm",
    start: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    random_state: Any = 0,
) -> Fit:
    """Minimise a model's objective.

    Parameters
    ----------
    model
        With all its strengths set.
    X, y
        An array, a table or a SciPy sparse matrix, and the response. Or a table, and in the place
        of y a formula such as ``"np.log(wage) ~ education + occupation"``.
    sample_weight
        Relative weights. An integer acts as a repeated row, and zero as a dropped one.
    offset
        A known part of each row's linear predictor, such as the logarithm of an exposure.
    solver
        What solves each convex subproblem: ``"auto"`` (the fastest exact route),
        ``"handwritten"`` (the same without CVXPY), ``"cvxpy"``, or one solver or back end by name.
    algorithm
        The outer step: ``"mm"`` takes tangents. The classic rivals are for comparison: ``"lqa"``,
        ``"perturbed_lqa"``, ``"dca"``, ``"qicd"``, ``"greedy_cd"``, ``"bcgd"``, ``"pg"``,
        ``"apg"``, and ``"dccp"`` for that package.
    start
        A `Fit` or coefficients, in place of the default starts.
    tol
        The loop rests when no coefficient moves the fit by this share of the spread of y: 1e-8.
    max_iter
        The limit on outer steps.
    random_state
        Seeds the random subsets from which a high-breakdown loss starts.

    Examples
    --------
    >>> import convexreg as cr
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0], [4, 1]], [1, 3, 5, 7, 90]
    >>> fit = cr.fit(cr.Model(cr.Absolute(), cr.L1(0.3)), X, y)
    >>> fit.coef.round(6).tolist(), fit.status
    ([2.0, 0.0], 'optimal')
    """
    settings = Settings(solver, algorithm, tol, max_iter, random_state)
    return prepare(model, read_data(model, X, y, sample_weight, offset), settings, start).fit()


def objective(
    model: Model,
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
) -> float:
    """Mean loss + penalty at some coefficients, whether or not they meet the constraints.

    Parameters
    ----------
    model, X, y, sample_weight, offset
        As in `fit`.
    coef
        A sequence, a mapping from column names or a `Fit`.
    intercept
        By default the best one for these coefficients.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.objective(cr.Model(cr.Absolute(), cr.L1(0.5)), [[0], [1], [2], [3]], [0, 1, 2, 7], [1])
    1.5
    """
    task = prepare(model, read_data(model, X, y, sample_weight, offset), Settings())
    theta = candidate(task, coef, intercept)
    return value_of(task.objective, theta, task.strengths, intercept)
