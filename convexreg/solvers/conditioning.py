"""Nearly dependent columns, replaced by orthogonal ones where little but the loss sees them.

Along a direction in which Z nearly vanishes the gradient is below an iterative solver's tolerance,
so it stops there, however far the minimum is. A penalty of ordinary size would keep that minimum
near.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from convexreg.atoms import Abs
from convexreg.core.errors import SolveError
from convexreg.core.matrices import dense
from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import Block, Region, Subproblem, Weights, linear_sides
from convexreg.solvers.base import Solution, Solver

#: Relative singular values that are small enough to matter, yet more than rounding errors.
WEAK = 1e-12, 1e-5
#: The slope of a penalty, against that of the loss, that is too faint for that.
FAINT = 1e-6
#: The most zeros of sparse columns that are filled in to look for such a direction.
MAX_FILL = 5_000_000


class Conditioned(Solver):
    """A solver that is given orthogonal columns where nearly dependent ones would mislead it."""

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        self.bare: Array = np.zeros(0, int)
        self.basis: Array | None = None

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        bare = bare_slopes(self.problem, weights)
        if not np.array_equal(bare, self.bare):
            is_centred = np.isfinite(weights.l1[0, 0]) or self.problem.loss.ignores_shift
            self.bare, self.basis = bare, orthogonal_basis(self.problem, bare, is_centred)
        if self.basis is None:
            return self.solve_members(weights, start, tol)
        problem, turned, back = rotated(self.problem, weights, bare, self.basis)
        region, levels = self.problem.region, problem.design.levels
        A, b = one_sided(region, bare, levels)
        if not A[:, bare - levels].any():
            theta, converged, _, duals, *_ = type(self)(problem).solve_members(turned, None, tol)
            return Solution(np.ascontiguousarray(theta @ back.T), converged, duals=duals)
        # An inequality may block the weak direction or leave it open. So solve in both the
        # original and the orthogonal columns, and keep the lower feasible point.
        found = self.solve_members(weights, start, tol)
        with suppress(SolveError):
            other = type(self)(problem).solve_members(turned, None, tol)
            theta = np.clip(other.theta @ back.T, region.lower, region.upper)
            slopes, value = theta[:, levels:], self.problem.objective
            is_inside = (slopes @ A.T - b <= 1e-12 * np.abs(slopes) @ np.abs(A.T)).all(axis=1)
            least = value(found.theta, weights)
            is_lower = value(theta, weights) < least - 1e-7 * np.abs(least)
            if (wins := is_inside & is_lower & region.contains(theta, self.problem.design)).any():
                converged = np.where(wins, other.converged, found.converged)
                return Solution(np.where(wins[:, None], theta, found.theta), converged)
        return found

    def solve_members(self, weights: Weights, start: Array | None, tol: float) -> Solution:
        raise NotImplementedError


def bare_slopes(problem: Subproblem, weights: Weights) -> Array:
    """The slopes that have no penalty, or only a faint L1 penalty."""
    design, region = problem.design, problem.region
    if problem.loss.has("loss") or region.functions:
        return np.zeros(0, int)
    pull = weights.rows.sum(axis=1).min()
    pull *= 1 if problem.loss.is_piecewise_linear else design.spread
    bare = weights.l1.max(axis=0) <= FAINT * pull
    for strengths in weights.ridge, weights.linear:
        if strengths is not None:
            bare &= ~strengths.any(axis=0)
    bare[: design.levels] = False
    for block in problem.blocks if np.count_nonzero(bare) > 1 else ():
        bare[design.levels :] &= ~block.touched
    return np.flatnonzero(bare)


def one_sided(region: Region, bare: Array, levels: int) -> tuple[Array, Array]:
    """The inequalities on the slopes, followed by the bounds of the bare ones."""
    picks = dense(sparse.eye_array(len(region.lower), format="csr")[bare][:, levels:])
    A, b = region.inequality or (picks[:0], np.zeros(0))
    A, b = np.vstack([dense(A), picks, -picks]), np.r_[b, region.upper[bare], -region.lower[bare]]
    return A[b < np.inf], b[b < np.inf]


def orthogonal_basis(problem: Subproblem, bare: Array, has_intercept: bool) -> Array | None:
    """Combinations of the bare columns that are orthogonal, if that is needed."""
    design = problem.design
    if not 1 < len(bare) < len(design.y) or len(bare) * len(design.y) > design.Z.size + MAX_FILL:
        return None
    Z = dense(design.Z[:, np.append(0, bare - design.levels + 1)])
    # Only a row of next to no weight can be this large, and it would make all the rest look weak.
    Z /= np.maximum(np.abs(Z).max(axis=1, keepdims=True) / (2 * np.sqrt(len(Z))), 1)
    if equality := problem.region.equality:
        # A direction is weak only if no equality sees it either.
        rows = equality.A[:, bare - design.levels] * np.sqrt(len(design.y))
        Z = np.vstack([Z, np.pad(rows, [(0, 0), (1, 0)])])
    # What a free intercept can make up for, such as the rounding of a mean, is no direction.
    factor = np.linalg.qr(Z, "r")[int(has_intercept) :, 1:]
    _, values, directions = np.linalg.svd(factor)
    is_real = values > WEAK[0] * values[0]
    if not (is_real & (values < WEAK[1] * values[0])).any():
        return None
    basis = directions[is_real].T * (np.sqrt(len(design.y)) / values[is_real])
    return np.pad(basis, [(0, 0), (0, np.sum(~is_real))])


def rotated(
    problem: Subproblem, weights: Weights, bare: Array, basis: Array
) -> tuple[Subproblem, Weights, Matrix]:
    """The problem in those combinations, its weights, and the matrix that turns a point into θ.

    The faint penalty acts on them through an operator.
    """
    design = problem.design
    l1, back = weights.l1.copy(), sparse.eye_array(design.size).tolil()
    l1[:, bare], back[np.ix_(bare, bare)] = 0, basis
    back = back.tocsr()
    Z = design.Z @ back[design.levels - 1 :, design.levels - 1 :]
    Z = sparse.csc_array(Z).sorted_indices() if sparse.issparse(Z) else np.asfortranarray(Z)
    blocks = (*problem.blocks, Block(Abs(), back[bare][:, design.levels :]))
    region, slopes = problem.region, back[design.levels :, design.levels :]
    equality, inequality = (
        sides and linear_sides([(dense(sides[0] @ slopes), sides[1])], sides is region.equality)
        for sides in (region.equality, one_sided(region, bare, design.levels))
    )
    lower, upper = region.lower.copy(), region.upper.copy()
    lower[bare], upper[bare] = -np.inf, np.inf
    return (
        Subproblem(
            replace(design, Z=Z), problem.loss, blocks, Region(lower, upper, equality, inequality)
        ),
        weights._replace(l1=l1, blocks=(*weights.blocks, weights.l1[:, bare])),
        back,
    )
