"""Cox's partial likelihood, with Breslow's or Efron's ties, in time linear in the rows.

The rows are sorted by stratum and falling time, with the events last among equal times. Each risk
set is then the beginning of its stratum, and its total risk a running sum S of ``w · exp(eta)``.
Efron's method takes the share l/d of d tied events out of the l-th one's risk set. That is a
mixture of two running sums: the one before those events, and the one after them.

The Hessian in the coefficients is a sum of the risk sets' covariances. Welford's update writes each
as a sum of squares of rows less the running mean before them, so n weighted rows give the whole.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms.base import ROUNDING
from convexreg.atoms.custom import CustomTotal, Minimum
from convexreg.core.elementary import exp, log
from convexreg.core.jit import floats, kernel
from convexreg.core.matrices import dense
from convexreg.core.types import Array, Expression, Matrix

#: Risks are taken relative to a level, which is raised once an eta exceeds it by this much.
HEADROOM = 200.0


class RiskSets(NamedTuple):
    """Positions count the sorted rows."""

    # By position: the row, and whether it is the first of its stratum.
    order: Array
    opens: Array
    # By event: its position, the two positions whose running sums it mixes, and their shares.
    events: Array
    before: Array
    after: Array
    share_before: Array
    share_after: Array


class PartialLikelihood(CustomTotal):
    """−Σ_events w (eta − log Σ_risk set v · exp(eta)) at z = −eta, where v is w over its mean."""

    is_smooth = True
    #: The point of the last Hessian, with its shares and curvatures: columns come a few at a time.
    _last: tuple[Array, ...] = (np.zeros(0),)

    def __init__(self, time: Array, event: Array, strata: Array, is_efron: bool) -> None:
        super().__init__(self.formulate, None)
        order = np.lexsort([event, -time, strata])
        time, event, opens = time[order], event[order], np.diff(strata[order], prepend=-1) != 0
        events = np.flatnonzero(event)
        is_new = np.diff(np.cumsum(opens | (np.diff(time, prepend=np.nan) != 0))[events], prepend=0)
        #: For each event, the number of its time; and how many events each time has.
        self.ties = np.cumsum(is_new > 0) - 1
        self.counts = np.bincount(self.ties)
        first, size = events[is_new > 0][self.ties], self.counts[self.ties]
        share = (events - first) / size * is_efron
        before = np.where(opens[first], first, first - 1)
        self.sets = RiskSets(
            order, opens, events, before, first + size - 1, share * ~opens[first], 1 - share
        )

    def masses(self, weights: Array) -> Array:
        """The weight of each event's logarithm: the mean of those that tie with it."""
        own = weights[self.sets.order[self.sets.events]]
        return (np.bincount(self.ties, own) / self.counts)[self.ties]

    def evaluator(self, z: Array, weights: Array, gradient: Array) -> _Evaluation:
        return _Evaluation(self, z, weights, gradient)

    def total(self, z: Array, weights: Array) -> Array:
        pairs = zip(*map(np.atleast_2d, np.broadcast_arrays(z, weights)), strict=True)
        values = [self.evaluator(row, own, np.empty(len(row)))() for row, own in pairs]
        return np.reshape(values, np.broadcast_shapes(z.shape, weights.shape)[:-1])

    def gradient(self, z: Array, weights: Array) -> Array:
        z, weights = np.broadcast_arrays(z, weights)
        found = np.empty(z.shape)
        for member in zip(*map(np.atleast_2d, (z, weights, found)), strict=True):
            self.evaluator(*member)()
        return found

    def hessian_diagonal(self, z: Array, weights: Array) -> Array:
        """A bound that is close in large risk sets: each row's expected number of events."""
        found = -self.gradient(z, weights)
        rows = self.sets.order[self.sets.events]
        found[rows] += weights[rows]
        return found

    def hessian_rows(self, z: Array, weights: Array, Z: Matrix) -> tuple[Matrix, Array]:
        """Exact but for the spread between the two parts of a risk set under Efron's ties."""
        point = np.stack([z, weights])
        if not np.array_equal(point, self._last[0]):
            (evaluation := self.evaluator(z, weights, np.empty(len(z))))()
            _, risks, sums, _, hazards, *_ = evaluation.work
            # The share of each row in the running mean, of which the first of a stratum has all.
            shares = np.divide(risks, sums, out=np.ones(len(z)), where=sums > 0)
            self._last = point, shares, risks * hazards * (1 - shares)
        columns, rows = floats(dense(Z.T)), np.empty(Z.shape[::-1])
        _less_running_means(columns, self.sets.order, self._last[1], rows)
        return rows.T, self._last[2]

    def formulate(self, z: Expression, weights: Array) -> Expression:
        """With a variable above the logarithm of each running sum, so that its size is linear."""
        sets, masses = self.sets, self.masses(weights)
        logs = np.log(weights / weights.mean())[sets.order] - z[sets.order]
        running, later = cp.Variable(z.size, name="log_risk"), np.flatnonzero(~sets.opens)
        chain = [running[sets.opens] >= logs[sets.opens]]
        if len(later):
            last = running[later - 1]
            chain.append(running[later] >= last + cp.logistic(logs[later] - last))
        after = running[sets.after] + np.log(sets.share_after)
        own = sets.order[sets.events]
        total = masses @ after + weights[own] @ z[own]
        if (mixed := sets.share_before > 0).any():
            # Each logarithm rises with both running sums, as `after` and `logistic` do together.
            before = running[sets.before[mixed]] + np.log(sets.share_before[mixed])
            total += masses[mixed] @ cp.logistic(before - after[mixed])
        return total + cp.transforms.indicator(chain)

    def minimum(self, z: Array, weights: Array) -> Minimum:
        return Minimum(float(self.total(z, weights)), [])

    def gap(self, z: Array, u: Array, weights: Array) -> float:
        """For u = s · gradient, with s from 0 to 1: then f*(u) ≤ s f*(gradient) − (1 − s) inf f."""
        gradient = self.gradient(z, weights)
        share = float(u @ gradient / (gradient @ gradient or 1.0))
        is_along = np.abs(u - share * gradient).sum() <= ROUNDING * np.abs(gradient).sum()
        if not (is_along and 0 <= share <= 1 + ROUNDING):
            return np.inf
        # Each event's risk set holds at least its own share of each event that ties with it.
        own = weights[self.sets.order[self.sets.events]]
        least = own @ np.log(np.maximum(own / weights.mean(), 1e-300) * self.sets.share_after.min())
        return max(1 - share, 0.0) * float(self.total(z, weights) - least)

    def recession(self) -> tuple[Matrix, Array]:
        """As `GeneralizedLoss.recession`: no row of a risk set may gain on its events."""
        sets, n = self.sets, len(self.sets.order)
        # Each row is compared with the next event in its stratum. Tied events must move alike.
        following = sets.events[
            np.searchsorted(sets.events, np.arange(n), "right") % len(self.ties)
        ]
        stratum = np.cumsum(sets.opens)
        lower = np.flatnonzero((following > np.arange(n)) & (stratum[following] == stratum))
        is_tied = np.isin(lower, sets.events[sets.events < sets.after])
        picks = sparse.eye_array(n, format="csr")[sets.order]
        return picks[following[lower]] - picks[lower], is_tied

    def cumulative_hazards(self, z: Array, weights: Array) -> tuple[Array, Array]:
        """The baseline's log cumulative hazard at each event's time, and the events' rows."""
        (evaluation := self.evaluator(z, weights, np.empty(len(z))))()
        levels, hazards, after = evaluation.work[0], evaluation.work[4], self.sets.after
        # A row that is censored at this time has all of it, while Efron's events have only a part.
        own = np.bincount(self.ties, evaluation.work[5, : len(after)] * (1 - self.sets.share_after))
        whole = hazards[after] + own[self.ties]
        return np.log(whole) - levels[after], self.sets.order[self.sets.events]


class _Evaluation:
    """The kernel with its arguments at hand, and the sums that it has left behind."""

    def __init__(self, atom: PartialLikelihood, z: Array, weights: Array, gradient: Array) -> None:
        sets, self.work = atom.sets, np.empty((7, len(z)))
        own = np.zeros(len(z))
        own[sets.events] = weights[sets.order[sets.events]]
        given = weights[sets.order], own, atom.masses(weights), weights.mean()
        self.arguments = floats(z), gradient, *sets, *given, self.work

    def __call__(self) -> float:
        return _evaluate(*self.arguments)


@kernel
def _evaluate(
    z: Array,
    gradient: Array,
    order: Array,
    opens: Array,
    events: Array,
    before: Array,
    after: Array,
    share_before: Array,
    share_after: Array,
    weights: Array,
    event_weights: Array,
    masses: Array,
    mean_weight: float,
    work: Array,
) -> float:
    """The value and the gradient. A position's risk, sum and hazard are relative to its level."""
    levels, risks, sums, carries, hazards = work[0], work[1], work[2], work[3], work[4]
    jumps, totals, n = work[5], work[6], len(z)
    level = value = 0.0
    for i in range(n):
        eta, carries[i], hazards[i] = -z[np.uint64(order[i])], 1.0, 0.0
        if opens[i] or eta > level + HEADROOM:
            carries[i], level = 0.0 if opens[i] else exp(level - eta), eta
        levels[i], risks[i] = level, eta - level
    for i in range(n):
        value -= event_weights[i] * risks[i]
        risks[i] = weights[i] * exp(risks[i])
    running = 0.0
    for i in range(n):
        sums[i] = running = running * carries[i] + risks[i]
    for e in range(len(events)):
        low, high, own = np.uint64(before[e]), np.uint64(after[e]), np.uint64(events[e])
        share = share_before[e]
        if levels[low] != levels[high]:
            share *= exp(levels[low] - levels[high])
            value += event_weights[own] * (levels[high] - levels[own])
        totals[e] = total = max(share * sums[low] + share_after[e] * sums[high], 1e-300)
        jumps[e] = jump = masses[e] / total
        hazards[low] += share * jump
        hazards[high] += share_after[e] * jump
    for e in range(len(events)):
        value += masses[e] * log(totals[e] / mean_weight)
    running = 0.0
    for i in range(n - 1, -1, -1):
        hazards[i] = hazard = running + hazards[i]
        running = hazard * carries[i]
        gradient[np.uint64(order[i])] = event_weights[i] - risks[i] * hazard
    return value


@kernel
def _less_running_means(columns: Array, order: Array, shares: Array, out: Array) -> None:
    for j in range(len(columns)):
        column, centred, mean = columns[j], out[j], 0.0
        for i in range(len(order)):
            entry = column[np.uint64(order[i])]
            centred[i], mean = entry - mean, mean * (1 - shares[i]) + shares[i] * entry
