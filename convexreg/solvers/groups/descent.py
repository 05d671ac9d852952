"""Block coordinate descent, accelerated by Anderson's method and by Newton steps.

It minimises the state's loss plus ``Σ_g weight_g ‖x_g‖ + ridge_g ‖x_g‖²/2``. Each group's own block
of the Gram matrix is diagonal, so a sweep minimises exactly over one group after another. Sweeps
alone decide which groups are zero, and one that moves nothing is the optimality condition. Once
slow progress has cost as much as a Cholesky factor, a Newton step comes before each sweep.
"""

from math import inf, sqrt

from convexreg.core.jit import kernel, step
from convexreg.core.types import Array
from convexreg.core.vectors import copy, fill, inner
from convexreg.solvers.groups.extrapolation import accelerate, foresee
from convexreg.solvers.groups.newton import newton_step, renew
from convexreg.solvers.groups.state import (
    FACTORED,
    SECANTS,
    SWEEPS,
    WASTE,
    State,
    measure_groups,
    subtract_rows,
)

MAX_SWEEPS = 5000
#: Multiplications after which the kernel returns, so that Python can be interrupted.
BUDGET = 4e9


@step
def sweep(state: State, weight: Array, ridge: Array, bulk: float) -> float:
    """Minimise over each group in turn, and return the sum of the squared moves of the fit.

    A move does not count if rounding in a pull, whose terms have this ``bulk``, explains it.
    """
    x, diagonal, ends, move = state.x, state.diagonal, state.ends, state.direction
    change = 0.0
    for g in range(len(weight)):
        first, last, w = ends[g], ends[g + 1], weight[g]
        strength, norm = 0.0, 0.0
        for j in range(first, last):
            move[j] = state.pull[j] + diagonal[j] * x[j]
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
        subtract_rows(state.gram, first, last, move, state.pull)
    return change


@step
def begin(state: State, start: Array, weight: Array) -> None:
    """Move to a start, with its held groups at zero, and compute the pull afresh."""
    x, ends = state.x, state.ends
    copy(state.pull, state.target)
    for g in range(len(weight)):
        is_zero = True
        for j in range(ends[g], ends[g + 1]):
            x[j] = start[j] if weight[g] < inf and state.diagonal[j] > 0 else 0.0
            is_zero &= x[j] == 0
        if not is_zero:
            subtract_rows(state.gram, ends[g], ends[g + 1], x, state.pull)


@step
def assess(state: State, weight: Array, ridge: Array) -> tuple[float, float, float, int]:
    """The loss, the objective, the size of the loss's terms, and the non-zero groups' width."""
    measure_groups(state)
    x, bulk, penalty, width = state.x, state.total, 0.0, 0
    loss = state.total - inner(x, state.target) - inner(x, state.pull)
    for j in range(len(x)):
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
            if counts[SWEEPS] == 0 and member >= max(started, 2):
                foresee(state, points, member, weight)
            begin(state, points[member] if fresh else state.x, weight)
            if fresh and not assess(state, weight, ridge)[1] <= state.total:
                # Zero is the better start.
                fill(state.x, 0.0)
                begin(state, state.x, weight)
            copy(state.origin, state.x)
            bulk, counts[SECANTS] = state.total, 0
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
        accelerate(state, weight, ridge)
        copy(state.origin, state.x)
        # A member takes about 4 rounds with a good factor, which cost as much as 12 without.
        counts[WASTE] += cost if counts[SWEEPS] > (4 if counts[FACTORED] else 12) else 0
        if counts[WASTE] > price:
            renew(state, weight, ridge, attempts)
            work += price * attempts
        elif counts[FACTORED] > 0:
            newton_step(state, weight, ridge)
    return member
