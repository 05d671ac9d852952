"""Where an automatic grid begins."""

from contextlib import suppress

import numpy as np

from convexreg.atoms.traced.affine import Untraceable
from convexreg.core.types import Array
from convexreg.fitting.loop import Loop
from convexreg.fitting.objective import Objective
from convexreg.fitting.starts import loss_starts, steepest_side
from convexreg.fitting.threshold import added, entry_strength, kinks_of, null_weights
from convexreg.problem.expansion import expand, traced
from convexreg.problem.scaling import column_spreads
from convexreg.problem.subproblem import Weights, finite, side_by_side
from convexreg.solvers.router import Router
from convexreg.terms.nonconvex import NonconvexPenalty

#: A non-convex grid starts above the threshold, at which the null fit can be a saddle point.
MARGIN = 1.01


def top_strength(
    loop: Loop, strengths: Array, column: int, starts: Array | None, seed: object
) -> tuple[float, Array | None]:
    """Where one penalty's grid begins, and the null fit if that is the solution there.

    ``strengths`` holds those of the other penalties, and 0 in this one's column.
    """
    objective, router = loop.objective, loop.router
    problem, term = objective.problem, objective.placed[column].term
    unit = _unit(objective, column)
    base = objective.tangent(None, strengths)
    whole = objective.tangent(None, unit)
    is_difference = isinstance(term, NonconvexPenalty)
    if is_difference and not objective.model.loss.convex:
        start = (loss_starts(loop, strengths, seed) if starts is None else starts)[:1]
        base = objective.with_loss_at(base, start)
    if (is_difference or (objective.model.loss.convex and term.convex)) and traced(problem):
        # The hand-written solvers may decline the rest of the problem.
        with suppress(Untraceable, ValueError):
            if top := _of_expansion(objective, base, strengths, unit):
                # That of a difference is its convex part's, and the null fit may be no minimum.
                return (MARGIN * top[0], None) if is_difference else top
    if is_difference:
        return _saturation(loop, strengths, column, starts), None
    direction, ridge = kinks_of(problem, whole), None
    if term.convex and not np.all(objective.placed[column].weights):
        ridge = _ridge_of(objective, whole, direction)
    power = 1.0
    if not term.convex:
        slopes = [
            term.at(np.array(alpha), 1.0).tangent(np.zeros(1))[0].item() for alpha in (1.0, 2.0)
        ]
        power = np.log2(slopes[1] / slopes[0]) if 0 < slopes[0] < slopes[1] < np.inf else 0.0

    if power and objective.model.loss.convex:
        if entry := entry_strength(problem, router, base, direction, ridge):
            return (entry[0] * (1 if term.convex else MARGIN)) ** (1 / power), entry[1]
    elif power:
        start = (loss_starts(loop, strengths, seed) if starts is None else starts)[:1]
        if entry := _robust_entry(loop, base, direction, ridge, start):
            return _beyond_rivals(loop, strengths, unit, entry[0] ** (1 / power), entry[1], start)
    return _saturation(loop, strengths, column, starts), None


def _unit(objective: Objective, column: int) -> Array:
    """The strengths at which one of them is 1, with those that share it, and the others are 0."""
    multiples = objective.model.multiples(objective.places[column])
    return np.array([[multiples.get(place, 0.0) for place in objective.places]])


def _of_expansion(
    objective: Objective, base: Weights, strengths: Array, unit: Array
) -> tuple[float, Array] | None:
    """The same where users' expressions take part, from the norms among their atoms."""
    batch = objective.tangent(None, np.arange(3.0)[:, None] * unit)
    expansion = expand(objective.problem, batch)
    if expansion is None or expansion.serves(batch) < 3:
        return None
    problem, batch = expansion.problem, expansion.weights(batch)
    batch = batch._replace(l1=finite(batch.l1), blocks=tuple(map(finite, batch.blocks)))
    # The penalty alone, at the strengths 1 and 2.
    whole, double = (added(batch.take([k]), -1.0, batch.take([0])) for k in (1, 2))
    direction, doubled = kinks_of(problem, whole), kinks_of(problem, double)
    sizes, doubles = (side_by_side(each.l1, *each.blocks)[0] for each in (direction, doubled))
    powers = np.log2(doubles[sizes > 0] / sizes[sizes > 0])
    is_tilted = batch.linear is not None and np.ptp(batch.linear, axis=0).any()
    if is_tilted or not len(powers) or np.ptp(powers) > 1e-9 or powers[0] <= 0:
        return None
    covered, rest = direction.l1[0] > 0, added(whole, -1.0, direction)
    for block, (weights,) in zip(problem.blocks, direction.blocks, strict=True):
        if block.picks:
            covered[problem.design.levels + block.matrix.indices[block.per_row(weights) > 0]] = True
    acts = (
        side_by_side(rest.ridge, *rest.blocks).any()
        and not covered[objective.levels : objective.design.size].all()
    )
    base = expansion.weights(base)
    entry = entry_strength(problem, Router("handwritten"), base, direction, rest if acts else None)
    if entry is None:
        return None
    top = entry[0] ** (1 / powers[0])
    return top, expansion.narrow(entry[1], objective.tangent(None, strengths + top * unit))


def _ridge_of(objective: Objective, whole: Weights, kinks: Weights) -> Weights | None:
    """The part of one penalty that has no kink, if any. It also acts where a weight is 0."""
    priors = objective.tangent(None, np.zeros_like(objective.strengths))
    triples = zip(whole.blocks, kinks.blocks, priors.blocks, strict=True)
    blocks = tuple(finite(weights) - kink - finite(prior) for weights, kink, prior in triples)
    ridge = Weights(whole.rows, np.zeros_like(whole.l1), whole.ridge, blocks)
    return ridge if any(part.any() for part in (ridge.ridge, *blocks)) else None


def _robust_entry(
    loop: Loop, base: Weights, direction: Weights, ridge: Weights | None, start: Array
) -> tuple[float, Array] | None:
    """Where the null fit of a non-convex loss is stationary, and a step from the start finds it."""
    objective, router = loop.objective, loop.router
    problem = objective.problem
    entry = entry_strength(problem, router, objective.with_loss_at(base, start), direction, ridge)
    if entry is None:
        return None
    held = null_weights(base if ridge is None else added(base, entry[0], ridge), direction)
    null = entry[1]
    for _ in range(30):
        last, null = null, router.solve(problem, objective.with_loss_at(held, null), null).theta
        if np.abs(null - last).max() <= 1e-3 * objective.raw.spread:
            break
    tangent = objective.with_loss_at(base, steepest_side(objective, last))
    at_null = entry_strength(problem, router, tangent, direction, ridge)
    if at_null and objective.model.loss.searched:
        # The tangent at a distant start overshoots by far, and no pilot ties the path to it.
        return MARGIN * at_null[0], null
    return max(entry[0], MARGIN * at_null[0] if at_null else 0.0), null


def _beyond_rivals(
    loop: Loop, strengths: Array, unit: Array, top: float, null: Array, start: Array
) -> tuple[float, Array | None]:
    """Move the strength to where the local minimum near the start stops beating the null fit."""
    rivals = np.concatenate([null, start])

    def null_fit(alpha: float) -> Array | None:
        theta = loop.descend(rivals, strengths + alpha * unit).best().theta
        return None if theta[:, 1:][null[:, 1:] == 0].any() else theta

    # A bounded loss with little noise can gain so little that the null fit wins far further down.
    for _ in range(10):
        of_null, of_start = loop.objective.value(rivals, strengths + top / 100 * unit)
        if of_start < of_null or null_fit(top / 30) is None:
            break
        top /= 30
    for _ in range(12):
        if (theta := null_fit(top)) is not None:
            return top, theta
        top *= 1.3
    return top, None


def _saturation(loop: Loop, strengths: Array, column: int, starts: Array | None) -> float:
    """For a penalty that zeroes nothing: where the loss has made 99% of its rise with α.

    The trial strengths surround the one at which slopes of the size of y cost as much as the loss.
    """
    objective = loop.objective
    size, unit = objective.design.size, _unit(objective, column)
    typical = objective.raw.generic_point() / np.sqrt(size)
    # The design's own scales are rounded, and the grid must not depend on the columns' units.
    spreads = column_spreads(objective.parts[0].raw, objective.data.weights, False)
    typical[:, objective.levels :] /= spreads.repeat(len(objective.parts))
    cost = objective.placed[column].value(typical, np.ones((1, 1)))[0]
    middle = objective.spread**objective.model.loss.degree / cost if cost > 0 else 1.0
    trials = middle * 10 ** np.arange(5, -4.1, -0.5)
    loss = loop.descend(
        None if starts is None else starts[:1], strengths + trials[:, None] * unit, 20
    ).loss
    rise = loss.max() - loss.min()
    if not rise > 1e-9 * np.abs(loss).max():
        return float(middle)
    below = int(np.argmax(loss < loss.max() - rise / 100))
    return float(trials[max(below - 1, 0)])
