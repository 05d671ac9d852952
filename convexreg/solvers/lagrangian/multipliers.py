"""The method of multipliers with semismooth Newton steps, and the certificate that ends it.

With the rows' copies minimised out, the augmented Lagrangian is a sum of Moreau envelopes: a smooth
convex function of θ. A round minimises it by Newton steps, takes the envelopes' gradients as the
new multipliers u, and raises σ. Each u is a subgradient at a point x near the rows, so at any θ,
with rows z and subgradients s there, convexity gives

    objective(θ) − minimum  ≤  Σ (s − u)(z − x)  +  ‖gradient at u‖ · ‖θ − minimiser‖.

The θ that is judged, and returned, has its inactive coordinates exactly at zero or at their bounds.
The distance is taken to be its size. A violated constraint has an enormous s, so it never passes.
"""

from math import inf, sqrt

from convexreg.atoms.envelope import INTERPRETED, Envelope
from convexreg.core.jit import kernel, pasted, step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled, copy, fill, inner, span
from convexreg.solvers.lagrangian import working_set
from convexreg.solvers.lagrangian.hessian import apply_hessian, factorise, newton_direction
from convexreg.solvers.lagrangian.rows import GAP, LISTEN, adjoint, ask, envelope, image
from convexreg.solvers.lagrangian.state import (
    AT_BOTH,
    FOLLOW,
    GO_ON,
    KIND,
    ROW,
    Batch,
    State,
    Terms,
)

#: How a call ends. `NEARLY_ZERO` is solved, with coordinates that are almost in a kink.
SOLVED, NEARLY_ZERO, FULL, FAILED, UNBOUNDED, OVERFLOW = range(6)
#: The relative error in a row that is put down to rounding.
ROUNDING = 1e-14
#: Penalty parameters, in units of the objective over the squared size of the point: one at which a
#: gradient is a subgradient at the row itself, and the largest that an interpreted map can bear.
RIGID, INTERPRETED_SIGMA = 1e36, 1e4
#: Entries below this share of the point's size may belong in a kink.
NEAR = 1e-8
#: The first penalty parameter without and with multipliers to start from, in the same units.
COLD, WARM = 10.0, 300.0
#: The factor on the penalty parameter in a round. Larger jumps cost more steps than they save.
GROWTH = 5.0
#: The gradient at which a round ends early, as a share of the multipliers' move.
INEXACT = 0.03
#: The objective below which the squares of a gradient underflow, so that its norm proves nothing.
UNDERFLOW = 1e-150
#: The longest step without a line search, as a share of the point. More drifts along flat valleys.
SHORT = 0.02
#: The rounds that may run out of Newton steps before a member is given up.
MAX_STALLS = 6


@step
def set_sigma(terms: Terms, state: State, sigma: float, first_term: int, out: Envelope) -> None:
    s = state.scalars[0]
    for term in range(first_term, len(terms.places) - 1):
        own = sigma
        if terms.places[term, KIND] == INTERPRETED:
            own = min(sigma, INTERPRETED_SIGMA * s.objective / s.point**2)
        first, last = terms.places[term, ROW], terms.places[term + 1, ROW]
        fill(out.sigma[first:last], 0.0)
        add_scaled(out.sigma[first:last], own, terms.metric[first:last])


@step
def rows_at(terms: Terms, state: State, theta: Array, out: Array) -> None:
    image(terms, theta, state.listed, out)
    add_scaled(out, 1.0, terms.offset)


@step
def measure(terms: Terms, state: State, u: Array) -> None:
    """Find the typical sizes at the present point. No outlier of a Lipschitz loss moves them."""
    s, theta, base = state.scalars[0], state.theta, terms.places[1, ROW]
    point = s.point = max(s.spread, sqrt(inner(theta, theta)))
    objective, summed, largest = s.floor, 0.0, 0.0
    for i in range(len(u)):
        objective += abs(u[i]) * min(abs(state.z[i]), point * terms.lengths[i])
    for i in range(base):
        summed += abs(u[i]) * terms.lengths[i]
    for i in span(base, len(u)):
        largest = max(largest, abs(u[i]) * terms.lengths[i])
    for j in range(len(theta)):
        slope = abs(terms.ridge[j] * theta[j]) + abs(terms.linear[j])
        objective, largest = objective + slope * abs(theta[j]), max(largest, slope)
    s.objective, s.noise = objective, ROUNDING * (summed + largest) * sqrt(s.count)


@step
def find_gradient(terms: Terms, state: State, u: Array, columns: Array) -> float:
    """Write the Lagrangian's gradient at some multipliers in some columns, and return its norm."""
    adjoint(terms, u, columns, state.work[2], state.gradient)
    squares = 0.0
    for j in columns:
        state.gradient[j] += terms.ridge[j] * state.theta[j] + terms.linear[j]
        squares += state.gradient[j] ** 2
    return sqrt(squares)


@pasted
def line_search(terms: Terms, state: State, out: Envelope, descent: float) -> float:
    """Move to about the minimum along the direction, by the Illinois rule on the derivative.

    The maps see the move in their multipliers, not in their rows: a row in a kink then keeps all
    its digits, which a large σ would otherwise turn into noise.
    """
    change, before, origin = state.work[0], state.work[1], state.work[2]
    image(terms, state.direction, state.listed, change)
    copy(before, out.gradient)
    copy(origin, out.u)
    ridge = 0.0
    for j in state.working[: state.scalars[0].count]:
        ridge += terms.ridge[j] * state.direction[j] ** 2
    left, at_left, right, at_right = 0.0, -descent, inf, inf
    length, gained, side = 1.0, 0.0, 0
    for trial in range(60):
        for i in range(len(change)):
            out.u[i] = origin[i] + length * out.sigma[i] * change[i]
        envelope(terms, 0, len(terms.places) - 1, out)
        slope = length * ridge - descent
        for i in range(len(change)):
            slope += change[i] * (out.gradient[i] - before[i])
        # Beyond the root, convexity must show that the value fell.
        fell = slope <= 1e-4 * descent or slope * (length - left) < gained
        if (abs(slope) <= 0.05 * descent and fell) or trial == 59 or length > 1e6:
            break
        if slope < 0:
            gained -= slope * (length - left)
            left, at_left, at_right = length, slope, at_right / 2 if side < 0 else at_right
        else:
            right, at_right, at_left = length, slope, at_left / 2 if side > 0 else at_left
        side = -1 if slope < 0 else 1
        if right == inf:
            length *= 3
        elif trial % 4 == 3 or not at_right < inf:
            length = (left + right) / 2
        else:
            length = left + (right - left) * at_left / (at_left - at_right)
    add_scaled(state.theta, length, state.direction)
    add_scaled(state.z, length, change)
    return length


@pasted
def minimise(terms: Terms, state: State, out: Envelope, tol: float) -> tuple[int, float]:
    """Newton steps until the gradient is small. Returns their number, or -1, and its norm.

    While the multipliers still move far, a gradient that is small beside that move will do. A
    factor is kept for as long as its steps gain digits.
    """
    s = state.scalars[0]
    norm = last = inf
    for steps in range(50 + 2 * s.count):
        if steps % 8 == 0:
            copy(out.z, state.z)
            copy(out.u, state.u)
            envelope(terms, 0, len(terms.places) - 1, out)
        if steps % 4 == 0:
            measure(terms, state, out.gradient)
        last, norm = norm, find_gradient(terms, state, out.gradient, state.working[: s.count])
        moved = 0.0
        for i in range(len(state.u) if steps else 0):
            moved += (out.gradient[i] - state.u[i]) ** 2 / max(terms.metric[i], 1e-300)
        share = INEXACT * min(1, 1e4 * s.objective / s.point**2 / s.sigma)
        if norm <= max(max(tol * s.objective / s.point, s.noise) / 2, share * sqrt(moved)):
            return steps, norm
        if s.count**2 * (s.count + terms.Z.height) > 1e8:
            ask(terms.key, LISTEN, 0)
        if s.factored != s.sigma or not norm < 0.1 * last:
            if s.point > 1e14 * s.spread or not factorise(terms, state, out, norm / s.point):
                return -1, inf
            s.factored = s.sigma
        if abs(line_search(terms, state, out, newton_direction(state)) - 1) > 0.2:
            s.factored = 0.0
    return -1, norm


@pasted
def project(terms: Terms, state: State, out: Envelope) -> None:
    """Open a round with the step that moves the rows onto the kinks that the last round found.

    It is a Newton step from the points x, where the maps still see those kinks. At the rows
    themselves a larger σ would push many out, and each would take a step to find again.
    """
    s, miss, pull = state.scalars[0], state.work[1], state.work[0]
    copy(out.z, state.z)
    add_scaled(out.z, -1.0, miss)
    copy(out.u, state.u)
    envelope(terms, 0, len(terms.places) - 1, out)
    apply_hessian(terms, out, miss, pull)
    add_scaled(pull, 1.0, state.u)
    norm = find_gradient(terms, state, pull, state.working[: s.count])
    if norm > s.noise and factorise(terms, state, out, norm / s.point):
        newton_direction(state)
        if inner(state.direction, state.direction) <= (SHORT * s.point) ** 2:
            image(terms, state.direction, state.listed, pull)
            add_scaled(state.theta, 1.0, state.direction)
            add_scaled(state.z, 1.0, pull)
    s.factored = 0.0


@pasted
def price(terms: Terms, state: State, out: Envelope, threshold: float) -> float:
    """The gradient in the fixed coordinates that their kinks cannot cancel. Returns its norm."""
    s = state.scalars[0]
    working_set.list_outside(state)
    find_gradient(terms, state, state.u, state.working[s.count :])
    set_sigma(terms, state, RIGID * s.objective / s.point**2, 1, out)
    return working_set.cancel(terms, state, out, threshold, False)


@pasted
def certify(terms: Terms, state: State, out: Envelope, tol: float, near: float) -> bool:
    """Whether the gap is small at the candidate: θ with its inactive coordinates fixed."""
    s, theta, base = state.scalars[0], state.candidate, terms.places[1, ROW]
    for i in range(base, len(state.z)):
        state.near[i] &= abs(state.z[i]) <= near * terms.lengths[i] and near > 0
        state.near[i] |= state.inactive[i]
    copy(theta, state.theta)
    working_set.fix(terms, state.near, theta, state.is_fixed)
    rows_at(terms, state, theta, out.z)
    copy(out.u, state.u)
    set_sigma(terms, state, RIGID * s.objective / s.point**2, 0, out)
    gap, slopes = 0.0, sqrt(inner(theta[terms.levels :], theta[terms.levels :]))
    for j in range(len(theta)):
        gap += terms.ridge[j] * (theta[j] - state.theta[j]) ** 2
    for term in range(len(terms.places) - 1):
        if terms.places[term, KIND] == INTERPRETED:
            gap += ask(terms.key, GAP, term)
            continue
        envelope(terms, term, term + 1, out)
        for i in range(terms.places[term, ROW], terms.places[term + 1, ROW]):
            size = s.point / 10 * terms.lengths[i]
            if term:
                # A row of one coordinate is computed without cancellation.
                is_single = (
                    terms.matrix.row_starts[i - base + 1] == terms.matrix.row_starts[i - base] + 1
                )
                size = (
                    abs(out.z[i]) + abs(terms.offset[i]) if is_single else slopes * terms.lengths[i]
                )
                size = max(size, 1e-6 * s.spread * terms.lengths[i])
            distance = abs(out.z[i] - state.z[i] + state.work[1, i]) - ROUNDING * size
            gap += abs(out.gradient[i] - state.u[i]) * distance if distance > 0 else 0.0
    return gap <= tol * s.objective


@pasted
def solve_member(
    terms: Terms,
    state: State,
    out: Envelope,
    tol: float,
    sigma: float,
    near: float,
    rounds: int,
    limit: int,
) -> int:
    """Move the state to the minimum. Coordinates within ``near`` of a kink begin in it."""
    s, count, base = state.scalars[0], len(terms.places) - 1, terms.places[1, ROW]
    s.point, s.objective, is_compiled = s.spread, s.typical, True
    for term in range(count):
        is_compiled &= terms.places[term, KIND] != INTERPRETED
    rows_at(terms, state, state.theta, state.z)
    for i in range(base, len(state.z)):
        out.z[i], out.u[i] = 0.0 if abs(state.z[i]) <= near * terms.lengths[i] else state.z[i], 0.0
    set_sigma(terms, state, RIGID * s.typical / s.spread**2, 1, out)
    envelope(terms, 1, count, out)
    working_set.find_inactive(out, base, state.inactive)
    working_set.fix(terms, state.inactive, state.theta, state.is_fixed)
    working_set.restart(terms.levels, state)
    copy(state.near, state.inactive)
    if near:
        rows_at(terms, state, state.theta, state.z)
    copy(out.z, state.z)
    copy(out.u, state.u)
    set_sigma(terms, state, s.typical / s.spread**2, 0, out)
    envelope(terms, 0, count, out)
    measure(terms, state, out.gradient)
    if sigma > COLD:
        # With few rows for each coordinate, many kinks change between members: blunt ones help.
        sigma *= min(max(base / (10 * s.count), 0.1), 10)
    s.sigma = sigma * s.objective / s.point**2
    ceiling, stalls, steps, is_certified = 1e18 * s.sigma, 0, 0, False
    # Before the first round, the last member's multipliers foretell what this one needs.
    threshold, allowed, norm = 1e-6 * s.objective / s.spread, 0.0, inf
    for number in range(rounds + 1):
        outside = price(terms, state, out, threshold)
        admitted = working_set.admit(state, threshold, limit)
        if is_certified and sqrt(norm**2 + outside**2) <= allowed:
            copy(state.theta, state.candidate)
            s.allowed = allowed
            if not s.objective > UNDERFLOW:
                return FAILED
            for i in range(base, len(state.z)):
                is_near = abs(state.z[i]) <= NEAR * s.point * terms.lengths[i]
                is_single = (
                    terms.matrix.row_starts[i - base + 1] == terms.matrix.row_starts[i - base] + 1
                )
                if (
                    is_near
                    and is_single
                    and not state.is_fixed[terms.matrix.columns[terms.matrix.row_starts[i - base]]]
                ):
                    return NEARLY_ZERO
            return SOLVED
        if s.count > s.capacity or (s.count == limit and outside > allowed > 0):
            working_set.fix(terms, state.inactive, state.theta, state.is_fixed)
            return FULL
        if steps < 0:
            # The kinks are too sharp for the distance that is left.
            s.sigma, stalls = s.sigma / GROWTH**3, stalls + 1
        elif number and not admitted:
            s.sigma = min(s.sigma * (GROWTH if steps > 2 else GROWTH**2), ceiling)
        if stalls > MAX_STALLS or number == rounds:
            break
        if number:
            rows_at(terms, state, state.theta, state.z)
        set_sigma(terms, state, s.sigma, 0, out)
        if number and steps >= 0 and is_compiled:
            project(terms, state, out)
        steps, norm = minimise(terms, state, out, tol)
        if norm == inf:
            return UNBOUNDED if s.point > 1e14 * s.spread else OVERFLOW
        measure(terms, state, out.gradient)
        working_set.find_inactive(out, base, state.inactive)
        for i in range(len(state.u)):
            state.work[1, i] = (out.gradient[i] - state.u[i]) / max(out.sigma[i], 1e-300)
            state.u[i] = out.gradient[i]
        allowed = max(tol * s.objective / s.point, s.noise)
        threshold = allowed / sqrt(4 * len(state.theta))
        is_certified = norm <= allowed and certify(terms, state, out, tol, near)
    return FAILED


@kernel
def begin(terms: Terms, state: State, batch: Batch, member: int) -> None:
    """Load a member's weights, and move the state to its start."""
    start, ratio, theta, u = batch.starts[member], batch.ratios[member], state.theta, state.u
    for k in range(len(batch.places)):
        terms.penalties[batch.places[k]] = batch.values[member, k]
    if start == GO_ON:
        return
    for j in range(len(theta)):
        ahead = theta[j] + ratio * (theta[j] - state.older_theta[j]) * (theta[j] != 0)
        ahead = ahead if start == FOLLOW else batch.theta[member, j]
        state.older_theta[j], theta[j] = theta[j], min(max(ahead, terms.lower[j]), terms.upper[j])
    ratio = ratio if start == FOLLOW else 0.0
    for i in range(len(u)):
        state.older_u[i], u[i] = u[i], u[i] + ratio * (u[i] - state.older_u[i]) if ratio else u[i]
    if start == AT_BOTH:
        copy(u, batch.u[member])


@kernel
def solve(
    terms: Terms,
    state: State,
    out: Envelope,
    batch: Batch,
    tol: float,
    sigma: float,
    near: float,
    rounds: int,
    limit: int,
) -> tuple[int, int]:
    """Solve members until one ends otherwise. Returns the number solved, and how that one ended."""
    for member in range(len(batch.starts)):
        begin(terms, state, batch, member)
        status = solve_member(terms, state, out, tol, sigma, near, rounds, limit)
        if status != SOLVED:
            return member, status
        copy(batch.theta[member], state.theta)
        copy(batch.u[member], state.u)
        batch.allowed[member] = state.scalars[0].allowed
    return len(batch.starts), SOLVED
