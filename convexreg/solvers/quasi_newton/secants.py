"""The secants, the direction that they give, and steps along it."""

from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled, copy, inner
from convexreg.solvers.quasi_newton.penalty import prox
from convexreg.solvers.quasi_newton.state import (
    BASE,
    DIAGONAL,
    DIRECTION,
    GRADIENT,
    INVERSE,
    L1,
    LOWER,
    NORMAL,
    POINT,
    SECANTS,
    SLOPE,
    TARGET,
    UPPER,
    WORK,
    State,
)


@step
def remember(state: State) -> None:
    """Keep the step from the base to the point, with its change in the gradient."""
    tally, vectors, depth = state.tally[0], state.vectors, state.secants.shape[1]
    k = tally.secants % depth
    move, secant = vectors[SECANTS + 2 * k, : tally.slots], vectors[SECANTS + 2 * k + 1]
    x, gradient, normal = vectors[POINT], vectors[GRADIENT], vectors[NORMAL]
    x0, gradient0, normal0 = vectors[BASE], vectors[BASE + GRADIENT], vectors[BASE + NORMAL]
    diagonal, inverse = vectors[DIAGONAL], vectors[INVERSE]
    rise = bend = length = steepness = 0.0
    for a in range(len(move)):
        move[a], change = x[a] - x0[a], gradient[a] - gradient0[a]
        turn = normal[a] - normal0[a] if (normal[a] != 0) & (normal0[a] != 0) else 0.0
        secant[a] = change + turn
        rise, bend = rise + move[a] * change, bend + move[a] * secant[a]
        length += diagonal[a] * move[a] * move[a]
        steepness += inverse[a] * change * change if x[a] != 0 else 0.0
    is_curved = bend > 1e-12 * length
    state.secants[0, k] = 1 / bend if is_curved else 0.0
    tally.secants += 1
    if is_curved:
        tally.convexity = min(tally.convexity, max(bend / length, 1e-6))
    # Barzilai and Borwein's step, which may grow only gradually where the loss is flat.
    size = rise / steepness if rise > 0 and steepness > 0 else 4 * tally.step_size
    tally.step_size = min(size, 4 * tally.step_size, 1e3)


@step
def find_direction(state: State, b: Array) -> bool:
    """The two loops of L-BFGS from the point, with a proximal step between them."""
    tally, vectors, depth = state.tally[0], state.vectors, state.secants.shape[1]
    x, gradient, slope = vectors[POINT], vectors[GRADIENT], vectors[SLOPE]
    rest, direction = vectors[WORK, : tally.slots], vectors[DIRECTION, : tally.slots]
    inverses, shares, oldest = state.secants[0], state.secants[1], max(tally.secants - depth, 0)
    copy(rest, slope)
    for age in range(tally.secants - 1, oldest - 1, -1):
        k = age % depth
        shares[k] = inverses[k] * inner(rest, vectors[SECANTS + 2 * k])
        add_scaled(rest, -shares[k], vectors[SECANTS + 2 * k + 1])
    target, inverse, size = vectors[TARGET], vectors[INVERSE], tally.step_size
    for a in range(len(rest)):
        free = slope[a] - rest[a] if slope[a] != 0 else 0.0
        target[a] = x[a] + size * inverse[a] * (free - gradient[a])
    if not prox(state, b, direction, state.dual[-5]):
        return False
    add_scaled(direction, -1.0, x)
    for age in range(oldest, tally.secants):
        k = age % depth
        share = shares[k] + inverses[k] * inner(direction, vectors[SECANTS + 2 * k + 1])
        add_scaled(direction, -share, vectors[SECANTS + 2 * k])
    return True


@step
def take_step(state: State) -> None:
    """Move from the base. What would pass through zero, or is held by the gradient, stays there."""
    tally, vectors, ends = state.tally[0], state.vectors, state.ends
    x, x0, slope, direction = (
        vectors[POINT],
        vectors[BASE],
        vectors[BASE + SLOPE],
        vectors[DIRECTION],
    )
    l1, lower, upper, length = vectors[L1], vectors[LOWER], vectors[UPPER], tally.length
    # A plain proximal step is sure to descend as it is.
    is_plain = tally.secants == 0
    for a in range(tally.slots):
        new, side = x0[a] + length * direction[a], x0[a] if x0[a] != 0 else -slope[a]
        is_crossing = (l1[a] > 0) & (new * side <= 0)
        is_held = (slope[a] == 0) & ((x0[a] == 0) | (x0[a] == lower[a]) | (x0[a] == upper[a]))
        kept = x0[a] if is_held else 0.0 if is_crossing else new
        x[a] = min(max(new if is_plain else kept, lower[a]), upper[a])
    for g in range(0 if is_plain else tally.groups * tally.has_norms):
        if state.weights[g] == 0:
            continue
        along = descent = squares = 0.0
        for a in range(ends[g], ends[g + 1]):
            along, descent = along + x[a] * x0[a], descent - x[a] * slope[a]
            squares += x0[a] * x0[a]
        if (along if squares else descent) <= 0:
            for a in range(ends[g], ends[g + 1]):
                x[a] = 0.0


@step
def restore_equalities(state: State, b: Array) -> bool:
    """Move the point to one that meets the equalities, with the same zeros if that is possible."""
    tally, vectors, ends = state.tally[0], state.vectors, state.ends
    x, target, l1 = vectors[POINT, : tally.slots], vectors[TARGET], vectors[L1]
    for g in range(tally.groups):
        squares = 0.0
        for a in range(ends[g], ends[g + 1]):
            squares += x[a] * x[a]
        share = state.weights[g] / squares**0.5 if squares else 0.0
        for a in range(ends[g], ends[g + 1]):
            # The penalties' subgradient, whose proximal map leads back to the point.
            pull = share * x[a] + (l1[a] if x[a] > 0 else -l1[a] if x[a] < 0 else 0.0)
            target[a] = x[a] + tally.step_size * vectors[INVERSE, a] * pull
    for r in range(len(b)):
        state.dual[-4, r] = 0.0
    return prox(state, b, x, state.dual[-4])
