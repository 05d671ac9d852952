"""A model as CVXPY code: a program to read, and a problem to change."""

from copy import copy
from typing import Any

from convexreg.core.types import Array
from convexreg.fitting.intercepts import candidate
from convexreg.fitting.loop import Loop
from convexreg.fitting.report import plain_intercepts
from convexreg.fitting.search.subsets import counting_column
from convexreg.fitting.starts import best_descent
from convexreg.fitting.task import Settings, Task
from convexreg.literal.problem import Point, state
from convexreg.literal.program import Formulation, Program, formulation_of, program_of
from convexreg.literal.tangents import leave_out_flat_rows
from convexreg.literal.textbook import rewrite
from convexreg.model import Model, read_data
from convexreg.solvers.cvxpy import Cvxpy
from convexreg.terms.errors_in_variables import ErrorsInVariables
from convexreg.terms.nonconvex import NonconvexLoss, NonconvexPenalty
from convexreg.tuning.fitter import prepare


def source(
    model: Model,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    form: str | None = None,
    start: Any = None,
    random_state: Any = 0,
) -> Program:
    """A short Python program that solves the model with CVXPY and NumPy alone.

    ``program.text`` defines ``solve(**program.arguments)``, which returns the intercept and the
    coefficients. A non-convex model is printed as its loop of tangent steps.

    Parameters
    ----------
    model, X, y, sample_weight, offset, random_state
        As in `fit`.
    form
        A textbook form in place of the model's own formula: ``"stacked"`` least squares for a
        prior, the ``"linear_program"`` of a quantile loss, LAD on ``"augmented"`` rows, or the
        ``"nonnegative_qp"`` of a step under `NonNegative`.
    start
        A `Fit` or coefficients for the loop. By default, the start from which `fit` descends.

    Examples
    --------
    >>> import convexreg as cr
    >>> program = cr.source(cr.Model(cr.Squared(), cr.L1(0.25)), [[-1], [1]], [-1, 1])
    >>> print(program.text.splitlines()[-3].strip())
    penalty = alpha * cp.norm1(coef)
    >>> names = {}
    >>> exec(program.text, names)
    >>> names["solve"](**program.arguments)[1].round(4).tolist()
    [0.75]
    """
    data = read_data(model, X, y, sample_weight, offset)
    task = prepare(model, data, Settings(random_state=random_state), start)
    strengths, statement = task.strengths, state(task.model, data, model)
    if isinstance(statement.model.loss, NonconvexLoss) and not model.loss.of_predictor:
        leave_out_flat_rows(statement.model.loss, statement)
    if form is not None:
        rewrite(statement, form)
    if task.model.convex:
        return program_of(statement)
    origin, provenance = task.starts, _provenance(task)
    if origin is None or not task.started:
        origin, run = best_descent(task.loop, strengths, origin, random_state)
        if (later := _within_reach(task, origin, run.value[0])) is not origin:
            origin, provenance = later, f"{provenance}, a few steps on"
    return program_of(statement, _point(task, origin), provenance)


def _within_reach(task: Task, origin: Array, end: float) -> Array:
    """An early point of the fit's descent, from which the program's plain steps end as it does.

    The fit extrapolates its steps, and so may pass a local minimum. It also leaves the kinks of a
    difference, at which CVXPY's own subgradient could keep the program.
    """
    loop, strengths = task.loop, task.strengths
    plain = Loop(copy(task.objective), loop.router)
    plain.step.extrapolates = plain.objective.leaves_kinks = False
    is_kinked = any(isinstance(term, NonconvexPenalty) for term in task.model.penalties)
    for steps in (0, 1, 3, 6, 12, 25, 50)[is_kinked:]:
        point = loop.descend(origin, strengths, steps).theta if steps else origin
        if abs(plain.descend(point, strengths).value[0] - end) <= 1e-7 * task.objective.size(end):
            break
    return point


def _provenance(task: Task) -> str:
    """Where the loop's start comes from."""
    if task.started:
        return "as you gave them"
    if counting_column(task.objective) is not None:
        return "from a search for the best columns"
    if task.starts is not None:
        return "from a pilot fit"
    loss = task.model.loss
    if loss.convex or loss.of_predictor or isinstance(loss, ErrorsInVariables):
        return "from the best of a few convex fits"
    return "from a high-breakdown search"


def formulate(
    model: Model, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, at: Any = None
) -> Formulation:
    """The model as a CVXPY problem to read, change or solve.

    Its variables ``coef`` and ``intercept`` are in your units, and its value is the objective. Its
    ``pieces``, such as ``"residual"``, ``"loss"`` and ``"penalty"``, have the names that `source`
    gives them.

    Parameters
    ----------
    model, X, y, sample_weight, offset
        As in `fit`.
    at
        A `Fit` or coefficients. A non-convex model gives the convex majorizer that touches its
        objective there; by default, at its own fit.

    Examples
    --------
    >>> import convexreg as cr
    >>> problem = cr.formulate(cr.Model(cr.Squared(), cr.L1(0.25)), [[-1], [1]], [-1, 1])
    >>> _ = problem.solve()
    >>> problem.var_dict["coef"].value.round(4).tolist()
    [0.75]
    >>> round(float(problem.pieces["penalty"].value), 4)
    0.1875
    """
    data = read_data(model, X, y, sample_weight, offset)
    task = prepare(model, data, Settings())
    objective, point = task.objective, None
    if reason := Cvxpy.declines(objective.problem, objective.tangent(None, task.strengths)):
        raise ValueError(f"{reason}.")
    if not task.model.convex:
        point = _point(task, task.run().theta if at is None else candidate(task, at, None))
    return formulation_of(state(task.model, data), state(task.model, data, model), point)


def _point(task: Task, theta: Array) -> Point:
    coefs, intercepts = task.objective.to_user(theta)
    return plain_intercepts(task.objective, intercepts)[0], coefs.reshape(
        task.objective.entries.shape
    )
