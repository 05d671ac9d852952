"""Guesses at a solution: from those of earlier members, and from the rounds so far."""

from math import inf, sqrt

from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled, copy, fill, inner
from convexreg.solvers.groups.state import DEPTH, SECANTS, SWEEPS, State, measure_groups

MAX_DEGREE = 6


@step
def foresee(state: State, points: Array, member: int, weight: Array) -> None:
    """Continue a polynomial through the last solutions, for groups that move less than their size.

    Its degree grows while the backward differences shrink, which a kink in the path ends.
    """
    x, leap, difference = state.x, state.direction, state.packed
    fill(leap, 0.0)
    previous = inf
    for order in range(1, min(member, MAX_DEGREE + 1)):
        fill(difference, 0.0)
        binomial = 1.0
        for back in range(order + 1):
            add_scaled(difference, binomial, points[member - 1 - back])
            binomial *= (back - order) / (back + 1)
        squares = inner(difference, difference)
        if not 2 * squares < previous:
            break
        add_scaled(leap, 1.0, difference)
        previous = squares
    measure_groups(state)
    for g in range(len(weight)):
        if weight[g] > 0 and state.products[g, 2] < state.products[g, 0]:
            for j in range(state.ends[g], state.ends[g + 1]):
                x[j] += leap[j]


@step
def record(state: State) -> None:
    """Keep the round that has just ended, and the secant from the one before.

    A round is a row: its move, scaled to the fit, then x and the pull at its end. The secants are
    differences of such rows, combined so that their moves are orthonormal.
    """
    secants, counts, size = state.secants, state.counts, len(state.x)
    slot = counts[SECANTS] % DEPTH
    now, before, new = secants[DEPTH], secants[DEPTH + 1], secants[slot]
    copy(before, now)
    for j in range(size):
        now[j] = (state.x[j] - state.origin[j]) * sqrt(abs(state.diagonal[j]))
    copy(now[size : 2 * size], state.x)
    copy(now[2 * size :], state.pull)
    if counts[SWEEPS] == 1:
        return
    copy(new, now)
    add_scaled(new, -1.0, before)
    whole = inner(new[:size], new)
    for k in range(min(counts[SECANTS], DEPTH)):
        if k != slot:
            add_scaled(new, -inner(new[:size], secants[k]), secants[k])
    novel = inner(new[:size], new)
    if novel > 1e-8 * whole:
        scale = 1 / sqrt(novel)
        for j in range(len(new)):
            new[j] *= scale
        counts[SECANTS] += 1
    else:
        counts[SECANTS] = 0


@step
def accelerate(state: State, weight: Array, ridge: Array) -> None:
    """Anderson's method: go to the mixture of the last rounds that moves least, if it is better."""
    record(state)
    secants, counts, size = state.secants, state.counts, len(state.x)
    if counts[SECANTS] == 0:
        return
    fill(state.direction, 0.0)
    fill(state.image, 0.0)
    for k in range(min(counts[SECANTS], DEPTH)):
        share = -inner(secants[DEPTH, :size], secants[k])
        add_scaled(state.direction, share, secants[k, size:])
        add_scaled(state.image, share, secants[k, 2 * size :])
    measure_groups(state)
    rise = -inner(state.direction, state.pull) - inner(state.direction, state.image) / 2
    for g in range(len(weight)):
        xx, xd, dd = state.products[g, 0], state.products[g, 1], state.products[g, 2]
        if dd > 0:
            norms = sqrt(xx) + sqrt(max(xx + 2 * xd + dd, 0.0))
            rise += (2 * xd + dd) * (weight[g] / norms + ridge[g] / 2)
    if rise < 0:
        add_scaled(state.x, 1.0, state.direction)
        add_scaled(state.pull, 1.0, state.image)
        measure_groups(state)
    else:
        counts[SECANTS] = 0
