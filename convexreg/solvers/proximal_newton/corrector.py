"""Predictor and corrector steps along a batch, on a working set and a Hessian that is kept.

The model of the loss has its exact gradient at a point, and the Hessian of some earlier point. A
member's first model extrapolates the last solutions *and their gradients*, so a column that enters
or leaves is foreseen. Each evaluation of the loss then corrects the gradient. The Hessian is
refreshed once it has cost as many extra evaluations as a new one would.

`advance` returns to Python for whatever it needs to know of the loss, so it serves any smooth atom.
It gives up wherever the model is close to singular.
"""

import numpy as np

from convexreg.core.jit import kernel, step
from convexreg.core.types import Array
from convexreg.core.vectors import copy
from convexreg.solvers.kernels.active_set.columns import add_columns, dot_columns
from convexreg.solvers.prediction import of_member
from convexreg.solvers.proximal_newton.quadratic import Model, minimise
from convexreg.solvers.proximal_newton.state import (
    GRADIENT,
    GRADIENTS,
    POINTS,
    SLOPE,
    STEP,
    THETA,
    WORK,
    Batch,
    Data,
    State,
)
from convexreg.solvers.proximal_newton.working_set import drop_idle, join, price, take_in

#: What `advance` is told, and what it asks for: the loss at ``z`` with its gradient in ``scores``;
#: the Hessian of the columns that have joined; the whole Hessian at ``z``.
STOP, BEGIN, RESUME, EVALUATE, EXTEND, REFRESH = range(6)
#: A step is shortened if the slope along it rises this many times faster than in the model.
OVERSHOOT = 1.6
MAX_EVALUATIONS = 60


@kernel
def advance(data: Data, batch: Batch, state: State, done: int, value: float) -> int:
    """Go on after what was ``done``, until the next request. ``value`` is the loss at the point."""
    tally, slots = state.tally[0], state.gram.tally[0]
    if done == EVALUATE:
        request = review(data, batch, state)
        if request != RESUME:
            return request
    is_new = done == BEGIN
    while True:
        if is_new:
            if tally.member == tally.end:
                return STOP
            tally.evaluations, tally.decrement, tally.length = 0, 0.0, 1.0
            tally.is_cold = tally.member < len(batch.starts) or batch.mixes[tally.member, 0] == 0
            if tally.is_cold:
                return EVALUATE if begin(data, batch, state) else STOP
            predict(state, batch.mixes[tally.member])
        elif slots.ready < slots.count and not data.is_diagonal:
            return EXTEND
        take_in(data, state)
        if not solve_model(data, batch, state):
            return STOP
        if is_new or not is_last_step(data, batch, state, value):
            take_step(data, state)
            return EVALUATE
        if not (tally.is_priced or price(data, batch, state)):
            return STOP
        # Columns that have just joined go into the model before its minimiser counts.
        is_new = slots.ready == slots.count
        if is_new:
            record(batch, state, value)


@step
def begin(data: Data, batch: Batch, state: State) -> bool:
    """Move to the feasible point nearest the member's start, or else the point in hand."""
    point, member = state.point, state.tally[0].member
    start = batch.starts[member] if member < len(batch.starts) else point
    l1 = of_member(batch.l1, member)
    for j in range(len(point)):
        if l1[j] == np.inf and not data.lower[j] <= 0 <= data.upper[j]:
            return False
        point[j] = min(max(0.0 if l1[j] == np.inf else start[j], data.lower[j]), data.upper[j])
        if point[j] != 0 and state.gram.slots[j] < 0 and not join(state, j, 0.0):
            return False
    locate(data, state)
    return True


@step
def predict(state: State, mix: Array) -> None:
    """Extrapolate the point and its gradient."""
    vectors = state.vectors
    for a in range(state.gram.tally[0].count):
        point = gradient = 0.0
        for k in range(3):
            if mix[k] != 0:
                point += mix[k] * vectors[POINTS + k, a]
                gradient += mix[k] * vectors[GRADIENTS + k, a]
        state.point[state.gram.columns[a]], vectors[GRADIENT, a] = point, gradient


@step
def solve_model(data: Data, batch: Batch, state: State) -> bool:
    """Minimise the model at the point, from where the last one had its minimiser."""
    tally, gram, vectors, used = state.tally[0], state.gram, state.vectors, 0
    columns, linear = gram.columns[: gram.tally[0].count], of_member(batch.linear, tally.member)
    theta, slope, work = vectors[THETA], vectors[SLOPE, : len(columns)], vectors[WORK]
    for a, j in enumerate(columns):
        slope[a] = vectors[GRADIENT, a] + linear[j]
        state.picks[used], work[used] = a, theta[a] - state.point[j]
        used += theta[a] != state.point[j]
    add_columns(slope, work, state.hessian, state.picks[:used])
    l1, ridge = of_member(batch.l1, tally.member), of_member(batch.ridge, tally.member)
    model = Model(
        gram.matrix, state.hessian, columns, gram.slots, l1, ridge, data.lower, data.upper
    )
    return minimise(model, state.factor, theta, slope, work, state.picks, 1e-14 * tally.total_slope)


@step
def take_step(data: Data, state: State) -> None:
    for a in range(state.gram.tally[0].count):
        j, theta = state.gram.columns[a], state.vectors[THETA, a]
        state.vectors[STEP, a], state.point[j] = theta - state.point[j], theta
    locate(data, state)


@step
def locate(data: Data, state: State) -> None:
    """The residuals at the point."""
    used, scales = 0, state.vectors[WORK]
    for j in state.gram.columns[: state.gram.tally[0].count]:
        state.picks[used], scales[used] = j, -state.point[j]
        used += state.point[j] != 0
    copy(state.z, data.y)
    add_columns(state.z, scales, data.Z, state.picks[:used])


@step
def review(data: Data, batch: Batch, state: State) -> int:
    """Take in an evaluation: shorten the step, or adopt the gradient and judge the Hessian."""
    tally, vectors, count = state.tally[0], state.vectors, state.gram.tally[0].count
    gradient, move, found = vectors[GRADIENT], vectors[STEP], vectors[WORK]
    columns = state.gram.columns[:count]
    tally.evaluations += 1
    tally.waste += tally.evaluations > 2
    dot_columns(found, data.Z, columns, state.scores)
    total = rise = reach = 0.0
    for i in range(len(state.scores)):
        total += abs(state.scores[i])
    for a in range(count):
        rise, reach = rise - (found[a] + gradient[a]) * move[a], reach + abs(move[a])
    ratio = rise / (tally.decrement + 1e-13 * tally.total_slope * reach) if tally.decrement else 0.0
    if tally.evaluations > MAX_EVALUATIONS or not (tally.decrement or total < 1e100):
        return STOP
    if not (ratio <= OVERSHOOT and total < 1e100):
        shorter = tally.length * (max(1 / ratio, 0.1) if OVERSHOOT < ratio < np.inf else 0.1)
        for a, j in enumerate(columns):
            state.point[j] -= (tally.length - shorter) * move[a]
        tally.length, tally.is_stale = shorter, True
        locate(data, state)
        return EVALUATE
    tally.total_slope, tally.previous, tally.is_priced = total, tally.decrement, False
    for a in range(count):
        gradient[a] = -found[a]
    judge_hessian(data, state)
    if tally.is_stale:
        drop_idle(batch, state)
    # Far from the solution, any column may be missing.
    if (tally.is_stale or tally.is_cold) and not price(data, batch, state):
        return STOP
    if not tally.is_stale:
        return RESUME
    tally.is_stale, tally.waste = False, 0
    state.factor.tally[0].ready = 0
    return REFRESH


@step
def judge_hessian(data: Data, state: State) -> None:
    """Decide whether to refresh it. Costs are in rough microseconds."""
    tally, count = state.tally[0], state.gram.tally[0].count
    entries = len(data.Z.values) / len(state.point) * count
    evaluation = 4 + len(data.y) / 200 + entries / 4e3 + count**2 / 3e3
    refresh = 30 + entries * (count + 8) / (2e4 if data.Z.dense else 2e3) + count**3 / 3e4
    tally.is_stale |= tally.waste * evaluation > refresh


@step
def is_last_step(data: Data, batch: Batch, state: State, value: float) -> bool:
    """Measure the step to the model's minimiser, and say whether that is accurate enough."""
    tally, vectors = state.tally[0], state.vectors
    l1, ridge = of_member(batch.l1, tally.member), of_member(batch.ridge, tally.member)
    linear = of_member(batch.linear, tally.member)
    decrement, steepest, size, penalty = 1e-300, 0.0, 0.0, 0.0
    for a, j in enumerate(state.gram.columns[: state.gram.tally[0].count]):
        theta, change = vectors[THETA, a], vectors[SLOPE, a] - linear[j] - vectors[GRADIENT, a]
        move = theta - state.point[j]
        decrement += move * (change + ridge[j] * move)
        steepest, size = max(steepest, abs(change)), size + theta * theta
        penalty += l1[j] * abs(theta) + ridge[j] * theta * theta / 2 if theta != 0 else 0.0
    tally.decrement, tally.length = max(decrement, 1e-300), 1.0
    is_slow = 0 < tally.previous < 4 * decrement
    # An outlier may inflate the loss, but not its slopes.
    scale = min(abs(value) + penalty, tally.total_slope * max(np.sqrt(size), data.spread))
    accuracy = max(batch.accuracy, 1e-16) if is_slow else batch.accuracy
    # A Hessian that is far too large hides an error from the decrement, but not from the gradient.
    is_last = decrement <= accuracy * scale and steepest**2 <= 10 * accuracy * tally.total_slope**2
    tally.is_stale |= is_slow and not is_last
    return is_last


@step
def record(batch: Batch, state: State, value: float) -> None:
    """Make the model's minimiser the member's solution, and turn to the next member."""
    tally, vectors = state.tally[0], state.vectors
    linear = of_member(batch.linear, tally.member)
    for a, j in enumerate(state.gram.columns[: state.gram.tally[0].count]):
        theta, gradient = vectors[THETA, a], vectors[SLOPE, a] - linear[j]
        value += (theta - state.point[j]) * (vectors[GRADIENT, a] + gradient) / 2
        for row in (POINTS, GRADIENTS):
            vectors[row + 2, a], vectors[row + 1, a] = vectors[row + 1, a], vectors[row, a]
        vectors[POINTS, a], vectors[GRADIENTS, a] = theta, gradient
        batch.thetas[tally.member, j] = state.point[j] = theta
    batch.losses[tally.member] = value
    tally.member += 1
