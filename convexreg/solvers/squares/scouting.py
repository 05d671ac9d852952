"""A search for low local minima along a path with a tabulated concave penalty.

Its points are only starts, which the loop then tests on the penalty itself. It runs through the
members in order, so that the factor changes little from one to the next, and tries each from its
lasso and from the best points of its two neighbours, until no member gains.

A member is lowered by tangents, as in the loop. Each is taken where Newton's method expects the
minimum: conjugate gradients find that point, with the tangent problem's factor as preconditioner.
"""

from typing import NamedTuple

import numpy as np

from convexreg.core.types import Array
from convexreg.solvers.squares.cholesky import Factor, solve_lower, solve_upper
from convexreg.solvers.squares.columns import inner
from convexreg.solvers.squares.curves import Curves, look_up
from convexreg.solvers.squares.gradient import measure_loss
from convexreg.solvers.squares.jit import kernel, step
from convexreg.solvers.squares.newton import adopt, minimise
from convexreg.solvers.squares.state import MOVED, OPTIMAL, PAUSED, STUCK, State
from convexreg.solvers.squares.terms import Data, Terms, member_of

#: Where a sweep starts each member: at the one before it, the one after it, or its lasso.
BEFORE, AFTER, LASSO = range(3)
#: About so many members, evenly spread, are tried from their lasso.
LASSOS = 25
MOST_TANGENTS = 200


class Search(NamedTuple):
    # By member: the best point so far, and its objective.
    thetas: Array
    values: Array
    #: By kind of start and member: whether it is yet to be tried.
    due: Array
    # By column: the L1 weights to solve with, and those of the tangent at the last good point.
    l1: Array
    plain: Array
    #: Six vectors by position in the active set.
    work: Array


def empty_search(members: int, p: int, capacity: int) -> Search:
    due = np.zeros((3, members), bool)
    due[BEFORE, 0] = due[LASSO, :: -max(members // LASSOS, 1)] = True
    best = np.zeros((members, p)), np.full(members, np.inf)
    return Search(*best, due, np.empty(p), np.empty(p), np.empty((6, capacity)))


@kernel
def sweep(
    data: Data,
    batch: Terms,
    curves: Curves,
    state: State,
    search: Search,
    kind: int,
    whole: bool,
    most_active: int,
    patience: float,
) -> int:
    """Try the starts of one kind that are due. After a pause it is to be called again."""
    point, gram, factor, screen = state
    thetas, values, due, l1, plain, work = search
    tally, theta, factors, last = point.tally[0], point.theta, curves.factors, len(thetas) - 1
    tally.budget = patience
    for turn in range(last + 1):
        member = last - turn if kind == AFTER else turn
        if not due[kind, member]:
            continue
        convex, knots = member_of(batch, member), curves.table[member, : curves.counts[member]]
        terms = Terms(convex.rows, l1, convex.ridge, convex.linear)
        if tally.passes == 0:
            source = member + 1 if kind == AFTER else max(member - 1, 0)
            start = theta if kind == LASSO else thetas[source]
            tally.measured *= len(batch.rows) == 1
            status = adopt(data, convex, point, gram, factor, start, whole)
            if status != MOVED:
                return status
            for j in range(len(l1)):
                l1[j] = convex.l1[j] + factors[j] * knots[0, 1]
            if kind != LASSO:
                take_tangent(convex, factors, knots, theta, gram.columns[: gram.tally[0].count], l1)
        target = values[member] * (1 - 1e-10)
        value, caution, leapt, screening = np.inf, 0.02, False, kind == LASSO
        for _ in range(MOST_TANGENTS):
            status = minimise(
                data, terms, point, gram, factor, screen, whole, screening, most_active
            )
            if status == PAUSED:
                return status
            tally.passes = 0
            if status > STUCK:
                return status
            working, previous = gram.columns[: gram.tally[0].count], value
            value = measure_loss(data, terms, point, gram)
            value += take_tangent(convex, factors, knots, theta, working, plain)
            # A leap that overshoots is not taken back, but makes the next ones shorter.
            caution = min(caution * 8, 1.0) if value > previous * (1 + 1e-12) else caution / 2
            gap = 0.0
            for j in working:
                gap = max(gap, abs(l1[j] - plain[j]) if l1[j] < np.inf else 0.0)
            if gap > 1e-11 * data.spread:
                leap(convex, curves, knots, theta, factor, search, caution, data.spread)
                for j in working:
                    l1[j] = plain[j]
                screening = False
            elif screening or value >= target or len(working) == len(theta):
                break
            else:
                # Only a point that promises to be the best is worth a look at all columns.
                screening = True
        due[kind, member] = False
        if value < target:
            values[member] = value
            for j in range(len(theta)):
                thetas[member, j] = theta[j]
            due[BEFORE, min(member + 1, last)] |= member < last
            due[AFTER, max(member - 1, 0)] |= member > 0
    return OPTIMAL


@step
def take_tangent(
    convex: Terms, factors: Array, knots: Array, theta: Array, columns: Array, l1: Array
) -> float:
    """Write the tangent's weights on some columns, and return all their penalties."""
    total = 0.0
    for j in columns:
        size, slope = abs(theta[j]), knots[0, 1]
        if size > 0:
            value, slope, _ = look_up(knots, factors[j] * size)
            total += value + size * (convex.l1[j] + convex.ridge[j] * size / 2)
        l1[j] = convex.l1[j] + factors[j] * slope
    return total


@step
def leap(
    convex: Terms,
    curves: Curves,
    knots: Array,
    theta: Array,
    factor: Factor,
    search: Search,
    caution: float,
    spread: float,
) -> None:
    """Move the tangent in ``plain`` from θ to where Newton's method expects the minimum.

    The penalty may cancel all but the share ``caution`` of the curvature in any direction.
    """
    size, work, factors = factor.tally[0].count, search.work, curves.factors
    active, error, falls, move = factor.columns[:size], work[0, :size], work[1], work[2]
    # The direction, its image under the tangent problem's Hessian, and the preconditioned error.
    direction, image, guess = work[3, :size], work[4], work[5, :size]
    for k in range(size):
        j = active[k]
        error[k] = np.sign(theta[j]) * (search.l1[j] - search.plain[j])
        falls[k] = factors[j] ** 2 * look_up(knots, factors[j] * abs(theta[j]))[2]
        move[k] = direction[k] = image[k] = 0.0
    energy, enough = np.inf, (1e-12 * spread) ** 2
    for _ in range(30):
        for k in range(size):
            guess[k] = error[k]
        solve_lower(factor.R, guess)
        energy, previous = inner(guess, guess), energy
        enough = max(enough, 1e-8 * energy)
        if not energy > enough:
            break
        solve_upper(factor.R, guess)
        carry, cancelled = energy / previous, 0.0
        for k in range(size):
            direction[k], image[k] = guess[k] + carry * direction[k], error[k] + carry * image[k]
            cancelled += falls[k] * direction[k] * direction[k]
        bend = inner(direction, image)
        length = energy / max(bend - cancelled, caution * bend)
        for k in range(size):
            move[k] += length * direction[k]
            error[k] -= length * (image[k] - falls[k] * direction[k])
        if bend - cancelled < caution * bend:
            break
    for k in range(size):
        j = active[k]
        ahead = max(abs(theta[j]) + np.sign(theta[j]) * move[k], 0.0)
        search.plain[j] = convex.l1[j] + factors[j] * look_up(knots, factors[j] * ahead)[1]
