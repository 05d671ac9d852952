"""The penalties, bounds and equalities on the working set: subgradients and the proximal map."""

from math import copysign, inf, sqrt

from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled, copy, fill, inner
from convexreg.solvers.quasi_newton.state import (
    GRADIENT,
    INVERSE,
    L1,
    LOWER,
    NORMAL,
    POINT,
    SLOPE,
    TARGET,
    UPPER,
    State,
)

#: Keeps a coefficient at zero under the very weight at which it leaves.
MARGIN = 1 + 1e-12
#: The violation of an equality that is accepted, relative to its terms.
FEASIBLE = 1e-14


@step
def shrunk(value: float, weight: float) -> float:
    return copysign(max(abs(value) - weight, 0.0), value)


@step
def add_rows(out: Array, scale: float, amounts: Array, vectors: Array) -> None:
    """Add ``scale · Aᵀ amounts``."""
    for r in range(len(amounts)):
        add_scaled(out, scale * amounts[r], vectors[r - len(amounts)])


@step
def subgradient(state: State) -> float:
    """Write the least subgradient at the point, and return the sum of the L1 terms and norms."""
    tally, vectors, ends, penalty = state.tally[0], state.vectors, state.ends, 0.0
    x, slope, normal = vectors[POINT], vectors[SLOPE, : tally.slots], vectors[NORMAL]
    l1, lower, upper = vectors[L1], vectors[LOWER], vectors[UPPER]
    copy(slope, vectors[GRADIENT])
    add_rows(slope, 1.0, state.dual[-5], vectors)
    for a in range(len(slope)):
        own = slope[a] + copysign(l1[a], x[a]) if x[a] != 0 else shrunk(slope[a], MARGIN * l1[a])
        is_held = ((x[a] <= lower[a]) & (own > 0)) | ((x[a] >= upper[a]) & (own < 0))
        slope[a], normal[a] = 0.0 if is_held else own, 0.0
        penalty += l1[a] * abs(x[a]) if x[a] != 0 else 0.0
    for g in range(tally.groups * tally.has_norms):
        weight = state.weights[g]
        if weight == 0:
            continue
        squares = steepness = 0.0
        for a in range(ends[g], ends[g + 1]):
            squares, steepness = squares + x[a] * x[a], steepness + slope[a] * slope[a]
        if squares > 0:
            penalty, share = penalty + weight * sqrt(squares), weight / sqrt(squares)
            for a in range(ends[g], ends[g + 1]):
                normal[a] = share * x[a]
                slope[a] += normal[a]
        else:
            share = max(1 - MARGIN * weight / sqrt(steepness + 1e-300), 0.0)
            for a in range(ends[g], ends[g + 1]):
                slope[a] *= share
    return penalty


@step
def shrink(state: State, x: Array) -> None:
    """Apply the proximal map of the penalties and bounds, in the metric of a gradient step."""
    tally, vectors, ends = state.tally[0], state.vectors, state.ends
    l1, lower, upper, inverse = vectors[L1], vectors[LOWER], vectors[UPPER], vectors[INVERSE]
    size = tally.step_size
    for a in range(len(x)):
        x[a] = min(max(shrunk(x[a], size * inverse[a] * l1[a]), lower[a]), upper[a])
    for g in range(tally.groups * tally.has_norms):
        weight = size * state.weights[g]
        if weight == 0:
            continue
        own, squares, least, most = range(ends[g], ends[g + 1]), 0.0, inf, 0.0
        for a in own:
            squares, least, most = (
                squares + x[a] ** 2,
                min(least, inverse[a]),
                max(most, inverse[a]),
            )
        norm = max(sqrt(squares) - MARGIN * weight * most, 0.0)
        if least == most or sqrt(squares) <= weight * least:
            share = norm / sqrt(squares + 1e-300)
            for a in own:
                x[a] *= share
            continue
        # The new norm solves ‖x / (norm + weight · inverse)‖ = 1, whose reciprocal is concave.
        for _ in range(100):
            squares = decay = 0.0
            for a in own:
                share = 1 / (norm + weight * inverse[a])
                squares, decay = squares + (x[a] * share) ** 2, decay + x[a] ** 2 * share**3
            excess = sqrt(squares) - (1.0 if norm else MARGIN)
            norm = max(norm + excess * squares / decay, 0.0)
            if excess < 1e-8:
                break
        for a in own:
            x[a] *= norm / (norm + weight * inverse[a])


@step
def prox(state: State, b: Array, x: Array, multipliers: Array) -> bool:
    """Write the proximal map of the target, within the equalities. Returns whether they are met.

    Their multipliers maximise a smooth concave function, whose gradient is the violation. BFGS
    steps find them from the given ones, which are updated.
    """
    vectors, dual, count = state.vectors, state.dual, len(b)
    target, inverse, size = vectors[TARGET], vectors[INVERSE], state.tally[0].step_size
    violation, before, move = dual[-3], dual[-2], dual[-1]
    length = low = high = rise = 0.0
    for _ in range(200):
        fill(x, 0.0)
        add_rows(x, -size, multipliers, vectors)
        for a in range(len(x)):
            x[a] = target[a] + inverse[a] * x[a]
        shrink(state, x)
        is_met = True
        for r in range(count):
            row, total, terms = vectors[r - count], -b[r], abs(b[r])
            for a in range(len(x)):
                total += row[a] * x[a]
                terms += abs(row[a] * target[a]) if x[a] != 0 else 0.0
            violation[r], is_met = total, is_met and abs(total) <= FEASIBLE * terms
        if is_met:
            return True
        left = inner(violation, move) if rise else 0.0
        if abs(left) > 0.7 * rise:
            # The line search brackets a point where the slope along the move has fallen.
            low, high = (length, high) if left > 0 else (low, length)
            secant = length * rise / (rise - left)
            trial = (low + high) / 2 if low else max(secant, length / 10)
            trial = trial if high else 4 * length
            add_scaled(multipliers, trial - length, move)
            length = trial
            continue
        if rise:
            update_inverse(dual, length, rise - left)
        for r in range(count):
            move[r], before[r] = inner(violation, dual[r]), violation[r]
        length, low, high, rise = 1.0, 0.0, 0.0, inner(violation, move)
        add_scaled(multipliers, 1.0, move)
    return False


@step
def update_inverse(dual: Array, length: float, fall: float) -> None:
    """The BFGS update for ``length`` times the move, along which the slope had this fall."""
    image, secant, move = dual[-3], dual[-2], dual[-1]
    add_scaled(secant, -1.0, image)
    # The move was the inverse times the old violation, so it gives the inverse times the secant.
    growth = length
    for r in range(len(move)):
        growth += secant[r] * inner(secant, dual[r]) / fall
    for r in range(len(move)):
        secant[r] = move[r] - inner(image, dual[r])
    for r in range(len(move)):
        for s in range(len(move)):
            dual[r, s] += ((growth * move[r] - secant[r]) * move[s] - move[r] * secant[s]) / fall
