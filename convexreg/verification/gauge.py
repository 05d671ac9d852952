"""Differences from one point's objective, on a scale that outliers and perfect fits leave alone."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.fitting.rounding import allowance, rounding_bound
from convexreg.problem.excess import FAR, FLOOR, pulled_in

#: A fit is perfect if it costs no more than residuals of this many spreads of y.
PERFECT = 1e-10


class Gauge:
    """Measures from ``best``, a batch of one."""

    def __init__(self, objective: Objective, strengths: Array, best: Array) -> None:
        self.objective, self.strengths, self.best = objective, strengths, best
        self.residuals = objective.design.residuals(best)
        self.penalty = objective.penalty(best, strengths)

    def _loss(self, residuals: Array) -> Array:
        objective = self.objective
        total = objective.loss(self.best, residuals)
        if objective.problem.loss.degree is None:
            return np.abs(total - objective.problem.loss.total(0 * residuals, objective.rows))
        return total

    def _wobble(self, size: float) -> float:
        """The loss of residuals of one size. One that is flat near zero counts from its tails."""
        tails, spread = self.objective.problem.loss.tails, self.objective.design.spread
        if (loss := self._loss_at(size)) or tails is None:
            return loss
        return self._loss_at(np.max(tails) + spread) * size / spread

    def _loss_at(self, size: float) -> float:
        residuals = np.full(self.residuals.shape, size)
        residuals[..., ::2] = -size
        return float(self._loss(residuals)[0])

    @cached_property
    def scale(self) -> float:
        """The objective, with residuals clipped at `FAR` times their upper quartile in size."""
        spread = self.objective.design.spread
        sizes = np.abs(self.residuals).ravel()
        quartile = 3 * (len(sizes) - 1) // 4
        sizes.partition(quartile)
        limit = FAR * sizes[quartile]
        if self.objective.is_linear:
            limit = min(limit, FAR * spread)
        clipped = np.minimum(np.maximum(self.residuals, -limit), limit)
        # A loss of the linear predictor is not least at zero, and so is not counted from there.
        whole = self.objective.model.loss.of_predictor
        loss = np.abs(self.objective.loss(self.best, clipped)) if whole else self._loss(clipped)
        fitted, penalty = float(loss[0]), float(np.abs(self.penalty).sum())
        if fitted + penalty <= self._wobble(PERFECT * spread):
            fitted = max(abs(fitted), self._wobble(FLOOR * spread))
        return max(abs(fitted) + penalty, np.finfo(float).tiny)

    def excess(self, theta: Array) -> float:
        """By what share of `scale` a point's objective is higher."""
        penalty = self.objective.penalty(theta, self.strengths) - self.penalty
        return (self.loss_change(theta) + float(np.asarray(penalty).sum())) / self.scale

    def loss_change(self, theta: Array) -> float:
        objective, atom = self.objective, self.objective.problem.loss
        if not objective.model.loss.convex:
            return float((objective.loss(theta) - objective.loss(self.best))[0])
        if not atom.is_entrywise:
            points = np.concatenate([self.best, theta])
            residuals = pulled_in(objective.problem, points).design.residuals(points)
            return float(np.diff(atom.total(residuals, objective.rows))[0])
        design, old = objective.design, self.residuals
        move = replace(design, y=np.zeros(len(design.y))).residuals(theta - self.best)
        # Where a row hardly moves, subtracting its two losses would leave only rounding.
        middle, reach = old + move / 2, 1e-5 * np.abs(old)
        slope = atom.slope(middle)
        changes = np.where(
            np.abs(move) < reach, slope * move, atom.value(old + move) - atom.value(old)
        )
        return float((changes @ objective.rows[0]).sum())

    def resolution(self) -> float:
        """The excess that is allowed for writing the best point as floats in the user's units."""
        objective = self.objective
        error = min(2 * rounding_bound(objective, self.best)[0], allowance(objective))
        if objective.model.loss.of_predictor:
            # Its slopes at the point can be far smaller than those at a predictor of zero.
            moved = self.residuals + error * np.resize([1.0, -1.0], self.residuals.shape)
            change = objective.loss(self.best, moved) - objective.loss(self.best)
            return float(np.abs(change[0])) / self.scale
        return max(self._wobble(error), 0.0) / self.scale if objective.model.loss.convex else 0.0
