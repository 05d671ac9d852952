"""Damped steps, each of which a solver of squares takes with the curvature as its row weights.

At a full step's end θ, the error e of the model's gradient is a subgradient of the objective:

    objective(θ) − minimum  ≤  ‖e‖ · ‖θ − minimiser‖.
"""

from dataclasses import replace

import numpy as np

from convexreg.atoms import Huber, Square
from convexreg.core.errors import SolveError
from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.base import Solution, Solver
from convexreg.solvers.kernels.active_set import ActiveSet
from convexreg.solvers.kernels.groups import BlockDescent
from convexreg.solvers.lagrangian import AugmentedLagrangian
from convexreg.solvers.proximal_newton.continuation import Continuation
from convexreg.solvers.proximal_newton.corrector import OVERSHOOT
from convexreg.solvers.proximal_newton.curvature import LEAST, model_rows

#: The relative error by that bound at full accuracy, and where rounding keeps it from falling.
ACCURACY, STALLED = 1e-11, 1e-7
#: The weight of a proximal term, without which the method of multipliers would follow the rounding
#: of the gradient along dependent columns for ever.
PROXIMAL = 1e-10
MAX_STEPS = 100
#: The loss's slope that counts as none, relative to that at zero.
VANISHED = 1e-13
#: In spreads of y, a point that has drifted along dependent columns until rounding passes any test.
RUNAWAY = 1e9


class ProximalNewton(Solver):
    name = "proximal_newton"
    is_scale_free = True

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        is_taken = isinstance(problem.loss, Huber) and not ActiveSet.declines(problem, weights)
        if not problem.loss.is_smooth or problem.loss.is_quadratic or is_taken:
            return "it needs a smooth loss that no kernel takes as it is"
        return _solver_of_squares(problem, weights)[1]

    @classmethod
    def is_slow(cls, problem: Subproblem, weights: Weights) -> bool:
        """On tall data the augmented Lagrangian updates what the group kernel would form anew."""
        n, size = problem.design.Z.shape
        has_groups = any(block.groups is not None for block in problem.blocks)
        return has_groups and n > size and problem.loss.has("compiled")

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        self.continuation = Continuation(problem) if Continuation.suits(problem) else None
        self.inner: Solver | None = None
        self.last = np.zeros(problem.design.size)

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        members, region = weights.size, self.problem.region
        theta, loss = np.zeros((members, len(self.last))), np.full(members, np.nan)
        starts = np.zeros((0, len(self.last))) if start is None else np.atleast_2d(start)
        converged, member, failures = np.ones(members, bool), 0, 0
        with np.errstate(all="ignore"):
            while member < members and failures < 2:
                if self.continuation is not None:
                    reached = self.continuation.follow(weights, starts, member, tol, theta, loss)
                    self.last = theta[reached - 1].copy() if reached > member else self.last
                    if (member := reached) == members:
                        break
                theta[member] = starts[member] if member < len(starts) else self.last
                converged[member] = self.converge(weights.take([member]), theta[member], tol)
                self.last = theta[member].copy() if converged[member] else self.last
                if self.continuation is not None:
                    self.continuation.move_to(self.last)
                # Where the curvature does not describe the loss, the next solver gets the rest.
                failures, member = 0 if converged[member] else failures + 1, member + 1
        theta[member:], converged[member:] = self.last, False
        if not converged.all():
            theta = np.clip(np.where(np.isinf(weights.l1), 0, theta), region.lower, region.upper)
        return Solution(theta, converged, None if np.isnan(loss).any() else loss)

    def converge(self, weights: Weights, theta: Array, tol: float) -> bool:
        """Move one member's point in place. Returns whether it has arrived."""
        problem, design, rows = self.problem, self.problem.design, weights.rows[0]
        z = design.residuals(theta[None])[0]
        gradient, damping, last_error = problem.loss.gradient(z, rows), 1e-4, np.inf
        is_inexact = _solver_of_squares(problem, weights)[0] is AugmentedLagrangian
        signs = np.resize([1.0, -1.0], len(z))
        for _ in range(MAX_STEPS):
            if self.has_separated(weights, theta, z, gradient):
                return True
            Z, curvature = model_rows(problem, z, gradient, rows, design.Z, damping)
            linear = -(gradient @ design.Z) - (curvature * (Z @ theta)) @ Z
            if not np.isfinite(linear).all():
                return False
            proximal = PROXIMAL * curvature.sum() * is_inexact
            model = weights._replace(ridge=weights.ridge + proximal)
            model = _model(model, curvature, linear - proximal * theta)
            try:
                found = self.solver_on(Z, model).solve(model, theta[None], tol)
            except SolveError:
                # Only infeasibility is the problem's own. A model can be unbounded by rounding.
                if damping == 1e-4 and not problem.region.contains(theta[None], design)[0]:
                    raise
                return False
            step, length = found.theta[0] - theta, 1.0
            move, foreseen = -(design.Z @ step), (curvature * (Z @ step)) @ Z + proximal * step
            size = max(float(np.linalg.norm(found.theta)), design.spread)
            if size > RUNAWAY * design.spread and not problem.region.is_box:
                return False
            scale = np.abs(gradient) @ np.minimum(np.abs(z), size)
            while True:
                reached = problem.loss.gradient(z + length * move, rows)
                # How much faster than in the model the slope has risen along the step.
                ratio = (reached - gradient) @ move / (foreseen @ step + 1e-15 * scale + 1e-300)
                if ratio <= OVERSHOOT or length < 1e-12:
                    break
                length *= max(1 / ratio, 0.1) if ratio < np.inf else 0.1
            theta[:] = found.theta[0] if length == 1 else theta + length * step
            if not ratio <= OVERSHOOT and np.abs(step).max() > 1e-14 * size:
                return False
            damping = max(damping / 10, LEAST) if length > 0.3 else min(30 * damping, 1.0)
            error = np.linalg.norm((gradient - reached) @ design.Z - foreseen) * size
            z, gradient = z + length * move, reached
            # At a perfect fit nothing is left of the slopes but their rounding.
            noise = np.abs(problem.loss.gradient(z + 1e-14 * size * signs, rows) - gradient).sum()
            accuracy = max(tol, STALLED if error > last_error / 2 else ACCURACY)
            decrement = foreseen @ step - noise * np.abs(step).sum()
            is_short = decrement <= (max(tol, 1e-8) if length == 1 else 1e-20) * scale
            if is_short and error <= accuracy * scale + noise * size:
                theta[:] = found.theta[0]
                return bool(found.converged[0])
            last_error = error
        return False

    def has_separated(self, weights: Weights, theta: Array, z: Array, gradient: Array) -> bool:
        """Whether the loss has vanished far out, along a direction that nothing opposes.

        There is then no minimum to approach, and no relative accuracy can be reached.
        """
        problem, region, rows = self.problem, self.problem.region, weights.rows[0]
        if weights.linear is not None or not region.is_box or region.has_bounds:
            return False
        if rows @ np.abs(z) <= problem.design.spread or theta[weights.l1[0] > 0].any():
            return False
        pairs = zip(problem.blocks, weights.blocks, strict=True)
        costs = [each.entries(theta[None, 1:]) * (strengths > 0) for each, strengths in pairs]
        if any(cost.any() for cost in (*costs, theta * weights.ridge)):
            return False
        typical = np.median(np.abs(problem.loss.gradient(problem.design.y, rows)[rows > 0]))
        return bool(np.abs(gradient).mean() <= VANISHED * typical)

    def solver_on(self, Z: Matrix, model: Weights) -> Solver:
        """The solver of squares on these rows. Its y is zero, so that no outlier blurs the fit."""
        if self.inner is None or self.inner.problem.design.Z is not Z:
            Z = Z if Z is self.problem.design.Z else np.asfortranarray(Z)
            design = replace(self.problem.design, Z=Z, y=np.zeros(Z.shape[0]))
            kind = _solver_of_squares(self.problem, model)[0]
            self.inner = kind(replace(self.problem, design=design, loss=Square()))
        return self.inner


def _model(weights: Weights, curvature: Array, linear: Array) -> Weights:
    """The weights of the quadratic model, in units in which those of the rows sum to 1."""
    unit = curvature.sum() or 1.0
    linear = linear[None] + (0 if weights.linear is None else weights.linear)
    blocks = tuple(part / unit for part in weights.blocks)
    return Weights(
        curvature[None] / unit, weights.l1 / unit, weights.ridge / unit, blocks, linear / unit
    )


def _solver_of_squares(problem: Subproblem, weights: Weights) -> tuple[type[Solver], str | None]:
    """The first that takes the quadratic model, or the last and its reason."""
    squares = replace(problem, loss=Square())
    if not (reason := ActiveSet.declines(squares, weights)):
        return ActiveSet, None
    model = weights._replace(linear=np.ones((1, problem.design.size)))
    if not BlockDescent.declines(squares, model):
        return BlockDescent, None
    # The method of multipliers does better on the loss itself, if that has a proximal map.
    if not problem.loss.has_prox:
        reason = AugmentedLagrangian.declines(squares, model)
    return AugmentedLagrangian, reason
