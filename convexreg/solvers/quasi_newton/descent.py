"""The loop over members and steps. It returns to Python for a loss that it cannot evaluate."""

from math import inf, sqrt

import numpy as np

from convexreg.core.jit import kernel, pasted
from convexreg.core.vectors import copy
from convexreg.solvers.quasi_newton.penalty import prox, subgradient
from convexreg.solvers.quasi_newton.products import differentiate, locate, own_loss, precondition
from convexreg.solvers.quasi_newton.secants import (
    find_direction,
    remember,
    restore_equalities,
    take_step,
)
from convexreg.solvers.quasi_newton.state import (
    BASE,
    GRADIENT,
    GRADIENTS,
    INVERSE,
    L1,
    LOWER,
    POINT,
    POINTS,
    SLOPE,
    TARGET,
    UNIT,
    UPPER,
    Batch,
    Data,
    State,
)
from convexreg.solvers.quasi_newton.working_set import join, load, price

#: What `advance` asks for: the loss at ``z`` with its gradient in ``scores``; that and the
#: curvature. Else it has ended, perhaps early, or has found that its estimates of error mislead.
EVALUATE, REFRESH, STOP, MISLED = range(4)
#: The evaluations after which the curvature is taken anew.
AGE = 40
#: The relative error of a member that checks the others.
CHECKED = 1e-17
#: In spreads of y, a point so far away that rounding would pass any test.
RUNAWAY = 1e8


@kernel
def advance(data: Data, batch: Batch, state: State, value: float) -> int:
    """Go on until the next request. ``value`` is the loss at the point, if that was asked for."""
    tally = state.tally[0]
    while True:
        is_feasible = True
        if tally.evaluations:
            if tally.age == 0:
                precondition(data, state, np.int64(0))
            if len(data.delta):
                value = own_loss(data, state)
            tally.age += 1
            outcome = review(data, batch, state, value)
            if outcome != EVALUATE:
                return outcome
        if tally.evaluations:
            take_step(state)
        elif tally.member == tally.end:
            return STOP
        else:
            is_feasible = begin(data, batch, state)
        if len(data.b) and is_feasible:
            is_feasible = restore_equalities(state, data.b)
        if not is_feasible or tally.evaluations > 400 + 4 * tally.slots:
            return STOP
        locate(data, state)
        tally.evaluations += 1
        if tally.age >= AGE:
            tally.age = 0
            return REFRESH
        if not len(data.delta):
            return EVALUATE


@pasted
def begin(data: Data, batch: Batch, state: State) -> bool:
    """Move to the member's start or prediction, or else stay. Returns whether that is feasible."""
    tally, vectors, first = state.tally[0], state.vectors, state.tally[0].groups
    member, x, mix = tally.member, vectors[POINT], batch.mixes[tally.member]
    tally.is_cold = member < len(batch.starts) or mix[0] == 0
    tally.length, tally.priced, tally.promise = 0.0, inf, -inf
    tally.convexity = min(1.5 * tally.convexity, 1.0)
    if member < len(batch.starts):
        start = batch.starts[member]
        for g in range(len(state.is_working)):
            for place in range(data.ends[g], data.ends[g + 1]):
                if start[data.columns[place]] != 0 and not state.is_working[g]:
                    join(data, state, g)
        for a in range(tally.slots):
            x[a] = start[state.columns[a]] / vectors[UNIT, a]
    load(data, batch, state, np.int64(0))
    precondition(data, state, first)
    if not tally.is_cold:
        for a in range(tally.slots):
            size, target = tally.step_size * vectors[INVERSE, a], 0.0
            for k in range(3):
                target += mix[k] * (vectors[POINTS + k, a] - size * vectors[GRADIENTS + k, a])
            vectors[TARGET, a] = target
        return prox(state, data.b, x[: tally.slots], state.dual[-5])
    for g in range(tally.groups):
        for a in range(state.ends[g], state.ends[g + 1]):
            if vectors[L1, a] == inf or state.weights[g] == inf:
                x[a] = 0.0
                if not vectors[LOWER, a] <= 0 <= vectors[UPPER, a]:
                    return False
    return True


@pasted
def review(data: Data, batch: Batch, state: State, value: float) -> int:
    """Take in an evaluation: shorten the step, find the next one, or end the member."""
    tally, vectors = state.tally[0], state.vectors
    x, slope, x0, slope0 = vectors[POINT], vectors[SLOPE], vectors[BASE], vectors[BASE + SLOPE]
    smooth, penalty = differentiate(data, state), subgradient(state)
    objective, total_slope = value + smooth + penalty, sqrt(2 * abs(value)) if data.total else 0.0
    for i in range(0 if data.total else len(state.scores)):
        total_slope += abs(state.scores[i])
    size = before = after = 0.0
    for a in range(tally.slots):
        size += (x[a] * vectors[UNIT, a]) ** 2
        before, after = before + slope0[a] * (x[a] - x0[a]), after + slope[a] * (x[a] - x0[a])
    terms, reach = abs(value) + abs(smooth) + penalty, total_slope * max(sqrt(size), data.spread)
    noise, change = 1e-13 * (terms + reach + data.total), objective - tally.objective
    # Where rounding hides the change, the slopes at both ends tell its sign.
    if tally.length and not (change < -noise or (change <= noise and before + after <= 0)):
        if before >= 0 or tally.length < 1e-3:
            if tally.secants == 0 and tally.length < 1e-12:
                return STOP
            if tally.secants:
                for row in range(BASE):
                    copy(vectors[row, : tally.slots], vectors[BASE + row])
                tally.secants, tally.length = 0, 1.0
                return EVALUATE if find_direction(state, data.b) else STOP
        shorter = before / (before - after) if change <= noise else before / (2 * (before - change))
        tally.length *= min(shorter, 0.5) if shorter > 0.05 else 0.05
        return EVALUATE
    if not (abs(objective) < inf and sqrt(size) < RUNAWAY * data.spread):
        return STOP
    if tally.length:
        remember(state)
    # An outlier may inflate the loss, but not its slopes.
    scale, is_priced = min(terms, reach), False
    while True:
        # Twice the distance to the minimum, if no direction has less curvature than was seen.
        error = 0.0
        for a in range(tally.slots):
            error += vectors[INVERSE, a] * slope[a] * slope[a]
        error /= tally.convexity
        allowed = scale * (CHECKED if tally.promise > -inf else batch.accuracy)
        tally.priced = error if tally.priced == inf or is_priced else tally.priced
        is_due = tally.is_cold and 1e-6 * scale < error < 1e-3 * tally.priced
        # While only the most urgent groups join, those that are left must be looked at again.
        if not (error <= allowed or is_due) or (is_priced and not tally.is_cold):
            break
        has_grown, is_priced = price(data, batch, state), True
        subgradient(state)
        if not has_grown:
            tally.priced = error
            break
    is_last = batch.checks and tally.member == len(batch.thetas) - 1
    if error <= allowed and is_last and tally.promise == -inf:
        tally.promise, allowed = objective - 2 * batch.accuracy * scale - noise, CHECKED * scale
    if objective < tally.promise:
        return MISLED
    if error <= allowed:
        record(batch, state, value)
        return EVALUATE
    for row in range(BASE):
        copy(vectors[BASE + row, : tally.slots], vectors[row])
    tally.objective, tally.length = objective, 1.0
    return EVALUATE if find_direction(state, data.b) else STOP


@pasted
def record(batch: Batch, state: State, value: float) -> None:
    """Make the point the member's solution, and turn to the next member."""
    tally, vectors = state.tally[0], state.vectors
    for row, now in (POINTS, POINT), (GRADIENTS, GRADIENT):
        for k in 2, 1, 0:
            copy(vectors[row + k, : tally.slots], vectors[row + k - 1 if k else now])
    for a in range(tally.slots):
        batch.thetas[tally.member, state.columns[a]] = vectors[POINT, a] * vectors[UNIT, a] + 0.0
    batch.losses[tally.member] = value
    tally.member, tally.evaluations = tally.member + 1, 0
