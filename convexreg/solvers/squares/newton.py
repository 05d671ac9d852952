"""Newton's method on an active set, for a batch of members.

Every coefficient either rests, at zero or at a bound, or is active on a fixed side of zero. There
the objective is piecewise quadratic, and each pass of the loop does one of three things:

1. If the active coefficients are not stationary, they take a Newton step, or a step without
   curvature if their Hessian is singular. One that reaches zero or a bound stops it and rests.
2. Otherwise the resting columns of the working set that lower the objective fastest turn active.
3. If there are none, the other columns are screened, and those that would lower it join the
   working set. If there are none either, the point is optimal.

The invariant: θ is feasible and zero outside the working set, and the objective never rises.
Gradients come from the Gram matrix, so that a step under the square loss never touches the rows.
Once a pivot is small the member is solved *carefully*, with gradients from true residuals, which
makes the Newton steps an iterative refinement.
"""

from typing import NamedTuple

import numpy as np

from convexreg.core.types import Array
from convexreg.solvers.squares.cholesky import (
    DELICATE,
    Factor,
    activate,
    deactivate,
    empty_factor,
    extend,
    revise,
    solve_lower,
    solve_upper,
)
from convexreg.solvers.squares.columns import (
    add_columns,
    add_scaled,
    dot,
    fill,
    inner,
    weighted_norm,
)
from convexreg.solvers.squares.gram import Gram, admit, complete, empty_gram, reweigh, shrink
from convexreg.solvers.squares.jit import kernel, step
from convexreg.solvers.squares.screen import Screen, empty_screen, estimate
from convexreg.solvers.squares.terms import (
    ROUNDING,
    Data,
    Terms,
    clip,
    descent_rate,
    line_search,
    member_of,
    total_loss,
)

OPTIMAL, STUCK, PAUSED, CROWDED, INFEASIBLE, UNBOUNDED, MOVED, BLOCKED = range(8)


TALLY = np.dtype(
    [
        ("passes", np.int64),  # Spent on the member in hand; not 0 when resuming it.
        ("budget", np.float64),  # Multiplications left before the kernel pauses.
        ("careful", np.bool_),
        ("scale", np.float64),  # Of the response, as far as the loss feels it.
        ("mass", np.float64),  # Of the terms that sum to the fitted values.
        ("noise", np.float64),  # The rounding in the gradient of a column of norm 1.
        ("misfit", np.float64),  # Of the clipped residuals.
        ("travel", np.float64),  # Of θ since the residuals were computed afresh.
        ("measured", np.int64),  # Slots whose norms are under the current row weights.
        ("listed", np.int64),  # Length of the shortlist.
    ],
    align=True,
)


class Point(NamedTuple):
    """θ, and what is derived from it."""

    tally: Array
    theta: Array
    # By row.
    residuals: Array
    scores: Array
    # By slot of the working set: the loss's downhill gradient, and the column's weighted norm.
    gradient: Array
    norms: Array
    # By position in the active set: the objective's downhill gradient, the error that this
    # brings into a slope without curvature, and the step.
    downhill: Array
    noise: Array
    direction: Array
    # Columns with a number for each: a shortlist, or the terms of a product.
    picks: Array
    values: Array


class State(NamedTuple):
    point: Point
    gram: Gram
    factor: Factor
    screen: Screen


def empty_state(n: int, p: int, entries: int, capacity: int) -> State:
    """The state at θ = 0, with room for ``capacity`` working columns."""
    empty = np.empty
    point = Point(
        np.zeros(1, TALLY),
        np.zeros(p),
        np.zeros(n),
        empty(n),
        empty(capacity),
        empty(capacity),
        empty(capacity),
        empty(capacity),
        empty(capacity),
        empty(capacity, np.int64),
        empty(capacity),
    )
    gram, factor = empty_gram(n, p, capacity), empty_factor(p, capacity)
    return State(point, gram, factor, empty_screen(n, p, entries))


@kernel
def solve_members(
    data: Data,
    batch: Terms,
    state: State,
    starts: Array,
    first: int,
    whole: bool,
    most_active: int,
    thetas: Array,
    losses: Array,
    converged: Array,
    patience: float,
) -> tuple[int, int]:
    """Solve the members from ``first`` on. Returns the member that it stopped at, and why.

    A member beyond the ``starts`` goes on from the one before it. With ``whole``, the working
    set is all columns. ``thetas`` must come filled with zeros. After about ``patience``
    multiplications the kernel pauses, and is to be called again with the member that it returned.
    """
    point, gram, factor, screen = state
    tally, theta = point.tally[0], point.theta
    tally.budget = patience
    for member in range(first, len(thetas)):
        terms = member_of(batch, member)
        if tally.passes == 0:
            start = starts[member] if member < len(starts) else theta
            if member == first or len(batch.rows) > 1:
                tally.measured = 0
            status = adopt(data, terms, point, gram, factor, start, whole)
            if status != MOVED:
                return member, status
        status = minimise(data, terms, point, gram, factor, screen, whole, most_active)
        if status == PAUSED:
            return member, status
        tally.passes = 0
        if status > PAUSED:
            return member, status
        for j in gram.columns[: gram.tally[0].count]:
            thetas[member, j] = theta[j]
        losses[member], converged[member] = (
            measure_loss(data, terms, point, gram),
            status == OPTIMAL,
        )
    return len(thetas), OPTIMAL


@step
def adopt(
    data: Data, terms: Terms, point: Point, gram: Gram, factor: Factor, start: Array, whole: bool
) -> int:
    """Move to the feasible point nearest ``start``, keeping as much of the factor as applies."""
    theta, l1, lower, upper, sides = point.theta, terms.l1, data.lower, data.upper, factor.sides
    slots, capacity = gram.slots, len(gram.columns)
    loose, support, missing, clashes, wild = 0, 0, 0, 0, 0
    for j in range(len(theta)):
        held = l1[j] == np.inf
        value = start[j]
        value = clip(0.0 if held else value, lower[j], upper[j])
        theta[j] = value
        support += value != 0
        loose += (value != 0) & (terms.ridge[j] == 0)
        missing += (value != 0) & (slots[j] < 0)
        clashes += held & (value != 0)
        wild += not abs(value) <= 1e5 * data.spread
    if clashes:
        return INFEASIBLE
    # Start over from a point whose rounding would drown the data, or that has more coefficients
    # than there are rows, which would have to be shed one by one.
    if wild or (point.tally[0].measured == 0 and loose > count_positive(terms.rows)):
        for j in range(len(theta)):
            support -= theta[j] != 0
            theta[j] = clip(0.0, lower[j], upper[j])
            support += theta[j] != 0
        missing = support
    for k in range(factor.tally[0].ready - 1, -1, -1):
        if factor.ridges[k] != terms.ridge[factor.columns[k]]:
            factor.tally[0].ready = k
    for k in range(factor.tally[0].count - 1, -1, -1):
        j = factor.columns[k]
        if theta[j] == 0 or theta[j] == lower[j] or theta[j] == upper[j]:
            deactivate(factor, k)
    if support > capacity:
        return CROWDED
    if gram.tally[0].count + missing > capacity:
        shrink(gram, theta, sides)
        missing, point.tally[0].measured = support, 0
    if missing or (whole and gram.tally[0].count < len(theta)):
        for j in range(len(theta)):
            if slots[j] < 0 and (whole or theta[j] != 0):
                admit(gram, j)
    for j in gram.columns[: gram.tally[0].count]:
        if theta[j] != 0 and lower[j] < theta[j] < upper[j]:
            if sides[j] == 0:
                activate(factor, j, np.sign(theta[j]))
            sides[j] = np.sign(theta[j])
    point.tally[0].careful, point.tally[0].travel = False, np.inf
    return MOVED


@step
def count_positive(values: Array) -> int:
    count = 0
    for i in range(len(values)):
        count += values[i] > 0
    return count


@step
def minimise(
    data: Data,
    terms: Terms,
    point: Point,
    gram: Gram,
    factor: Factor,
    screen: Screen,
    whole: bool,
    most_active: int,
) -> int:
    """Run the loop on one member."""
    tally, working, active = point.tally[0], gram.tally[0], factor.tally[0]
    # Rows can change sides only when θ moves, and weights only before the norms are measured.
    moved = data.huber or tally.measured == 0
    refinements, priced = 0, False
    while tally.passes < 200 + (200 if data.huber else 40) * working.count:
        if active.count > most_active:
            return CROWDED
        if tally.budget < 0:
            return PAUSED
        tally.passes += 1
        if moved and follow_rows(data, terms, point, gram, factor, whole):
            refinements, tally.careful = 0, False
        delicate = prepare(data, terms, point, gram, factor)
        # Under Huber's loss singular Hessians come and go, so care can wait for the end.
        if delicate and not (tally.careful or data.huber):
            tally.careful, priced = True, False
        if not priced:
            compute_gradient(data, terms, point, gram)
        moved, priced = False, True

        stationary = compute_downhill(terms, point, gram, factor)
        if tally.careful or not stationary:
            fall, flat = choose_direction(point, factor)
            slight = not flat and fall <= (1e-7 * tally.scale) ** 2
            exact = stationary and not flat and fall <= tally.noise**2
            if not (exact or (slight and refinements >= 2)):
                count = active.count
                status = advance(data, terms, point, gram, factor, fall, flat)
                if status < MOVED:
                    return status
                refinements = refinements + 1 if slight and active.count == count else 0
                moved, priced = data.huber and status == MOVED, status == BLOCKED
                continue

        refinements = 0
        if delicate and not tally.careful:
            tally.careful, priced = True, False
        elif not enter_columns(data, terms, point, gram, factor):
            status = widen(data, terms, point, gram, factor, screen)
            if status != MOVED:
                return status
            priced = False
    return STUCK


@step
def follow_rows(
    data: Data, terms: Terms, point: Point, gram: Gram, factor: Factor, whole: bool
) -> bool:
    """Pass on the rows' weights and sides to the Gram matrix and the factor, if any changed."""
    tally, active = point.tally[0], factor.tally[0]
    if data.huber and tally.travel > 32 * tally.scale:
        compute_residuals(data, point, gram)
    changed = reweigh(gram, data.Z, terms.rows, data.y, data.delta, point.residuals)
    if changed == 0:
        return False
    updated = gram.tally[0].ready > 0
    # A new factor costs as much as some rows' revisions, and sheds their rounding.
    if updated and 4 * changed < active.ready and active.revisions < 8 * active.ready:
        revise(factor, data.Z, gram.changes[0], gram.matrix, gram.slots)
    else:
        active.ready = 0
    if not (updated or whole):
        shrink(gram, point.theta, factor.sides)
        tally.measured = 0
    return True


@step
def prepare(data: Data, terms: Terms, point: Point, gram: Gram, factor: Factor) -> bool:
    """Compute what the Gram matrix and the factor lack. Returns whether a pivot is small."""
    tally, working, active = point.tally[0], gram.tally[0], factor.tally[0]
    height = len(data.Z.values) / len(point.theta)
    tally.budget -= (working.count - working.ready + 4) * working.count * height / 2
    tally.budget -= (active.count - active.ready + 8) * active.count * active.count / 2
    if working.ready < working.count:
        complete(gram, data.Z)
    for slot in range(tally.measured, working.count):
        point.norms[slot] = weighted_norm(data.Z, gram.columns[slot], terms.rows)
    tally.measured = working.count
    extend(factor, gram.matrix, gram.slots, terms.ridge)
    delicate = False
    for k in range(active.count):
        delicate |= factor.shares[k] < DELICATE
    return delicate


@step
def widen(
    data: Data, terms: Terms, point: Point, gram: Gram, factor: Factor, screen: Screen
) -> int:
    """Admit columns that would lower the objective to the working set, or give the verdict."""
    tally, working = point.tally[0], gram.tally[0]
    tally.listed = 0
    if working.count < len(point.theta):
        tally.budget -= len(data.Z.values)
        most = min(max(16, factor.tally[0].count // 2), 128)
        shortlist_outsiders(data, terms, point, gram, screen, most)
    if tally.listed == 0:
        # Residuals that are differences of huge terms prove nothing.
        return OPTIMAL if tally.mass < 1e7 * tally.scale else STUCK
    if working.count + tally.listed > len(gram.columns):
        shrink(gram, point.theta, factor.sides)
        tally.measured = 0
        if working.count + tally.listed > len(gram.columns):
            return CROWDED
    for j in point.picks[: tally.listed]:
        admit(gram, j)
    return MOVED


@step
def compute_residuals(data: Data, point: Point, gram: Gram) -> None:
    count = 0
    for j in gram.columns[: gram.tally[0].count]:
        if point.theta[j] != 0:
            point.picks[count], point.values[count] = j, -point.theta[j]
            count += 1
    for i in range(len(data.y)):
        point.residuals[i] = data.y[i]
    add_columns(point.residuals, point.values, data.Z, point.picks[:count])
    point.tally[0].travel = 0.0


@step
def compute_scores(data: Data, terms: Terms, point: Point, gram: Gram) -> None:
    """The weighted loss's derivative in each residual."""
    if point.tally[0].travel > 0:
        compute_residuals(data, point, gram)
    squares = 0.0
    for i in range(len(data.y)):
        clipped = clip(point.residuals[i], -data.delta[i], data.delta[i])
        point.scores[i] = terms.rows[i] * clipped
        squares += terms.rows[i] * clipped * clipped
    point.tally[0].misfit = np.sqrt(squares)


@step
def compute_gradient(data: Data, terms: Terms, point: Point, gram: Gram) -> None:
    """The loss's downhill gradient on the working set, and the sizes that its rounding has."""
    tally, gradient = point.tally[0], point.gradient[: gram.tally[0].count]
    for slot in range(len(gradient)):
        gradient[slot] = gram.moments[slot]
    tally.scale, tally.mass = data.spread + np.sqrt(gram.tally[0].energy), 0.0
    for slot in range(len(gradient)):
        value = point.theta[gram.columns[slot]]
        if value != 0:
            add_scaled(gradient, -value, gram.matrix[slot])
            tally.mass += abs(value) * np.sqrt(gram.matrix[slot, slot])
    tally.noise = ROUNDING * (tally.scale + tally.mass)
    if tally.careful:
        compute_scores(data, terms, point, gram)
        # Huge coefficients go with slight curvature, where a slight gradient still matters.
        felt = min(tally.mass, 100 * tally.scale + tally.misfit)
        tally.noise = ROUNDING * (tally.scale + felt)
        for slot in range(len(gradient)):
            gradient[slot] = dot(data.Z, gram.columns[slot], point.scores)


@step
def compute_downhill(terms: Terms, point: Point, gram: Gram, factor: Factor) -> bool:
    """The objective's downhill gradient on the active set. Returns whether it is all rounding."""
    tally, stationary = point.tally[0], True
    level = ROUNDING * tally.misfit if tally.careful else tally.noise
    for k in range(factor.tally[0].count):
        j = factor.columns[k]
        slot, shrinkage = gram.slots[j], terms.ridge[j] * point.theta[j]
        penalty = factor.sides[j] * terms.l1[j] + shrinkage + terms.linear[j]
        point.downhill[k] = point.gradient[slot] - penalty
        norm, rounding = point.norms[slot], ROUNDING * (terms.l1[j] + abs(shrinkage))
        stationary &= abs(point.downhill[k]) <= tally.noise * norm + rounding
        # Along a direction without curvature the residuals' own errors cancel. But that direction
        # is inexact, and so picks up a part of whatever gradient is left.
        point.noise[k] = level * norm + rounding + 1e-3 * abs(point.downhill[k])
    return stationary


@step
def choose_direction(point: Point, factor: Factor) -> tuple[float, bool]:
    """A descent direction without curvature if there is one, else Newton's.

    Returns the rate at which the objective falls along it, and whether it is of the first kind.
    """
    size, R = factor.tally[0].count, factor.R
    direction, reduced = point.direction[:size], factor.work[:size]
    for k in range(size):
        reduced[k] = point.downhill[k]
    solve_lower(R, reduced)
    for k in range(size):
        if factor.shares[k] > 0:
            continue
        fall = abs(reduced[k]) * R[k, k]
        if fall > point.noise[k]:
            fill(direction, 0.0)
            direction[k] = np.copysign(R[k, k], reduced[k])
            solve_upper(R, direction[: k + 1])
            noise = 0.0
            for i in range(k + 1):
                noise += abs(direction[i]) * point.noise[i]
            if fall > noise:
                return fall, True
        reduced[k] = 0.0
    for k in range(size):
        direction[k] = reduced[k]
    solve_upper(R, direction)
    return inner(reduced, reduced), False


@step
def stop_of(move: float, side: float, l1: float, lower: float, upper: float) -> float:
    """Where an active coefficient that moves this way comes to rest."""
    if move > 0:
        return min(upper, 0.0) if side < 0 and l1 > 0 else upper
    return max(lower, 0.0) if side > 0 and l1 > 0 else lower


@step
def advance(
    data: Data, terms: Terms, point: Point, gram: Gram, factor: Factor, fall: float, flat: bool
) -> int:
    """Step along the direction, and let the coefficients that stop it rest."""
    tally, theta, stops = point.tally[0], point.theta, point.values
    active, direction = factor.columns[: factor.tally[0].count], point.direction
    limit, extent, bend = np.inf, 0.0, 0.0
    for k in range(len(active)):
        j, move = active[k], direction[k]
        if move != 0:
            stops[k] = stop_of(move, factor.sides[j], terms.l1[j], data.lower[j], data.upper[j])
            limit = min(limit, (stops[k] - theta[j]) / move)
            extent, bend = extent + abs(move), bend + terms.ridge[j] * move * move
    length = min(1.0, limit)
    if limit > 0 and (data.huber or tally.careful):
        change, horizon = point.scores, 1e18 * tally.scale / extent
        fill(change, 0.0)
        add_columns(change, direction, data.Z, active)
        guess = tally.scale / extent if flat else 1.0
        if data.huber and not flat and bend == 0 and count_positive(gram.curvature) <= len(active):
            # With no inner row to spare, each one thrown out would cost a step to bring back.
            limit = min(limit, first_exit(gram.curvature, data.delta, point.residuals, change))
        length = line_search(
            terms.rows, data.delta, point.residuals, change, fall, bend, guess, min(limit, horizon)
        )
        if length == horizon:
            return UNBOUNDED if falls_for_ever(terms, active, direction) else STUCK
        add_scaled(point.residuals, -length, change)
    if not length * extent < np.inf:
        return STUCK
    tally.travel += length * extent
    for k in range(len(active) - 1, -1, -1):
        j, move = active[k], direction[k]
        if move != 0:
            # The margin catches ties, which would leave rounding in place of a zero.
            if (stops[k] - theta[j]) / move <= length * (1 + ROUNDING):
                theta[j] = stops[k]
                deactivate(factor, k)
            else:
                theta[j] += length * move
    return BLOCKED if limit == 0 else MOVED


@step
def first_exit(curvature: Array, delta: Array, residuals: Array, change: Array) -> float:
    """The step that takes the first of the inner rows just beyond δ."""
    first = np.inf
    for i in range(len(change)):
        if curvature[i] > 0 and change[i] != 0:
            edge = np.copysign(1.001 * delta[i], change[i])
            first = min(first, (residuals[i] + edge) / change[i])
    return first


@step
def falls_for_ever(terms: Terms, active: Array, direction: Array) -> bool:
    """Whether the linear term outruns the L1 term. If not, rounding has misled the line search."""
    slope, size = 0.0, 0.0
    for k in range(len(active)):
        j, move = active[k], direction[k]
        slope += terms.linear[j] * move + terms.l1[j] * abs(move)
        size = max(size, abs(terms.linear[j]))
    return slope < -1e-9 * size * np.sqrt(inner(direction[: len(active)], direction))


@step
def offer(picks: Array, values: Array, listed: int, j: int, value: float) -> int:
    """Insert a column into a list by falling ``|value|``, if it fits. Returns the new length."""
    k = listed
    while k > 0 and abs(values[k - 1]) < abs(value):
        if k < len(picks):
            picks[k], values[k] = picks[k - 1], values[k - 1]
        k -= 1
    if k < len(picks):
        picks[k], values[k] = j, value
    return min(listed + 1, len(picks))


@step
def enter_columns(data: Data, terms: Terms, point: Point, gram: Gram, factor: Factor) -> bool:
    """Activate the steepest resting columns of the working set. Returns whether there were any."""
    theta, level, active = point.theta, point.tally[0].noise, factor.tally[0]
    picks, listed = point.picks[: min(max(8, active.count), 128)], active.count * 0
    for slot in range(gram.tally[0].count):
        j, norm = gram.columns[slot], point.norms[slot]
        if factor.sides[j] == 0:
            downhill = point.gradient[slot] - terms.ridge[j] * theta[j] - terms.linear[j]
            rate = descent_rate(downhill, theta[j], terms.l1[j], data.lower[j], data.upper[j])
            if abs(rate) > level * norm + ROUNDING * abs(downhill):
                listed = offer(picks, point.values, listed, j, rate)
    for k in range(listed):
        j = picks[k]
        activate(factor, j, np.sign(theta[j] if theta[j] != 0 else point.values[k]))
        extend(factor, gram.matrix, gram.slots, terms.ridge)
        if factor.shares[active.count - 1] == 0:
            # A dependent column enters alone, and then takes the place of another.
            if k > 0:
                deactivate(factor, active.count - 1)
            break
    return listed > 0


@step
def shortlist_outsiders(
    data: Data, terms: Terms, point: Point, gram: Gram, screen: Screen, most: int
) -> None:
    """List the steepest columns outside the working set that would lower the objective."""
    tally, l1, linear = point.tally[0], terms.l1, terms.linear
    compute_scores(data, terms, point, gram)
    error, level = estimate(screen, data.Z, point.scores, l1), point.tally[0].noise
    guess, picks = screen.products[-1], point.picks[:most]
    for j in range(len(guess)):
        downhill, doubt = guess[j] - linear[j], error * screen.norms[j]
        if abs(downhill) + doubt <= l1[j] or gram.slots[j] >= 0:
            continue
        lower, upper = data.lower[j], data.upper[j]
        up = descent_rate(downhill + doubt, 0.0, l1[j], lower, upper)
        down = descent_rate(downhill - doubt, 0.0, l1[j], lower, upper)
        least = abs(point.values[len(picks) - 1]) if tally.listed == len(picks) else 0.0
        if max(up, -down) <= least:
            continue
        downhill = dot(data.Z, j, point.scores) - linear[j]
        rate = descent_rate(downhill, 0.0, l1[j], lower, upper)
        if abs(rate) > least and abs(rate) > level * weighted_norm(data.Z, j, terms.rows):
            tally.listed = offer(picks, point.values, tally.listed, j, rate)


@step
def measure_loss(data: Data, terms: Terms, point: Point, gram: Gram) -> float:
    """The weighted loss: from the Gram matrix, unless that would cancel its digits."""
    tally, energy = point.tally[0], gram.tally[0].energy
    if not (data.huber or tally.careful):
        twice, scale = energy, energy
        for slot in range(gram.tally[0].count):
            value = point.theta[gram.columns[slot]]
            twice -= value * (gram.moments[slot] + point.gradient[slot])
            scale += (value * point.norms[slot]) ** 2
        if twice > 2e-3 * scale:
            return twice / 2
    if tally.travel > (32 * tally.scale if data.huber else 0.0):
        compute_residuals(data, point, gram)
    return total_loss(terms.rows, point.residuals, data.delta)
