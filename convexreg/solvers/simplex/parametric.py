"""The exact path in the strength of an L1 penalty.

A point's objective is a line in the strength α, and the least objective is the lower envelope of
those lines. Where the lines of two points of the path cross, a warm-started solve either finds a
lower line between them or proves the crossing a breakpoint (Eisner and Severance's method). That
takes two solves a breakpoint, and degenerate vertices need no special care.
"""

import numpy as np

from convexreg.core.atoms import Pairwise
from convexreg.core.errors import SolveError
from convexreg.core.subproblem import Design, Solver, Subproblem, Weights, finite
from convexreg.core.types import Array
from convexreg.solvers.simplex.rank import rank_duals, rank_excess


def trace_path(solver: Solver, weights: Weights, direction: Array) -> tuple[Array, Array]:
    """See `Simplex.breakpoints`."""
    problem = solver.problem
    weights = weights._replace(l1=np.where(np.isinf(direction), np.inf, weights.l1))
    direction = finite(direction)

    def solve(alpha: float, start: Array | None = None) -> Array:
        solution = solver.solve(weights._replace(l1=weights.l1 + alpha * direction), start)
        if not solution.converged[0]:
            raise SolveError(f"The simplex could not solve the problem at strength {alpha:g}.")
        return solution.theta[0]

    # The columns are of size about 1, so no gradient comes near this strength.
    huge = 1e9 / direction[direction > 0].min(initial=np.inf)
    alphas, thetas = [np.inf], [solve(huge, np.zeros((1, len(direction))))]
    ahead = [solve(0.0)]
    while ahead:
        upper, lower = thetas[-1], ahead[-1]
        noise = 1e-15 * (problem.design.spread + np.abs(lower).sum())
        growth = direction @ (np.abs(lower) - np.abs(upper))
        saving = -rise(problem, weights, upper, lower)
        if growth <= 0 or saving <= noise:
            ahead.pop()
            continue
        alpha = saving / growth
        middle = solve(alpha)
        gain = alpha * direction @ (np.abs(upper) - np.abs(middle))
        if gain - rise(problem, weights, upper, middle) > 10 * noise:
            ahead.append(middle)
        elif alpha < alphas[-1] * (1 - 1e-11):
            alphas.append(alpha)
            thetas.append(ahead.pop())
        else:  # the last point is optimal at one strength only
            thetas[-1] = ahead.pop()
    return np.array(alphas), np.array(thetas)


def rise(problem: Subproblem, weights: Weights, old: Array, new: Array) -> float:
    """The objective at ``new`` less that at ``old``, free of the rounding that outliers bring."""
    design, rows = problem.design, weights.rows[0]
    before, after = design.residuals(np.array([old, new]))
    shift = Design(design.Z, 0 * design.y, 1.0, design.levels).residuals((new - old)[None])[0]
    if isinstance(problem.loss, Pairwise):
        duals = rank_duals(before, rows)
        total = rank_excess(after, rows, duals)
    else:
        duals = rows * problem.loss.slope(before)
        total = float(np.vdot(rows * problem.loss.slope(after) - duals, after))
    total += np.vdot(duals, shift) + finite(weights.l1[0]) @ (np.abs(new) - np.abs(old))
    if weights.linear is not None:
        total += weights.linear[0] @ (new - old)
    for block, (strengths,) in zip(problem.blocks, weights.blocks, strict=True):
        entries = np.abs(block.entries(np.array([old, new])[:, design.levels :]))
        total += finite(strengths) @ (entries[1] - entries[0])
    return float(total)
