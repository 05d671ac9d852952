"""The one majorize-minimize loop. It advances a whole batch with one solver call a step.

Invariant: each member's point is the result of a step, and its objective has never risen by more
than rounding. A step that raises it further is recorded in the history, and ends the member's run.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from tqdm import tqdm

from convexreg.core.errors import AscentError, SolveError
from convexreg.core.types import Array
from convexreg.fitting.acceleration import Anderson
from convexreg.fitting.dispatch import tangent_step
from convexreg.fitting.objective import Objective
from convexreg.fitting.rounding import check_range
from convexreg.fitting.run import NOISE, Run
from convexreg.fitting.steps import Step, Tangent
from convexreg.problem.excess import excess
from convexreg.solvers.base import Solution
from convexreg.solvers.router import Router

#: By default the loop rests when no entry moves by this share of the spread of y.
TOL = 1e-8


def progress(items: Iterable[Any], label: str, total: int | None = None) -> Iterable[Any]:
    """A bar that appears only once the work has taken a while."""
    return tqdm(items, desc=label, total=total, delay=3, leave=False)


class Loop:
    """Drives one kind of step on one objective."""

    def __init__(
        self,
        objective: Objective,
        router: Router,
        step: type[Step] = Tangent,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        check_range(objective, objective.raw.spread)
        self.objective, self.router = objective, router
        self.tol = TOL if tol is None else tol
        self.max_iter = step.max_iter if max_iter is None else max_iter
        tangent = tangent_step(objective, router)
        step = tangent if step is Tangent else step
        self.step = step(objective, router, self.tol if self.tol > 100 * TOL else 0.0)
        #: The tangent step, which makes the starts and checks where another step rests.
        self.tangent = (
            self.step if isinstance(self.step, Tangent) else tangent(objective, router, 0)
        )

    @property
    def default(self) -> Loop:
        """The loop of tangent steps: grids and starts must not depend on a rival's stalls."""
        return self if self.step is self.tangent else Loop(self.objective, self.router)

    def descend(
        self,
        start: Array | None,
        strengths: Array,
        max_iter: int | None = None,
        out: Array | None = None,
    ) -> Run:
        """Run each member from its start, or all from one. Without any, from the lasso.

        ``out``, which may be ``start``, is memory that the points can be put in.
        """
        members = max(len(strengths), 1 if start is None else len(start))
        if len(strengths) < members:
            strengths = np.repeat(strengths, members, axis=0)
        limit = self.max_iter if max_iter is None else max_iter
        size = self._batch_size() if members > 1 and self.step.batches else 1
        if members <= size:
            return self._descend(start, strengths, limit)
        run = Run.blank(members, self.objective.design.size if out is None else 0)
        run.theta = run.theta if out is None else out
        for first in progress(range(0, members, size), "Fitting"):
            batch = np.arange(first, min(first + size, members))
            own = start if start is None or len(start) == 1 else start[batch]
            run.put(batch, self._descend(own, strengths[batch], limit))
        return run

    def _batch_size(self) -> int:
        """Few enough members to need less memory than X, and for a progress bar to move."""
        design = self.objective.design
        entries = self.objective.parts[0].design.Z.size
        each = (design.levels * len(design.y) + 8 * design.size) // len(self.objective.parts)
        work = entries * (1 if self.router.used in _COMPILED else 300)
        return max(1, min(max(2_000_000, entries // 8) // each, max(200_000_000 // work, 4)))

    def _score(self, solution: Solution, strengths: Array) -> tuple[Array, Array]:
        loss = self.objective.loss(solution.theta) if solution.loss is None else solution.loss
        return loss + self.objective.penalty(solution.theta, strengths), loss

    def _descend(self, start: Array | None, strengths: Array, max_iter: int) -> Run:
        self.step.begin()
        start = self.step.origin(strengths) if start is None else start
        # A start need not be feasible, so the first step is taken whatever its value.
        if start is None:
            first = self.tangent.opening(None, strengths)
        else:
            if self.step is not self.tangent:
                start = np.repeat(start, len(strengths) // len(start), axis=0)
            first = self.step(start, start, strengths)
        value, loss = self._score(first, strengths)
        if not math.isfinite(value.sum()):
            raise SolveError("The objective is not finite. Look for overflow in the data or terms.")
        if self.step is self.tangent and (self.objective.model.convex or self._rests(start, first)):
            return Run(first.theta, value, loss, first.converged, [None] * len(value))
        run = Run(first.theta.copy(), value, loss.copy(), np.zeros(len(value), bool), [])
        self._iterate(run, strengths, max_iter)
        if not self.step.certifies:
            run.converged = self._is_stationary(run.theta, strengths)
        return run

    def _is_stationary(self, theta: Array, strengths: Array) -> Array:
        """Whether each point minimises its own majorizer, which an exact solver is given."""
        check = self.tangent(theta, theta, strengths)
        gaps = [
            excess(*self.objective.majorizer(theta[[k]], strengths[[k]]), np.array(pair))[0]
            for k, pair in enumerate(zip(theta, check.theta, strict=True))
        ]
        return check.converged & (np.array(gaps) <= max(self.tol, TOL))

    def _rests(self, start: Array | None, first: Solution) -> bool:
        """Whether every member was stationary from the start."""
        if start is None:
            return False
        change = first.theta - start
        return bool(np.abs(change, out=change).max() <= self.tol * self.objective.raw.spread)

    def _iterate(self, run: Run, strengths: Array, max_iter: int) -> None:
        objective, (members, size) = self.objective, run.theta.shape
        history, steps = [run.value.copy()], np.ones(members, int)
        active, extrapolated = np.arange(members), np.zeros(members, bool)
        at = theta = run.theta.copy()
        last_move = np.full(members, np.inf)
        least_move = self.tol * objective.raw.spread / self.step.patience
        anderson = None
        if self.step.extrapolates and objective.smooth:
            penalty = objective.model.penalty
            kinks_from = size if penalty is None or penalty.convex else objective.levels
            anderson = Anderson(members, size, kinks_from)

        for count in range(2, max_iter + 1):
            solution = self.step(at, theta, strengths)
            value, loss = self._score(solution, strengths)
            old = run.value[active]
            gain, noise = old - value, NOISE * np.abs(old)
            taken = gain >= -noise
            change = solution.theta - at
            move = np.abs(change, out=change).max(axis=1)
            # One outlier can hide all gain in the rounding, so shrinking moves count as progress.
            flat = (gain <= noise) & (move >= 0.9 * last_move)
            if not self.step.certifies:
                # A rival's moves shrink more slowly than that: it goes on until they are rounding.
                visible = noise <= 1e-11 * objective.spread**objective.model.loss.degree
                flat &= visible | (move <= 1e-12 * np.abs(theta).max(axis=1))
            rests = np.where(taken, (move <= least_move) | flat, ~extrapolated)
            converged = solution.converged
            if taken.all():
                theta = solution.theta
            else:
                proven = ~extrapolated & solution.converged
                self._check_descent(gain[proven], old[proven], theta[proven])
                theta = np.where(taken[:, None], solution.theta, theta)
                # The majorizer touches at the old point. So if its minimiser is higher by no more
                # than the solver's own error, the old point minimises it as well; otherwise not.
                converged = converged & (gain >= -self._accuracy(old, theta))
            run.value[active[taken]], run.loss[active[taken]] = value[taken], loss[taken]
            history.append(run.value.copy())
            # An extrapolation that fails is only a trial, and the member stays where it was.
            history[-1][active[~extrapolated]] = value[~extrapolated]
            steps[active] = count
            if rests.any():
                done, going = active[rests], ~rests
                run.theta[done], run.converged[done] = theta[rests], converged[rests]
                active, strengths, theta, at = (
                    active[going],
                    strengths[going],
                    theta[going],
                    at[going],
                )
                move, taken, extrapolated = move[going], taken[going], extrapolated[going]
                if not len(active):
                    break
                if anderson:
                    anderson.keep(going)
            last_move = np.where(taken, move, np.inf)
            at, extrapolated = (
                anderson.extrapolate(at, theta, taken) if anderson else (theta, extrapolated)
            )
        run.theta[active] = theta
        table = np.array(history).T
        run.histories = [row[:count] for row, count in zip(table, steps, strict=True)]

    def _accuracy(self, value: Array, theta: Array) -> Array:
        """The error in these objectives that a sound solver may make."""
        objective = self.objective
        # Huge coefficients, as when an outlier is interpolated, leave rounding in the residuals.
        blur = NOISE * np.abs(theta).sum(axis=1)
        rounding = blur * (objective.spread + blur) ** (objective.model.loss.degree - 1)
        return 10 * max(self.step.tol, TOL) * objective.size(value) + rounding

    def _check_descent(self, gain: Array, value: Array, theta: Array) -> None:
        """A tangent lies above a concave term, so only a faulty term lets the objective rise."""
        allowed = 1e-4 * self.objective.size(value) + self._accuracy(value, theta)
        if self.step is self.tangent and not (gain >= -allowed).all():
            raise AscentError(
                "A majorize-minimize step raised the objective. Run check_term on each of your own "
                "terms: it must be concave, and its slope the derivative of its value. Without "
                "any, the cause is rounding: look for entries of X or y that dwarf the rest."
            )


_COMPILED = (
    "auto",
    "handwritten",
    "active_set",
    "simplex",
    "block_descent",
    "multipliers",
    "change_of_variables",
    "proximal_newton",
    "quasi_newton",
    "admm",
)
