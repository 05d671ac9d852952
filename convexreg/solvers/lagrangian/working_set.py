"""Which coordinates move. The others are fixed exactly at zero or at a bound, in a kink."""

from math import sqrt

import numpy as np

from convexreg.atoms.envelope import Envelope
from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import fill, span
from convexreg.solvers.lagrangian.rows import envelope
from convexreg.solvers.lagrangian.state import ROW, State, Terms


@step
def find_inactive(out: Envelope, first: int, inactive: Array) -> None:
    """Mark the rows that the last maps put at zero, in a kink."""
    for i in span(first, len(inactive)):
        shift = out.sigma[i] * out.z[i]
        is_zero = abs(out.u[i] + shift - out.gradient[i]) <= 1e-14 * (abs(out.u[i]) + abs(shift))
        inactive[i] = is_zero & (out.diagonal[i] == out.sigma[i])


@step
def fix(terms: Terms, inactive: Array, theta: Array, is_fixed: Array) -> None:
    """Fix each coordinate that an inactive row determines: alone, or beside fixed zeros."""
    matrix, base = terms.matrix, terms.places[1, ROW]
    for j in range(len(theta)):
        theta[j], is_fixed[j] = min(max(theta[j], terms.lower[j]), terms.upper[j]), False
    for _ in range(2):
        for row in range(matrix.height):
            first, last = matrix.row_starts[row], matrix.row_starts[row + 1]
            offset, left, place = terms.offset[base + row], 0, 0
            for k in range(first, last if inactive[base + row] else 0):
                if not (is_fixed[matrix.columns[k]] and theta[matrix.columns[k]] == 0):
                    left, place = left + 1, k
            if left == 1 and (offset == 0 or last == first + 1):
                j = matrix.columns[place]
                value = 0.0 - offset / matrix.row_values[place]
                if terms.lower[j] <= value <= terms.upper[j]:
                    theta[j], is_fixed[j] = value, True


@step
def restart(levels: int, state: State) -> None:
    """Make the working set the intercepts and all that is not fixed."""
    s = state.scalars[0]
    s.count, s.factored = 0, 0.0
    for j in range(len(state.theta)):
        state.position[j] = -1
        if j < levels or not state.is_fixed[j]:
            state.position[j], state.working[s.count] = s.count, j
            s.count += 1


@step
def admit(state: State, threshold: float, limit: int) -> int:
    """Admit the coordinates with the largest gradients, at most doubling the working set."""
    s, gradient = state.scalars[0], state.gradient
    room, largest, before = min(max(s.count, 50), limit - s.count), 0.0, s.count
    for j in range(len(gradient)):
        largest = max(largest, abs(gradient[j]) if state.position[j] < 0 else 0.0)
    low, high = threshold, largest
    for trial in range(12 if largest > threshold else 0):
        middle, count = (low + high) / 2 if trial else low, 0
        for j in range(len(gradient)):
            count += (state.position[j] < 0) & (abs(gradient[j]) > middle)
        low, high = (middle, high) if count >= room else (low, middle)
        if high == low:
            break
    for j in range(len(gradient) if largest > threshold else 0):
        if (
            state.position[j] < 0
            and abs(gradient[j]) > low
            and s.count < min(before + 2 * room, limit)
        ):
            state.position[j], state.working[s.count], s.factored = s.count, j, 0.0
            s.count += 1
    return s.count - before


@step
def propose(terms: Terms, term: int, state: State, out: Envelope, is_free: Array) -> bool:
    """Put in ``out.u`` the multipliers of a term that would best cancel the gradient.

    Only a row at zero, none of whose coordinates can move, is free to change its own. Returns
    whether there is one.
    """
    matrix, base, shares = terms.matrix, terms.places[1, ROW], state.direction
    first, last, found = terms.places[term, ROW], terms.places[term + 1, ROW], 0.0
    begin, end = matrix.row_starts[first - base], matrix.row_starts[last - base]
    for i in span(first, last):
        is_free[i] = state.z[i] == 0
    for j in state.working[: state.scalars[0].count]:
        for k in span(matrix.starts[j], matrix.starts[j + 1]):
            is_free[base + matrix.rows[k]] = 0.0
    for i in span(first, last):
        found += is_free[i]
        out.u[i], out.z[i] = state.u[i], state.z[i] * (not state.inactive[i])
    if not found:
        return False
    fill(shares, 0.0)
    for k in span(begin, end):
        shares[np.uint64(matrix.columns[k])] += is_free[np.uint64(terms.owners[k])]
    for k in span(begin, end):
        i, j = np.uint64(terms.owners[k]), np.uint64(matrix.columns[k])
        if is_free[i]:
            pull = matrix.row_values[k] * state.gradient[j]
            out.u[i] -= pull / (shares[j] * terms.lengths[i] ** 2)
    return True


@step
def accept(terms: Terms, term: int, state: State, out: Envelope, is_free: Array) -> None:
    """Give a term's free rows the subgradients nearest to those proposed."""
    matrix, base = terms.matrix, terms.places[1, ROW]
    first, last = terms.places[term, ROW], terms.places[term + 1, ROW]
    for k in span(matrix.row_starts[first - base], matrix.row_starts[last - base]):
        i, j = np.uint64(terms.owners[k]), np.uint64(matrix.columns[k])
        if is_free[i]:
            state.gradient[j] += (out.gradient[i] - state.u[i]) * matrix.row_values[k]
    for i in span(first, last):
        if is_free[i]:
            state.u[i] = out.gradient[i]


@step
def list_outside(state: State) -> None:
    """List the fixed coordinates after the working set."""
    outside, place = state.working[state.scalars[0].count :], 0
    for j in range(len(state.theta)):
        if state.position[j] < 0:
            outside[place], place = j, place + 1


@step
def cancel(terms: Terms, state: State, out: Envelope, threshold: float, insist: bool) -> float:
    """Let the kinks cancel the gradient in the listed coordinates, and return the norm left.

    Their multipliers are found by sweeps of Dykstra's projections. Unless told to insist, it gives
    a term that is alone only one.
    """
    outside, squares = state.working[state.scalars[0].count :], 0.0
    for _ in range(0 if not len(outside) else 12 if insist else 4):
        used, last, squares = 0, squares, 0.0
        for term in range(1, len(terms.places) - 1):
            if propose(terms, term, state, out, state.work[0]):
                envelope(terms, term, term + 1, out)
                accept(terms, term, state, out, state.work[0])
                used += 1
        for j in outside:
            squares += state.gradient[j] ** 2
        if (used < 2 and not insist) or squares <= threshold**2 or 0 < 0.9 * last < squares:
            break
    return sqrt(squares)
