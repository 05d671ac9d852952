"""How far a point can be above the minimum of a convex subproblem, by weak duality."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from convexreg.atoms.traced.affine import Untraceable
from convexreg.core.errors import SolveError
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.problem.expansion import expand
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.base import Solution
from convexreg.solvers.cvxpy import Cvxpy
from convexreg.solvers.cvxpy.minimise import Minimiser
from convexreg.solvers.cvxpy.stack import Stack
from convexreg.solvers.lagrangian import AugmentedLagrangian
from convexreg.solvers.rescaling import rescaled, rescaled_weights
from convexreg.solvers.units import SMALL, has_mixed_units, tightened
from convexreg.verification.dual import Dual, is_checkable


def certified_gap(
    problem: Subproblem, weights: Weights, solution: Solution, scale: float, tol: float
) -> float:
    """A bound on the solution's excess over the minimum, as a share of ``scale``; else infinity.

    The search for a better bound ends at ``tol``.
    """
    try:
        expansion = expand(problem, weights)
    except Untraceable:
        expansion = None
    if not is_checkable(expansion.problem if expansion else problem):
        return _conic_gap(problem, weights, solution.theta[0]) / scale
    stated = problem, weights, solution.theta[0]
    if expansion:
        solution = Solution(expansion.widen(solution.theta, weights), solution.converged)
        problem, weights = expansion.problem, expansion.weights(weights)
    with np.errstate(all="ignore"):
        gap = _checked_gap(problem, weights, solution, scale, tol * scale)
        for gains in _other_units(problem, weights, solution.theta[0]) if gap > tol * scale else ():
            wider = rescaled(problem, gains[problem.design.levels :])
            point = solution._replace(theta=solution.theta / gains, multipliers=None)
            gap = min(
                gap,
                _checked_gap(wider, rescaled_weights(weights, gains), point, scale, tol * scale),
            )
    if gap > tol * scale and not problem.loss.has_prox:
        # The method of multipliers could not mend the duals.
        gap = min(gap, _conic_gap(*stated))
    return gap / scale


def _other_units(problem: Subproblem, weights: Weights, theta: Array) -> Iterator[Array]:
    """Powers of two that bring the huge slopes of small columns, or tiny tied ones, to y's size.

    The bound charges each column's rounding over the size of the whole point.
    """
    design, gains = problem.design, np.ones(len(theta))
    sizes = np.abs(theta) / design.spread
    for entry in design.levels + np.flatnonzero(sizes[design.levels :] * SMALL > 1):
        if np.median(np.abs(dense(design.Z[:, [entry - design.levels + 1]]))) < SMALL:
            gains[entry] = 2 ** np.log2(sizes[entry]).round()
    if gains.max() > 1:
        yield gains
    if has_mixed_units(problem):
        yield 2 ** np.log2(tightened(problem, weights, gains)).round()


def _checked_gap(
    problem: Subproblem, weights: Weights, solution: Solution, scale: float, enough: float
) -> float:
    dual, least = Dual(problem, weights, solution.theta[0]), np.inf
    for duals in _candidates(problem, weights, solution, dual):
        # Shrinking the duals mends a gradient that is a little too large. A perfect fit needs none.
        for factor in (1.0, 1 - enough / scale / 4, 0.0):
            shrunk = [factor * u for u in duals]
            least = min(least, dual.gap(shrunk, enough))
            if least > enough and dual.blocks:
                least = min(least, dual.gap(dual.absorb(shrunk), enough))
            if least <= enough:
                return least
    return least


def _candidates(
    problem: Subproblem, weights: Weights, solution: Solution, dual: Dual
) -> Iterator[list[Array]]:
    """The solver's duals, and then those of the method of multipliers. None needs to be trusted."""
    proposals = [None if solution.duals is None else solution.duals.ravel()]
    proposals += solution.multipliers or [None for _ in dual.blocks]
    yield (duals := dual.guess(proposals))
    if solution.multipliers and problem.loss.is_smooth and problem.loss.has("curvature"):
        yield dual.balanced(duals)
    if not AugmentedLagrangian.declines(problem, weights):
        with suppress(SolveError):
            yield from AugmentedLagrangian(problem).repair(weights, dual.theta, duals)


def _conic_gap(problem: Subproblem, weights: Weights, theta: Array) -> float:
    """From the conic dual, for a user's expressions: Clarabel's gap and residuals, in our units."""
    if Cvxpy.declines(problem, weights):
        return np.inf
    stack, solver = Stack(problem, weights.rows[0].copy()), Cvxpy(problem)
    solver.theta = theta
    minimiser = Minimiser("clarabel", problem.design.spread, 0.0, False, False)
    try:
        found, _ = solver.grow(stack, stack.program(weights), weights, minimiser)
    except SolveError:
        return np.inf
    if not found.error <= 1e-7:
        return np.inf
    ours, theirs = problem.objective(np.stack([theta, found.point[: len(theta)]]), weights)
    # The residuals count over a distance of a few of the frame's units.
    return float(ours - theirs + 10 * found.error * found.frame.cost)
