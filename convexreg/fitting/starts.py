"""Where a non-convex fit starts, and how the points of a path help one another."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import batched, product

import numpy as np

from convexreg.core.errors import SolveError
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.fitting.concave_path import concave_path_starts
from convexreg.fitting.loop import Loop
from convexreg.fitting.objective import Objective
from convexreg.fitting.run import Run
from convexreg.fitting.search.stages import robust_starts
from convexreg.fitting.search.subsets import best_subsets, counting_column
from convexreg.fitting.threshold import entry_strength, kinks_of
from convexreg.problem.stacking import joined
from convexreg.solvers.router import Router
from convexreg.terms.base import ConcaveVectorLoss, Shrinkage
from convexreg.terms.nonconvex import NonconvexPenalty

#: Continuation lowers the strength by this factor at a time, in at most so many stages.
LADDER, STAGES = 0.8, 20
#: With at most so many columns, continuation also comes up from weaker penalties.
FEW = 100
#: A difference also starts from the fits under its convex part at these multiples of its strength.
MULTIPLES = 2.0 ** np.array([2, 1, -1, -2, -3, -5, -7])
TRIAL_STEPS = 2


def minimize(loop: Loop, strengths: Array, starts: Array | None, seed: object) -> Run:
    """The best fit at one strength. ``starts`` are the pilots' points, if binding left any."""
    if loop.objective.model.convex:
        return loop.descend(None, strengths)
    return best_descent(loop, strengths, starts, seed)[1]


def best_descent(
    loop: Loop, strengths: Array, starts: Array | None, seed: object
) -> tuple[Array, Run]:
    """The start from which a non-convex model ends lowest, and that run."""
    points = origins(loop, strengths, starts, seed)
    runs = loop.descend(points, strengths)
    origin, run = points[[runs.lowest]], runs.best()
    _try_empty(loop, run, strengths)
    _leave_ties(loop, run, strengths)
    origin = 0 * origin if run.value[0] < runs.value[runs.lowest] else origin
    # The constraints may exclude a point whose zeros a vertical tangent holds.
    with suppress(SolveError):
        while (point := _one_slope_changed(loop, run, runs, strengths)) is not None:
            if not len(run.improve(np.arange(1), loop.descend(point, strengths))):
                break
            origin = point
    return origin, run


def _one_slope_changed(loop: Loop, best: Run, runs: Run, strengths: Array) -> Array | None:
    """A lower point, if one slope set to zero or to its value in another run gives one.

    Under a concave penalty each slope can have a minimum at zero and one away from it. No start
    need have all of them on the right side.
    """
    objective, theta = loop.objective, best.theta[0]
    is_capped = loop.max_iter < loop.step.max_iter
    if is_capped or not (objective.model.loss.convex and objective.concave.any()):
        return None
    # Of each slope's values, zero and the one furthest from it.
    furthest = np.take_along_axis(runs.theta, np.abs(runs.theta).argmax(axis=0)[None], axis=0)
    values = np.concatenate([0 * furthest, furthest])
    differs = np.abs(values - theta) > 1e-3 * np.abs(furthest)
    differs[:, : objective.levels] = False
    rows, columns = np.nonzero(differs)
    least, lowest = best.value[0] - 1e-7 * abs(best.value[0]), None
    for batch in batched(
        range(len(rows)), max(2**20 // (len(theta) + objective.data.n), 1), strict=False
    ):
        points, places = np.tile(theta, (len(batch), 1)), list(batch)
        points[np.arange(len(batch)), columns[places]] = values[rows[places], columns[places]]
        found = objective.value(points, strengths)
        if found.min() < least:
            least, lowest = found.min(), points[[found.argmin()]]
    return lowest


def _try_empty(loop: Loop, run: Run, strengths: Array) -> None:
    """Adopt the empty fit where it is lower, if a penalty is vertical at zero.

    Under any other, the lasso start is a step from the empty fit, and so no higher than that.
    """
    objective = loop.objective
    if not any(_is_vertical(placed.term) for placed in objective.placed):
        return
    # The constraints may exclude it.
    with suppress(SolveError):
        empty = loop.descend(np.zeros((1, objective.design.size)), strengths)
        run.improve(np.arange(len(strengths)), empty)


def _leave_ties(loop: Loop, run: Run, strengths: Array) -> None:
    """Restart the empty fits from the side on which their tied rows give the steepest descent."""
    empty = np.flatnonzero(~run.theta[:, loop.objective.levels :].any(axis=1))
    if len(empty):
        null = run.theta[empty[-1:]]
        if (start := steepest_side(loop.objective, null)) is not null:
            run.improve(empty, loop.descend(start, strengths[empty]))


def steepest_side(objective: Objective, null: Array) -> Array:
    """The point next to an empty fit at which a penalised slope has the most to gain.

    A loss that trims has a tangent for each order of the rows whose residuals tie, as they do at
    the empty fit if y is rounded. The fit is a local minimum only if none of those leads away.
    """
    loss, design = objective.model.loss, objective.design
    if loss.smooth or not isinstance(loss, ConcaveVectorLoss) or objective.is_stacked:
        return null
    (residuals,) = design.residuals(null)
    if len(np.unique(residuals)) == len(residuals):
        return null
    step, region = 1e-9 * design.spread, objective.problem.region
    prices = objective.tangent(None, np.ones_like(objective.strengths)).l1[0]
    most, steepest = 0.0, null
    for j, sign in product(1 + np.flatnonzero(prices[1:] < np.inf), (1, -1)):
        point = null.copy()
        point[0, j] += sign * step
        if region.lower[j] <= point[0, j] <= region.upper[j]:
            column = sign * dense(design.Z[:, [j]])[:, 0]
            rows = loss.gradient((residuals - step * column)[None] ** 2, objective.rows[0])
            if (gain := rows[0] @ (residuals * column) / (prices[j] or 1)) > most:
                most, steepest = gain, point
    return steepest


def _is_vertical(term: Shrinkage) -> bool:
    one = np.ones((1, 1))
    if term.convex or isinstance(term, NonconvexPenalty):
        return False
    return bool(np.isinf(term.at(one, 1.0).tangent(0 * one)[0]).any())


def origins(loop: Loop, strengths: Array, starts: Array | None, seed: object) -> Array:
    """The points from which a non-convex model descends."""
    objective = loop.objective
    model = objective.model
    concave = objective.concave
    if objective.is_separable:
        return _of_each_output(loop, partial(minimize, strengths=strengths, seed=seed), starts)
    if counting_column(objective) is not None:
        return best_subsets(loop, strengths, subset_start(loop, strengths, starts, seed), seed)
    if model.loss.convex:
        points = [loop.tangent.opening(None, strengths).theta]
        points += _continuation(loop, strengths, concave)
        if (differences := _differences(objective)).any():
            others = strengths * np.where(differences, MULTIPLES[:, None], 1.0)
            points.append(np.unique(loop.tangent.opening(None, others).theta, axis=0))
        if objective.data.p < objective.data.n:
            points.append(loop.tangent.opening(None, strengths * ~concave).theta)
    else:
        points = [loss_starts(loop, strengths, seed) if starts is None else starts]
        if concave.any():
            each = np.repeat(strengths, len(points[0]), axis=0)
            points.append(loop.tangent.opening(points[0], each).theta)
    return np.concatenate(points)


def _differences(objective: Objective) -> Array:
    """Which columns of the strengths belong to a difference of convex functions."""
    return np.array([isinstance(placed.term, NonconvexPenalty) for placed in objective.placed])


def loss_starts(loop: Loop, strengths: Array, seed: object) -> Array:
    if loop.objective.is_stacked:
        return _of_each_output(loop, partial(minimize, strengths=strengths, seed=seed), None)
    own = loop.objective.own_starts(loop.tangent, strengths)
    if own is not None:
        return own
    points = robust_starts(loop.default, strengths, seed)
    return loop.objective.more_starts(points, loop.tangent, strengths)


def _of_each_output(loop: Loop, solve: Callable[..., Run], starts: Array | None) -> Array:
    """The points at which each output ends by itself. They are found alike for any solver."""
    alone = loop.objective.alone
    each = [None] * len(alone) if starts is None else loop.objective.split(starts)
    loops = (Loop(own, Router(), tol=loop.tol, max_iter=loop.max_iter) for own in alone)
    return joined([solve(own, starts=hint).theta for own, hint in zip(loops, each, strict=True)])


def subset_start(loop: Loop, strengths: Array, starts: Array | None, seed: object) -> Array | None:
    """For a non-convex loss, the fit whose row weights guide the search for subsets."""
    if starts is not None or loop.objective.model.loss.convex:
        return starts
    return loss_starts(loop, strengths[-1:] * ~loop.objective.concave, seed)


def _continuation(loop: Loop, strengths: Array, concave: Array) -> list[Array]:
    """The point reached by lowering the concave penalties from where all is zero."""
    objective = loop.objective
    base = objective.tangent(None, strengths * ~concave)
    direction = kinks_of(objective.problem, objective.tangent(None, strengths * concave))
    entry = entry_strength(objective.problem, loop.router, base, direction)
    if entry is None or entry[0] <= 1:
        return []
    top, theta = entry[0], None
    stages = min(STAGES, int(np.ceil(np.log(top) / -np.log(LADDER))) + 1)
    factors = np.geomspace(top, 1, stages + 1)
    if objective.data.p <= FEW:
        # A path also searches upwards from weaker penalties, which with few columns costs little.
        around = np.append(factors, LADDER ** np.arange(1, STAGES // 2))[:, None]
        found = concave_path_starts(loop, np.where(concave, around, 1.0) * strengths)
        if found is not None:
            return [found[[stages]]]
    for factor in factors[1:-1]:
        stage = np.where(concave, factor, 1.0) * strengths
        theta = loop.tangent.opening(None, stage).theta if theta is None else theta
        for _ in range(2):
            theta = loop.tangent(theta, theta, stage).theta
    return [] if theta is None else [theta]


def follow(loop: Loop, strengths: Array, starts: Array | None, seed: object) -> Run:
    """The fits at many strengths, of which neighbours are alike."""
    model = loop.objective.model
    if not model.convex and loop.objective.is_separable:
        ends = _of_each_output(loop, partial(follow, strengths=strengths, seed=seed), starts)
        return loop.descend(ends, strengths, out=ends)
    if counting_column(loop.objective) is not None:
        return loop.descend(origins(loop, strengths, starts, seed), strengths)
    # A cap on the steps, or another kind of step, is asked for to see where it leads.
    plain = starts is None and loop.step is loop.tangent and loop.max_iter >= loop.step.max_iter
    if plain and not model.convex and (points := concave_path_starts(loop, strengths)) is not None:
        return loop.descend(points, strengths, out=points)
    # A pilot is part of the method: a lower minimum far from it may well be a fit to outliers.
    anchored = starts is not None and not model.loss.convex
    if model.loss.convex and starts is None:
        run = loop.descend(None, strengths)
    else:
        if starts is None:
            starts = path_starts(loop, strengths, seed)
        run = loop.descend(starts[:1], strengths)
        for start in starts[1:]:
            # A start that the path already passes through is on the same branch of minima.
            if np.abs(run.theta - start).max(axis=1).min() > 1e-6 * loop.objective.raw.spread:
                run.improve(np.arange(len(strengths)), loop.descend(start[None], strengths))
    if not (model.convex or anchored):
        if starts is None or not model.loss.convex:
            _try_empty(loop, run, strengths)
        _leave_ties(loop, run, strengths)
        _exchange(loop, run, strengths)
    return run


def path_starts(loop: Loop, strengths: Array, seed: object) -> Array:
    """Robust fits near the small end and at the middle of a grid."""
    anchors = np.unique([len(strengths) - 1, len(strengths) // 3])[::-1]
    return np.concatenate([minimize(loop, strengths[[k]], None, seed).theta for k in anchors])


def _exchange(loop: Loop, run: Run, strengths: Array) -> None:
    """Restart members from their neighbours' points for as long as that lowers an objective.

    The first member keeps its point, which is where the path leaves zero.
    """
    objective, count = loop.objective, len(strengths)
    changed = np.ones(count, bool)
    # A difference converges slowly, so its restarts get a few steps, and only the last ones finish.
    is_slow = objective.model.loss.convex and (_differences(objective) == objective.concave).all()
    steps, moved = min(TRIAL_STEPS, loop.max_iter) if is_slow else None, np.zeros(count, bool)
    hops, batch = np.array([-1, 1, -2, 2, -4, 4, -8, 8]), max(count, 50_000 // run.theta.shape[1])
    for sweep in range(count):
        members = np.arange(1, count)
        # A point's loss is the same at any strength, so trying it elsewhere costs only a penalty.
        others = members + hops[:, None]
        values = np.full(others.shape, np.inf)
        hop, member = np.nonzero((others >= 0) & (others < count) & changed[others % count])
        for first in range(0, len(hop), batch):
            pairs = hop[first : first + batch], member[first : first + batch]
            penalties = objective.penalty(run.theta[others[pairs]], strengths[members[pairs[1]]])
            values[pairs] = run.loss[others[pairs]] + penalties
        is_lower = values.min(axis=0) < run.value[1:] - 1e-10 * np.abs(run.value[1:])
        source = np.where(is_lower, members + hops[values.argmin(axis=0)], -1)
        # Continuation may reach a lower minimum from a point that is itself higher.
        support = run.theta != 0
        onward = (source < 0) & changed[:-1] & (support[1:] != support[:-1]).any(axis=1)
        if sweep < 2:
            source[onward] = members[onward] - 1
        members, source = members[source >= 0], source[source >= 0]
        if not len(members):
            break
        restarts = loop.descend(run.theta[source], strengths[members], steps)
        changed[:] = False
        changed[run.improve(members, restarts)] = True
        moved |= changed
    if is_slow and len(members := np.flatnonzero(moved)):
        run.put(members, loop.descend(run.theta[members], strengths[members]))
