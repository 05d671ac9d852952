"""Block coordinate descent on a Gram matrix, accelerated by Newton steps.

It minimises ``x'Gx/2 − target·x + Σ_g weight_g ‖x_g‖ + ridge_g ‖x_g‖²/2``. Each group's own block
of G is diagonal, so a sweep minimises exactly over one group after another; sweeps alone decide
which groups are zero. Between them comes a step along the Newton direction of the non-zero groups.
Its Cholesky factor may be from an earlier point or member: the direction still descends, and the
factor is renewed once slow progress has cost a share of a new one.

Invariant: ``pull = target − Gx``. A sweep that moves nothing is the optimality condition.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from convexreg.core.jit import cached
from convexreg.core.types import Array

#: Sums may be reordered, so that they vectorise.
kernel = cached(error_model="numpy", fastmath={"reassoc", "contract"})

MAX_SWEEPS = 5000
#: Curvature that outweighs rounding in G, so that Newton steps stay finite where the loss is flat.
DAMPING = 1e-13
#: Multiplications after which the kernel returns, so that Python can be interrupted.
BUDGET = 4e9
#: The entries of ``State.counts``.
FACTORED, SWEEPS, WASTE = range(3)


class State(NamedTuple):
    gram: Array
    diagonal: Array
    #: The size of the terms that were summed into the diagonal, to which its rounding is relative.
    magnitude: Array
    target: Array
    #: Twice the loss at zero.
    total: float
    #: Group g is ``x[ends[g]:ends[g + 1]]``.
    ends: Array
    x: Array
    pull: Array
    #: The rows of the factor, packed, and the coordinate and the group that each stands for.
    factor: Array
    coordinates: Array
    owners: Array
    #: The factor's order, this member's sweeps, and the work that a new factor might have saved.
    counts: Array
    #: Scratch, with an entry a coordinate.
    direction: Array
    image: Array
    packed: Array
    #: Scratch, with a row a group: x·x, x·direction and direction·direction.
    products: Array


def new_state(gram: Array, magnitude: Array, target: Array, total: float, ends: Array) -> State:
    size = len(target)
    x, pull, direction, image, packed = np.zeros((5, size))
    coordinates, owners = np.zeros((2, size), np.intp)
    factor, counts = np.empty(size * (size + 1) // 2), np.zeros(3, np.intp)
    scratch = direction, image, packed, np.zeros((len(ends) - 1, 3))
    problem = gram, gram.diagonal().copy(), magnitude, target, total, ends
    return State(*problem, x, pull, factor, coordinates, owners, counts, *scratch)


@kernel
def dot(a: Array, b: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@kernel
def subtract_rows(gram: Array, first: int, last: int, amounts: Array, out: Array) -> None:
    """``out −= amounts[first:last] @ gram[first:last]``, with few passes over ``out``."""
    j = first
    while j + 4 <= last:
        a, b, c, d = amounts[j], amounts[j + 1], amounts[j + 2], amounts[j + 3]
        for i in range(len(out)):
            out[i] -= a * gram[j, i] + b * gram[j + 1, i] + c * gram[j + 2, i] + d * gram[j + 3, i]
        j += 4
    for k in range(j, last):
        a = amounts[k]
        for i in range(len(out)):
            out[i] -= a * gram[k, i]


@kernel
def sweep(state: State, weight: Array, ridge: Array, bulk: float) -> float:
    """Minimise over each group in turn, and return the sum of the squared moves of the fit.

    A move does not count if rounding in a pull, whose terms have this ``bulk``, explains it.
    """
    x, pull, diagonal, ends, move = state.x, state.pull, state.diagonal, state.ends, state.direction
    change = 0.0
    for g in range(len(weight)):
        first, last, w = ends[g], ends[g + 1], weight[g]
        strength, norm = 0.0, 0.0
        for j in range(first, last):
            move[j] = pull[j] + diagonal[j] * x[j]
            strength += move[j] * move[j]
            norm += x[j] * x[j]
        # The margin keeps a group at zero under the very weight at which it leaves.
        is_zero = strength <= w * w * (1 + 1e-12)
        if is_zero and norm == 0:
            continue
        # The new norm solves ‖move / (curvature · norm + w)‖ = 1, whose reciprocal is concave.
        norm = sqrt(norm) if w > 0 else 1.0
        for _ in range(0 if is_zero or w == 0 else 100):
            squares, decay = 0.0, 0.0
            for j in range(first, last):
                inverse = 1 / ((diagonal[j] + ridge[g]) * norm + w)
                squares += (move[j] * inverse) ** 2
                decay += (move[j] * inverse) ** 2 * inverse * (diagonal[j] + ridge[g])
            excess = sqrt(squares) - 1
            norm = max(norm + excess * squares / decay, 0.0)
            if abs(excess) < 1e-8:
                break
        for j in range(first, last):
            rests = is_zero or diagonal[j] == 0
            new = 0.0 if rests else move[j] * norm / ((diagonal[j] + ridge[g]) * norm + w)
            move[j], x[j] = new - x[j], new
            if (diagonal[j] * move[j]) ** 2 / bulk > 1e-30 * state.magnitude[j]:
                change += diagonal[j] * move[j] * move[j]
        subtract_rows(state.gram, first, last, move, pull)
    return change


@kernel
def measure_groups(state: State) -> None:
    x, direction, ends, products = state.x, state.direction, state.ends, state.products
    for g in range(len(products)):
        xx, xd, dd = 0.0, 0.0, 0.0
        for j in range(ends[g], ends[g + 1]):
            xx += x[j] * x[j]
            xd += x[j] * direction[j]
            dd += direction[j] * direction[j]
        products[g, 0], products[g, 1], products[g, 2] = xx, xd, dd


@kernel
def refactor(state: State, weight: Array, ridge: Array, frozen: Array) -> None:
    """Factor the Hessian of the groups that are neither zero nor frozen."""
    x, factor, coordinates, owners = state.x, state.factor, state.coordinates, state.owners
    size = 0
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
            pivot = entry - dot(row, row, size)
            if pivot > 1e-14 * entry and state.diagonal[j] > 0:
                row[size] = 1 / sqrt(pivot)
                size += 1
    state.counts[FACTORED], state.counts[WASTE] = size, 0


@kernel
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
        vector[k] = (vector[k] - dot(row, vector, k)) * row[k]


@kernel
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
    descent = dot(packed, packed, size)
    for j in range(len(direction)):
        direction[j] = 0.0
    for k in range(size - 1, -1, -1):
        row = state.factor[k * (k + 1) // 2 :]
        value = packed[k] * row[k]
        for i in range(k):
            packed[i] -= value * row[i]
        if products[owners[k], 0] > 0:
            direction[coordinates[k]] = value
    return descent


@kernel
def line_search(products: Array, weight: Array, descent: float, curvature: float) -> float:
    """About the best step, by bisection. It may end in the kink of a group that is leaving."""
    left, right, step = 0.0, inf, 1.0
    for _ in range(60):
        slope = step * curvature - descent
        for g in range(len(weight)):
            xx, xd, dd = products[g, 0], products[g, 1], products[g, 2]
            if dd > 0:
                norm = sqrt(max(xx + step * (2 * xd + step * dd), 1e-16 * xx))
                slope += weight[g] * ((xd + step * dd) / norm - xd / sqrt(xx))
        if abs(slope) <= 0.1 * descent:
            return step
        left, right = (step, right) if slope < 0 else (left, step)
        if right - left < 1e-9 * left or left > 1e3:
            break
        step = 2 * step if right == inf else (left + right) / 2
    return left


@kernel
def newton_step(state: State, weight: Array, ridge: Array) -> float:
    """Step along the direction of the present factor, and return about twice the gain."""
    x, direction, image, ends = state.x, state.direction, state.image, state.ends
    descent = newton_direction(state, weight, ridge)
    measure_groups(state)
    curvature = 0.0
    for j in range(len(x)):
        image[j] = 0.0
        curvature += DAMPING * state.magnitude[j] * direction[j] ** 2
    for g in range(len(weight)):
        if state.products[g, 2] > 0:
            subtract_rows(state.gram, ends[g], ends[g + 1], direction, image)
            curvature += ridge[g] * state.products[g, 2]
    curvature -= dot(direction, image, len(x))
    step = line_search(state.products, weight, descent, curvature)
    for j in range(len(x)):
        x[j] += step * direction[j]
        state.pull[j] += step * image[j]
    return step * descent


@kernel
def renew(state: State, weight: Array, ridge: Array, attempts: int) -> float:
    """Take Newton steps with new factors, and return about twice their gain.

    A small group that the direction takes through zero cuts the step short, and the next sweep
    may revive it only to do so again. It is frozen, so that the others can take a whole step.
    """
    frozen, products, gain = np.zeros(len(weight), np.bool_), state.products, 0.0
    for _ in range(attempts):
        measure_groups(state)
        refactor(state, weight, ridge, frozen)
        gain += newton_step(state, weight, ridge)
        blocker, soonest = -1, 1.0
        for g in range(len(weight)):
            if weight[g] > 0 and products[g, 0] < -soonest * products[g, 1]:
                blocker, soonest = g, -products[g, 0] / products[g, 1]
        if blocker < 0:
            break
        frozen[blocker] = True
    return gain


@kernel
def begin(state: State, start: Array, weight: Array) -> None:
    """Move to a start, with its held groups at zero, and compute the pull afresh."""
    x, ends = state.x, state.ends
    for j in range(len(x)):
        state.pull[j] = state.target[j]
    for g in range(len(weight)):
        is_zero = True
        for j in range(ends[g], ends[g + 1]):
            x[j] = start[j] if weight[g] < inf and state.diagonal[j] > 0 else 0.0
            is_zero &= x[j] == 0
        if not is_zero:
            subtract_rows(state.gram, ends[g], ends[g + 1], x, state.pull)


@kernel
def foresee(state: State, points: Array, member: int, weight: Array) -> None:
    """Continue the parabola through the last three solutions, for groups that move smoothly."""
    x, ends, leap = state.x, state.ends, state.direction
    for g in range(len(weight)):
        size = step = bend = 0.0
        for j in range(ends[g], ends[g + 1]):
            last = x[j] - points[member - 2, j]
            turn = last - (points[member - 2, j] - points[member - 3, j])
            size, step, bend = size + x[j] * x[j], step + last * last, bend + turn * turn
            leap[j] = last + turn
        if weight[g] > 0 and 4 * bend < step < size:
            for j in range(ends[g], ends[g + 1]):
                x[j] += leap[j]


@kernel
def assess(state: State, weight: Array, ridge: Array) -> tuple[float, float, float, int]:
    """The loss, the objective, the size of the loss's terms, and the non-zero groups' width."""
    measure_groups(state)
    x, loss, bulk, penalty, width = state.x, state.total, state.total, 0.0, 0
    for j in range(len(x)):
        loss -= x[j] * (state.target[j] + state.pull[j])
        bulk += state.magnitude[j] * x[j] * x[j]
    for g in range(len(weight)):
        squares = state.products[g, 0]
        if squares > 0:
            penalty += weight[g] * sqrt(squares) + ridge[g] * squares / 2
            width += state.ends[g + 1] - state.ends[g]
    return loss / 2, max(loss, 0.0) / 2 + penalty, bulk, width


@kernel
def descend(
    state: State,
    weights: Array,
    ridges: Array,
    points: Array,
    started: int,
    member: int,
    tol: float,
    converged: Array,
    losses: Array,
) -> int:
    """Solve the members from ``member`` on, and return the first that is not finished.

    The first ``started`` begin at their row of ``points``, the others at their predecessor's
    solution. A loss that cancellation would spoil is reported as −1.
    """
    counts, work, bulk = state.counts, 0.0, state.total
    while member < len(points) and work < BUDGET:
        weight, ridge = weights[member], ridges[member]
        if counts[SWEEPS] % 64 == 0:
            fresh = counts[SWEEPS] == 0 and member < started
            if counts[SWEEPS] == 0 and member >= max(started, 3):
                foresee(state, points, member, weight)
            begin(state, points[member] if fresh else state.x, weight)
            if fresh and not assess(state, weight, ridge)[1] <= state.total:
                # Zero is the better start.
                begin(state, np.zeros(len(state.x)), weight)
            bulk = state.total
        change = sweep(state, weight, ridge, bulk)
        loss, objective, bulk, width = assess(state, weight, ridge)
        counts[SWEEPS] += 1
        # Multiplications in a round and in a factor. The constants stand for the scalar work.
        cost, price = (width + 1) * (3 * len(state.x) + 300), width * width * (width + 150) // 6
        attempts = 1 + min(counts[SWEEPS] // 8, 30)
        work += cost
        is_lost = not bulk <= 1e16 * state.total
        is_still = change <= tol * tol * objective + 1e-28 * bulk
        # A penalty is all that shapes the objective among points that interpolate.
        depth = bulk / objective if objective > max(loss, 0.0) else 0.0
        if is_still and (bulk > 1e4 * state.total or depth > 1e5):
            # Large terms cancel, so there are flat valleys, in which sweeps barely move.
            gain = renew(state, weight, ridge, attempts)
            is_still = gain <= 1e-3 * tol * objective + 1e-16 * bulk
            work += price * attempts
            measure_groups(state)
        if is_still or is_lost or counts[SWEEPS] == MAX_SWEEPS:
            # Beyond this much cancellation, a Gram matrix has too few digits for the tolerance.
            is_resolved = bulk <= 1e17 * tol * state.total and depth <= 1e17 * tol
            converged[member] = is_still and not is_lost and is_resolved
            for j in range(len(state.x)):
                points[member, j] = state.x[j] = 0.0 if is_lost else state.x[j]
            losses[member] = loss if loss > 1e-4 * bulk and not is_lost else -1.0
            member, counts[SWEEPS] = member + 1, 0
            continue
        counts[WASTE] += cost if counts[SWEEPS] > 3 else 0
        # A factor serves later members too, so it is bought at a third of its price.
        if 3 * counts[WASTE] > price:
            renew(state, weight, ridge, attempts)
            work += price * attempts
        elif counts[FACTORED] > 0:
            newton_step(state, weight, ridge)
    return member
