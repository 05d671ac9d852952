"""Whether a claim is a minimum: the measurements behind a verdict."""

from typing import NamedTuple

import numpy as np

from convexreg.core.errors import SolveError
from convexreg.core.types import Array
from convexreg.fitting.errors_in_variables import ErrorsObjective
from convexreg.fitting.intercepts import candidate
from convexreg.fitting.rounding import cancels, value_of
from convexreg.fitting.run import Run
from convexreg.fitting.separation import without_minimum
from convexreg.fitting.task import Task
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.base import Solution
from convexreg.solvers.router import Router
from convexreg.verification.certificate import certified_gap
from convexreg.verification.claim import Claim
from convexreg.verification.feasibility import stray_intercept, violations
from convexreg.verification.gauge import Gauge
from convexreg.verification.probing import descent

#: The share of the tolerance that the dual bound aims to use at most.
SHARE = 1e-2
BELOW = "A constraint is missed by little, but enough to put the objective below its minimum."


class Judgement(NamedTuple):
    status: str
    #: The point that was judged: the best that the claim stands for.
    theta: Array
    gap: float
    better: Run | None = None
    broken: tuple[str, ...] = ()
    #: Whether the claim rests under the tangent step, and is no minimum.
    is_saddle: bool = False


def judge(task: Task, claim: Claim, tol: float) -> Judgement:
    objective = task.objective
    stray, broken = stray_intercept(objective, claim, tol), violations(objective, claim, tol)
    if stray or (broken and claim.is_exact):
        return _infeasible(task, claim, stray + broken)
    theta = stated(task, claim)
    if cancels(objective, theta, claim.intercept):
        return _cancelling(task, claim, tol)
    if objective.model.convex:
        return _convex(task, claim, tidied(task, theta), broken, tol)
    settled = _settled(task, claim, broken)
    return _infeasible(task, claim, broken) if settled is None else _local(task, settled, tol)


def _infeasible(task: Task, claim: Claim, broken: tuple[str, ...]) -> Judgement:
    try:
        feasible = task.run()
    except SolveError:
        feasible = None
    return Judgement("infeasible", stated(task, claim), np.inf, feasible, broken)


def _cancelling(task: Task, claim: Claim, tol: float) -> Judgement:
    """Numbers whose predictions are lost in rounding are never called a minimum."""
    run, theta = task.run(), stated(task, claim)
    value = value_of(task.objective, theta, task.strengths, claim.intercept)
    excess = (value - run.value[0]) / Gauge(task.objective, task.strengths, run.theta).scale
    if excess > tol:
        return Judgement("improvable", theta, excess, run)
    return Judgement("inconclusive", theta, np.inf)


def stated(task: Task, claim: Claim) -> Array:
    """The claim as it was written."""
    if claim.intercept is not None:
        return task.objective.to_theta(claim.coef, claim.intercept)
    return candidate(task, claim.coef.reshape(task.objective.entries.shape), None)


def tidied(task: Task, theta: Array) -> Array:
    """A point without the slips past its bounds that count as noise."""
    objective, region = task.objective, task.objective.problem.region
    theta = np.minimum(np.maximum(theta, region.lower), region.upper)
    if not objective.model.fit_intercept:
        theta[:, : objective.levels] = 0
    for placed in objective.placed:
        theta[:, objective.levels + placed.held] = 0
    return theta


def _settled(task: Task, claim: Claim, broken: tuple[str, ...]) -> Array | None:
    """The best feasible point that a claim stands for, if there is one."""
    within = None if claim.is_exact else claim.best_point(task.objective, task.strengths)
    return tidied(task, stated(task, claim)) if within is None and not broken else within


def _slack(
    router: Router, problem: Subproblem, weights: Weights, best: Solution, scale: float, tol: float
) -> float:
    """How far a solution can be above the minimum, where columns' rounding is no regressor."""
    slack = certified_gap(router.posed(problem), weights, best, scale, SHARE * tol)
    if slack <= tol:
        return slack
    levels = problem.design.levels
    in_blocks = np.zeros(problem.design.size)
    in_blocks[levels:] = sum(block.touched for block in problem.blocks)
    strengths = weights.l1[0] + weights.ridge[0]
    least_penalised = np.lexsort([-np.abs(best.theta[0]), in_blocks, strengths])
    if not router.lower_rank(problem, least_penalised[least_penalised >= levels] - levels):
        return slack
    # The duals of the other design prove nothing here.
    again = router.solve(problem, weights, best.theta)
    ours, theirs = router.posed(problem).objective(np.vstack([best.theta, again.theta]), weights)
    slack = certified_gap(router.posed(problem), weights, again, scale, SHARE * tol)
    return slack + max(ours - theirs, 0.0) / scale


def _convex(
    task: Task, claim: Claim, theta: Array | None, broken: tuple[str, ...], tol: float
) -> Judgement:
    objective, strengths = task.objective, task.strengths
    problem, weights = objective.majorizer(None, strengths)
    try:
        solution = task.loop.router.solve(problem, weights, theta)
    except SolveError:
        if (theta := _settled(task, claim, broken)) is None:
            return _infeasible(task, claim, broken)
        solution = Solution(theta, np.zeros(1, bool))
    best = solution.theta
    if not claim.is_exact:
        theta = best if claim.covers(objective, best) else _settled(task, claim, broken)
    if theta is None:
        return _infeasible(task, claim, broken)
    gauge = Gauge(objective, strengths, best)
    slack = _slack(task.loop.router, problem, weights, solution, gauge.scale, tol)
    excess = gauge.excess(theta)
    if excess > SHARE * tol:
        excess = max(excess - gauge.resolution(), 0.0)

    def run() -> Run:
        value = gauge.penalty + (loss := objective.loss(best))
        return Run(best, value, loss, solution.converged, [None])

    if excess > tol:
        return Judgement("improvable", theta, excess + (slack if slack <= tol else 0.0), run())
    if excess + slack < -max(tol, 1e-4) and not problem.region.is_box:
        # Below the bound: the claim gains by a slip past a constraint that passed for noise.
        return Judgement("infeasible", theta, np.inf, run(), (BELOW,))
    if without_minimum(objective, best, strengths, solution.converged)[0].any():
        return Judgement("inconclusive", theta, np.inf)
    gap = max(excess + slack, 0.0)
    if gap > tol:
        gap = max(gap - gauge.resolution(), 0.0)
    return Judgement("optimal" if gap <= tol else "inconclusive", theta, gap)


def _local(task: Task, theta: Array, tol: float) -> Judgement:
    objective, strengths, loop = task.objective, task.strengths, task.loop
    run = loop.descend(theta, strengths)
    gauge = Gauge(objective, strengths, run.theta)
    if (excess := gauge.excess(theta) - gauge.resolution()) > tol:
        return Judgement("improvable", theta, excess, run)
    if (lower := descent(loop, run.theta, strengths)) is not None:
        further = loop.descend(lower, strengths)
        if (fall := Gauge(objective, strengths, further.theta).excess(theta)) > tol:
            return Judgement("improvable", theta, fall, further, is_saddle=True)

    # Gauss-Newton's subproblem has the majorizer's slopes, and a dual that NumPy can check.
    if isinstance(objective, ErrorsObjective):
        router, (problem, weights) = Router(), objective.gauss_newton(run.theta, strengths)
    else:
        router, (problem, weights) = loop.router, objective.majorizer(run.theta, strengths)
    solution = router.solve(problem, weights, run.theta)
    slack = _slack(router, problem, weights, solution, gauge.scale, tol)
    gap = max(excess, 0.0) + max(slack - gauge.resolution(), 0.0)
    gap += max(-gauge.excess(solution.theta), 0.0)
    is_shown = gap <= tol and objective.fault(run.theta, strengths) is None
    restart = task.run()
    better = restart if -gauge.excess(restart.theta) > tol else None
    return Judgement("stationary" if is_shown else "inconclusive", theta, gap, better)
