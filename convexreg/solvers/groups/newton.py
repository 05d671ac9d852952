"""Steps along the Newton direction of the non-zero groups.

The Cholesky factor may be from an earlier point or member: the direction still descends.
"""

from math import inf, sqrt

from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled, fill, inner
from convexreg.solvers.groups.state import (
    FACTORED,
    SECANTS,
    WASTE,
    State,
    measure_groups,
    subtract_rows,
)

#: Curvature that outweighs rounding in the Gram matrix, so that steps stay finite in a flat loss.
DAMPING = 1e-13


@step
def refactor(state: State, weight: Array, ridge: Array) -> None:
    """Factor the Hessian of the groups that are neither zero nor frozen."""
    x, factor, coordinates, owners = state.x, state.factor, state.coordinates, state.owners
    size, frozen = 0, state.frozen
    for g in range(len(weight)):
        squares = state.products[g, 0]
        for j in range(state.ends[g], state.ends[g + 1] if squares > 0 and not frozen[g] else 0):
            coordinates[size], owners[size] = j, g
            row, bending = factor[size * (size + 1) // 2 :], weight[g] / sqrt(squares)
            for k in range(size + 1):
                row[k] = state.gram[j, coordinates[k]]
                if owners[k] == g:
                    row[k] -= bending * x[j] * x[coordinates[k]] / squares
            entry = row[size] + bending + ridge[g] + DAMPING * (state.magnitude[j] + bending)
            forward(factor, row, size)
            pivot = entry - inner(row[:size], row)
            if pivot > 1e-14 * entry and state.diagonal[j] > 0:
                row[size] = 1 / sqrt(pivot)
                size += 1
    state.counts[FACTORED], state.counts[WASTE], state.counts[SECANTS] = size, 0, 0


@step
def forward(factor: Array, vector: Array, size: int) -> None:
    """Solve with the lower factor, whose diagonal is stored as reciprocals, four rows at a time."""
    for k in range(0, size - 3, 4):
        at = k * (k + 1) // 2
        p, q, r, s = (
            factor[at:],
            factor[at + k + 1 :],
            factor[at + 2 * k + 3 :],
            factor[at + 3 * k + 6 :],
        )
        a, b, c, d = 0.0, 0.0, 0.0, 0.0
        for i in range(k):
            a += p[i] * vector[i]
            b += q[i] * vector[i]
            c += r[i] * vector[i]
            d += s[i] * vector[i]
        a = (vector[k] - a) * p[k]
        b = (vector[k + 1] - b - q[k] * a) * q[k + 1]
        c = (vector[k + 2] - c - r[k] * a - r[k + 1] * b) * r[k + 2]
        d = (vector[k + 3] - d - s[k] * a - s[k + 1] * b - s[k + 2] * c) * s[k + 3]
        vector[k], vector[k + 1], vector[k + 2], vector[k + 3] = a, b, c, d
    for k in range(size - size % 4, size):
        row = factor[k * (k + 1) // 2 :]
        vector[k] = (vector[k] - inner(row[:k], vector)) * row[k]


@step
def newton_direction(state: State, weight: Array, ridge: Array) -> float:
    """Write the direction, and return minus the objective's derivative along it."""
    x, packed, direction, products = state.x, state.packed, state.direction, state.products
    coordinates, owners, size = state.coordinates, state.owners, state.counts[FACTORED]
    for k in range(size):
        j, g = coordinates[k], owners[k]
        packed[k] = 0.0
        if products[g, 0] > 0:
            packed[k] = state.pull[j] - (ridge[g] + weight[g] / sqrt(products[g, 0])) * x[j]
    forward(state.factor, packed, size)
    descent = inner(packed[:size], packed)
    fill(direction, 0.0)
    for k in range(size - 1, -1, -1):
        row = state.factor[k * (k + 1) // 2 :]
        value = packed[k] * row[k]
        add_scaled(packed[:k], -value, row)
        if products[owners[k], 0] > 0:
            direction[coordinates[k]] = value
    return descent


@step
def line_search(products: Array, weight: Array, descent: float, curvature: float) -> float:
    """About the best length, by bisection. It may end in the kink of a group that is leaving."""
    left, right, length = 0.0, inf, 1.0
    for _ in range(60):
        slope = length * curvature - descent
        for g in range(len(weight)):
            xx, xd, dd = products[g, 0], products[g, 1], products[g, 2]
            if dd > 0:
                norm = sqrt(max(xx + length * (2 * xd + length * dd), 1e-16 * xx))
                slope += weight[g] * ((xd + length * dd) / norm - xd / sqrt(xx))
        if abs(slope) <= 0.1 * descent:
            return length
        left, right = (length, right) if slope < 0 else (left, length)
        if right - left < 1e-9 * left or left > 1e3:
            break
        length = 2 * length if right == inf else (left + right) / 2
    return left


@step
def newton_step(state: State, weight: Array, ridge: Array) -> float:
    """Step along the direction of the present factor, and return about twice the gain."""
    x, direction, image, ends = state.x, state.direction, state.image, state.ends
    descent = newton_direction(state, weight, ridge)
    measure_groups(state)
    fill(image, 0.0)
    curvature = 0.0
    for j in range(len(x)):
        curvature += DAMPING * state.magnitude[j] * direction[j] ** 2
    for g in range(len(weight)):
        if state.products[g, 2] > 0:
            subtract_rows(state.gram, ends[g], ends[g + 1], direction, image)
            curvature += ridge[g] * state.products[g, 2]
    curvature -= inner(direction, image)
    length = line_search(state.products, weight, descent, curvature)
    add_scaled(x, length, direction)
    add_scaled(state.pull, length, image)
    return length * descent


@step
def renew(state: State, weight: Array, ridge: Array, attempts: int) -> float:
    """Take Newton steps with new factors, and return about twice their gain.

    A small group that the direction takes through zero cuts the step short, and the next sweep
    may revive it only to do so again. It is frozen, so that the others can take a whole step.
    """
    frozen, products, gain = state.frozen, state.products, 0.0
    for g in range(len(frozen)):
        frozen[g] = False
    for _ in range(attempts):
        measure_groups(state)
        refactor(state, weight, ridge)
        gain += newton_step(state, weight, ridge)
        blocker, soonest = -1, 1.0
        for g in range(len(weight)):
            if weight[g] > 0 and products[g, 0] < -soonest * products[g, 1]:
                blocker, soonest = g, -products[g, 0] / products[g, 1]
        if blocker < 0:
            break
        frozen[blocker] = True
    return gain
