"""Which groups have slots: those in use, and those that the strong rule expects."""

from math import sqrt

import numpy as np

from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled
from convexreg.solvers.kernels.active_set.screen import add_direction, can_afford, project
from convexreg.solvers.prediction import of_member, threshold
from convexreg.solvers.quasi_newton.products import correlate, precondition, product
from convexreg.solvers.quasi_newton.state import (
    GRADIENT,
    GRADIENTS,
    L1,
    LINEAR,
    LOWER,
    POINT,
    RIDGE,
    SLOPE,
    UNIT,
    UPPER,
    Batch,
    Data,
    State,
)

#: Far from the solution, a group joins only with this share of the largest violation.
URGENT = 0.3


@step
def join(data: Data, state: State, group: int) -> None:
    """Give a group slots, at zero."""
    tally, vectors, count = state.tally[0], state.vectors, len(data.b)
    for place in range(data.ends[group], data.ends[group + 1]):
        a, j, unit = tally.slots, data.columns[place], 1 / data.factor[place]
        for row in range(len(vectors)):
            vectors[row, a] = 0.0
        for r in range(count):
            vectors[r - count, a] = unit * data.A[r, j]
        vectors[UNIT, a], vectors[LOWER, a], vectors[UPPER, a] = unit, data.lower[j], data.upper[j]
        state.columns[a], tally.slots = j, a + 1
    state.groups[tally.groups], state.is_working[group] = group, True
    tally.groups += 1
    state.ends[tally.groups] = tally.slots


@step
def load(data: Data, batch: Batch, state: State, first: int) -> None:
    """The member's weights, for the working groups from this one on."""
    tally, vectors = state.tally[0], state.vectors
    l1, ridge = of_member(batch.l1, tally.member), of_member(batch.ridge, tally.member)
    linear, strengths = (
        of_member(batch.linear, tally.member),
        of_member(batch.strengths, tally.member),
    )
    for a in range(np.int64(state.ends[first]), tally.slots):
        j, unit = state.columns[a], vectors[UNIT, a]
        vectors[L1, a], vectors[LINEAR, a] = abs(unit) * l1[j], unit * linear[j]
        vectors[RIDGE, a] = unit * unit * ridge[j]
    for g in range(first, tally.groups):
        norm = state.groups[g] - data.singles
        state.weights[g] = strengths[norm] if norm >= 0 else 0.0


@step
def measure(data: Data, batch: Batch, state: State, pulls: Array, first: int, end: int) -> None:
    """By how much these groups exceed their thresholds at zero, given their negative gradients."""
    member, excess, columns = state.tally[0].member, state.sizes[0], data.columns
    ahead = member + (not state.tally[0].is_cold)
    l1, following = of_member(batch.l1, member), of_member(batch.l1, ahead)
    now, then = of_member(batch.strengths, member), of_member(batch.strengths, ahead)
    for g in range(first, min(end, data.singles)):
        j = np.uint64(columns[g])
        size = max(pulls[j] * (data.upper[j] > 0), -pulls[j] * (data.lower[j] < 0))
        excess[g] = size - threshold(l1[j], following[j])
    for g in range(max(first, data.singles), end):
        squares, deficit = 0.0, np.inf
        for place in range(np.uint64(data.ends[g]), np.uint64(data.ends[g + 1])):
            j = np.uint64(columns[place])
            size = (abs(pulls[j]) - threshold(l1[j], following[j])) / abs(data.factor[place])
            squares, deficit = squares + max(size, 0.0) ** 2, min(deficit, max(-size, 0.0))
        k = g - data.singles
        excess[g] = sqrt(squares) - deficit - threshold(now[k], then[k])


@step
def price(data: Data, batch: Batch, state: State) -> bool:
    """Let the groups join that would move, or soon will. Returns whether any did."""
    tally, screen, count = state.tally[0], state.screen, len(state.is_working)
    if tally.groups == count and tally.slots <= len(state.rows):
        return False
    pulls, excess, frobenius = screen.products[-1], state.sizes[0], state.sizes[1]
    error = rounding = 0.0
    is_screened, is_first = len(screen.directions) > 1, screen.tally[0].count == 0
    # The screen's estimates come first. They are made exact if they leave too much in doubt.
    for is_exact in range(is_first or not is_screened, 2):
        if is_screened:
            error, rounding = project(screen, state.scores)
        else:
            correlate(data, state, data.entries, pulls)
        if is_screened and is_exact:
            add_direction(screen, data.Z, state.scores, error)
            error = 0.0
        add_scaled(pulls, -1.0, of_member(batch.linear, tally.member))
        for r in range(len(data.b)):
            add_scaled(pulls, -state.dual[-5, r], data.A[r])
        measure(data, batch, state, pulls, np.int64(0), count)
        doubtful = 0
        for g in range(0 if is_exact else count):
            if abs(excess[g]) < error * frobenius[g] and not state.is_working[g]:
                doubtful += data.ends[g + 1] - data.ends[g]
        if is_exact or can_afford(screen, doubtful) or error <= rounding:
            break
    for g in range(count if is_first and is_screened else 0):
        squares = 0.0
        for place in range(data.ends[g], data.ends[g + 1]):
            squares += (screen.norms[data.columns[place]] / data.factor[place]) ** 2
        frobenius[g] = sqrt(squares)
    largest, linear = 0.0, of_member(batch.linear, tally.member)
    for g in range(count):
        doubt = (error + rounding) * frobenius[g] if rounding else 0.0
        if excess[g] + doubt > 0 and not state.is_working[g]:
            for j in data.columns[data.ends[g] : data.ends[g + 1]]:
                pulls[j] = product(data, state, j) - linear[j]
                for r in range(len(data.b)):
                    pulls[j] -= state.dual[-5, r] * data.A[r, j]
            measure(data, batch, state, pulls, g, g + 1)
            largest = max(largest, excess[g])
    drop_idle(state)
    first, vectors = tally.groups, state.vectors
    for g in range(count if largest else 0):
        if excess[g] > URGENT * largest * tally.is_cold and not state.is_working[g]:
            join(data, state, g)
    load(data, batch, state, first)
    precondition(data, state, first)
    for a in range(np.int64(state.ends[first]), tally.slots):
        gradient = vectors[LINEAR, a] - vectors[UNIT, a] * product(data, state, state.columns[a])
        for row in GRADIENT, GRADIENTS, GRADIENTS + 1, GRADIENTS + 2:
            vectors[row, a] = gradient
    return largest > 0


@step
def drop_idle(state: State) -> None:
    """Free the slots of the groups at zero that are not expected, once they are many."""
    tally, vectors, ends, is_idle = state.tally[0], state.vectors, state.ends, state.picks
    count, idle = tally.groups, 0
    for g in range(count):
        is_idle[g] = state.sizes[0, state.groups[g]] < 0
        for a in range(ends[g], ends[g + 1]):
            is_idle[g] &= (vectors[POINT, a] == 0) & (vectors[SLOPE, a] == 0)
        idle += is_idle[g]
    if 6 * idle < count + 24:
        return
    tally.groups, tally.slots, last = 0, 0, np.int64(0)
    for g in range(count):
        first, last = last, np.int64(ends[g + 1])
        state.is_working[state.groups[g]] = not is_idle[g]
        if is_idle[g]:
            continue
        for a in range(first, last):
            for row in range(len(vectors)):
                vectors[row, tally.slots] = vectors[row, a]
            state.columns[tally.slots] = state.columns[a]
            tally.slots += 1
        state.groups[tally.groups], state.weights[tally.groups] = state.groups[g], state.weights[g]
        tally.groups += 1
        ends[tally.groups] = tally.slots
